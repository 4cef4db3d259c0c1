"""The kernel for a contraction: a matrix product, a stack of them, or a convolution. `schedules` chose its loops."""

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from ..ir.nodes import IRNode, c_strides
from .ir import Register, type_name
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
        # The column at which each vector of a row starts. The last moves back to fit.
        lanes, width = 1 if self.tile.along_k else self.tile.lanes, self.tile.columns
        self.starts = [self.clamped(j, lanes, width) for j in range(math.ceil(width / lanes))]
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
                    self.pieces = axis.rounds
                ends = (self.start, self.stop) if number == schedule.shared else (0, axis.rounds)
                i = loops.enter_context(self.loop(*ends))
                position = self.clamped(i, axis.step, axis.length)
                if schedule.adds and axis.length % axis.step:
                    # A tile that has moved back to fit starts with rows or columns that must not be added again.
                    redone[axis.role] = i * axis.step - position
                a, b, c = (self._moved(x, position, stride) for x, stride in zip((a, b, c), axis[1:4]))
            totals = self._along_k(a, b, sums) if self.tile.along_k else self._along_rows(a, b, sums)
            self._write(totals, c, schedule.adds, redone)

    def _write(self, totals: list[Register], c: Register, adds: bool, redone: dict[str, Register]) -> None:
        """Store the tile in C, or add it, leaving out the number of rows and of columns that are `redone`."""
        for i in range(self.tile.rows):
            row = totals[i * len(self.starts) :][: len(self.starts)]
            with self.when(redone["rows"] <= i) if "rows" in redone else nullcontext():
                places = [i * self.rows.c + j * self.columns.c for j in self.starts]
                if "columns" in redone:
                    row = [self._without(x, j, redone["columns"]) for x, j in zip(row, self.starts)]
                if adds:  # a row's vectors may overlap, so all are read before any is written
                    row = [self.load(c, self.dtype, at, x.lanes) + x for at, x in zip(places, row)]
                for at, total in zip(places, row):
                    self.store(total, c, at)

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
        axes = merged([x._replace(a=stride) for x, stride in zip(sums, strides)])
        with self._nest(axes, panel, b) as (to, row):
            for j in self.starts:
                self.store(self.load(row, self.dtype, j, self.tile.lanes), to, j)
        return tuple(merged([x._replace(b=stride) for x, stride in zip(sums, strides)]))

    def _without(self, total: Register, start: int, columns: Register) -> Register:
        """`total`, whose first lane is the tile's column `start`, with zeros in the tile's first `columns` columns."""
        numbers = self.vector([self.constant(start + lane) for lane in range(total.lanes)], total.lanes)
        is_done: Register = numbers < self.vector([columns], 1).shuffle([0] * total.lanes)
        return is_done.select(0, total)

    def _multiply_add(self, sums: list[Register], lefts: Iterable[Register], rights: list[Register]) -> None:
        """`lefts` are loaded one at a time, as they are needed, since there are no registers to spare."""
        for i, x in enumerate(lefts):
            for j, y in enumerate(rights):
                sums[i * len(rights) + j] = x.call("fmuladd", y, sums[i * len(rights) + j])

    def _along_rows(self, a: Register, b: Register, axes: Sequence[Axis]) -> list[Register]:
        """For each k, add A[i, k] times row k of B to row i of the tile."""
        rows, lanes, vectors = range(self.tile.rows), self.tile.lanes, self.starts
        sums = [self.constant(0, self.dtype, lanes) for _ in rows for _ in vectors]
        with self._nest(axes, a, b, sums) as (x, y):
            rights = [self.load(y, self.dtype, j, lanes) for j in vectors]
            lefts = (self.read(x, self.dtype, i * self.rows.a, 0, 1, lanes) for i in rows)
            self._multiply_add(sums, lefts, rights)
        return sums

    def _along_k(self, a: Register, b: Register, axes: Sequence[Axis]) -> list[Register]:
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
            if run % lanes:
                # The last vector moves back to fit, and its lanes that are already counted are cleared.
                counted = self.first_lanes(-run % lanes, lanes)
                lefts, rights = ([counted.select(0, x) for x in side] for side in vectors(run - lanes))
                self._multiply_add(sums, lefts, rights)
        return [fold(total, operator.add) for total in sums]
