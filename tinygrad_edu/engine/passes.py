"""Backward passes. Each is the core's sweep; a special one only hands the sweep another `pull`."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from ..core.op import Array, Function
from ..core.sweep import store, sweep
from . import anomaly, lifetime
from .mode import current
from .node import TensorNode
from .overwriting import Forgotten
from .partial import Partial, dense, positions

# Called for each edge with (node, position of the input, upstream gradient, contribution, sum so far).
Watcher: TypeAlias = Callable[[TensorNode, int, Array, Array, Array], None]
_storing = threading.RLock()  # threads that share a leaf must not lose each other's additions to its gradient
if hasattr(os, "register_at_fork"):  # a child must not start with the lock held by a thread that it lacks
    os.register_at_fork(
        before=_storing.acquire, after_in_parent=_storing.release, after_in_child=_storing.release
    )


def backward(root: Any, seed: Array) -> None:
    """Sweep from the tensor `root`, and store every gradient. An error on the way leaves every `.grad` as it was."""
    grads, leaves, losses = {}, [], [root.node]
    for node, g in sweep(root.node, seed, checked(TensorNode.pull, root)):
        if type(g) is Partial:
            if type(node.out) is Forgotten and not (node.tensor() is not None and node.tensor().node is node):
                continue  # its tensor has been written to since, and the sweep will go on to edit this gradient
            g = g.array()
        grads[node] = g
        if node.op is None:
            leaves.append(node)
        elif node.op.kind == "reduction" and getattr(g, "shape", None) == ():
            losses.append(node)
    with _storing:
        for node in grads:
            node.grad_lent = False
        store(grads)
        lifetime.after_backward(losses, leaves, grads)


def gradients(root: TensorNode, seed: Array, pull: Function = TensorNode.pull) -> Iterator[tuple[Any, Array]]:
    """Each node that `root` depends on, with its gradient as an array. No `.grad` changes."""
    return ((node, dense(g)) for node, g in sweep(root, seed, pull))


def checked(pull: Function, root: Any, since: int = 0) -> Function:
    """`pull`, watched for NaN and inf if this is inside `detect_anomaly`."""
    if current().tracing:
        return _rechecked_after_loops(pull)
    return watched(pull, anomaly.watcher(root.node, root.value, since), since) if current().watching else pull


def _rechecked_after_loops(pull: Function) -> Function:
    """A compiled scan carries no masks from step to step, so it may let in a NaN that the plain one discards.
    Each gradient that the sweep ends with is shown to the scan's `on_nan`, which leaves such a call uncompiled."""
    on_nan = None

    def pull_and_check(node: TensorNode, g: Any) -> Iterable[Any]:
        nonlocal on_nan
        parts, on_nan = pull(node, g), getattr(node.op, "on_nan", on_nan)
        if on_nan and not parts and type(node.out) is not tuple:
            on_nan(dense(g))
        return parts  # type: ignore[no-any-return]

    return pull_and_check


def no_older_than(since: int, pull: Function) -> Function:
    """`pull`, leaving out the parents whose `order` is below `since`."""

    def pull_newer(node: TensorNode, g: Any) -> Iterable[Any]:
        for parent in node.parents:
            if parent is not None and parent.order < since:
                return pull(_cut(node, since), g)  # type: ignore[no-any-return]
        return pull(node, g)  # type: ignore[no-any-return]

    return pull_newer


def _cut(node: TensorNode, since: int) -> TensorNode:
    return node.variant(parents=[x if x is not None and x.order >= since else None for x in node.parents])


def watched(pull: Function, watch: Watcher, since: int = 0) -> Function:
    """`pull`, telling `watch` of each edge."""
    totals: dict[TensorNode, Array] = {}

    def pull_and_tell(node: TensorNode, g: Any) -> Iterable[Any]:
        totals.pop(node, None)
        upstream, parts = dense(g), list(pull(node, g))
        if node.group:  # one of several outputs goes to the op's inputs alone, so that its edges can be told
            parts = list(pull(*parts[0]))
        for i, (parent, part) in zip(positions(_cut(node, since)), parts):
            totals[parent] = totals[parent] + dense(part) if parent in totals else dense(part)
            watch(node, i, upstream, dense(part), totals[parent])
        return parts

    return pull_and_tell
