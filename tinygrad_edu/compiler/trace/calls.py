"""Records one NumPy call: makes it on the tracers' values, notes it, and wraps its results in new tracers."""

import operator
import types
from typing import Any, NamedTuple

import numpy as np

from ...core.op import Wrapper
from ...engine.arrays import snapshot
from ...engine.containers import leaves, map_leaves, rebuild
from ...ops import Function
from ...ops.devices import device_of
from ..errors import TraceError
from ..ir.primitives import ASSUME, OPAQUE, primitive_of
from ..ir.replays import assume, written
from ..ir.trace import Call, Primitive, Var, is_array
from ..state.inspection import is_value
from .errstate import is_lenient
from .recording import Recording


class ViewOf(NamedTuple):
    """How a tracer that shares another's memory was made."""

    base: "Traced"
    var: Var  # the base's, at the time
    primitive: Primitive
    label: str
    function: Function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Traced(Wrapper):
    """A value, with the Var that stands for it in the trace. `Tracer` gives this the methods of an array.

    A tracer's fields are private: one called `var` would hide the array's method.
    """

    __slots__ = ("_is_input", "_recording", "_value", "_var", "_view_of")
    level = -1  # every other wrapper goes around a tracer

    def __init__(self, recording: Recording, value: Any, var: Var, is_input: bool = False) -> None:
        if isinstance(value, np.ndarray):  # whatever goes wrong, the caller's array is not written
            value = value.view(np.ndarray)
            value.flags.writeable = False
        self._recording, self._value, self._var, self._is_input = recording, value, var, is_input
        self._view_of: ViewOf | None = None

    def _refresh(self) -> None:
        """A view shows what has been written to its base since it was made."""
        recording, view = self._recording, self._view_of
        if recording.thread is None and not (self._is_input or self._var.constant):
            raise TraceError("a value from inside a compiled function was kept outside it; return it instead")
        if recording.paused and recording.in_this_thread:
            recording.touched.append(self)
        elif view and var_of(view.base) is not view.var and recording.active:
            again = record_as(view.base, view.primitive, view.label, view.function, view.args, view.kwargs)
            self._value, self._var, self._view_of = again._value, again._var, again._view_of

    def _overwrite(self, new: Any) -> Any:
        """Do `self[...] = new`."""
        raise NotImplementedError


def value_of(tracer: Traced) -> Any:
    """What the plain run would have here."""
    tracer._refresh()
    return tracer._value


def var_of(tracer: Traced) -> Var:
    """What the trace has here."""
    tracer._refresh()
    return tracer._var


def base_of(tracer: Traced) -> Traced:
    """The tracer whose memory this one uses: itself, unless it is a view."""
    return base_of(tracer._view_of.base) if tracer._view_of else tracer


def build_in(tracer: Traced, what: str, decides: bool = True) -> Any:
    """The tracer's value itself. The trace then holds only while the value stays the same.

    That is no use for data. If the data `decides` what the function does, no trace could repeat it. If it only
    goes where tracers cannot follow, the function is sound, and can run plain.
    """
    recording = tracer._recording
    if recording.active and not (var := var_of(tracer)).constant:
        if not var.settled or (recording.attempting and (var.form, var.dtype) != ("python", bool)):
            what += " a value that depends on its array arguments or on a random draw"
            if not decides or var.form == "generator":
                recording.decline(f"it {what}; a te.Op can wrap code that cannot be traced")
            recording.refuse(what, "Choose with np.where, or return the value and use it outside.")
        recording.add(
            Call(ASSUME, "assume", assume, (var, snapshot(value_of(tracer))), {}, [Var.of(True, True)])
        )
    return value_of(tracer)


def is_traced(x: Any) -> bool:
    """Whether `x` is a tracer. `isinstance` would ask what it stands for."""
    return issubclass(type(x), Traced)


def _map(function: Function, tree: Any) -> Any:
    """`map_leaves`, with short cuts for the usual arguments: this is where tracing spends its time."""
    if type(tree) is tuple:
        return tuple([function(x) if is_traced(x) else _map(function, x) for x in tree])
    if type(tree) is dict:
        return {key: _map(function, x) for key, x in tree.items()}
    return map_leaves(function, tree)


def built_in(tree: Any, what: str) -> Any:
    """`tree`, with the value of each tracer built into the trace."""
    return _map(lambda x: build_in(x, what) if is_traced(x) else x, tree)


def _value(x: Any) -> Any:
    if type(x) is slice:
        return slice(*(end if end is None else operator.index(end) for end in (x.start, x.stop, x.step)))
    return value_of(x) if is_traced(x) else x


def as_argument(x: Any) -> Any:
    """What a Call holds for the argument `x`."""
    if is_traced(x) and not var_of(x).constant:
        return var_of(x)
    x = _value(x)
    if hasattr(x, "__array__") and not is_array(x) and not isinstance(x, np.generic | type):
        x = np.asarray(x)
    return snapshot(x) if is_array(x) else x


def _as_count(x: Any) -> Any:
    is_count = is_traced(x) and var_of(x).form in ("python", "scalar") and var_of(x).dtype.kind in "iu"
    return build_in(x, "takes a shape or an axis from") if is_count and var_of(x).settled else x


def counts_built_in(kwargs: dict[str, Any]) -> dict[str, Any]:
    """`kwargs`, with plain numbers in the keywords that decide a result's shape."""
    return {key: _map(_as_count, x) if key in ("shape", "axis", "size") else x for key, x in kwargs.items()}


def record(tracer: Traced, label: str, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, noted in the recording that `tracer` belongs to. `label` is for messages."""
    return record_as(tracer, primitive_of(function), label, function, args, kwargs)


def record_as(
    tracer: Traced, primitive: Primitive, label: str, function: Function, args: Any, kwargs: dict[str, Any]
) -> Any:
    """The same, given the call's primitive."""
    recording = tracer._recording
    if not recording.active or primitive.about_types:
        values, options = _map(_value, (args, kwargs))
        return function(*values, **options)
    if not is_lenient():
        recording.decline(
            "it asks np.errstate to act on floating-point errors, which machine code does not report"
        )
    if primitive.runs_plain:
        recording.decline(f"it calls {label}, whose effect no trace can repeat")
    if (where := _written_argument(primitive, kwargs)) is not None:
        target = _record_write(tracer, label, function, where, args, kwargs)
        return target if primitive.writes is None else None
    if primitive.shaped_by_data:
        args, kwargs = built_in((args, kwargs), f"calls {label} on")
        return function(*args, **kwargs)
    if (i := primitive.mask) is not None:
        args = (*args[:i], *built_in(args[i : i + 1], f"calls {label} with a mask,"), *args[i + 1 :])
    if primitive.takes_order and any(type(x) is str and x in "AaKk" for x in (*args, kwargs.get("order"))):
        recording.decline(f"it calls {label} with an order that depends on the layout in memory")
    if primitive.shaped_by_numbers:
        args = (*args[:1], *_map(_as_count, args[1:]))
    return _record_pure(tracer, primitive, label, function, args, counts_built_in(kwargs))


def _record_pure(
    tracer: Traced, primitive: Primitive, label: str, function: Function, args: Any, kwargs: dict[str, Any]
) -> Any:
    recording = tracer._recording
    given: list[Any] = []
    _map(given.append, (args, kwargs))
    values, options = _map(_value, (args, kwargs))
    with recording.pause():
        result = function(*values, **options)
    if callbacks := [function] * primitive.runs_user_code + [x for x in given if _is_callback(x)]:
        recording.check_callbacks(label, callbacks)

    tracers = [x for x in given if is_traced(x)]
    has_tensors = any(not is_traced(x) and isinstance(x, Wrapper) for x in given)  # which may hide tracers
    constant = not (callbacks or has_tensors) and all(var_of(x).constant for x in tracers)
    sources = tracers[1:] if primitive.is_like and args and is_traced(args[0]) else tracers
    outputs = [_wrap(tracer, label, value, sources, constant) for value in leaves(result) or [None]]
    for i, output in enumerate(outputs):
        for base in tracers if is_traced(output) else ():
            if _share_memory(output._value, base._value):
                how = (
                    (primitive, label, function)
                    if len(outputs) == 1
                    else (OPAQUE, "part", _one_result(function, i))
                )
                output._view_of = output._view_of or ViewOf(base, var_of(base), *how, args, kwargs)
    if not constant:
        inputs = _map(as_argument, (args, kwargs))
        recording.add(Call(primitive, label, function, inputs[0], inputs[1], [x._var for x in outputs]))
    return rebuild(result, outputs)


def _is_callback(x: Any) -> bool:
    """Whether a call can run the user's code, or keep something, through its argument `x`."""
    is_data = is_traced(x) or is_value(x) or hasattr(x, "__array__")
    return not (
        is_data or isinstance(x, type | np.ufunc | types.BuiltinFunctionType | type(np.c_) | type(np.r_))
    )


def _share_memory(a: Any, b: Any) -> bool:
    if type(a) is np.ndarray is type(b):
        return np.may_share_memory(a, b)
    return is_array(a) and is_array(b) and device_of(a) == device_of(b) and np.may_share_memory(a, b)


def _one_result(function: Function, position: int) -> Function:
    return lambda *args, **kwargs: leaves(function(*args, **kwargs))[position]


def _wrap(tracer: Traced, label: str, value: Any, sources: list[Traced], constant: bool) -> Any:
    """The tracer for one result of a call. A constant needs one only if it can be written to."""
    is_number = (
        type(value) in (bool, int, float, complex) or getattr(value, "dtype", np.dtype("O")).kind in "biufc"
    )
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        tracer._recording.decline(
            f"it calls {label}, which gives a {type(value).__name__} and no plain array"
        )
    if constant and not (is_number and is_array(value)):
        return value
    if not is_number:
        tracer._recording.decline(f"it calls {label}, which gives no numbers")
    var = Var.of(value, all(var_of(x).settled for x in sources), any(var_of(x).random for x in sources))
    var.constant = constant
    return type(tracer)(tracer._recording, value, var)


def _written_argument(primitive: Primitive, kwargs: dict[str, Any]) -> int | str | None:
    """The position or keyword of the argument that a call writes into, if there is one."""
    if kwargs.get("out") is not None:
        return "out"
    return 0 if primitive.writes_unless_copying and not kwargs.get("copy", True) else primitive.writes


def _record_write(
    tracer: Traced,
    label: str,
    function: Function,
    where: int | str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """A trace has no writes: the call writes into a copy, and the tracer takes that as its value."""
    target: Any = kwargs[where] if isinstance(where, str) else args[where] if where < len(args) else None
    if not is_traced(target):
        tracer._recording.decline(f"it writes with {label} into an array that the trace does not follow")
    write = written(function, where)
    new = record(tracer, f"{label}, writing", lambda args, kwargs: write(*args, **kwargs), args, kwargs)
    return target._overwrite(new)
