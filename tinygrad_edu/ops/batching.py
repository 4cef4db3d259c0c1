"""How `vmap` applies an op to many examples at once. There is one short rule for each kind of op.

A rule is `rule(op, args, batched, **options)`. Where `batched[i]` is true, `args[i]` has the examples along a new
first axis; the other inputs are the same for every example. The rule's result has the examples along its first axis
too, unless it is wrapped in `Same`. An op whose kind has no rule names its own, with `primitive(..., batch=rule)`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array, Function, Op

Flags = Sequence[bool]


class Same(NamedTuple):
    """A result that is the same for every example."""

    value: Array


def count(args: Sequence[Array], batched: Flags) -> int:
    """The number of examples."""
    return int(args[batched.index(True)].shape[0])


def padded(x: Array, ndim: int) -> Array:
    """A batch with axes of length 1 put after the first, until it has `ndim`. Then it broadcasts as its examples do."""
    return x if x.ndim >= ndim else x.reshape((x.shape[0], *(1,) * (ndim - x.ndim), *x.shape[1:]))


def all_batched(args: Sequence[Array], batched: Flags) -> list[Array]:
    """Each input as a batch, with the same value in every example if it was none."""
    n = count(args, batched)
    return [x if is_batch else np.broadcast_to(x, (n, *np.shape(x))) for x, is_batch in zip(args, batched)]


def on_last_axes(*own: int) -> Function:
    """The rule for an op that works on the last `own[i]` axes of input i, and broadcasts the axes before those."""

    def rule(op: Op, args: Sequence[Array], batched: Flags, /, **options: Any) -> Array:
        used = own or (0,) * len(args)
        leading = max(np.ndim(x) - n + (not is_batch) for x, n, is_batch in zip(args, used, batched))
        return op(*(padded(x, leading + n) if b else x for x, n, b in zip(args, used, batched)), **options)

    return rule


elementwise = on_last_axes()


def unchanged(op: Op, args: Sequence[Array], batched: Flags, /, **options: Any) -> Array:
    """The rule for an op of one input that takes no notice of an extra axis in front."""
    return op(*args, **options)


def moved_on(axis: Any, ndim: int) -> Any:
    """The batch's axis, or axes, for those of an example that has `ndim`. None of them may reach the examples' own."""
    moved = tuple(i + 1 for i in normalize_axis_tuple(axis, ndim))
    return moved if isinstance(axis, tuple) else moved[0]


def along_axis(op: Op, args: Sequence[Array], batched: Flags, /, axis: Any, **options: Any) -> Array:
    """The rule for an op that works along `axis`: that axis is now one further on."""
    args = all_batched(args, batched)
    if axis is None:
        axis = tuple(range(args[0].ndim - 1))
    return op(*args, axis=moved_on(axis, args[0].ndim - 1), **options)


def looped(op: Op, args: Sequence[Array], batched: Flags, /, **options: Any) -> Array:
    """The rule that suits any op: apply it to one example after another."""
    results = [
        op.apply([x[i] if is_batch else x for x, is_batch in zip(args, batched)], dict(options))
        for i in range(count(args, batched))
    ]
    if not results:
        raise ValueError(f"vmap runs {op.name} on each example in turn, and so needs at least one example")
    if isinstance(results[0], tuple):
        return tuple(map(np.stack, zip(*results)))
    if len({x.shape for x in results}) > 1:
        raise ValueError(
            f"the result of {op.name} has another shape for each example, so vmap cannot stack them. "
            "Keep every entry, and choose among them with np.where"
        )
    return np.stack(results)


BY_KIND = {"elementwise": elementwise, "reduction": along_axis, "rowwise": along_axis}
