"""All that a compiler needs to know of a tensor, beyond its `value`, `grad_value`, `tracked` and `name`.

A compiled function reads and writes those four. It runs no ops on tensors, so no graph crosses its edge.
"""

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import ref

from ..core.op import Array, Op
from . import views
from .arrays import UNSHARED
from .lifetime import Gone
from .node import TensorNode
from .squashing import Squashed
from .tensor import Tensor

GRADIENT = "{}.node.grad"  # Python source for a tensor's gradient: quicker than its `grad_value`
_EDGE = Op("jit", operator.pos)  # the op of a tensor whose graph is on the other side of a compiled call
_BEYOND_THE_EDGE = Gone(
    "backward reached a tensor that crossed the edge of a compiled function, and no graph does. Compute the loss "
    "and call backward on the same side of te.jit, or use .detach() to treat the tensor as a constant"
)
_NO_OPTIONS: dict[str, Any] = {}


def needs_graph(x: Any) -> bool:
    """Whether gradients have to flow into `x`, or a loss may look at the op that made it."""
    return isinstance(x, Tensor) and (bool(x.node.parents) or x.squashed_from is not None)


def origin_condition(tensor: Tensor, variable: str, is_argument: bool) -> str:
    """Python source for the condition that `variable` is a leaf, or is not, just as `tensor` is."""
    if tensor.tracked and tensor.op is None:
        return f"{variable}.node.op is None"
    conditions = [f"{variable}.node.op is not None"] * tensor.tracked + [
        f"not {variable}.node.parents"
    ] * is_argument
    return " and ".join(conditions) or "True"


def is_seen_elsewhere(tensor: Tensor, event: str) -> bool:
    """Whether something would have to see the `event` that `Listener` noted: a view, or an array that was lent."""
    if event == "grad":
        return tensor.node.grad_lent and sys.getrefcount(tensor.node.grad) > UNSHARED
    if event == "data":
        return bool(tensor._link) or (tensor._lent and sys.getrefcount(tensor.value) > UNSHARED)
    return bool(tensor._link or (tensor._views and views.live_views(tensor)))


class Listener(TensorNode):
    """Stands in for a tensor's node during a trace, and notes what is done to the tensor.

    A step that starts with `zero_grad` never reads the gradient that it finds, so one trace serves whether or not
    there is one. `first_read` gives what the function finds, if it does read the gradient before it sets it.
    """

    def __init__(self, tensor: Tensor, first_read: Callable[[], Array]) -> None:
        op, parents = (_EDGE, _BEYOND_THE_EDGE) if tensor.tracked and tensor.op else (tensor.op, ())
        super().__init__(op, (), _NO_OPTIONS, None, parents)  # type: ignore[arg-type]
        self.tensor, self.name, self.reached = ref(tensor), tensor.name, tensor.node.reached
        self.leaf_type, self.first_read, self.has_gradient = tensor.node.leaf_type, first_read, False
        self.events: set[str] = set()

    @property
    def grad(self) -> Array:
        if not self.has_gradient:
            self.grad = self.first_read()
        return self._gradient

    @grad.setter
    def grad(self, gradient: Array) -> None:
        self._gradient, self.has_gradient = gradient, True

    def notice(self, event: str) -> None:
        self.events.add(event)


@contextmanager
def listening(tensor: Tensor, listener: Listener) -> Iterator[None]:
    """Cut `tensor` off from its graph and its views for the length of a trace, and then put it back as it was."""
    saved = tensor.node, tensor.tracked, tensor._lent
    notes = {note: vars(tensor).pop(note) for note in views.NOTES if note in vars(tensor)}
    tensor._is_extract = notes.get("_is_extract", False)
    tensor.node, tensor._lent = listener, False  # so `.data` lends a copy, which replaces the original
    try:
        yield
    finally:
        tensor.node, tensor.tracked, tensor._lent = saved
        tensor.node.reached = listener.reached
        for note in views.NOTES:
            vars(tensor).pop(note, None)
        vars(tensor).update(notes)


class Result(Tensor):
    """A tensor from a compiled call that would have had a graph. It has none, and a backward pass that reaches
    it raises an error rather than drop the gradient."""

    _for_node: tuple[Array, str | None]  # its gradient and its name

    @functools.cached_property
    def node(self) -> TensorNode:  # type: ignore[override]
        """Made on first use, since a compiled step's loss is most often only read."""
        node = TensorNode(_EDGE, (), _NO_OPTIONS, None, _BEYOND_THE_EDGE)  # type: ignore[arg-type]
        node.order = -node.order  # the tensor is older than whatever has been recorded since
        node.tensor, (node.grad, node.name) = ref(self), vars(self).pop("_for_node")
        return node

    @property
    def requires_grad(self) -> bool:
        """False, since there is no graph. Setting it makes this an ordinary leaf."""
        return False

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        node = self.node
        self.__class__, self.node, node.op, node.parents = Tensor, node, None, ()  # type: ignore[assignment]
        self.requires_grad = wanted

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Tensor.__new__, (Tensor,), self.__getstate__()


def result_tensor(array: Array, grad: Array | None, name: str | None) -> Tensor:
    """Make again a tensor that had a graph inside the function."""
    tensor = object.__new__(Result)
    tensor.value, tensor.tracked, tensor.level, tensor._lent, tensor._for_node = (
        array,
        True,
        0,
        False,
        (grad, name),
    )
    return tensor


def leaf_tensor(
    array: Array, grad: Array | None, name: str | None, kind: type[Tensor], tracked: bool
) -> Tensor:
    """Make again a tensor that had none."""
    tensor = object.__new__(kind).start(array, tracked)
    tensor.node.grad, tensor.node.name = grad, name
    return tensor


def with_squashing(tensor: Tensor, op: Op, logits: Array) -> Tensor:
    """Give a tensor back its note that it came from a sigmoid or a softmax."""
    tensor.squashed_from = Squashed(op, logits, tensor.value)
    return tensor
