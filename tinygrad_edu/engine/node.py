"""The core's node, with the notes that the engine keeps on it and the ways in which its `pull` differs."""

import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from ..core.node import Node, counter
from ..core.op import Array, Op, Options
from ..ops.devices import device_of, transfer
from . import partial
from .partial import Partial

_MANY = 10_000  # NumPy adds rows one by one, and in float32 a million of them lose 1%
_SCALAR, _SCALARS = np.float64, (np.float64, np.float32)
_ones = functools.lru_cache(maxsize=16)(np.ones)


def _summed_by_products(part: Array, shape: tuple[int, ...]) -> Array:
    """Part of the way from a gradient with many axes to one of `shape`, in the usual cases."""
    if shape == part.shape[-1:]:  # a bias, added at each step of each sequence
        return part.reshape(math.prod(part.shape[:-1]), *shape)
    n = len([*itertools.takewhile(lambda length: length == 1, reversed(shape))])  # as in (channels, 1, 1)
    count = math.prod(part.shape[part.ndim - n :])
    if not 1 < count < _MANY or part.dtype.char == "e":
        return part
    sums = part.reshape(*part.shape[:-n], count) @ _ones(count, part.dtype)
    return sums.reshape(*sums.shape, *shape[-n:])


class TensorNode(Node):
    """The node of a `Tensor`. Most nodes keep the defaults below."""

    __slots__ = ("__dict__", "__weakref__", "tensor")
    tensor: Any  # a weak reference to the tensor, so that code which walks the graph finds that very object
    name: str | None = None
    constants: ClassVar[dict[int, "TensorNode"]] = {}  # by position, the inputs that are untracked tensors
    is_special = False  # its op needs more than the core's `pull`
    grad_lent = False  # `grad` shares no memory with another gradient, so a caller may edit it
    leaf_type: Any = None  # for a leaf: the class of its tensor, such as Parameter
    reached = False  # for a leaf: a backward pass has reached it
    is_argument = False  # for a leaf: it is the argument of a function that is being differentiated
    group: Any = None  # for one of an op's several outputs: the node of them all, and its position among them
    original: Any = None  # for a variant: the node in the graph
    line: tuple[str, int] | None = None  # where it was made, inside `detect_anomaly`
    passes: Any = None  # what `lifetime` knows of the backward passes that reached it

    def pull(self, g: Any) -> Iterable[tuple[Node, Any]]:
        if type(self) is PairNode and type(g) is _SCALAR and self.right is not None:
            (left_rule, right_rule), out, x, y = self.op.rules, self.out, self.x, self.y
            return (self.left, left_rule(g, out, x, y)), (self.right, right_rule(g, out, x, y))
        if self.op is None:
            return ()
        return partial.pull(self, g) if self.is_special or type(g) is Partial else Node.pull(self, g)

    def unbroadcast(self, part: Array, value: Array) -> Array:
        """The core's result, with long sums kept accurate, a bias's sum made quick, and a GPU's scalar fetched."""
        shape = value.shape
        if (
            part.shape == shape
            and part.dtype is value.dtype
            and (shape or type(part) is type(value) in _SCALARS)
        ):
            return part
        if part.dtype.kind == "c" != value.dtype.kind:  # a real input can move only along the real axis
            part = np.real(part)
        if type(part) is np.ndarray and part.ndim > 2:
            part = _summed_by_products(part, shape)
        if type(part) is np.ndarray and part.ndim == 2 and part.shape[1:] == shape and len(part) < _MANY:
            part = _ones(len(part), part.dtype).dot(part)  # as a product, this sum is 5 times quicker
            if part.dtype is value.dtype:
                return part
        elif part.shape != shape and (part.dtype.char == "e" or part.size > _MANY * value.size > _MANY):
            part = part.astype(np.promote_types(part.dtype, float), copy=False)
        part = Node.unbroadcast(self, part, value)
        if not shape and device_of(part) != device_of(value):  # a GPU takes a scalar from the host as it is
            part = transfer(part, device="cpu")[()]
        return part

    def drop_graph(self, gone: Any) -> None:
        """Let go of all that made this node. `gone` takes the place of its parents."""
        self.args, self.parents, self.constants = (), gone, {}  # type: ignore[misc]

    def notice(self, event: str) -> None:
        """Told when the tensor's "data" or "grad" is handed out, and of a "write". A compiler listens here."""

    def variant(self, **changes: Any) -> "TensorNode":
        """A node like this one, but for some fields, for a special backward pass to pull through."""
        twin = object.__new__(TensorNode)
        for field in Node.__slots__:
            setattr(twin, field, changes[field] if field in changes else getattr(self, field))
        twin.original, twin.is_special, twin.group = self.original or self, self.is_special, self.group
        return twin


class PairNode(TensorNode):
    """The node of an op on two float64 scalars that both want a gradient. It has no broadcasting to undo.

    It keeps its inputs in fields of its own. With a tuple for `args` and one for `parents`, Python's garbage
    collector would spend a third of a large scalar network's time looking through them.
    """

    __slots__ = ("left", "right", "x", "y")
    options: ClassVar[Options] = {}  # type: ignore[misc]
    args = property(lambda self: () if self.right is None else (self.x, self.y))
    parents = property(lambda self: self.left if self.right is None else (self.left, self.right))

    def __init__(self, op: Op, x: Array, y: Array, out: Array, left: Any, right: Any) -> None:
        self.op, self.x, self.y, self.out, self.left, self.right = op, x, y, out, left, right
        self.order, self.grad = next(counter), None

    def drop_graph(self, gone: Any) -> None:
        self.left, self.right = gone, None
