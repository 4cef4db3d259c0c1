"""The ways out of the graph. Those that a user takes on purpose always work; the others refuse to drop a gradient."""

import copy
import dis
import operator
import sys
from typing import Any, Self

import numpy as np

from ..core.op import Array
from ..ops.devices import move
from .advice import for_conversion
from .mode import current
from .storage import Storage

_EXITS = "To leave the graph on purpose, use .item(), .data, .numpy() or .detach()."


def _is_formatting(frame: Any) -> bool:
    """Whether this frame is running `text % values`, which takes float() of a value only to print it."""
    return any(
        i.offset == frame.f_lasti and i.argrepr in ("%", "%=") for i in dis.get_instructions(frame.f_code)
    )


class Exits(Storage):
    def item(self) -> Any:
        """The only entry, as a Python number."""
        if self.value.size != 1:
            raise ValueError(
                f"a tensor of shape {self.shape} is not one number; index it, reduce it, or use .data"
            )
        return self.value.item()

    def numpy(self) -> Array:
        """A copy of the value, as a NumPy array."""
        if self.level:  # inside vmap
            return np.array(self.detach().value)  # type: ignore[attr-defined]
        value = move(self.value, "cpu")
        return np.copy(value) if isinstance(value, np.generic) else value.copy()

    def tolist(self) -> Any:
        """The value, as nested lists of Python numbers."""
        self._guard_inside_grad("t.tolist()", "write list(t), which gives tensors")
        return self.value.tolist()

    def _refuse(self, action: str, remedy: str) -> None:
        raise TypeError(f"{action} would drop t's gradient; {remedy}. {_EXITS}")

    def _guard_inside_grad(self, action: str, remedy: str) -> None:
        """Refuse, inside a function that is being differentiated, what is elsewhere done on purpose."""
        if self.tracked and current().differentiating and current().recording:
            self._refuse(action, remedy)

    def _awaits_backward(self) -> bool:
        """Whether a gradient is still to come. After `loss.backward()`, float(loss) can only be for a log."""
        mode, node = current(), self.node
        if not (self.tracked and mode.recording):
            return False
        reached = node.reached if node.op is None else node.grad is not None
        return mode.differentiating or mode.strict or not reached

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.tracked and current().recording:
            raise TypeError(f"{for_conversion(sys._getframe(1))}. {_EXITS}")
        return np.array(move(self.value, "cpu"), dtype)

    def check_float(self) -> None:
        """Raise the error that float(t) would, if any."""
        if self._awaits_backward():
            self._refuse(
                "float(t)",
                "write np.exp(t), not math.exp(t), and to fill an array, make it with np.zeros(2, like=t), "
                "in the shape that you need",
            )

    def __float__(self) -> float:
        if self._awaits_backward() and not _is_formatting(sys._getframe(1)):
            self.check_float()
        return float(self.item())

    def __complex__(self) -> complex:
        if self._awaits_backward():
            self._refuse("complex(t)", "write np.exp(t), not cmath.exp(t), and a + 1j * b for complex(a, b)")
        return complex(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """A copy is a leaf, so copying a step of a computation would cut the computation in two."""
        if self.node.parents and self._awaits_backward():
            self._refuse("copy.copy(t) or copy.deepcopy(t)", "write t.copy()")
        recipe: Any = self.__reduce_ex__(4)
        make, args, state = recipe[:3]
        twin = make(*args)
        if memo is not None:
            memo[id(self)] = twin
        twin.__setstate__(state if memo is None else copy.deepcopy(state, memo))
        return twin  # type: ignore[no-any-return]

    __copy__ = __deepcopy__
