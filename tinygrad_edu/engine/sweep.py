"""The backward pass: one sweep over the graph, from the newest tensor to the oldest."""

from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..ops import Array
from ..ops.indexing import index
from . import anomaly, masks
from .conforming import conform
from .custom import run_rule
from .lifetime import DROPPED, dropped_error
from .mode import current
from .reads import Read, add_reads, can_wait

if TYPE_CHECKING:
    from .tensor import Tensor

# Called for each edge with (output, position of the input, upstream gradient, contribution, sum so far).
Watcher: TypeAlias = Callable[["Tensor", int, Array, Array, Array], None]


def sweep(
    root: "Tensor", seed: Array, *, since: int = 0, record: bool = False, watch: Watcher | None = None
) -> Iterator[tuple["Tensor", Array]]:
    """Yield each tensor that `root` depends on, with its finished gradient. No `.grad` changes.

    Tensors older than `since` are left out. With `record`, the gradients are tensors with graphs of their own.
    """
    watch = watch or (anomaly.watcher(root, since) if current().watching else None)
    grads = {root: seed}  # the sums so far
    live: dict[Tensor, Array] = {}  # for tensors upstream of a `where`, the entries that it kept
    ours: set[int] = set()  # the `_order` of tensors whose sum is a buffer made here, to be added to in place
    reads: dict[Tensor, list[Read]] = {}  # the gradients of x[...], set aside to be added all at once
    queue = [(-root._order, root)]
    del root  # if the caller lets go of it too, each tensor is freed as soon as the sweep has passed it
    while queue:
        # Whatever used the newest tensor is newer still, and so is done: its gradient is complete.
        node = heappop(queue)[1]
        g, mask = grads.pop(node), live.pop(node, None) if live else None
        if node in reads:
            g, mask = add_reads(g, mask, reads.pop(node))
        yield node, g
        if node._wanted is DROPPED:
            raise dropped_error(node)
        op: Any = node.op
        out, args = _as_tensors(node) if record and op else (node._out, node._args)
        for i in node._wanted:
            x, value = node.inputs[i], node._args[i]
            if x._order < since:
                continue
            if op is index and x in grads and not watch and can_wait(node):
                reads.setdefault(x, []).append(Read(g, mask, node.options["key"], tuple(args[1:])))
                continue
            part = apply_rule(node, i, g, out, args) if mask is None else _masked(node, i, g, out, args, mask)
            if part is None:
                continue
            scalars = type(part) is type(value) is _SCALAR
            if not (scalars or (part.shape == value.shape != () and part.dtype is value.dtype)):
                part = conform(part, value)
            if op.selects or live or mask is not None:
                masks.carry(live, node, i, mask, first=x not in grads)

            if x not in grads:
                grads[x] = part
                if x.op:
                    heappush(queue, (-x._order, x))
            elif type(part) is np.ndarray is type(grads[x]) and part.ndim:
                grads[x] = np.add(grads[x], part, out=grads[x] if x._order in ours else None)
                ours.add(x._order)
            else:
                grads[x] = grads[x] + part
                ours.discard(x._order)
            if watch:
                watch(node, i, g, part, grads[x].copy())
    for leaf, g in grads.items():
        yield leaf, add_reads(g, None, reads[leaf])[0] if leaf in reads else g


_SCALAR = np.float64


def apply_rule(node: "Tensor", i: int, g: Array, out: Array, args: Sequence[Array]) -> Array:
    """What the op's rule gives for input `i`, before broadcasting is undone."""
    op: Any = node.op
    if not op.builtin:
        return run_rule(node, i, g, out, args)
    if op.variadic:
        return op.rules[0](g, out, args, i, **node.options)
    return op.rules[i](g, out, *args, **node.options) if node.options else op.rules[i](g, out, *args)


def _masked(node: "Tensor", i: int, g: Array, out: Array, args: Sequence[Array], mask: Array) -> Array:
    """The same, upstream of a `where`: whatever the rule gives for a discarded entry, even NaN, becomes 0."""
    with np.errstate(all="ignore"):
        part = apply_rule(node, i, g, out, args)
    return None if part is None else masks.clear(part, node, i, mask)


def _as_tensors(node: "Tensor") -> tuple[Any, list[Any]]:
    """The values that a rule is given, as tensors, so that what the rule does with them is recorded."""
    out, inputs = node._out, list(node._args)
    for i in node._wanted:
        inputs[i] = node.inputs[i]._as_it_was(inputs[i])
    return node._as_it_was(out), inputs
