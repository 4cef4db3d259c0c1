"""A tensor's value and gradient, and the ways to read and set them.

One rule keeps every gradient true to the forward pass: an array that a graph holds is never changed. Reading `.data`
copies the array first, so editing it cannot change a graph that is already recorded. The copy becomes the tensor's
value, and is said to be lent. While the caller still holds it, each op takes a copy of its own.
"""

import sys
from typing import Any

import numpy as np

from ..core.op import Array
from ..core.tensor import CoreTensor
from ..ops.devices import device_of, move
from ..ops.methods import ArrayMethods
from .arrays import UNSHARED, number_array, snapshot
from .mode import current


class Storage(CoreTensor, ArrayMethods):
    __slots__ = ("__dict__", "__weakref__", "_lent")
    _lent: bool  # no graph holds `value`, but a caller may, and may edit it
    _link: Any = None  # for a view: how it is made from its base, whose lent array it may share

    def frozen_value(self) -> Array:
        """The present value, as an array that will never change."""
        if self._lent:
            if sys.getrefcount(self.value) > UNSHARED or self._link:
                return snapshot(self.value)
            self._lent = False
        return self.value

    def unwrapped(self) -> Array:
        """What this wrapper holds."""
        return self.value

    def fitted(self, value: Any, what: str) -> Array:
        """A copy of `value` with this tensor's shape, dtype and device."""
        if isinstance(value, Storage):
            if self.tracked and value.tracked and current().differentiating and current().recording:
                raise TypeError(
                    f"setting {what} of a weight to t would drop t's gradient. Put t in the weight's place, as in "
                    "layer.weight = t, or use t.detach() if no gradient should flow"
                )
            value = value.value
        if type(self.value) is np.float64 and type(value) in (np.float64, float, int):
            return np.float64(value)
        value = number_array(value)
        if value.shape not in ((), self.shape):
            raise ValueError(f"cannot set {what} of a tensor of shape {self.shape} to shape {value.shape}")
        if not np.can_cast(value.dtype, self.dtype, "same_kind"):
            raise TypeError(
                f"cannot set {what} of a tensor of {self.dtype} to {value.dtype}; use .astype first"
            )
        value = move(value, self.device).astype(self.dtype)
        return value if value.shape == self.shape else np.broadcast_to(value, self.shape).copy()

    def _lend(self) -> Array:
        """The value, as an array that the caller may edit."""
        if not self.value.ndim:
            return self.value if type(self.value) is np.float64 else self.value.copy()[()]
        if not self._lent:
            self.value, self._lent = self.value.copy("K"), True
            self.node.notice("data")
        return self.value

    @property
    def grad(self) -> Array | None:
        """The gradient, as a plain array, or None until a backward pass reaches the tensor."""
        node = self.node
        if node.grad is None or type(node.grad) is np.float64:
            return node.grad
        if not node.grad_lent:
            node.grad, node.grad_lent = node.grad.copy(), True
        node.notice("grad")
        return node.grad if node.grad.ndim else node.grad[()]

    @grad.setter
    def grad(self, value: Any) -> None:
        node = self.node
        if value is None or value is not node.grad:  # Python ends `t.grad *= u` by setting it to itself
            node.grad, node.grad_lent = None if value is None else self.fitted(value, "the gradient"), True

    @property
    def grad_value(self) -> Array | None:
        """The gradient without the copy that `grad` makes, for code that will not edit it."""
        return self.node.grad

    @grad_value.setter
    def grad_value(self, array: Array | None) -> None:
        self.node.grad, self.node.grad_lent = array, False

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
