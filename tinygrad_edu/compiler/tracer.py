"""A tracer stands where an array would be. It computes as the array would, and records each call."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..engine.arrays import same_bits, snapshot
from ..engine.containers import leaves, map_leaves, rebuild
from ..ops import Array, Function, Op
from ..ops.devices import device_of
from ..ops.op import Wrapper
from .trace import Call, Trace, Var

_WHOLE_OPS = {"checked", "scatter_add"}  # built-in ops that later stages know by name
_ABOUT_TYPES = {"shape", "ndim", "size", "result_type", "can_cast", "iscomplexobj", "isrealobj"}
_SHAPED_BY_DATA = {
    "nonzero", "flatnonzero", "argwhere", "unique", "compress", "extract", "bincount", "trim_zeros", "setdiff1d",
    "intersect1d", "union1d",
}  # fmt: skip
_WRITERS = {
    "copyto",
    "put",
    "place",
    "putmask",
    "fill_diagonal",
    "put_along_axis",
    "shuffle",
    "resize",
    "at",
    "spawn",
}


def assume(value: Any, expected: Any) -> bool:
    """The call that a trace makes to check that a value which it built in still holds."""
    return bool(same_bits(np.asarray(value), np.asarray(expected)))


def assigned(array: Array, key: Any, value: Any) -> Array:
    array = array.copy()
    array[key] = value
    return array


@functools.cache
def method(name: str) -> Function:
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


def is_array(x: Any) -> bool:
    return issubclass(type(x), np.ndarray) or (not isinstance(x, Wrapper) and device_of(x) == "cuda")


def _value(x: Any) -> Any:
    if type(x) is slice:
        return slice(*(end if end is None else operator.index(end) for end in (x.start, x.stop, x.step)))
    return x.value if type(x) is Tracer else x


def _recorded(x: Any) -> Any:
    if type(x) is Tracer:
        return x.var
    if hasattr(x, "__array__") and not is_array(x) and not isinstance(x, np.generic | type):
        x = np.asarray(x)
    return snapshot(x) if is_array(x) else _value(x)


def record(trace: Trace, name: str, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` on the tracers' values, note the call, and return tracers for its results."""
    values, options = map_leaves(_value, (args, kwargs))
    if not trace.recording:
        return function(*values, **options)
    if name in _WRITERS or kwargs.get("out") is not None:
        trace.refuse(
            f"writes into an array with {name}", "Compute a new array, or use `a[...] = b` or `a += b`."
        )
    tracers = [x for x in leaves((args, kwargs)) if type(x) is Tracer]
    if name in _SHAPED_BY_DATA or (name == "where" and len(args) == 1):
        values, options = map_leaves(
            lambda x: x.fix(f"calls {name} on") if type(x) is Tracer else x, (args, kwargs)
        )
        return function(*values, **options)
    inputs = map_leaves(_recorded, (args, kwargs))
    with trace.pause():
        result = function(*values, **options)
    if name in _ABOUT_TYPES:
        return result

    settled = name.endswith("_like") and len(tracers) == 1 and tracers[0] is args[0]
    settled, random = settled or all(x.var.settled for x in tracers), any(x.var.random for x in tracers)
    outputs = []
    for value in leaves(result) or [None]:
        if (
            type(value) not in (bool, int, float)
            and getattr(value, "dtype", np.dtype("O")).kind not in "biufc"
        ):
            trace.refuse(f"calls {name}, which gives no numbers", "Make that call outside the function.")
        outputs.append(Tracer(trace, value, Var.of(value, settled, random)))
        for x in tracers:
            if (
                isinstance(value, np.ndarray)
                and isinstance(x.value, np.ndarray)
                and np.may_share_memory(value, x.value)
            ):
                outputs[-1].view_of = (x, x.var, name, function, args, kwargs)
    trace.add(Call(name, function, inputs[0], inputs[1], [x.var for x in outputs]))
    return rebuild(result, outputs)


def _operator(function: Function, reflected: bool = False) -> Function:
    def apply(self: "Tracer", *other: Any) -> Any:
        if other and (
            other[0] is None or isinstance(other[0], str) or getattr(other[0], "_rank", 0) > self._rank
        ):
            return NotImplemented
        return record(
            self.trace, function.__name__, function, *((*other, self) if reflected else (self, *other))
        )

    return apply


def _in_place(function: Function) -> Function:
    def apply(self: "Tracer", other: Any) -> Any:
        result = function(self, other)
        return self.overwrite(result) if self.var.form == "array" else result

    return apply


def _forms(function: Function) -> tuple[Function, Function, Function]:
    return _operator(function), _operator(function, reflected=True), _in_place(function)


def _fixed(function: Function, what: str) -> Function:
    return lambda self, *args: function(self.fix(what), *args)


class Tracer(Wrapper):
    """An array, a number or a random generator, during a trace. Writing to it changes only the trace."""

    __slots__ = ("_value", "_var", "trace", "view_of")
    _rank = 1
    __array_priority__ = 100

    def __init__(self, trace: Trace, value: Any, var: Var) -> None:
        if isinstance(value, np.ndarray):
            value = value.view(np.ndarray)
            value.flags.writeable = False
        self.trace, self._value, self._var = trace, value, var
        self.view_of: Any = (
            None  # the tracer whose memory this shares, its Var then, and the call that made this
        )

    def _refresh(self) -> "Tracer":
        """A view shows what has been written to its base since it was made."""
        if self.view_of and self.view_of[0].var is not self.view_of[1]:
            name, function, args, kwargs = self.view_of[2:]
            again = record(self.trace, name, function, *args, **kwargs)
            self._value, self._var, self.view_of = again._value, again._var, again.view_of
        return self

    value = property(lambda self: self._refresh()._value)
    var = property(lambda self: self._refresh()._var)
    shape = property(lambda self: self._var.shape)
    dtype = property(lambda self: self._var.dtype)
    ndim = property(lambda self: len(self._var.shape))
    size = property(lambda self: np.size(self._value))
    device = property(lambda self: device_of(self._value))
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))
    __class__ = property(lambda self: type(self._value))  # so isinstance answers as it would uncompiled

    def fix(self, what: str) -> Any:
        """The value itself. The trace then holds only while the value stays the same."""
        if self.trace.recording:
            if not self.var.settled:
                self.trace.refuse(
                    f"{what} a value that depends on its array arguments or on a random draw",
                    "Choose with np.where, read numbers with .item(), or return the value and use it outside.",
                )
            self.trace.add(Call("assume", assume, (self.var, snapshot(self.value)), {}, [Var.of(True, True)]))
        return self.value

    def overwrite(self, new: Any) -> "Tracer":
        """Do `self[...] = new`, by the rules of `self += ...`."""
        if (
            type(new) is not Tracer
            or new.shape != self.shape
            or not np.can_cast(new.dtype, self.dtype, "same_kind")
        ):
            raise TypeError(
                f"cannot write {new.__class__.__name__} in place into {self.dtype} of shape {self.shape}"
            )
        if new.dtype != self.dtype or new.var.form != "array":
            new = record(self.trace, "astype", _as_array_of, new, self.dtype)
        if self.view_of is None:
            self._value, self._var = new.value, new.var
        elif self.view_of[2] == "getitem":
            self.view_of[0][self.view_of[4][1]] = new
        else:
            self.trace.refuse(
                f"writes through a view made by {self.view_of[2]}", "Write to the array itself."
            )
        return self

    def copy(self, order: str = "C") -> "Tracer":
        return Tracer(self.trace, self.value, self.var) if self.trace.recording else snapshot(self.value)

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.shape else self.item()

    def fill(self, value: Any) -> None:
        self[...] = value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(
            np.ndarray if self._var.form == "python" else self._value, name
        ):
            if self._var.form == "python" and not name.startswith("_"):
                return getattr(self.fix("inspects"), name)
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        owner = self._numpy()
        if name in ("itemsize", "nbytes"):
            return getattr(owner.value, name)
        if not callable(getattr(owner.value, name)):
            return getattr(self.fix(f"reads .{name} of"), name)
        return functools.partial(record, self.trace, name, method(name), owner)

    def _numpy(self) -> Any:
        return (
            record(self.trace, "astype", _as_array_of, self, self.dtype)
            if self._var.form == "python"
            else self
        )

    def _settled_key(self, key: Any) -> Any:
        """A mask decides the shape of what it picks, so its value has to be built in."""
        return map_leaves(
            lambda k: k.fix("indexes with a mask,") if type(k) is Tracer and k.dtype == bool else k, key
        )

    def __getitem__(self, key: Any) -> Any:
        return record(self.trace, "getitem", operator.getitem, self._numpy(), self._settled_key(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self.overwrite(record(self.trace, "assigned", assigned, self, key, value))

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Any]:
        return iter([self[i] for i in range(len(self))])

    def _apply(self, op: Op, inputs: Sequence[Array], options: dict[str, Any]) -> Array:
        """Trace into an op's forward function if that works, and otherwise replay the function whole."""
        trace = self.trace
        if trace.recording and not (op.builtin and op.name in _WHOLE_OPS):
            length, failure = len(trace.calls), trace.failure
            try:
                return op.forward(*inputs, **options)
            except Exception:
                del trace.calls[length:]
                trace.failure = failure
        return record(trace, op.name if op.builtin else f"op {op.name}", op.forward, *inputs, **options)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(getattr(x, "_rank", 0) > self._rank for x in inputs):
            return NotImplemented
        if how != "__call__":
            return record(self.trace, how, getattr(ufunc, how), *inputs, **kwargs)
        if len(out := kwargs.get("out", ())) == 1 and type(out[0]) is Tracer and len(kwargs) == 1:
            return out[0].overwrite(ufunc(*inputs))
        return record(self.trace, ufunc.__name__, ufunc, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if any(getattr(kind, "_rank", 0) > self._rank for kind in types):
            return NotImplemented
        if not any(type(x) is Tracer for x in leaves((args, kwargs))):  # as in np.arange(n, like=tracer)
            return function(*args, **kwargs, **({"like": self._value} if is_array(self._value) else {}))
        return record(self.trace, function.__name__, function, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.fix("makes a plain NumPy array of"), dtype, copy=copy)

    def __bool__(self) -> bool:
        if self._var.form == "python" and self.dtype != bool:
            return bool(self != 0)  # assumes less than fixing the number would
        return bool(self.fix("branches on"))

    __float__, __int__ = _fixed(float, "takes float() of"), _fixed(int, "takes int() of")
    __index__, __hash__ = _fixed(operator.index, "takes a shape or a count from"), _fixed(hash, "hashes")
    __repr__, __str__, __format__ = (_fixed(function, "prints") for function in (repr, str, format))
    __round__, __reduce_ex__ = _fixed(round, "rounds"), _fixed(method("__reduce_ex__"), "copies or pickles")

    __add__, __radd__, __iadd__ = _forms(operator.add)
    __sub__, __rsub__, __isub__ = _forms(operator.sub)
    __mul__, __rmul__, __imul__ = _forms(operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _forms(operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _forms(operator.floordiv)
    __mod__, __rmod__, __imod__ = _forms(operator.mod)
    __pow__, __rpow__, __ipow__ = _forms(operator.pow)
    __matmul__, __rmatmul__, __imatmul__ = _forms(operator.matmul)
    __and__, __rand__, __iand__ = _forms(operator.and_)
    __or__, __ror__, __ior__ = _forms(operator.or_)
    __xor__, __rxor__, __ixor__ = _forms(operator.xor)
    __lt__, __le__, __gt__, __ge__ = map(_operator, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __neg__, __pos__, __abs__, __invert__ = map(
        _operator, (operator.neg, operator.pos, operator.abs, operator.invert)
    )


def _as_array_of(x: Any, dtype: Any) -> Array:
    return x.astype(dtype) if is_array(x) else np.array(x, dtype)
