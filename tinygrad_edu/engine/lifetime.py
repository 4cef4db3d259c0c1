"""Lets go of old graphs, so that a list of every step's loss does not hold every step's activations.

Each leaf remembers, weakly, the backward passes that reached it at its present value. When a later pass finds that
the leaf has been updated, their losses drop their graphs. The latest graph always survives, and can be drawn.
"""

from collections.abc import Container, Iterator
from typing import Any
from weakref import ref

from .arrays import same_bits
from .mode import current


class Gone:
    """Stands for the parents of a node whose graph is gone. Going through them raises an error that says why."""

    def __init__(self, message: str) -> None:
        self.message = message

    def __len__(self) -> int:
        return 0

    def __iter__(self) -> Iterator[Any]:
        raise RuntimeError(self.message)


class _Pass:
    """One backward pass. Only its losses hold it, so it lasts as long as there is a graph to drop."""

    __slots__ = ("__weakref__", "losses", "values")

    def __init__(self, losses: list[Any]) -> None:
        self.losses = list(map(ref, losses))
        self.values: dict[Any, Any] = {}  # of its leaves
        for loss in losses:
            loss.passes = self

    def drop(self, but_for: Container[Any]) -> None:
        while self.losses:
            loss = self.losses.pop()()
            if loss is not None and loss not in but_for:
                gone = Gone(
                    f"backward reached the loss of an earlier training step ({loss.name or loss.op}), whose graph "
                    "was dropped once its weights had been updated and used again. Compute it afresh, or use "
                    ".detach() to make it a constant"
                )
                loss.passes = None
                loss.drop_graph(gone)


def after_backward(losses: list[Any], leaves: list[Any], in_use: Container[Any]) -> None:
    """Called after a backward pass, which reached `leaves` through the nodes `in_use`.

    `losses` holds its root, and the sums and means on the way: a user may log one term of the loss alone.
    """
    for leaf in leaves:
        leaf.reached = True
    if losses[0].op is None or current().tracing:
        return
    this = _Pass(losses)
    reference = ref(this)
    for leaf in leaves:
        if (tensor := leaf.tensor()) is not None:  # otherwise nothing can update it
            value = this.values[leaf] = tensor.frozen_value()
            passes = leaf.passes
            if passes is None or (len(passes) == 1 and passes[0]() is None):  # as when no loss is kept
                leaf.passes = [reference]
            else:
                _drop_if_updated(leaf, value, in_use)
                passes.append(reference)


def _drop_if_updated(leaf: Any, value: Any, in_use: Container[Any]) -> None:
    passes = leaf.passes
    while passes and (latest := passes[-1]()) is None:
        passes.pop()
    if passes and not same_bits(latest.values[leaf], value):
        while passes:
            if earlier := passes.pop()():
                earlier.drop(but_for=in_use)
    if len(passes) % 1024 == 1023:  # a leaf that is never updated would collect a dead reference per pass
        passes[:] = [earlier for earlier in passes if earlier()]
