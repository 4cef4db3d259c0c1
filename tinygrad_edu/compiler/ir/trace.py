"""A trace: the NumPy calls that one run of a function made, in order. It is all that the back end sees."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from ...engine.arrays import same_bits
from ...ops import Function
from ...ops.devices import device_of
from ...ops.op import Wrapper

# A scalar is NumPy's number, not Python's.
Form: TypeAlias = Literal["array", "scalar", "python", "generator"]


@dataclass(eq=False, slots=True)
class Var:
    """A value in a trace. Only its type is kept, so a trace holds no activations."""

    shape: tuple[int, ...]
    dtype: Any
    form: Form
    settled: bool  # it depends on no array argument and no random draw, so a trace may assume its value
    random: bool = False  # it depends on a random draw
    on_device: bool = False  # it is on a GPU
    constant: bool = False  # it is the same on every call, so the calls that use it hold its value instead

    @classmethod
    def of(cls, value: Any, settled: bool, random: bool = False) -> "Var":
        """The Var for values like `value`."""
        if isinstance(value, np.random.Generator):
            return cls((), None, "generator", False, True)
        if type(value) in (bool, int, float):
            return cls((), np.dtype(type(value)), "python", settled, random)
        if isinstance(value, np.generic):
            return cls((), value.dtype, "scalar", settled, random)
        return cls(value.shape, value.dtype, "array", settled, random, device_of(value) == "cuda")


@dataclass(eq=False, slots=True)
class Call:
    """`results = function(*args, **kwargs)`, where a Var may stand anywhere among the arguments."""

    name: str
    function: Function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: list[Var]


def assume(value: Any, expected: Any) -> bool:
    """The call that a trace makes to check that a value which it built in still holds."""
    return bool(same_bits(np.asarray(value), np.asarray(expected)))


def is_array(x: Any) -> bool:
    """Whether `x` is NumPy's or CuPy's array, and not something that stands in for one."""
    kind = type(x)
    return issubclass(kind, np.ndarray) or (
        hasattr(kind, "__array_function__") and not issubclass(kind, Wrapper) and device_of(x) == "cuda"
    )
