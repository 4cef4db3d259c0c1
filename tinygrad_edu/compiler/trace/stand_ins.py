"""What a function finds, during a trace, in place of things that are not arrays.

NumPy hands most calls on a tracer to the tracer. The stand-ins catch the rest: functions that make arrays, those
that insist on Python's numbers, and whatever no trace could follow.
"""

import functools
import math
import operator
import types
from typing import Any

import numpy as np

from ...data.tables import is_table
from ...engine import Tensor
from ...engine.containers import leaves, map_leaves
from ...engine.mode import current
from ...ops import Function
from ..ir.primitives import primitive_of
from ..ir.trace import Var, is_array
from ..state.inspection import SCIENTIFIC, is_opaque, package_of
from .calls import built_in, is_traced, record, value_of, var_of
from .recording import Recording
from .tracer import Tracer

_WITHOUT_LEFTOVERS: dict[Function, Function] = {np.empty: np.zeros, np.empty_like: np.zeros_like}
_WARNINGS = ("warnings", "_warnings", "_py_warnings")  # the module, and those that implement it
USE_A_GENERATOR = "Make rng = np.random.default_rng() outside the function, and draw from that."


def _refusing(function: Any) -> Function:
    def use(self: "Untraceable", *args: Any, **kwargs: Any) -> Any:
        recording, value, name = object.__getattribute__(self, "_about")
        # An op that is replayed whole can use an object of SciPy's, say, since it will do so on every call.
        if recording.in_this_thread and not (recording.paused and package_of(value) in SCIENTIFIC):
            if package_of(value) in _WARNINGS:
                recording.decline(f"it uses `{name}`, and machine code gives none of NumPy's warnings")
            if is_table(value) or is_array(value) or hasattr(value, "cache_info"):
                recording.decline(
                    f"it uses `{name}` ({type(value).__name__}), which is no plain array of numbers"
                )
            recording.refuse(
                f"uses `{name}` ({type(value).__name__}), which can change, or act, where no trace can see it",
                "Use it outside the function, and pass in arrays or numbers.",
            )
        return function(value, *args, **kwargs)

    return use


class Untraceable:
    """Stands for an iterator, a clock, a file and the like. The function may name it, but not use it."""

    def __init__(self, recording: Recording, value: Any, name: str) -> None:
        object.__setattr__(self, "_about", (recording, value, name))

    __getattribute__, __setattr__ = _refusing(getattr), _refusing(setattr)
    __iter__, __next__, __len__, __bool__ = map(_refusing, [iter, next, len, operator.truth])
    __repr__, __float__, __index__, __hash__ = map(_refusing, (repr, float, operator.index, hash))
    __call__, __eq__, __contains__ = map(_refusing, (operator.call, operator.eq, operator.contains))
    __getitem__, __setitem__ = _refusing(operator.getitem), _refusing(operator.setitem)
    __enter__ = _refusing(lambda value: value.__enter__())
    __exit__ = _refusing(lambda value, *error: value.__exit__(*error))


class StandIn:
    """Stands for a module or a function. Other threads may come across it, and get the real thing's behaviour."""

    def __init__(self, recording: Recording, real: Any, traced: Function | None = None) -> None:
        self._recording, self._real, self._traced = recording, real, traced

    def unwrapped(self) -> Any:
        """The real thing. An attribute called `real` would hide np.real."""
        return self._real

    def __getattr__(self, name: str) -> Any:
        if name == "dtype" and self._real in (float, int):
            return np.dtype(self._real)
        member = getattr(self._real, name)
        return stand_in(self._recording, member) if self._recording.active else member

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._traced and self._recording.active:
            return self._traced(self._recording, self._real, *args, **kwargs)
        return self._real(*args, **kwargs)

    def __getitem__(self, key: Any) -> Any:
        tracer = _first_tracer(key)  # as in np.c_[ones, x]
        return (
            self._real[key] if tracer is None else record(tracer, "join", operator.getitem, self._real, key)
        )

    def __instancecheck__(self, x: Any) -> bool:
        return isinstance(x, self._real)


def _first_tracer(tree: Any) -> Any:
    return next(filter(is_traced, leaves(tree)), None)


def _make(recording: Recording, function: Function, *args: Any, **kwargs: Any) -> Any:
    """A new array is a tracer, so that the function can fill it, or index it with a tracer."""
    if is_traced(kwargs.get("like")) or (
        args and is_traced(args[0]) and (primitive_of(function).is_like or function is np.diag)
    ):
        return function(*args, **kwargs)
    if function is np.full and len(args) > 1 and is_traced(args[1]):
        return record(args[1], "full", function, built_in(args[0], "takes a shape from"), *args[1:], **kwargs)
    args, kwargs = built_in((args, kwargs), f"calls np.{function.__name__} on")
    function = _WITHOUT_LEFTOVERS.get(function, function)  # so that two traces agree
    return _as_constant(recording, function(*args, **kwargs))


def _as_constant(recording: Recording, array: Any) -> Any:
    if type(array) is not np.ndarray or array.dtype.kind not in "biufc":
        return array
    return Tracer(recording, array, Var(array.shape, array.dtype, "array", settled=True, constant=True))


def _bare(x: Any) -> Any:
    """The value of a tensor that may be turned into an array."""
    return x.value.copy() if isinstance(x, Tensor) and not (x.tracked and current().recording) else x


def _convert(recording: Recording, function: Function, x: Any, *args: Any, **kwargs: Any) -> Any:
    """`np.array` and its relatives."""
    x = map_leaves(_bare, x)
    if (tracer := _first_tracer(x)) is None:
        array = function(x, *args, **kwargs)
        return array if is_array(x) and function is not np.array else _as_constant(recording, array)
    if function is not np.array and x is tracer and x.ndim and not kwargs.keys() - {"dtype"}:
        dtype = args[0] if args else kwargs.get("dtype")
        return x if dtype is None or x.dtype == dtype else x.astype(dtype)
    return record(tracer, function.__name__, function, x, *args, **kwargs)


def _reduce(recording: Recording, function: Function, x: Any, *args: Any, **kwargs: Any) -> Any:
    """`np.mean` and its relatives, which NumPy does not hand to the tracers in a list."""
    if isinstance(x, list | tuple) and _first_tracer(x) is not None:
        x = _convert(recording, np.array, x)
    return function(x, *args, **kwargs)


def _on_numbers(recording: Recording, function: Function, *args: Any, **kwargs: Any) -> Any:
    """`float`, `int`, and the functions of `math`, which would otherwise need the number itself."""
    for x in args:
        if isinstance(x, Tensor) and function is not int:
            x.check_float()
    args = tuple(x.item() if isinstance(x, Tensor) else x for x in args)
    if (tracer := _first_tracer(args)) is None:
        return function(*args, **kwargs)
    if function is float and args[0] is tracer and not tracer.shape and tracer.dtype.kind == "f":
        return tracer if var_of(tracer).form == "python" else tracer.item()
    return record(tracer, f"Python's {function.__name__}", function, *args, **kwargs)


def _type(recording: Recording, function: Function, *args: Any) -> Any:
    if len(args) == 1 and (is_traced(args[0]) or isinstance(args[0], Untraceable)):
        return args[0].__class__
    return function(*args)


def _hasattr(recording: Recording, function: Function, x: Any, name: str) -> Any:
    return function(value_of(x) if is_traced(x) else x, name)


def _getattr(recording: Recording, function: Function, x: Any, name: str, *default: Any) -> Any:
    """The default is for what the real value lacks, and not for what only its tracer does."""
    if not is_traced(x):
        return function(x, name, *default)
    return function(x, name) if hasattr(x._value, name) else function(x._value, name, *default)


def _id(recording: Recording, function: Function, x: Any) -> Any:
    if is_traced(x) or type(x) in (Untraceable, StandIn):
        recording.decline("it takes id() of an array, or of something else that a trace stands in for")
    return function(x)


def _new_generator(recording: Recording, function: Function, seed: Any = None) -> Any:
    if seed is None:
        recording.refuse("makes a new, unseeded random generator", USE_A_GENERATOR)
    if is_traced(seed) and var_of(seed).form == "generator":
        return seed
    return function(built_in(seed, "seeds a generator with"))


def _draw_globally(recording: Recording, function: Function, *args: Any, **kwargs: Any) -> Any:
    recording.refuse("draws from np.random itself", USE_A_GENERATOR)


def _use_file(recording: Recording, function: Function, *args: Any, **kwargs: Any) -> Any:
    recording.refuse(f"reads or writes a file with np.{function.__name__}", "Do that outside the function.")


@functools.cache
def _replacements() -> dict[int, Function | None]:
    """For the id of each module and function that needs a stand-in, what the stand-in does when it is called."""
    makers = "zeros ones empty full eye identity tri diag arange linspace zeros_like ones_like empty_like full_like"
    groups: list[tuple[Function | None, Any, list[str]]] = [
        (_make, np, makers.split()),
        (_convert, np, ["array", "asarray", "asanyarray", "ascontiguousarray"]),
        (_reduce, np, ["sum", "mean", "prod", "max", "min", "std", "var", "median"]),
        (_use_file, np, ["load", "loadtxt", "fromfile", "genfromtxt", "save", "savez", "savetxt"]),
        (
            _on_numbers,
            math,
            [name for name, f in vars(math).items() if isinstance(f, types.BuiltinFunctionType)],
        ),
        (_draw_globally, np.random, ["seed", *(name for name, f in vars(np.random).items() if _is_draw(f))]),
        (_new_generator, np.random, ["default_rng"]),
    ]
    table = {id(getattr(module, name)): traced for traced, module, names in groups for name in names}
    return table | dict.fromkeys(map(id, (np, np.random, math, np.r_, np.c_)))


def _is_draw(x: Any) -> bool:
    return hasattr(x, "__self__") and is_opaque(x)


def stand_in(recording: Recording, x: Any) -> Any:
    """What the function should find in place of `x`. For most things, that is `x`."""
    if id(x) not in _replacements():
        return x
    return recording.stand_ins.setdefault(id(x), StandIn(recording, x, _replacements()[id(x)]))


# Most of these are types too, so they can be stood in for only where the code does nothing but call them.
BUILTINS: dict[str, Any] = {
    "float": _on_numbers,
    "int": _on_numbers,
    "type": _type,
    "hasattr": _hasattr,
    "getattr": _getattr,
    "id": _id,
}
