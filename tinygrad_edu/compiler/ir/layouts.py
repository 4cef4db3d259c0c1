"""Chooses which axis of an array lies last in memory. That is the axis along which vectors run.

A node is always stored in C order, so another layout is a node with one axis moved to the end, and a view that
moves it back. A convolution may put the examples last, and the nodes that follow it then do the same.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

from .nodes import IRNode, Shape, View, squeezed

SHORTEST_VECTOR = 4


def to_end(x: View, axis: int | None) -> View:
    """`x` with `axis` moved to the end. None moves nothing."""
    if axis is None:
        return x
    return x.transposed([*range(axis), *range(axis + 1, len(x.shape)), axis])


def from_end(x: View, axis: int | None) -> View:
    """The opposite of `to_end`."""
    if axis is None:
        return x
    last = len(x.shape) - 1
    return x.transposed([*range(axis), last, *range(axis, last)])


def blank(shape: Shape, dtype: Any, axis: int | None) -> View:
    """An array with `axis` last in memory. Its node belongs to no graph, and only serves to work out strides."""
    stored = shape if axis is None else (*shape[:axis], *shape[axis + 1 :], shape[axis])
    return from_end(IRNode("input", "blank", stored, dtype).view, axis)


def without_repeats(x: View) -> View:
    """`x`, cut to length 1 along the axes that it is broadcast over."""
    return x._replace(shape=tuple(n if stride else 1 for n, stride in zip(x.shape, x.strides)))


def moved_axis(x: View) -> int | None:
    """The axis that lies last in memory, if that is not the last axis and is long enough to fill a vector."""
    strides = [stride for n, stride in zip(x.shape, x.strides) if n != 1]
    if not strides or strides[-1] in (0, 1):
        return None
    axes = enumerate(zip(x.shape, x.strides))
    return next((axis for axis, (n, stride) in axes if stride == 1 and n >= SHORTEST_VECTOR), None)


def layout_for(views: Sequence[View]) -> int | None:
    """The axis to put last in a loop over `views`. The largest decides, and C order wins a tie.

    Matrices stay in C order, as the weights and the results that they will meet are.
    """
    if len(squeezed(views[0].shape)) < 3:
        return None
    return moved_axis(max(views, key=lambda x: (without_repeats(x).size, moved_axis(x) is None)))


@functools.lru_cache(maxsize=1024)
def slides(shape: Shape, strides: Shape, axis: int) -> bool:
    """Whether two positions along `axis` may reach the same entry, as the places of overlapping windows do."""
    step = abs(strides[axis])
    others = [(n, abs(stride)) for i, (n, stride) in enumerate(zip(shape, strides)) if i != axis]
    reach = sum((n - 1) * stride for n, stride in others if stride <= step)
    period = math.gcd(*(stride for _, stride in others if stride > step))
    return bool(step) and (reach >= step or 0 < period <= reach + (shape[axis] - 1) * step)


def overlaps(x: View) -> bool:
    """Whether `x` may show an entry several times, other than by broadcasting."""
    return any(slides(x.shape, x.strides, axis) for axis in range(len(x.shape)))
