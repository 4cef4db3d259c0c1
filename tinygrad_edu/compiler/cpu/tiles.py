"""Chooses how to do a matrix product, C = A B, by estimating the cycles that each way would take.

A product is done one tile of C at a time, with the tile's sums held in vector registers. The vectors run either
along the rows of B, or along the shared axis. Each way needs its own axes to be contiguous, which can cost a copy.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from ..ir.graph import Graph
from ..ir.lowering import require
from ..ir.nodes import View
from . import machine
from .kernel import lanes_for, power_of_two

_COPY_CYCLES = 0.45  # for each entry


class Tile(NamedTuple):
    cycles: float
    along_k: bool  # the vectors run along the shared axis
    rows: int
    columns: int
    lanes: int


def _tiles(m: int, k: int, n: int, full: int, registers: int) -> Iterator[Tile]:
    def cycles(rows: int, vectors: int) -> float:
        """Two multiply-adds and two loads start in a cycle, and each sum waits four cycles for its last term."""
        return max(rows * vectors / 2, (rows + vectors) / 2, 4) + 0.1 * (rows + vectors)

    for rows in range(1, min(m, 12) + 1):
        for vectors in range(1, 9):
            # The sums, a row of B, one of A.
            if rows * vectors + (vectors if rows > 1 else 1) + 1 > registers:
                break
            lanes = min(full, power_of_two(n + 1) // 2)
            if (vectors - 1) * lanes < n:
                columns = min(n, vectors * lanes)
                each = k * cycles(rows, vectors) + rows * vectors + 10
                yield Tile(math.ceil(m / rows) * math.ceil(n / columns) * each, False, rows, columns, lanes)
            if k >= 4 and vectors <= n:
                lanes = min(full, power_of_two(k + 1) // 2)
                each = math.ceil(k / lanes) * cycles(rows, vectors) + 3.5 * rows * vectors + 10
                yield Tile(math.ceil(m / rows) * math.ceil(n / vectors) * each, True, rows, vectors, lanes)


@functools.lru_cache(maxsize=256)
def _best_tiles(m: int, k: int, n: int, full: int, registers: int) -> list[Tile]:
    """The quickest tile of each of the two kinds."""
    return list(
        {tile.along_k: tile for tile in sorted(_tiles(m, k, n, full, registers), reverse=True)}.values()
    )


def _scattered(x: View) -> bool:
    return x.strides[1] != 1 and x.shape[1] > 1


def _suits_blas(m: int, k: int, n: int) -> bool:
    """BLAS wins once the matrices outgrow the cache, since it works in blocks, unless the product is too thin to
    repay its setting up. Its long sums are more accurate, too."""
    if k > 8192:
        return True
    if min(m, n) == 1:
        return m * k * n > 1 << 20
    return m * k * n > 1 << (26 if min(m, k, n) <= 12 else 24)


def product(graph: Graph, a: View, b: View) -> View:
    """The node for the product of two matrices. It declines those that BLAS does better."""
    (m, k), n = a.shape, b.shape[1]
    if k == 1:
        return graph.map("multiply", a.dtype, a, b)
    require(not _suits_blas(m, k, n))
    ways = []
    for flipped, (left, right) in enumerate([(a, b), (b.T, a.T)]):  # C is also (Bᵀ Aᵀ)ᵀ
        for tile in _best_tiles(
            left.shape[0], k, right.shape[1], lanes_for(a.dtype), machine.target().registers
        ):
            copied = sum(x.size for x in ([left, right.T] if tile.along_k else [right]) if _scattered(x))
            copied += m * n if flipped and min(m, n) > 1 else 0
            ways.append((tile.cycles + _COPY_CYCLES * copied, flipped, tile, left, right))
    _, flipped, tile, left, right = min(ways, key=lambda way: way[:2])

    def contiguous(x: View) -> View:
        return graph.packed(x) if _scattered(x) else x

    left, right = (contiguous(left), contiguous(right.T).T) if tile.along_k else (left, contiguous(right))
    result = graph.add("product", "product", (left.shape[0], right.shape[1]), a.dtype, (left, right), tile)
    return graph.packed(result.T) if flipped else result
