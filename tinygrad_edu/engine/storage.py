"""A tensor's value and gradient, and the ways to read and write them.

One rule keeps every gradient true to the forward pass: an array that a graph holds is never written.
So `.data` lends out a copy, which becomes the tensor's value, and an update makes a new array.
"""

import operator
import sys
from typing import Any, Self

import numpy as np

from ..ops import Array, Function
from ..ops.devices import device_of, move
from ..ops.methods import ArrayMethods
from .arrays import UNSHARED, real_array, snapshot
from .mode import current

_EXITS = "To leave the graph on purpose, use .data, .item(), .numpy() or .detach()."


def _in_place(combine: Function, symbol: str) -> Function:
    return lambda self, other: self._update(combine(self, other), symbol)


class Storage(ArrayMethods):
    __slots__ = ("_grad_lent", "_lent", "grad_value", "tracked", "value")
    value: Array
    grad_value: Array | None
    _lent: bool  # no graph holds `value`, but a caller may, and may edit it
    _grad_lent: bool  # `grad_value` shares no memory with another gradient, so a caller may edit it
    tracked: bool  # the tensor wants a gradient

    def frozen_value(self) -> Array:
        """The present value, as an array that will never change."""
        if self._lent:
            if sys.getrefcount(self.value) > UNSHARED:
                return snapshot(self.value)
            self._lent = False
        return self.value

    def set_value(self, array: Array) -> None:
        """Take as the value an array that will never change."""
        self.value, self._lent = array, False

    def fitted(self, value: Any, what: str) -> Array:
        """A copy of `value` with this tensor's shape, dtype and device."""
        value = value.value if isinstance(value, Storage) else value
        if type(self.value) is np.float64 and type(value) in (np.float64, float, int):
            return np.float64(value)
        value = real_array(value)
        if value.shape not in ((), self.shape):
            raise ValueError(f"cannot set {what} of a tensor of shape {self.shape} to shape {value.shape}")
        if not np.can_cast(value.dtype, self.dtype, "same_kind"):
            raise TypeError(
                f"cannot set {what} of a tensor of {self.dtype} to {value.dtype}; use .astype first"
            )
        value = move(value, self.device).astype(self.dtype)
        return value if value.shape == self.shape else np.broadcast_to(value, self.shape).copy()

    @property
    def data(self) -> Array:
        """The value, as a plain array. Editing it changes the tensor, but no graph that is already recorded."""
        if not self._lent and self.value.ndim:
            self.value, self._lent = self.value.copy(), True
        return self.value if self.value.ndim else self.value.copy()[()]

    @data.setter
    def data(self, value: Any) -> None:
        if value is not self.value:  # after `t.data -= u` it is
            self.set_value(self.fitted(value, "the data"))

    @property
    def grad(self) -> Array | None:
        """The gradient, as a plain array, or None until a backward pass reaches the tensor."""
        if self.grad_value is None:
            return None
        if not self._grad_lent:
            self.grad_value, self._grad_lent = self.grad_value.copy(), True
        return self.grad_value if self.grad_value.ndim else self.grad_value[()]

    @grad.setter
    def grad(self, value: Any) -> None:
        if value is None or value is not self.grad_value:  # after `t.grad *= u` it is
            self.grad_value, self._grad_lent = (
                None if value is None else self.fitted(value, "the gradient"),
                True,
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self.value.shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the entries."""
        return self.value.dtype  # type: ignore[no-any-return]

    @property
    def device(self) -> str:
        """Where the value is: "cpu" or "cuda"."""
        return device_of(self.value)

    def item(self) -> Any:
        """The only entry, as a Python number."""
        if self.value.size != 1:
            raise ValueError(
                f"a tensor of shape {self.shape} is not one number; index it, reduce it, or use .data"
            )
        return self.value.item()

    def numpy(self) -> Array:
        """A copy of the value, as a NumPy array."""
        value = move(self.value, "cpu")
        return np.copy(value) if isinstance(value, np.generic) else value.copy()

    def tolist(self) -> Any:
        """The value, as nested lists of Python numbers."""
        return self.value.tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.tracked and current().recording:
            raise TypeError(
                "turning this tensor into a NumPy array would drop its gradient. Join tensors with np.stack([t, u]), "
                f"and write A @ t for A.dot(t). {_EXITS}"
            )
        return np.array(move(self.value, "cpu"), dtype)

    def _guard_exit(self, action: str, remedy: str) -> None:
        """Refuse, inside a function that is being differentiated, what would elsewhere be harmless."""
        if self.tracked and current().differentiating and current().recording:
            raise TypeError(f"{action} would drop t's gradient; {remedy}. {_EXITS}")

    def __float__(self) -> float:
        self._guard_exit("float(t)", "write np.exp(t), not math.exp(t)")
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(
            "a tensor cannot be written in place. Build a new one with np.where(mask, new, t), "
            "or edit t.data[...] if no gradient should flow"
        )

    def _update(self, result: Self, symbol: str) -> Self:
        """Finish `t += u` and its like: an update under `no_grad`, and otherwise the same as `t = t + u`."""
        if current().recording:
            return result
        self.set_value(self.fitted(result, f"the data, with {symbol},"))
        return self

    __iadd__, __isub__ = _in_place(operator.add, "+="), _in_place(operator.sub, "-=")
    __imul__, __itruediv__ = _in_place(operator.mul, "*="), _in_place(operator.truediv, "/=")
    __ipow__, __imatmul__ = _in_place(operator.pow, "**="), _in_place(operator.matmul, "@=")
    __imod__, __ifloordiv__ = _in_place(operator.mod, "%="), _in_place(operator.floordiv, "//=")
