"""The core's node, with the notes that the engine keeps on it and the ways in which its `pull` differs."""

import functools
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from ..core.node import Node
from ..core.op import Array, Op
from ..ops.devices import device_of, transfer
from . import partial
from .partial import Partial

_MANY = 10_000  # NumPy adds rows one by one, and in float32 a million of them lose 1%
_SCALAR = np.float64
_ones = functools.lru_cache(maxsize=16)(np.ones)


class TensorNode(Node):
    """The node of a `Tensor`. Most nodes keep the defaults below."""

    __slots__ = ("__dict__", "__weakref__", "tensor")
    tensor: Any  # a weak reference to the tensor, so that code which walks the graph finds that very object
    name: str | None = None
    constants: ClassVar[dict[int, "TensorNode"]] = {}  # by position, the inputs that are untracked tensors
    grad_lent = False  # `grad` shares no memory with another gradient, so a caller may edit it
    leaf_type: Any = None  # for a leaf: the class of its tensor, such as Parameter
    reached = False  # for a leaf: a backward pass has reached it
    is_argument = False  # for a leaf: it is the argument of a function that is being differentiated
    group: Any = None  # for one of an op's several outputs: the node of them all, and its position among them
    line: tuple[str, int] | None = None  # where it was made, inside `detect_anomaly`
    passes: Any = None  # what `lifetime` knows of the backward passes that reached it

    def pull(self, g: Any) -> Iterable[tuple[Node, Any]]:
        if type(self.op) is Op and type(g) is not Partial:
            return Node.pull(self, g)
        return partial.pull(self, g) if self.op else ()

    def unbroadcast(self, part: Array, value: Array) -> Array:
        """The core's result, with long sums kept accurate, a bias's sum made quick, and a GPU's scalar fetched."""
        if type(part) is _SCALAR is type(value):
            return part
        shape = value.shape
        if part.shape == shape != () and part.dtype is value.dtype:
            return part
        if type(part) is np.ndarray and part.ndim == 2 and part.shape[1:] == shape and len(part) < _MANY:
            part = _ones(len(part), part.dtype).dot(part)  # as a product, this sum is 5 times quicker
        elif part.shape != shape and (part.dtype.char == "e" or part.size > _MANY * value.size > _MANY):
            part = part.astype(float, copy=False)
        part = Node.unbroadcast(self, part, value)
        if not shape and device_of(part) != device_of(value):  # a GPU takes a scalar from the host as it is
            part = transfer(part, device="cpu")[()]
        return part

    def notice(self, event: str) -> None:
        """Told when the tensor's "data" or "grad" is handed out, and of a "write". A compiler listens here."""

    def variant(self, **changes: Any) -> "TensorNode":
        """A node like this one, but for some fields, for a special backward pass to pull through."""
        twin = object.__new__(type(self))
        for field in Node.__slots__:
            setattr(twin, field, changes[field] if field in changes else getattr(self, field))
        vars(twin)["original"] = self.original
        return twin

    @property
    def original(self) -> "TensorNode":
        """The node in the graph: this one, unless it is a variant."""
        return vars(self).get("original", self)  # type: ignore[no-any-return]
