"""A tracer stands where an array would be. It computes as the array would, and records each call."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...core.op import Wrapper
from ...engine.arrays import snapshot
from ...engine.containers import leaves, map_leaves
from ...ops import NUMPY, Array, Function, Op, is_builtin
from ...ops.devices import device_of
from ..ir.primitives import BUILT_IN_OP, INDEX, USER_OP, primitive_of
from ..ir.replays import Window, as_array_of, assigned, method, windowed
from ..ir.trace import is_array
from .calls import (
    Traced,
    ViewOf,
    build_in,
    built_in,
    counts_built_in,
    is_traced,
    record,
    record_as,
    value_of,
    var_of,
)
from .composites import composed


def _outranks(x: Any) -> bool:
    """Whether `x`, an operand or its type, is a wrapper of a higher level, which has to handle the call itself."""
    kind = x if issubclass(type(x), type) else type(x)
    return issubclass(kind, Wrapper) and not issubclass(kind, Traced)


def _operator(function: Function, reflected: bool = False) -> Function:
    def apply(self: "Tracer", *other: Any) -> Any:
        if other and (_outranks(other[0]) or (isinstance(other[0], str | None) and not self.shape)):
            return NotImplemented
        if other and isinstance(other[0], list | tuple) and self._var.form == "python":  # as in [0] * n
            count = build_in(self, "takes a count from")
            return function(*other, count) if reflected else function(count, *other)
        return record(self, function.__name__, function, *((*other, self) if reflected else (self, *other)))

    return apply


def _forms(function: Function) -> tuple[Function, Function, Function]:
    """The methods for `a ∘ b`, for `b ∘ a`, and for `a ∘= b`."""

    def in_place(self: "Tracer", other: Any) -> Any:
        result = function(self, other)
        return self._overwrite(result) if self._var.form == "array" else result

    return _operator(function), _operator(function, reflected=True), in_place


def _building_in(function: Function, what: str, decides: bool = True) -> Function:
    return lambda self, *args: function(build_in(self, what, decides), *args)


class Tracer(Traced):
    """An array, a number or a random generator, during a trace. Writing to it changes only the trace."""

    __slots__ = ()
    __array_priority__ = 100

    shape = property(lambda self: self._var.shape)
    dtype = property(lambda self: self._var.dtype)
    ndim = property(lambda self: len(self._var.shape))
    size = property(lambda self: np.size(self._value))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    device = property(lambda self: device_of(self._value))
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))
    real = property(lambda self: np.real(self))
    imag = property(lambda self: np.imag(self))
    # So isinstance answers as it would uncompiled. CuPy's operators would believe that, and not defer.
    __class__ = property(lambda self: type(self if self._var.on_device else self._value))

    def __getattr__(self, name: str) -> Any:
        """Any other method is recorded under its name."""
        is_number = self._var.form == "python"
        if name.startswith("_") or not (
            hasattr(self._value, name) or (is_number and hasattr(np.ndarray, name))
        ):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        if not self._recording.active:
            return getattr(value_of(self), name)
        owner = self if hasattr(self._value, name) else self._numpy()
        if not callable(getattr(owner._value, name)):
            self._recording.decline(f"it reads .{name} of an array or a random generator")
        return functools.partial(record, self, name, method(name), owner)

    def unwrapped(self) -> Array:
        """What the plain run would have here."""
        return value_of(self)

    def _numpy(self) -> Any:
        """A Python number has to become an array before the engine can treat it as one."""
        return record(self, "astype", as_array_of, self, self.dtype) if self._var.form == "python" else self

    def copy(self, order: Any = "C") -> Any:
        """A tracer that starts with the same value, and is written to separately."""
        if not self._recording.active:
            return snapshot(value_of(self))
        value = np.asarray(value_of(self), order=order) if type(self._value) is np.ndarray else value_of(self)
        return Tracer(self._recording, value, var_of(self))

    def tolist(self) -> Any:
        """Nested lists of tracers, one for each entry."""
        if var_of(self).constant or not self._recording.active:
            return value_of(self).tolist()
        return [row.tolist() for row in self] if self.shape else self.item()

    def fill(self, value: Any) -> None:
        """Set every entry."""
        self[...] = value

    def _overwrite(self, new: Any) -> "Tracer":
        """Do `self[...] = new`, by the rules of `self += ...`."""
        fits = is_traced(new) and new.shape == self.shape and np.can_cast(new.dtype, self.dtype, "same_kind")
        if not fits:
            raise TypeError(
                f"cannot write this {new.__class__.__name__} into {self.dtype} of shape {self.shape}"
            )
        if new.dtype != self.dtype or var_of(new).form != "array":
            new = record(self, "astype", as_array_of, new, self.dtype)
        if self._view_of is None:
            self._value, self._var = _laid_out_like(self._value, value_of(new)), var_of(new)
        else:
            base: Any = self._view_of.base
            base[self._entries_in_base(self._view_of)] = new
        return self

    def _entries_in_base(self, view: ViewOf) -> Any:
        """The index that picks this view's entries from its base. Viewing an array of positions shows which."""
        if view.primitive is INDEX:
            return view.args[1]
        base: Any = view.base
        numbers = np.arange(base.size, dtype=np.int64).reshape(base.shape)
        args, kwargs = built_in(
            map_leaves(lambda x: numbers if x is base else x, view[-2:]), "writes through"
        )
        positions = view.function(*args, **kwargs)
        same_entries = positions.dtype == numbers.dtype and self.dtype == base.dtype  # not so for z.real
        if not (same_entries and np.may_share_memory(positions, numbers) and positions.flags.writeable):
            self._recording.decline(f"it writes through a view made by {view.label}")
        return np.unravel_index(positions, base.shape)

    def __getitem__(self, key: Any) -> Any:
        # A mask decides the shape of what it picks, so its value has to be built in.
        key = map_leaves(
            lambda k: build_in(k, "indexes with a mask,") if is_traced(k) and k.dtype == bool else k, key
        )
        parts = tuple(map(_window, key if isinstance(key, tuple) else (key,)))
        if any(type(part) is Window for part in parts):
            return record(self, "slice", windowed, self, parts)
        return record(self, "getitem", operator.getitem, self._numpy(), key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._overwrite(record(self, "assigned", assigned, self, key, value))

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, x: Any) -> bool:
        return bool((self == x).any())

    def handle(self, op: Op, inputs: Sequence[Array], options: dict[str, Any]) -> Array:
        """Trace into an op's forward function if that works, and otherwise replay the function whole."""
        if is_builtin(op):
            primitive, label, options = (
                primitive_of(op.forward, BUILT_IN_OP),
                op.name,
                counts_built_in(options),
            )
        else:
            primitive, label = USER_OP, f"op {op.name}"
        if self._recording.active and not primitive.is_whole_op:
            result = self._recording.attempt(op.forward, *inputs, **options)
            if result is not None:
                return result
        return record_as(self, primitive, label, op.forward, tuple(inputs), options)

    def __array_ufunc__(self, ufunc: np.ufunc, how: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(map(_outranks, inputs)):
            return NotImplemented
        if len(kwargs.get("out", ())) == 1:
            (kwargs["out"],) = kwargs["out"]
        if how != "__call__":
            return record(self, how, getattr(np.ufunc, how), ufunc, *inputs, **kwargs)
        if [*kwargs] == ["out"] and is_traced(kwargs["out"]):
            result = ufunc(*inputs)
            if is_traced(result) and result.shape == kwargs["out"].shape:
                return kwargs["out"]._overwrite(result)
        return record(self, ufunc.__name__, ufunc, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if any(map(_outranks, types)):
            return NotImplemented
        if not any(map(is_traced, leaves((args, kwargs)))):  # as in np.arange(n, like=tracer)
            return function(*args, **kwargs, **({"like": self._value} if is_array(self._value) else {}))
        label = function.__name__
        if function is np.where and len(args) == 1:
            function = np.nonzero
        result = record(self, label, function, *args, **kwargs)
        if primitive_of(function).is_composite and self._recording.active:
            return composed(self._recording, result, NUMPY[function], args, kwargs)
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(build_in(self, "makes a plain NumPy array of", decides=False), dtype, copy=copy)

    def __bool__(self) -> bool:
        if self._var.form == "python" and self.dtype != bool:
            return bool(self != 0)  # assumes less than building in the number would
        return bool(build_in(self, "branches on"))

    def __round__(self, *digits: int) -> Any:
        return record(self, "round number", round, self, *digits)

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self.copy("K") if self._var.form != "generator" else build_in(self, "copies")

    __copy__ = __deepcopy__
    __float__, __int__ = (
        _building_in(float, "takes float() of", False),
        _building_in(int, "takes int() of", False),
    )
    __complex__ = _building_in(complex, "takes complex() of", False)
    __index__, __hash__ = (
        _building_in(operator.index, "takes a shape or a count from"),
        _building_in(hash, "hashes"),
    )
    __repr__, __str__, __format__ = (
        _building_in(function, "makes text of", False) for function in (repr, str, format)
    )
    __reduce_ex__ = _building_in(method("__reduce_ex__"), "pickles")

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
    __lshift__, __rlshift__, __ilshift__ = _forms(operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _forms(operator.rshift)
    __divmod__, __rdivmod__ = _operator(divmod), _operator(divmod, reflected=True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __neg__, __pos__ = _operator(operator.neg), _operator(operator.pos)
    __abs__, __invert__ = _operator(operator.abs), _operator(operator.invert)


def _laid_out_like(old: Array, new: Array) -> Array:
    """A write keeps an array's order in memory, which decides whether a later reshape is a view or a copy."""
    if type(new) is not np.ndarray or old.strides == new.strides:
        return new
    array = np.empty_like(old)
    array[...] = new
    array.flags.writeable = False
    return array


def _window(part: Any) -> Any:
    """A slice such as `i : i + 32` may move from call to call, so long as it keeps its length."""
    if type(part) is slice and is_traced(part.start) and is_traced(part.stop) and not is_traced(part.step):
        length = part.stop - part.start
        if var_of(length).settled:
            build_in(length, "slices with")
        return Window(part.start, part.stop, part.step)
    return part
