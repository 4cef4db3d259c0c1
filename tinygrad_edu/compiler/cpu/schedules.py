"""Chooses the loops for a contraction, C += A B, where A, B and C are views over the same axes.

An axis along which only A moves is a row of the product, one along which only B moves is a column, and one along
which C stands still is summed. There may be several of each. A tile takes one axis of rows and one of columns, and
the others become loops around it. Vectors need a contiguous axis, which can cost a copy.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..ir.graph import Graph
from ..ir.layouts import SHORTEST_VECTOR, overlaps, slides, without_repeats
from ..ir.lowering import require
from ..ir.nodes import IRNode, Shape, View
from . import machine, tiles
from .kernel import lanes_for
from .tiles import Tile

_COPY_CYCLES = 0.45  # for each entry
_CACHE = 32 * 1024  # bytes in the nearest cache
_LINE = 64  # bytes that the cache fetches together
# Long sums are done in blocks, which stay in the cache and lose less to rounding.
_BLOCK, _LONGEST_SUM = 512, 2048  # terms
_LARGE = 1 << 24  # multiply-adds in a product whose factors outgrow the cache
_STALL_CYCLES = 15  # for a load that overlaps part of a recent store


class Axis(NamedTuple):
    """A length, and the strides along it of A, B and C."""

    length: int
    a: int = 0
    b: int = 0
    c: int = 0
    role: str = ""  # "rows" or "columns" if the tile lies along this axis, or else perhaps "slides"
    step: int = 1

    @property
    def rounds(self) -> int:
        return math.ceil(self.length / self.step)


class Schedule(NamedTuple):
    cycles: float
    tile: Tile
    loops: tuple[Axis, ...]  # around the tile, outermost first
    sums: tuple[Axis, ...]  # inside the tile
    shared: int | None  # the loop that threads can share
    adds: bool  # tiles are added to C, which starts as zeros
    panel: int | None  # the loop before which the part of B that the later loops read is copied to the stack
    strides: Shape = ()  # of C, along the axes of the two factors


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """Join each two axes that all three arrays step through as if they were one."""
    axes = list(axes)
    for (i, outer), (j, inner) in itertools.permutations(enumerate(axes), 2):
        if outer.role == inner.role and outer[1:4] == tuple(inner.length * stride for stride in inner[1:4]):
            axes[j] = inner._replace(length=outer.length * inner.length)
            return merged(axes[:i] + axes[i + 1 :])
    return axes


def _axes(a: View, b: View, c: View, apart: bool = False) -> tuple[Axis, ...]:
    """Threads cannot share an axis that slides in C, so it may be worth keeping `apart` from one that they can."""
    roles = ["slides" if apart and slides(c.shape, c.strides, axis) else "" for axis in range(len(c.shape))]
    axes = map(Axis, a.shape, a.strides, b.strides, c.strides, roles)
    return tuple(merged([axis for axis in axes if axis.length > 1]))


def _size(axes: Sequence[Axis]) -> int:
    return math.prod(axis.length for axis in axes)


def _suits_blas(a: View, b: View, c: View) -> bool:
    """BLAS wins once the matrices outgrow the cache, since it works in blocks, unless the product is too thin to
    repay its setting up, or windows would have to be copied out for it. Its long sums are more accurate, too."""
    axes = _axes(a, b, c)
    m, n = _size([x for x in axes if x.c and not x.b]), _size([x for x in axes if x.c and x.b and not x.a])
    k = _size([x for x in axes if not x.c])
    large = k > 8192 or m * k * n > 1 << (20 if min(m, n) == 1 else 26 if min(m, k, n) <= 12 else 24)
    return large and not any(map(overlaps, (a, b, c)))


def _blocks(sums: list[Axis], longest: int) -> tuple[list[Axis], list[Axis]]:
    """The summed axes, divided into those that count blocks, and those that run within a block."""
    if _size(sums) <= longest:
        return [], sums
    first, *rest = sums
    if _size(rest) > longest:
        outer, inner = _blocks(rest, longest)
        return [first, *outer], inner
    part = max(n for n in range(1, max(_BLOCK // _size(rest), 1) + 1) if first.length % n == 0)
    if part * _size(rest) < _BLOCK // 8:
        return [], sums
    inner = [first._replace(length=part)] if part > 1 else []
    return [Axis(first.length // part, first.a * part, first.b * part)], inner + rest


def _waiting(loop: Axis) -> float:
    """How much longer a loop takes on a few threads than it would if its rounds divided evenly. A little is ignored."""
    return max(1.15, sum(math.ceil(loop.rounds / n) * n / loop.rounds for n in (2, 2, 4)) / 3)


def _shared(loops: Sequence[Axis], adds: bool) -> int | None:
    """Of the loops whose rounds write to different entries, the outermost that divides evenly enough."""
    lengths, strides = tuple(x.length for x in loops), tuple(x.c for x in loops)

    def is_safe(i: int, x: Axis) -> bool:
        # A last tile that has moved back to fit adds zeros to the one before, which another thread may be writing.
        steps_back = adds and x.role == "columns" and x.length % x.step
        return bool(x.c and x.rounds > 1 and not steps_back and not slides(lengths, strides, i))

    safe = [i for i, x in enumerate(loops) if is_safe(i, x)]
    return min(safe, key=lambda i: _waiting(loops[i]), default=None)


def _slowdown(rows: Axis, sums: list[Axis], itemsize: int, is_large: bool) -> float:
    """How much a tile that reads A one number at a time loses by waiting for the cache."""
    down, along = abs(rows.a) * itemsize, abs(sums[-1].a) * itemsize if sums else 0
    if min(down, along) >= _LINE:  # each number is in another line
        return 1.5
    return 1.2 if is_large and (along >= _LINE or down > _CACHE) else 1


def _schedule(
    tile: Tile, rows: Axis, columns: Axis, others: list[Axis], sums: list[Axis], adds: bool, itemsize: int
) -> Schedule:
    """Put the loops in order. `others` has the axes that lie outside the tile, blocks of the sum included."""
    rows = rows._replace(role="rows", step=tile.rows)
    columns = columns._replace(role="columns", step=tile.columns)
    of_a = sorted([rows, *(x for x in others if x.c and not x.b)], key=lambda x: -abs(x.a))
    of_b = sorted([columns, *(x for x in others if x.c and x.b and not x.a)], key=lambda x: -abs(x.b))
    of_both = [x for x in others if not x.c or (x.a and x.b)]
    # A tile reads a narrow panel of B. If that is spread out and will be read many times, it is worth gathering.
    spread = sum((x.length - 1) * abs(x.b) for x in sums) * itemsize > _CACHE
    fits = _size(sums) * tile.columns * itemsize <= 2 * _CACHE
    has_stack = "windows" not in machine.target().triple  # there, a large frame needs a call to the C library
    gathers = not tile.along_k and spread and fits and has_stack and math.prod(x.rounds for x in of_a) >= 8
    # Otherwise the inner loops run over the smaller factor, which is then the one that stays in the cache.
    loops = (*of_both, *(of_b + of_a if gathers or _size(of_a) < _size(of_b) else of_a + of_b))
    panel = len(loops) - len(of_a) if gathers else None
    cycles = tile.cycles * _size(others)
    if not tile.along_k:
        cycles *= _slowdown(rows, sums, itemsize, is_large=_size([*loops, *sums]) > _LARGE)
        if any(0 < x.c < tile.lanes for x in (rows, *others)):
            cycles += _STALL_CYCLES * rows.length * columns.rounds * _size(others)
    return Schedule(cycles, tile, loops, tuple(sums), _shared(loops, adds), adds, panel)


def _schedules(axes: Sequence[Axis], a: View, c: View, along_k: bool) -> Iterator[Schedule]:
    """A schedule for each choice of the tile's axes. Those with short strides come first, and so win a tie."""
    target = lanes_for(a.dtype), machine.target().registers
    kept = sorted((x for x in axes if x.c), key=lambda x: abs(x.a) + abs(x.b))
    # The axis that both factors are contiguous along goes last.
    sums = sorted((x for x in axes if not x.c), key=lambda x: (x.a == x.b == 1, -abs(x.b), x.length))
    blocks, sums = _blocks(sums, _LONGEST_SUM if along_k or a.size <= _LARGE else _BLOCK)
    adds = bool(blocks) or without_repeats(c).size != c.node.size or overlaps(c)
    all_rows = [x for x in kept if not x.b]
    all_columns = [x for x in kept if x.b and not x.a and (along_k or x.b == x.c == 1)]
    for rows, columns in itertools.product(all_rows or [Axis(1)], all_columns or [Axis(1)]):
        sizes = rows.length, _size(sums), columns.length
        tile = (
            tiles.along_k(*sizes, sums[-1].length, *target) if along_k else tiles.along_rows(*sizes, *target)
        )
        others = blocks + [x for x in kept if x is not rows and x is not columns]
        yield _schedule(tile, rows, columns, others, sums, adds, a.dtype.itemsize)


def _ways(graph: Graph, a: View, b: View, places: list[View]) -> Iterator[tuple[View, View, View, bool]]:
    """For each axis that vectors could run along: the factors made contiguous along it, C, and whether it is summed."""
    yield a, b, places[0], False  # this always works, if need be with one lane
    summed = [axis for axis, n in enumerate(a.shape) if n >= SHORTEST_VECTOR and not places[0].strides[axis]]
    for axis in range(len(a.shape)):
        if axis in summed:
            yield graph.contiguous(a, axis), graph.contiguous(b, axis), places[0], True
        for c in places:
            if c.strides[axis] == 1 and not (a.strides[axis] and b.strides[axis]):
                left, right = (b, a) if a.strides[axis] else (a, b)
                right = graph.contiguous(right, axis)
                yield left, right, c, False
                if a.size > _LARGE and summed:  # then it can pay to turn A too, so that it is read in order
                    yield graph.contiguous(left, max(summed, key=a.shape.__getitem__)), right, c, False


def contraction(graph: Graph, a: View, b: View, places: list[View], packs: bool) -> tuple[View, IRNode]:
    """The quickest of `places` to add a * b into, and the node that does it. It declines what BLAS does better."""
    # A result with more axes than a stack of attention heads is a convolution's, whose layout is worth keeping.
    require(not ((packs or len(places[0].node.shape) <= 4) and _suits_blas(a, b, places[0])))
    has_windows = any(map(overlaps, (a, b, places[0])))
    options = []
    for left, right, c, along_k in dict.fromkeys(_ways(graph, a, b, places)):
        copies = [x.node for x in (left, right) if x.node not in (a.node, b.node)]
        sizes = [node.size for node in copies if not graph.is_hoisted(node)]
        # A copy that has grown, as one of windows does, will also have left the cache.
        copied = sum(size * (3 if size > max(a.node.size, b.node.size) else 1) for size in sizes)
        if has_windows and c.strides[0] != 1:
            # The loops after a convolution run best along its first axis, the examples. Along a row of pixels, they
            # meet the gaps that pooling or a stride leaves.
            copied += (6 if c is places[0] and not along_k else 2) * c.node.size
        elif c is not places[0] and packs:
            copied += c.node.size
        choices = dict.fromkeys(_axes(left, right, c, apart) for apart in {False, has_windows})
        for schedule in itertools.chain(*(_schedules(axes, left, c, along_k) for axes in choices)):
            shared = Axis(1) if schedule.shared is None else schedule.loops[schedule.shared]
            cycles = schedule.cycles * (_waiting(shared) if has_windows else 1) + _COPY_CYCLES * copied
            options.append((cycles, left, right, c, schedule))
    _, left, right, c, schedule = min(options, key=lambda option: option[0])
    schedule = schedule._replace(strides=c.strides)
    return c, graph.add("product", "product", c.node.shape, a.dtype, (left, right), schedule).node
