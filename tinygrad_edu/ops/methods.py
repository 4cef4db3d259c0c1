"""The operators and methods of an ndarray, for the wrappers that stand in for one."""

import functools
import math
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from ..core.arithmetic import Arithmetic
from ..core.op import Array, Function, Op
from .indexing import getitem
from .registry import ACTIVATIONS, NUMPY, RECTIFIERS, is_complex
from .spellings import PyTorchHints, check_keywords

F = TypeVar("F", bound=Function)


def _operator(ufunc: np.ufunc) -> Function:
    return lambda *inputs: NUMPY[ufunc].apply(inputs, {})  # type: ignore[attr-defined]


def _binary(ufunc: np.ufunc) -> tuple[Function, Function]:
    """The methods for `self ∘ other` and for `other ∘ self`."""
    return _operator(ufunc), lambda self, other: NUMPY[ufunc](other, self)


def _equality(ufunc: np.ufunc) -> Function:
    def compare(self: Array, other: Any) -> Any:
        numeric = isinstance(other, int | float | complex | list | tuple) or hasattr(other, "__array__")
        return NUMPY[ufunc](self, other) if numeric else NotImplemented

    return compare


def _name(function: Any) -> str:
    return str(function.name if isinstance(function, Op) else function.__name__)


def _method(function: Any) -> Function:
    def method(self: Array, *args: Any, **kwargs: Any) -> Array:
        if not (args or kwargs):  # with no arguments to check, NumPy's dispatch can be skipped
            return NUMPY.get(function, function)(self)
        check_keywords(_name(function), kwargs)
        return function(self, *args, **kwargs)

    method.__doc__ = f"The function `{_name(function)}`, applied to this array."
    return method


def _part(function: Function) -> property:
    def write(self: Array, value: Any) -> None:
        if function is np.imag and not is_complex(self):
            raise TypeError("a real array has no imaginary part to set; use .astype(complex) on it first")
        function(self)[...] = value

    return property(_method(function), write)


class ArrayMethods(Arithmetic, PyTorchHints):
    """Everything here calls an op or a NumPy function, which hands the work back to the subclass."""

    __slots__ = ()
    __array_priority__ = 1000
    __pandas_priority__ = 5000  # makes `series * t` come here, rather than turn t into a plain array

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of entries."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __round__(self: Array, digits: int = 0) -> Array:
        return np.round(self, digits)

    def __divmod__(self: Array, other: Any) -> tuple[Array, Array]:
        return self // other, self % other

    __getitem__ = getitem
    __pow__, __rpow__ = _binary(np.power)
    __mod__, __rmod__ = _binary(np.remainder)
    __matmul__, __rmatmul__ = _binary(np.matmul)
    __floordiv__, __rfloordiv__ = _binary(np.floor_divide)
    __and__, __rand__ = _binary(np.bitwise_and)
    __or__, __ror__ = _binary(np.bitwise_or)
    __xor__, __rxor__ = _binary(np.bitwise_xor)
    __lt__, __gt__, __le__, __ge__ = map(_operator, (np.less, np.greater, np.less_equal, np.greater_equal))
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __pos__, __abs__, __invert__ = map(_operator, (np.positive, np.absolute, np.invert))
    __hash__ = object.__hash__

    sum, mean, prod, max, min = map(_method, (np.sum, np.mean, np.prod, np.max, np.min))
    var, std, cumsum, cumprod, trace = map(_method, (np.var, np.std, np.cumsum, np.cumprod, np.trace))
    argmax, argmin, argsort, any, all = map(_method, (np.argmax, np.argmin, np.argsort, np.any, np.all))
    ravel, squeeze, swapaxes = map(_method, (np.ravel, np.squeeze, np.swapaxes))
    repeat, take, diagonal, dot = map(_method, (np.repeat, np.take, np.diagonal, np.dot))
    round, nonzero = map(_method, (np.round, np.nonzero))
    exp, log, sqrt, abs = map(_method, (np.exp, np.log, np.sqrt, np.abs))
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))

    conj = conjugate = _method(np.conjugate)
    real, imag = _part(np.real), _part(np.imag)

    def astype(
        self: Array,
        dtype: Any,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        """The entries as another type of number."""
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"casting={casting!r} does not allow {self.dtype} to become {np.dtype(dtype)}")
        result = NUMPY[np.astype](self, dtype, copy=copy)
        return result.copy(order) if order in ("C", "F") and copy else result

    def clip(self: Array, min: Any = None, max: Any = None) -> Array:
        """Each entry, held between `min` and `max`."""
        return np.clip(self, min, max)

    def copy(self: Array, order: str = "C") -> Array:
        """The same entries, in a tensor that is written to separately."""
        return NUMPY[np.copy](self, order)

    def sort(self: Array, axis: int = -1, **options: Any) -> None:
        """Sort the entries in place."""
        self[...] = np.sort(self, axis, **options)

    def fill(self: Array, value: Any) -> None:
        """Set every entry."""
        self[...] = value

    def flatten(self: Array, order: Any = "C", *others: Any, **keywords: Any) -> Array:
        """A copy of the entries, along one axis."""
        if others or keywords or not isinstance(order, str):
            raise TypeError(
                "flatten takes no axes: as in NumPy, it flattens them all. For PyTorch's t.flatten(1), write "
                "t.reshape(len(t), -1)"
            )
        return self.ravel(order).copy()

    def reshape(self: Array, *shape: Any, order: Any = "C", copy: bool | None = None) -> Array:
        """The same entries in a new shape, given as a tuple or as separate lengths."""
        return NUMPY[np.reshape](self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def transpose(self: Array, *axes: Any) -> Array:
        """The axes in a new order, given as a tuple or as separate numbers. By default they are reversed."""
        if len(axes) == 2 and (self.ndim > 2 or axes in ((-2, -1), (0, -1), (-2, 1))):
            raise ValueError(
                f"transpose{axes} does not swap two axes: as in NumPy, it lists the new order of all {self.ndim}. "
                f"Write t.swapaxes{axes}, or t.mT for the last two"
            )
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def method(function: F) -> F:
    """Make `function(t, ...)` a method too: `t.function(...)`."""

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        check_keywords(_name(function), kwargs)
        return function(*args, **kwargs)

    setattr(ArrayMethods, _name(function), _method(function))
    return function if isinstance(function, Op) else checked  # type: ignore[return-value]


def activation(function: F, doc: str = "", *, rectifier: bool = False) -> F:
    """Make an element-wise function into a method, and into an activation that an MLP knows by name.

    A `rectifier` silences about half its inputs, as relu does, so the weights before it start larger.
    """
    function.__doc__ = doc or function.__doc__
    ACTIVATIONS[_name(function)] = function = method(function)
    if rectifier:
        RECTIFIERS.add(_name(function))
    return function
