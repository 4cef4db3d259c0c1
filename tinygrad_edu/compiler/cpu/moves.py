"""Kernels that only move entries: transposing a matrix, and reading or adding rows by number."""

import math
from contextlib import ExitStack
from typing import Any

from ..ir.nodes import IRNode
from .ir import I64, Register
from .kernel import Kernel, dot, lanes_for, power_of_two
from .loops import merge_axes


class Transpose(Kernel):
    """Turns small square blocks in registers, several side by side. Each block is 16 bytes wide, since shuffles
    within 16 bytes are the cheap ones."""

    def __init__(self, out: IRNode) -> None:
        super().__init__()
        source = out.args[0]
        axes = [axis for axis, n in enumerate(out.shape) if n > 1]
        views = source.transposed(axes), out.view.transposed(axes)
        lengths, (reads, writes) = merge_axes(views[0].shape, [view.strides for view in views])
        # The matrix has the axis that the source is contiguous along, and the last. The others make a stack.
        down = max((axis for axis, stride in enumerate(reads) if stride == 1), key=lengths.__getitem__)
        columns, step, side = lengths[-1], reads[-1], 16 // out.dtype.itemsize
        lanes = min(lanes_for(out.dtype), power_of_two(columns + 1) // 2)
        reading, writing = self.pointer(source), self.pointer(out.view)
        blocks = [side if axis == down else 1 for axis in range(len(lengths) - 1)] + [lanes]
        counts = [math.ceil(n / block) for n, block in zip(lengths, blocks)]
        self.pieces, self.cycles = counts[0], out.size * 0.4
        with ExitStack() as loops:
            ranges: list[Any] = [(self.start, self.stop), *((0, count) for count in counts[1:])]
            position = [
                self.clamped(loops.enter_context(self.loop(*ends)), block, n)
                for ends, block, n in zip(ranges, blocks, lengths)
            ]
            corner = self.offset(reading, out.dtype, dot(position, reads))
            vectors = [
                _joined(
                    [
                        self.load(corner, out.dtype, (k + block) * step, side)
                        for block in range(0, lanes, side)
                    ]
                )
                for k in range(side)
            ]
            for _ in range(side // 2):  # 1 round for 2 × 2 blocks, and 2 for 4 × 4
                pairs = zip(vectors[: side // 2], vectors[side // 2 :])
                vectors = [_interleaved(a, b, side, half) for a, b in pairs for half in (0, side // 2)]
            corner = self.offset(writing, out.dtype, dot(position, writes))
            for k, vector in enumerate(vectors):
                self.store(vector, corner, k * writes[down])


def _joined(vectors: list[Register]) -> Register:
    while len(vectors) > 1:
        vectors = [a.shuffle(range(2 * a.lanes), b) for a, b in zip(vectors[::2], vectors[1::2])]
    return vectors[0]


def _interleaved(a: Register, b: Register, side: int, half: int) -> Register:
    blocks = range(half, a.lanes, side)
    return a.shuffle(
        [start + k + which for start in blocks for k in range(side // 2) for which in (0, a.lanes)], b
    )


class Rows(Kernel):
    """out[i] = table[numbers[i]] for a gather, and out[numbers[i]] += table[i] for a scatter.

    An earlier check has shown the numbers to be in range.
    """

    def __init__(self, out: IRNode) -> None:
        super().__init__()
        table, numbers = out.args
        gathers = out.kind == "gather"
        width = (out.size if gathers else table.size) // numbers.size
        source, where, target = self.pointer(table), self.pointer(numbers), self.pointer(out.view)
        lanes, self.cycles = lanes_for(out.dtype), numbers.size * (4 + width / 4)

        def move(i: Any, number: Register, start: Any, count: int) -> None:
            origin, destination = (row * width + start for row in ((number, i) if gathers else (i, number)))
            part = self.load(source, out.dtype, origin, count)
            self.store(
                part if gathers else part + self.load(target, out.dtype, destination, count),
                target,
                destination,
            )

        with self.loop(0, numbers.size) as i:
            # Clamped all the same: another thread could have changed the caller's array since the check.
            number = self.load(where, I64, i).call("umin", (table.size if gathers else out.size) // width - 1)
            if width >= lanes:
                with self.loop(0, width // lanes) as j:
                    move(i, number, j * lanes, lanes)
            if width % lanes:
                move(i, number, width - width % lanes, width % lanes)
