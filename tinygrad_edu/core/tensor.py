"""A tensor is an array that records the ops applied to it.

>>> x = CoreTensor(np.float64(3), tracked=True)  # unlike Python's 3.0, NumPy's has a .shape and a .dtype
>>> loss = x * x + x
>>> loss.backward()
>>> print(x.grad)
7.0
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arithmetic import Arithmetic
from .node import Node
from .op import Array, Op, Options
from .sweep import store, sweep


class CoreTensor(Arithmetic):
    """A value, and the node that says how it was made. The library's `Tensor` is this class with checks added."""

    __slots__ = ("level", "node", "tracked", "value")

    def __init__(self, value: Array, tracked: bool = False, level: int = 0) -> None:
        self.value = value
        self.tracked = tracked  # whether a backward pass should find its gradient
        self.level = level
        self.node: Any = Node(op=None, args=(), options={}, out=value, parents=())  # it starts as a leaf

    def handle(self, op: Op, inputs: Sequence[Array], options: Options) -> Any:
        """The forward pass of one op: compute the output from the inputs' values, and record how."""
        args, parents = [], []
        for x in inputs:
            if isinstance(x, CoreTensor) and x.level == self.level:
                args.append(x.value)
                parents.append(x.node if x.tracked else None)
            else:  # a number or an array (or, for this level, anything that stands for one) needs no gradient
                args.append(x)
                parents.append(None)
        out = op.apply(args, options)  # the tensors have been taken off, so this time it runs op.forward
        return self.record(op, args, options, out, parents)

    def record(self, op: Op, args: list[Array], options: Options, out: Array, parents: list[Any]) -> Any:
        """Make the tensor for an op's output. It needs a gradient if any of the op's inputs does."""
        result = CoreTensor(out, tracked=any(parent is not None for parent in parents), level=self.level)
        result.node = Node(op, args, options, out, parents)  # in place of the leaf that it started with
        return result

    def backward(self) -> None:
        """Treat this tensor, a single number, as the loss. Find ∂loss/∂t for every tracked tensor t that led to it."""
        seed = np.ones_like(self.value)  # ∂loss/∂loss = 1
        grads = dict(sweep(self.node, seed, Node.pull))  # Node.pull(node, g) is the same as node.pull(g)
        store(grads)

    @property
    def grad(self) -> Array:
        """∂loss/∂(this tensor), or None until a backward pass has reached it."""
        return self.node.grad
