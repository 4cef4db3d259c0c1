"""A node records one use of an op. Nodes point to the nodes that made their inputs, and so form the graph."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from .op import Array, Options

counter = itertools.count()  # gives 0, 1, 2, …


class Node:
    """What the backward pass needs to know about `out = op(*args, **options)`.

    A leaf is a value that no op made, such as a weight. Its node has no op and no parents.
    """

    __slots__ = ("args", "grad", "op", "options", "order", "out", "parents")

    def __init__(self, op: Any, args: Sequence[Array], options: Options, out: Array, parents: Sequence[Any]):
        self.op = op
        self.args = args  # the value of each input
        self.options = options
        self.out = out  # the value of the output
        self.parents = parents  # the node of each input, or None for an input that needs no gradient
        self.order = next(counter)  # a node is made after its parents, so its number is higher than theirs
        self.grad: Array = None  # ∂loss/∂out, once a backward pass has found it

    def pull(self, g: Array) -> Iterable[tuple["Node", Array]]:
        """One step of the chain rule: from g = ∂loss/∂out, find what this node adds to each parent's gradient."""
        parts = []
        for i, parent in enumerate(self.parents):
            if parent is not None:
                part = self.op.backward(i, g, self.out, self.args, self.options)
                parts.append((parent, self.unbroadcast(part, self.args[i])))
        return parts

    def unbroadcast(self, part: Array, value: Array) -> Array:
        """Give a gradient the shape and the number type (dtype) of the input `value` that it belongs to.

        To add a bias of shape (3,) to a batch of shape (5, 3), NumPy "broadcasts" the bias: it acts as if there were
        5 copies of it. The rule then returns a gradient for each copy, of shape (5, 3). The copies are 5 uses of the
        same bias, so their gradients add up. NumPy makes such copies along every axis that the input lacks, at the
        front of its shape, and along every axis where the input has length 1.
        """
        if part.shape != value.shape:
            padded = (1,) * (part.ndim - value.ndim) + value.shape  # for that bias: (1, 3)
            copied = tuple(axis for axis, length in enumerate(padded) if length == 1)  # (0,)
            part = part.sum(axis=copied).reshape(value.shape)  # from shape (5, 3) to (3,)
        # A float32 input that met a float64 one gets a float64 result from its rule.
        return part if part.dtype == value.dtype else part.astype(value.dtype)
