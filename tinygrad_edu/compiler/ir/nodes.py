"""The lowered form of a trace: nodes, which compute arrays, and views, through which they read each other."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
Kind: TypeAlias = Literal[
    "input",  # given afresh on each call
    "constant",  # info: the array
    "map",  # an element-wise `op` of its arguments
    "reduce",  # `op` over some axes of its argument; info: the axes
    "product",  # a sum of products of two views; info: the back end's schedule
    "transpose",  # a copy, in C order, of a view that is contiguous along another axis than its last
    "assemble",  # each argument copied to one part of the result; info: (strides, offset) of each part
    # With the op "add_parts", each argument after the first is added to its part instead.
    "gather",  # rows of a table: table[rows]
    "scatter",  # zeros, with rows added in: np.add.at(zeros, rows, values)
    "replay",  # a call left to NumPy; info: the Replay
    "sibling",  # a second or later result of the replay, or any result of the loop, that is its argument
    "loop",  # a scan; info: the Scan
]
NATIVE_TYPES = frozenset(
    map(
        np.dtype,
        ["float32", "float64", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"],
    )
)
# NumPy's names for the `map` ops that call the C library, one entry at a time.
LIBRARY_OPS = (
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "arcsinh", "arccosh", "arctanh",
    "hypot", "fmod", "cbrt", "exp2", "log2", "log10",
)  # fmt: skip

# What the machine code returns.
DONE, MISFIT, OVERLAP, BAD_VALUE, WRONG_ASSUMPTION = range(5)


@dataclass(eq=False, slots=True)
class IRNode:
    """An array, stored in C order if it is stored at all."""

    kind: Kind
    op: str
    shape: Shape
    dtype: np.dtype[Any]
    args: tuple["View", ...] = ()
    info: Any = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def view(self) -> "View":
        return View(self, self.shape, c_strides(self.shape), 0)


def c_strides(shape: Shape) -> Shape:
    return tuple(0 if n == 1 else math.prod(shape[axis + 1 :]) for axis, n in enumerate(shape))


class View(NamedTuple):
    """Entry (i, j…) is the node's entry number offset + i·strides[0] + j·strides[1]…

    Transposing, slicing, reshaping and broadcasting change only the view, and so cost nothing when the code runs.
    """

    node: IRNode
    shape: Shape
    strides: Shape  # 0 along an axis of length 1
    offset: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.node.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether this reads each entry of the node once, in order."""
        return self.size == self.node.size and self.offset == 0 and self.strides == c_strides(self.shape)

    @property
    def literal(self) -> Any:
        """The one number that fills this view, if that is known when compiling, and otherwise None."""
        return self.node.info.flat[0] if self.node.kind == "constant" and self.node.size == 1 else None

    @property
    def T(self) -> "View":
        return View(self.node, self.shape[::-1], self.strides[::-1], self.offset)

    def transposed(self, axes: Sequence[int]) -> "View":
        """This view with only `axes`, in that order."""
        shape, strides = (tuple(numbers[axis] for axis in axes) for numbers in (self.shape, self.strides))
        return View(self.node, shape, strides, self.offset)

    def broadcast(self, shape: Shape) -> "View":
        return View(self.node, shape, (0,) * (len(shape) - len(self.shape)) + self.strides, self.offset)

    def of(self, buffer: Any, dtype: Any = None) -> np.ndarray[Any, Any]:
        """This view as a NumPy array, given the node's memory. NumPy checks that it stays inside."""
        dtype = np.dtype(self.dtype if dtype is None else dtype)
        if self.size == 0:
            return np.empty(self.shape, dtype)
        strides = [stride * dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, dtype, buffer, self.offset * dtype.itemsize, strides)

    def through(self, function: Any) -> "View | None":
        """The view that a NumPy function makes of this one, found by trying it. None if it makes a copy."""
        memory = np.empty(self.node.size, np.uint8)
        result = function(self.of(memory, np.uint8))
        if type(result) is not np.ndarray or not np.may_share_memory(result, memory):
            return None
        strides = tuple(0 if n == 1 else stride for n, stride in zip(result.shape, result.strides))
        return View(self.node, result.shape, strides, result.ctypes.data - memory.ctypes.data)


def ancestors(nodes: Iterable[IRNode]) -> set[IRNode]:
    """`nodes`, and all that they are computed from."""
    found, pending = set(), list(nodes)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += [view.node for view in node.args]
    return found


def squeezed(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)
