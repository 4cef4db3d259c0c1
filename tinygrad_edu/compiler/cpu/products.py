"""The kernel for a contraction: a matrix product, a stack of them, or a convolution. `schedules` chose its loops."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ..ir.nodes import IRNode, c_strides
from .ir import I64, Register, type_name
from .kernel import Kernel
from .loops import fold
from .schedules import Axis, Schedule, merged


class Product(Kernel):
    def __init__(self, out: IRNode) -> None:
        super().__init__()
        schedule: Schedule = out.info
        self.tile, self.dtype, self.cycles = schedule.tile, out.dtype, schedule.cycles
        self.rows, self.columns = (
            next(axis for axis in schedule.loops if axis.role == role) for role in ("rows", "columns")
        )
        # Where each vector of a row starts. The last moves back to fit.
        lanes, width = self.tile.lanes, self.tile.columns
        self.vectors = [self.clamped(j, lanes, width) for j in range(math.ceil(width / lanes))]
        a, b, c = (self.pointer(view) for view in (*out.args, out.view))
        sums, redone = schedule.sums, {}
        if schedule.panel is not None:
            entries = math.prod(axis.length for axis in sums) * width
            panel = self.emit(None, 0, f"alloca {type_name(self.dtype)}, i64 {entries}, align 64")
        with ExitStack() as loops:
            for number, axis in enumerate(schedule.loops):
                if number == schedule.panel:
                    b, sums = panel, self._gather(b, sums, panel)
                if number == schedule.shared:
                    self.pieces = axis.count
                ends = (self.start, self.stop) if number == schedule.shared else (0, axis.count)
                i = loops.enter_context(self.loop(*ends))
                position = self.clamped(i, axis.step, axis.length)
                if schedule.adds and axis.length % axis.step:
                    redone[axis.role] = i * axis.step - position
                a, b, c = (self._moved(x, position, stride) for x, stride in zip((a, b, c), axis[1:4]))
            totals = self._along_k(a, b, sums) if self.tile.along_k else self._along_rows(a, b, sums)
            for i, j, total in totals:
                if schedule.adds:
                    self._add(total, c, i, j, redone)
                else:
                    self.store(total, c, i * self.rows.c + j * self.columns.c)

    def _moved(self, pointer: Register, position: Any, stride: int) -> Register:
        return self.offset(pointer, self.dtype, position * stride) if stride else pointer

    @contextmanager
    def _nest(
        self, axes: Sequence[Axis], a: Register, b: Register, carried: list[Register] | None = None
    ) -> Iterator[tuple[Register, Register]]:
        """Loops over `axes`, inside which `a` and `b` have moved by their strides."""
        with ExitStack() as loops:
            for axis in axes:
                k = loops.enter_context(self.loop(0, axis.length, carried))
                a, b = self._moved(a, k, axis.a), self._moved(b, k, axis.b)
            yield a, b

    def _gather(self, b: Register, sums: Sequence[Axis], panel: Register) -> tuple[Axis, ...]:
        """Copy the tile's columns of B to `panel`, row after row. Returns the summed axes for reading them there."""
        strides = c_strides((*(axis.length for axis in sums), self.tile.columns))
        with self._nest(merged([x._replace(a=stride) for x, stride in zip(sums, strides)]), panel, b) as (
            to,
            row,
        ):
            for j in self.vectors:
                self.store(self.load(row, self.dtype, j, self.tile.lanes), to, j)
        return tuple(merged([x._replace(b=stride) for x, stride in zip(sums, strides)]))

    def _add(self, total: Register, corner: Register, i: int, j: int, redone: dict[str, Register]) -> None:
        """Add to C at row `i` and column `j` of the tile, leaving out what has been added already.

        A tile that has moved back to fit starts with `redone` rows or columns of the one before it.
        """
        with ExitStack() as conditions:
            if "rows" in redone:
                conditions.enter_context(self.when(redone["rows"] <= i))
            if self.tile.along_k and "columns" in redone:
                conditions.enter_context(self.when(redone["columns"] <= j))
            elif not self.tile.along_k:
                lanes = total.lanes
                if j % lanes:  # the vector has moved back within the tile
                    total = self.first_lanes(-j % lanes, lanes).select(0, total)
                if "columns" in redone:
                    numbers = self.vector([self.constant(j + lane, I64) for lane in range(lanes)], lanes)
                    total = (numbers < self.vector([redone["columns"]], 1).shuffle([0] * lanes)).select(
                        0, total
                    )
            index = i * self.rows.c + j * self.columns.c
            self.store(self.load(corner, self.dtype, index, total.lanes) + total, corner, index)

    def _multiply_add(self, sums: list[Register], lefts: Iterable[Register], rights: list[Register]) -> None:
        """`lefts` are loaded one at a time, as they are needed, since there are no registers to spare."""
        for i, x in enumerate(lefts):
            for j, y in enumerate(rights):
                sums[i * len(rights) + j] = x.call("fmuladd", y, sums[i * len(rights) + j])

    def _along_rows(
        self, a: Register, b: Register, axes: Sequence[Axis]
    ) -> Iterator[tuple[int, int, Register]]:
        """For each k, add A[i, k] times row k of B to row i of the tile."""
        rows, lanes, vectors = range(self.tile.rows), self.tile.lanes, self.vectors
        sums = [self.constant(0, self.dtype, lanes) for _ in rows for _ in vectors]
        with self._nest(axes, a, b, sums) as (x, y):
            rights = [self.load(y, self.dtype, j, lanes) for j in vectors]
            self._multiply_add(
                sums, (self.read(x, self.dtype, i * self.rows.a, 0, 1, lanes) for i in rows), rights
            )
        return ((i, j, sums[i * len(vectors) + number]) for i in rows for number, j in enumerate(vectors))

    def _along_k(self, a: Register, b: Register, axes: Sequence[Axis]) -> Iterator[tuple[int, int, Register]]:
        """Each entry of the tile is a dot product, with a vector of partial sums of its own."""
        rows, columns, lanes = range(self.tile.rows), range(self.tile.columns), self.tile.lanes
        run = axes[-1].length
        sums = [self.constant(0, self.dtype, lanes) for _ in rows for _ in columns]

        def vectors(k: Any) -> tuple[Iterable[Register], list[Register]]:
            x, y = self.offset(left, self.dtype, k), self.offset(right, self.dtype, k)
            lefts = (self.load(x, self.dtype, i * self.rows.a, lanes) for i in rows)
            return lefts, [self.load(y, self.dtype, j * self.columns.b, lanes) for j in columns]

        with self._nest(axes[:-1], a, b, sums) as (left, right):
            with self.loop(0, run // lanes, sums) as k:
                self._multiply_add(sums, *vectors(k * lanes))
            if (
                run % lanes
            ):  # the last vector moves back to fit, and its lanes that are already counted are cleared
                counted = self.first_lanes(-run % lanes, lanes)
                lefts, rights = ([counted.select(0, x) for x in side] for side in vectors(run - lanes))
                self._multiply_add(sums, lefts, rights)
        return ((i, j, fold(sums[i * len(columns) + j], operator.add)) for i in rows for j in columns)
