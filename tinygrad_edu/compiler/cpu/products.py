"""The kernel for a matrix product, in the tile that `tiles` chose."""

import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from ..ir.nodes import IRNode
from .ir import Register
from .kernel import Kernel
from .loops import fold


class Product(Kernel):
    def __init__(self, out: IRNode) -> None:
        super().__init__()
        (self.a, self.b), self.tile, self.dtype = out.args, out.info, out.dtype
        (m, n), tile = out.shape, self.tile
        a, b, c = self.pointer(self.a), self.pointer(self.b), self.pointer(out.view)
        down, across = math.ceil(m / tile.rows), math.ceil(n / tile.columns)
        # The inner loop runs over the smaller matrix, which is then the one that stays in the cache.
        by_rows = m >= n
        self.pieces, self.cycles = down if by_rows else across, tile.cycles
        with self.loop(self.start, self.stop) as outer, self.loop(0, across if by_rows else down) as inner:
            row = self.clamped(outer if by_rows else inner, tile.rows, m)
            column = self.clamped(inner if by_rows else outer, tile.columns, n)
            left = self.offset(a, self.dtype, row * self.a.strides[0])
            right = self.offset(b, self.dtype, column * self.b.strides[1])
            corner = self.offset(c, self.dtype, row * n + column)
            for i, j, total in self._along_k(left, right) if tile.along_k else self._along_rows(left, right):
                self.store(total, corner, i * n + j)

    def _multiply_add(self, sums: list[Register], lefts: Iterable[Register], rights: list[Register]) -> None:
        """`lefts` are loaded one at a time, as they are needed, since there are no registers to spare."""
        for i, x in enumerate(lefts):
            for j, y in enumerate(rights):
                sums[i * len(rights) + j] = x.call("fmuladd", y, sums[i * len(rights) + j])

    def _along_rows(self, left: Register, right: Register) -> Iterator[tuple[int, int, Register]]:
        """For each k, add A[i, k] times row k of B to row i of the tile."""
        rows, lanes, a, b = range(self.tile.rows), self.tile.lanes, self.a.strides, self.b.strides
        columns = [
            self.clamped(j, lanes, self.tile.columns) for j in range(math.ceil(self.tile.columns / lanes))
        ]
        sums = [self.constant(0, self.dtype, lanes) for _ in rows for _ in columns]
        with self.loop(0, self.a.shape[1], sums) as k:
            x, y = self.offset(left, self.dtype, k * a[1]), self.offset(right, self.dtype, k * b[0])
            rights = [self.load(y, self.dtype, j, lanes) for j in columns]
            self._multiply_add(sums, (self.read(x, self.dtype, i * a[0], 0, 1, lanes) for i in rows), rights)
        return ((i, j, sums[i * len(columns) + number]) for i in rows for number, j in enumerate(columns))

    def _along_k(self, left: Register, right: Register) -> Iterator[tuple[int, int, Register]]:
        """Each entry of the tile is a dot product, with a vector of partial sums of its own."""
        rows, columns, lanes = range(self.tile.rows), range(self.tile.columns), self.tile.lanes
        whole, rest = divmod(self.a.shape[1], lanes)
        sums = [self.constant(0, self.dtype, lanes) for _ in rows for _ in columns]

        def vectors(k: Any) -> tuple[Iterable[Register], list[Register]]:
            x, y = self.offset(left, self.dtype, k), self.offset(right, self.dtype, k)
            lefts = (self.load(x, self.dtype, i * self.a.strides[0], lanes) for i in rows)
            return lefts, [self.load(y, self.dtype, j * self.b.strides[1], lanes) for j in columns]

        with self.loop(0, whole, sums) as k:
            self._multiply_add(sums, *vectors(k * lanes))
        if rest:  # the last vector moves back to fit, and its lanes that are already counted are cleared
            counted = self.first_lanes(lanes - rest, lanes)
            lefts, rights = (
                [counted.select(0, x) for x in side] for side in vectors(self.a.shape[1] - lanes)
            )
            self._multiply_add(sums, lefts, rights)
        return ((i, j, fold(sums[i * len(columns) + j], operator.add)) for i in rows for j in columns)
