"""A trace: the NumPy calls that one run of a function made, in order. It is all that the back end sees."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from ...core.op import Wrapper
from ...engine.containers import leaves
from ...ops import Function
from ...ops.devices import device_of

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
        if type(value) in (bool, int, float, complex):
            return cls((), np.dtype(type(value)), "python", settled, random)
        if isinstance(value, np.generic):
            return cls((), value.dtype, "scalar", settled, random)
        return cls(value.shape, value.dtype, "array", settled, random, device_of(value) == "cuda")


@dataclass(frozen=True, eq=False)
class Primitive:
    """One kind of call, with all that the compiler knows about it. They are declared in `primitives.py`."""

    name: str
    functions: tuple[Function, ...] = ()  # the functions, operators and methods that mean it
    # For tracing:
    about_types: bool = False  # it looks only at shapes and dtypes, so there is nothing to record
    is_like: bool = False  # it takes only a shape and a dtype from its first argument
    shaped_by_data: bool = False  # the shape of its result depends on the values in its arrays
    mask: int | None = None  # the position of an argument that picks the entries to keep
    shaped_by_numbers: bool = False  # a whole number after its first argument is a length or an axis
    takes_order: bool = False  # given the order "A" or "K", its result depends on the layout in memory
    writes: int | None = None  # the position of the argument that it writes into
    writes_unless_copying: bool = False  # given copy=False, it writes into its first argument, and returns it
    runs_plain: bool = False  # it has an effect that no trace holds, so the function has to run uncompiled
    is_whole_op: bool = False  # it is a built-in op's forward function, and is not traced into
    is_composite: bool = False  # on floats, it may be traced as the calls that it makes for a tensor
    runs_user_code: bool = False  # its function is the user's, and may read state of its own
    # For running:
    is_check: bool = False  # it has to run even if nothing uses its result
    can_fail: bool = True  # with the traced shapes and dtypes, it may still raise, or give another shape
    ufunc: np.ufunc | None = None  # the ufunc that computes it, which can write straight into a buffer


@dataclass(eq=False, slots=True)
class Call:
    """`results = function(*args, **kwargs)`, where a Var may stand anywhere among the arguments."""

    primitive: Primitive
    label: str  # what messages call it; nothing else depends on this
    function: Any  # for a loop, its Body
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: list[Var]

    @property
    def reads(self) -> list[Var]:
        return [x for x in leaves((self.args, self.kwargs)) if isinstance(x, Var)]

    @property
    def out(self) -> Var:
        """The first result, which for most calls is the only one."""
        return self.results[0]

    @property
    def can_fail(self) -> bool:
        """A ufunc on floats never does. On integers it can, and so can an operator on Python's numbers."""
        return self.primitive.can_fail and not (
            self.function is self.primitive.ufunc and self.out.dtype.kind == "f"
        )


class Body:
    """The function of a LOOP call, whose arguments are the lists (init, xs, what the body reads from outside).

    Given `carried` and `rows`, one step makes `calls`, and gives `new` and `ys`. These last may hold constants.
    The call's results are the last carry, and then the stacked ys.
    """

    def __init__(
        self, calls: list[Call], carried: Any, rows: Any, new: Any, ys: Any, length: int, reverse: bool
    ) -> None:
        self.calls, self.length, self.reverse = calls, length, reverse
        self.carried, self.rows, self.new, self.ys = carried, rows, new, ys


def is_array(x: Any) -> bool:
    """Whether `x` is NumPy's or CuPy's array, and not something that stands in for one."""
    kind = type(x)
    return issubclass(kind, np.ndarray) or (
        hasattr(kind, "__array_function__") and not issubclass(kind, Wrapper) and device_of(x) == "cuda"
    )
