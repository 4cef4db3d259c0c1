"""Lets go of old graphs, so that a list of every step's loss does not hold every step's activations.

Each leaf remembers, weakly, the backward passes that reached it at its present value. When a later pass finds that
the leaf has been updated, their losses drop their graphs. The latest graph always survives, and can be drawn.
"""

import weakref
from collections.abc import Container
from typing import TYPE_CHECKING, Any

from .arrays import same_bits
from .mode import current

if TYPE_CHECKING:
    from .tensor import Tensor

DROPPED = range(0)  # stands in `_wanted` for inputs that are gone
_NOTES = ("_pass", "_passes", "_line")  # what the engine keeps among a tensor's attributes


class _Pass:
    """One backward pass. Only its losses hold it, so it lasts as long as there is a graph to drop."""

    def __init__(self, losses: list["Tensor"], leaves: list["Tensor"]) -> None:
        self.losses = [weakref.ref(loss) for loss in losses]
        self.values = {leaf: leaf.frozen_value() for leaf in leaves}
        for loss in losses:
            loss.__dict__["_pass"] = self

    def drop(self, but_for: Container["Tensor"]) -> None:
        while self.losses:
            loss = self.losses.pop()()
            if loss is not None and loss not in but_for:
                drop_graph(loss)


def drop_outdated_graphs(losses: list["Tensor"], leaves: list["Tensor"], in_use: Container["Tensor"]) -> None:
    """Called after a backward pass, which reached `leaves` through the tensors `in_use`.

    `losses` holds its root, and the sums and means on the way: a user may log one term of the loss alone.
    """
    if current().tracing or losses[0].op is None:
        return
    this = _Pass(losses, leaves)
    reference = weakref.ref(this)
    for leaf, value in this.values.items():
        passes = leaf.__dict__.setdefault("_passes", [])
        while passes and (latest := passes[-1]()) is None:
            passes.pop()
        if passes and not same_bits(latest.values[leaf], value):
            while passes:
                if earlier := passes.pop()():
                    earlier.drop(but_for=in_use)
        if len(passes) % 1024 == 1023:  # a leaf that is never updated would collect a dead reference per pass
            passes[:] = [earlier for earlier in passes if earlier()]
        passes.append(reference)


def drop_graph(loss: "Tensor") -> None:
    loss.inputs, loss._wanted, loss._args = (), DROPPED, ()
    loss.__dict__.pop("_pass", None)


def dropped_error(node: "Tensor") -> RuntimeError:
    if node.op is not None and node.op.name == "jit":
        return RuntimeError(
            "backward reached a tensor that crossed the edge of a compiled function, and no graph does. Compute "
            "the loss and call backward on the same side of te.jit, or use .detach() to treat the tensor as a constant"
        )
    return RuntimeError(
        f"backward reached the loss of an earlier training step ({node.name or node.op}), whose graph was dropped "
        "once its weights had been updated and used again. Compute it afresh, or use .detach() to make it a constant"
    )


def own_attributes(tensor: "Tensor") -> dict[str, Any]:
    """The attributes that a user set on `tensor`."""
    return {name: value for name, value in vars(tensor).items() if name not in _NOTES}
