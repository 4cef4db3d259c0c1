"""A kernel is one function of machine code. It reads where its arrays are from a table, so equal loops share it."""

from collections.abc import Sequence
from typing import Any

from ..ir.nodes import IRNode, View
from . import machine
from .ir import I64, Code, Register

PARAMETERS = "ptr %bases, ptr %operands, i64 %start, i64 %stop"


class Kernel(Code):
    """Does the pieces of its work numbered from `start` to `stop`. Different pieces can run on different cores."""

    uses_threads = False  # it runs other kernels, and shares some of those among the cores

    def __init__(self) -> None:
        super().__init__()
        # Each array that it touches: a node, and a number of bytes into it.
        self.operands: list[tuple[IRNode, int]] = []
        self.pieces = 1
        self.cycles = 0.0  # a guess at the time that all the pieces take
        self.start, self.stop = self.argument("start", I64), self.argument("stop", I64)

    def pointer(self, view: View) -> Register:
        """The address of the view's first entry. Call this before any loop."""
        operands, i = self.argument("operands"), 2 * len(self.operands)
        self.operands.append((view.node, view.offset * view.dtype.itemsize))
        base = self.load(self.argument("bases"), None, self.load(operands, I64, i))
        return base.derive(f"getelementptr i8, {base}, {self.load(operands, I64, i + 1)}")

    def read(
        self, pointer: Register, dtype: Any, index: Any, stride: int, count: int, lanes: int
    ) -> Register:
        """A vector whose first `count` lanes are the entries index, index + stride… No other memory is touched."""
        if stride == 0:
            return self.load(pointer, dtype, index, 1).shuffle([0] * lanes)
        if stride == 1:
            return self.load(pointer, dtype, index, count).shuffle([min(i, count) for i in range(lanes)])
        first = self.offset(pointer, dtype, index)
        return self.vector([self.load(first, dtype, i * stride) for i in range(count)], lanes)

    def write(self, vector: Register, pointer: Register, index: Any, stride: int, count: int) -> None:
        if stride == 1 or count == 1:
            self.store(vector.shuffle(range(count)), pointer, index)
        else:
            first = self.offset(pointer, vector.dtype, index)
            for i in range(count):
                self.store(vector.lane(i), first, i * stride)

    def clamped(self, i: Any, length: int, total: int) -> Any:
        """Where block `i` starts. The last block moves back to fit, and so does a little of the one before again."""
        if isinstance(i, int) or total % length == 0:
            return min(i * length, total - length) if isinstance(i, int) else i * length
        return (i * length).call("smin", total - length)


def lanes_for(dtype: Any) -> int:
    return int(machine.target().vector_bytes // dtype.itemsize)


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def dot(indices: Sequence[Any], strides: Sequence[int]) -> Any:
    terms = [i if stride == 1 else i * stride for i, stride in zip(indices, strides) if stride]
    return sum(terms[1:], terms[0]) if terms else 0
