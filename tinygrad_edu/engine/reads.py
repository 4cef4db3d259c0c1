"""Keeps a loop of reads, such as `x[t]` in a recurrent network, linear in time and memory.

The rule for one read gives a gradient as large as x, so n reads would cost n². After the first, the sweep sets
each read's gradient aside, and adds them all into one array when it comes to x.
"""

import itertools
from typing import TYPE_CHECKING, NamedTuple

from ..ops import Array
from ..ops.indexing import add_parts
from ..ops.op import as_floats

if TYPE_CHECKING:
    from .tensor import Tensor


class Read(NamedTuple):
    g: Array
    mask: Array | None
    key: tuple[object, ...]
    positions: tuple[Array, ...]


def can_wait(node: "Tensor") -> bool:
    """A boolean index has a mask of its own to pass on, and is as large as x anyway."""
    return len(node._args) == 1 or all(positions.dtype != bool for positions in node._args[1:])


def add_reads(g: Array, mask: Array | None, reads: list[Read]) -> tuple[Array, Array | None]:
    """The gradient of x and its mask of live entries, with the reads added in."""
    starts = itertools.accumulate((1 + len(read.positions) for read in reads), initial=1)
    keys = {start: read.key for start, read in zip(starts, reads)}

    def added(total: Array, parts: list[Array]) -> Array:
        inputs = (x for part, read in zip(parts, reads) for x in (part, *read.positions))
        return add_parts(total, *inputs, keys=keys)

    if mask is not None and all(read.mask is not None for read in reads):
        mask = added(mask.astype(float), [as_floats(read.mask) for read in reads]) != 0
    else:
        mask = None
    return added(g, [read.g for read in reads]), mask
