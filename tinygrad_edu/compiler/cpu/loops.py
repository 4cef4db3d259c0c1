"""The loop for a fused group: element-wise nodes, perhaps ending in a reduction. The last axis is the vector."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ..ir.nodes import LIBRARY_OPS, IRNode, Shape, View, c_strides
from .elementwise import OPS, cast
from .ir import BOOL, F32, F64, Register
from .kernel import Kernel, dot, lanes_for, power_of_two

# To be as accurate as NumPy's pairwise sums, longer float32 sums run in float64, and longer float64 sums keep
# track of what rounding loses.
_LONGEST_PLAIN_SUM = 256
_SLOW_OPS = {"exp": 8, "expm1": 16, "log": 14, "log1p": 20, "tanh": 14, "divide": 2, "sqrt": 2, "power": 300}
_SLOW_OPS |= dict.fromkeys(LIBRARY_OPS, 200)


def merge_axes(shape: Shape, all_strides: Sequence[Shape]) -> tuple[list[int], list[list[int]]]:
    """Drop axes of length 1, and join neighbours that every array steps through as if they were one."""
    lengths: list[int] = []
    merged: list[list[int]] = [[] for _ in all_strides]
    for axis, n in enumerate(shape):
        if lengths and all(kept[-1] == strides[axis] * n for kept, strides in zip(merged, all_strides)):
            lengths[-1] *= n
            for kept, strides in zip(merged, all_strides):
                kept[-1] = strides[axis]
        else:
            lengths.append(n)
            for kept, strides in zip(merged, all_strides):
                kept.append(strides[axis])
    return (lengths, merged) if lengths else ([1], [[1] for _ in all_strides])


def _squeeze(view: View) -> View:
    axes = [axis for axis, n in enumerate(view.shape) if n != 1]
    return view._replace(
        shape=tuple(view.shape[i] for i in axes), strides=tuple(view.strides[i] for i in axes)
    )


def _neutral(op: str, dtype: Any) -> Any:
    if op == "add" or dtype == BOOL:
        return op == "minimum"
    limits = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return limits[op == "minimum"]


class Loop(Kernel):
    """Computes `nodes`, and writes each node in `stores` through the view that it is paired with."""

    def __init__(self, nodes: list[IRNode], stores: list[tuple[IRNode, View]]) -> None:
        super().__init__()
        root, inside = nodes[-1], set(nodes)
        self.nodes = [node for node in nodes if node.kind == "map"]
        self.stores = [(node, _squeeze(view)) for node, view in stores if node.kind == "map"]
        views = [
            _squeeze(v) for node in nodes for v in node.args if v.node not in inside and v.literal is None
        ]
        views += [view for _, view in self.stores]
        shape = root.args[0].shape
        # Seen from inside the loop, the result does not move along the reduced axes.
        if root.kind == "reduce":
            kept = tuple(1 if axis in root.info else n for axis, n in enumerate(shape))
            views.append(result := _squeeze(View(root, shape, c_strides(kept), 0)))
        views = list(dict.fromkeys(views))
        self.lengths, strides = merge_axes(_squeeze(root.args[0]).shape, [view.strides for view in views])
        self.strides, self.pointers = dict(zip(views, strides)), {view: self.pointer(view) for view in views}

        floats = [x.dtype for node in nodes for x in (node.view, *node.args) if x.dtype.kind == "f"]
        self.lanes = lanes_for(min(floats, key=lambda dtype: dtype.itemsize, default=F32))
        work = sum(_SLOW_OPS.get(node.op, 0.25) for node in nodes) + 0.7 * len(views)
        self.cycles = work * math.prod(self.lengths[:-1]) * math.ceil(self.lengths[-1] / self.lanes)
        # A number that is the same for every entry is read once, before the loop.
        self.fixed = {
            v: self.load(self.pointers[v], v.dtype, 0, 1)
            for v in views
            if v.shape and not any(v.strides) and v.node is not root
        }
        if root.kind == "reduce":
            self._reduce(root, result)
        else:
            for position, count in self._over(range(len(self.lengths)), [0] * len(self.lengths), divide=True):
                self._body(position, count)

    @contextmanager
    def _range(self, n: int, carried: list[Register] | None, divide: bool) -> Iterator[Any]:
        if divide and n > 1:
            self.pieces = n
        with self.loop(self.start, self.stop, carried) if divide and n > 1 else self.loop(0, n, carried) as i:
            yield i

    def _over(
        self,
        axes: Sequence[int],
        position: list[Any],
        carried: list[Register] | None = None,
        divide: bool = False,
    ) -> Iterator[tuple[list[Any], int]]:
        """Open loops over `axes`, and yield a position and a number of lanes for each body that they need: one
        for whole vectors, and one for what is left of the last axis."""
        position, last = list(position), len(self.lengths) - 1
        with ExitStack() as loops:
            for axis in (axis for axis in axes if axis != last):
                position[axis] = loops.enter_context(self._range(self.lengths[axis], carried, divide))
                divide = False
            if last not in axes:
                yield position, 0
                return
            whole, rest = divmod(self.lengths[last], self.lanes)
            if whole:
                with self._range(whole, carried, divide) as i:
                    yield [*position[:last], i * self.lanes], self.lanes
            if rest:
                if divide and whole > 1:  # whoever does the last piece does the rest too
                    loops.enter_context(self.when(self.stop.eq(whole)))
                yield [*position[:last], whole * self.lanes], rest

    def _body(self, position: list[Any], count: int, wanted: View | None = None) -> Any:
        """Compute and store `count` entries of each node, and return those of `wanted`."""
        lanes = power_of_two(count)
        values: dict[IRNode | View, Register] = {}

        def get(view: View) -> Register:
            if view.literal is not None:
                return self.constant(view.literal, view.dtype, lanes)
            if view.node in values:
                return values[view.node]
            view = _squeeze(view)
            if view in self.fixed:
                return self.fixed[view].shuffle([0] * lanes)
            if view not in values:
                strides = self.strides[view]
                values[view] = self.read(
                    self.pointers[view], view.dtype, dot(position, strides), strides[-1], count, lanes
                )
            return values[view]

        for node in self.nodes:
            args = [get(view) for view in node.args]
            if node.op == "check":
                self.leave_if((~args[0] & self.first_lanes(count, lanes)).any(), node.info)
            else:
                values[node] = cast(args[0], node.dtype) if node.op == "cast" else OPS[node.op](*args)
        result = wanted and get(wanted)
        for node, view in self.stores:  # after every read, since an array may be updated in place
            strides = self.strides[view]
            self.write(values[node], self.pointers[view], dot(position, strides), strides[-1], count)
        return result

    def _reduce(self, root: IRNode, result: View) -> None:
        strides, combine = self.strides[result], OPS[root.op]
        kept, reduced = (
            [axis for axis, stride in enumerate(strides) if bool(stride) == want] for want in (True, False)
        )
        is_long = root.op == "add" and math.prod(self.lengths[axis] for axis in reduced) > _LONGEST_PLAIN_SUM
        dtype = F64 if is_long and root.dtype == F32 else root.dtype
        compensated, neutral = is_long and root.dtype == F64, _neutral(root.op, dtype)
        if strides[-1] and len(self.nodes) < 4 and not is_long:
            self.lanes *= 4  # down a column each addition waits for the last, so do many columns at once

        for outer, columns in self._over(kept, [0] * len(strides), divide=True):
            lanes = power_of_two(columns or min(self.lengths[-1], self.lanes))
            sums = [self.constant(neutral, dtype, lanes)] * (1 + compensated)
            for position, count in self._over(reduced, outer, sums):
                vector = cast(self._body(position, count or columns, root.args[0]), dtype)
                if count and count < lanes:  # the unused lanes must not count
                    picks = [i if i < count else vector.lanes for i in range(lanes)]
                    vector = vector.shuffle(picks, vector.like(neutral))
                sums[:] = _two_sum(vector, *sums) if compensated else [combine(sums[0], vector)]
            total = OPS["isfinite"](sums[1]).select(sums[0] + sums[1], sums[0]) if compensated else sums[0]
            total = cast(total if columns else fold(total, combine), root.dtype)
            self.write(total, self.pointers[result], dot(outer, strides), 1, columns or 1)


def _two_sum(x: Register, total: Register, lost: Register) -> list[Register]:
    """Add `x` to `total`, and the rounding error of that addition, which can be found exactly, to `lost`."""
    new = total + x
    taken = new - total
    return [new, lost + ((total - (new - taken)) + (x - taken))]


def fold(vector: Register, combine: Any) -> Register:
    """Combine a vector's lanes into one, by halves."""
    while (half := vector.lanes // 2) > 0:
        vector = combine(vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)))
    return vector
