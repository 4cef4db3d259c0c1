"""Lets go of old graphs, so that a list of every step's loss does not hold every step's activations.

Each leaf remembers, weakly, the losses that reached it at its present value. When a backward pass finds that the
leaf has been updated, those losses drop their graphs. The latest graph always survives, and can be drawn.
"""

import weakref
from collections.abc import Container
from typing import TYPE_CHECKING, Any

from .arrays import same_bits
from .mode import current

if TYPE_CHECKING:
    from .tensor import Tensor

DROPPED = range(0)  # stands in `_wanted` for inputs that are gone
_NOTES = ("_losses", "_leaf_values", "_line")  # what the engine keeps among a tensor's attributes


def drop_outdated_graphs(loss: "Tensor", leaves: list["Tensor"], in_use: Container["Tensor"]) -> None:
    """Called after a backward pass from `loss`, which reached `leaves` through the tensors `in_use`."""
    if current().tracing or loss.op is None:
        return
    reference = weakref.ref(loss)
    values = {leaf: leaf._frozen() for leaf in leaves}
    for leaf, value in values.items():
        losses = leaf.__dict__.setdefault("_losses", [])
        while losses and not _has_graph(losses[-1]()):
            losses.pop()
        if losses and not same_bits(losses[-1]()._leaf_values[leaf], value):
            for earlier in (reference() for reference in losses):
                if earlier is not None and earlier not in in_use:
                    drop_graph(earlier)
            losses.clear()
        if not losses or losses[-1] is not reference:
            losses.append(reference)
    loss.__dict__["_leaf_values"] = loss.__dict__.get("_leaf_values", {}) | values


def _has_graph(loss: "Tensor | None") -> bool:
    return loss is not None and loss._wanted is not DROPPED


def drop_graph(loss: "Tensor") -> None:
    loss.inputs, loss._wanted, loss._saved = (), DROPPED, ()
    loss.__dict__.pop("_leaf_values", None)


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
