"""The operators and methods of an ndarray, for the types that stand in for one."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import activations, arithmetic
from .indexing import getitem
from .op import NUMPY, Array, Function, Wrapper
from .products import matmul

NO_OPTIONS: dict[str, Any] = {}


def _operator(op: Any) -> Function:
    def method(self: Array, *other: Any) -> Array:
        return self._apply(op, (self, *other), NO_OPTIONS)

    method.__doc__ = f"The function `{op.name}`, applied to this array."
    return method


def _binary(op: Any) -> tuple[Function, Function]:
    """The methods for `self ∘ other` and for `other ∘ self`."""
    return (
        lambda self, other: self._apply(op, (self, other), NO_OPTIONS),
        lambda self, other: self._apply(op, (other, self), NO_OPTIONS),
    )


def _equality(op: Any) -> Function:
    def compare(self: Array, other: Any) -> Any:
        numeric = isinstance(other, int | float | list | tuple) or hasattr(other, "__array__")
        return self._apply(op, (self, other), NO_OPTIONS) if numeric else NotImplemented

    return compare


def _method(function: Any) -> Function:
    direct = NUMPY.get(function, function)  # with no arguments to check, NumPy's dispatch can be skipped

    def method(self: Array, *args: Any, **kwargs: Any) -> Array:
        if "dim" in kwargs or "keepdim" in kwargs:
            raise TypeError(f"{function.__name__} takes NumPy's keywords: write axis= and keepdims=")
        return function(self, *args, **kwargs) if args or kwargs else direct(self)

    method.__doc__ = f"The function `{function.__name__}`, applied to this array."
    return method


class ArrayMethods(Wrapper):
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

    def __getitem__(self, key: Any) -> Array:
        return getitem(self, key)

    __add__, __radd__ = _binary(arithmetic.add)
    __sub__, __rsub__ = _binary(arithmetic.subtract)
    __mul__, __rmul__ = _binary(arithmetic.multiply)
    __truediv__, __rtruediv__ = _binary(arithmetic.divide)
    __pow__, __rpow__ = _binary(arithmetic.power)
    __mod__, __rmod__ = _binary(arithmetic.remainder)
    __matmul__, __rmatmul__ = _binary(matmul)
    __floordiv__, __rfloordiv__ = _binary(NUMPY[np.floor_divide])
    __and__, __rand__ = _binary(NUMPY[np.bitwise_and])
    __or__, __ror__ = _binary(NUMPY[np.bitwise_or])
    __xor__, __rxor__ = _binary(NUMPY[np.bitwise_xor])
    __lt__, __gt__ = _operator(NUMPY[np.less]), _operator(NUMPY[np.greater])
    __le__, __ge__ = _operator(NUMPY[np.less_equal]), _operator(NUMPY[np.greater_equal])
    __eq__, __ne__ = _equality(NUMPY[np.equal]), _equality(NUMPY[np.not_equal])
    __neg__, __pos__ = _operator(arithmetic.negative), _operator(arithmetic.positive)
    __abs__, __invert__ = _operator(NUMPY[np.absolute]), _operator(NUMPY[np.invert])
    __hash__ = object.__hash__

    sum, mean, prod, max, min = map(_method, (np.sum, np.mean, np.prod, np.max, np.min))
    var, std, cumsum, cumprod, trace = map(_method, (np.var, np.std, np.cumsum, np.cumprod, np.trace))
    argmax, argmin, argsort, any, all = map(_method, (np.argmax, np.argmin, np.argsort, np.any, np.all))
    ravel, flatten, squeeze, swapaxes = map(_method, (np.ravel, np.ravel, np.squeeze, np.swapaxes))
    repeat, take, diagonal, dot = map(_method, (np.repeat, np.take, np.diagonal, np.dot))
    astype, copy, round, nonzero = map(_method, (np.astype, np.copy, np.round, np.nonzero))
    exp, log, sqrt, abs, tanh = map(_method, (np.exp, np.log, np.sqrt, np.abs, np.tanh))
    relu, sigmoid, softplus = map(_operator, (activations.relu, activations.sigmoid, activations.softplus))
    gelu, silu = map(_operator, (activations.gelu, activations.silu))
    leaky_relu, elu = map(_method, (activations.leaky_relu, activations.elu))
    softmax, log_softmax = map(_method, (activations.softmax, activations.log_softmax))
    logsumexp = _method(activations.logsumexp)
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))

    def clip(self: Array, min: Any = None, max: Any = None) -> Array:
        """Each entry, held between `min` and `max`."""
        return np.clip(self, min, max)

    def reshape(self: Array, *shape: Any, order: Any = "C") -> Array:
        """The same entries in a new shape, given as a tuple or as separate lengths."""
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self: Array, *axes: Any) -> Array:
        """The axes in a new order, given as a tuple or as separate numbers. By default they are reversed."""
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)
