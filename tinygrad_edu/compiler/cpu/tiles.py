"""Chooses the tile for a product, C = A B, by estimating the cycles that each would take.

A product is done one tile of C at a time, with the tile's sums held in vector registers. The vectors run either
along the rows of B, or along the shared axis.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from .kernel import power_of_two


class Tile(NamedTuple):
    cycles: float  # for all the tiles of one matrix
    along_k: bool  # the vectors run along the shared axis
    rows: int
    columns: int
    lanes: int


def _shapes(m: int, registers: int) -> Iterator[tuple[int, int, float]]:
    """Each number of rows and of vectors in a row that fits the registers, with the cycles for one term of the sums."""
    for rows in range(1, min(m, 12) + 1):
        for vectors in range(1, 9):
            if (
                rows * vectors + (vectors if rows > 1 else 1) + 1 <= registers
            ):  # the sums, a row of B, one of A
                # Two multiply-adds and two loads start in a cycle, and each sum waits four cycles for its last term.
                yield (
                    rows,
                    vectors,
                    max(rows * vectors / 2, (rows + vectors) / 2, 4),
                )


@functools.lru_cache(maxsize=1024)
def along_rows(m: int, k: int, n: int, full: int, registers: int) -> Tile:
    """The quickest tile whose vectors, of up to `full` lanes, run along the rows of B."""
    lanes, tiles = min(full, power_of_two(n + 1) // 2), []
    for rows, vectors, cycles in _shapes(m, registers):
        if (vectors - 1) * lanes < n:
            # A vector of B takes longer to fetch than a number of A.
            each = k * (cycles + 0.05 * rows + 0.25 * vectors) + rows * vectors + 10
            columns = min(n, vectors * lanes)
            tiles.append(
                Tile(math.ceil(m / rows) * math.ceil(n / columns) * each, False, rows, columns, lanes)
            )
    return min(tiles)


@functools.lru_cache(maxsize=1024)
def along_k(m: int, k: int, n: int, run: int, full: int, registers: int) -> Tile:
    """The quickest tile whose vectors run along the shared axis, which is contiguous in runs of length `run`."""
    lanes, tiles = min(full, power_of_two(run + 1) // 2), []
    for rows, columns, cycles in _shapes(m, registers):
        if columns <= n:
            each = (
                k // run * math.ceil(run / lanes) * (cycles + 0.1 * (rows + columns))
                + 3.5 * rows * columns
                + 10
            )
            tiles.append(
                Tile(math.ceil(m / rows) * math.ceil(n / columns) * each, True, rows, columns, lanes)
            )
    return min(tiles)
