"""The wrapper behind `vmap`: it holds a value for every example, and looks like the value of one."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ..core.op import Array, Function, Op, Options
from ..engine import dispatch
from ..engine.mode import current
from ..ops import batching, is_builtin
from ..ops.devices import device_of
from ..ops.methods import ArrayMethods
from ..ops.registry import BATCHING, innermost


def rule_of(op: Op) -> Function:
    """How to apply `op` to many examples. Of a user's op, nothing is assumed but what "elementwise" says."""
    kind = op.kind if is_builtin(op) or op.kind == "elementwise" else "other"
    return BATCHING.get(op) or batching.BY_KIND.get(kind, batching.looped)


class Batched(ArrayMethods):
    """`value` has the examples along its first axis. `shape` leaves that axis out."""

    __slots__ = ("level", "value")

    def __init__(self, value: Array, level: int) -> None:
        self.value, self.level = value, level

    def handle(self, op: Op, inputs: Sequence[Array], options: Options) -> Array:
        if self.level > current().level:
            raise TypeError(
                "a value from inside a function given to vmap was kept outside it; return it instead"
            )
        batched = [type(x) is Batched and x.level == self.level for x in inputs]
        args = [x.value if is_batch else x for x, is_batch in zip(inputs, batched)]
        out = rule_of(op)(op, args, batched, **options)
        if type(out) is batching.Same:
            return out.value
        return tuple(Batched(x, self.level) for x in out) if type(out) is tuple else Batched(out, self.level)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape[1:]  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.value.dtype  # type: ignore[no-any-return]

    @property
    def device(self) -> str:
        return device_of(self.value)

    def unwrapped(self) -> Array:
        """The array of the first example, as a sample."""
        value = innermost(self.value)
        return value[0] if len(value) else np.empty(value.shape[1:], value.dtype)

    def detach(self) -> "Batched":
        """The same values, with no tensor inside that could pass a gradient on."""
        inner = self.value.detach() if hasattr(self.value, "detach") else self.value
        return Batched(inner.value if hasattr(inner, "node") else inner, self.level)

    def for_each(self, make: Function) -> "Batched":
        """A new value for each example, such as a random one: `make(lengths)` puts axes of those lengths in front."""
        inner = self.value.value if hasattr(self.value, "node") else self.value
        n = len(self.value)
        if type(inner) is Batched:
            return Batched(inner.for_each(lambda lengths: make((*lengths, n))), self.level)
        return Batched(make((n,)), self.level)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch.call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return dispatch.call_function(self, function, args, kwargs)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "under vmap this value differs from example to example, so Python cannot branch on it. "
            "Compute both sides, and choose with np.where(condition, a, b)"
        )

    def item(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "under vmap this value differs from example to example, so it cannot become one Python number or one "
            "plain array. Use NumPy's functions on it, fill np.zeros(shape, like=x), "
            "index te.tensor(table) and not a plain array, or return it"
        )

    tolist = __array__ = __float__ = __int__ = __index__ = item

    def __repr__(self) -> str:
        return f"Batched({self.value!r})"
