"""Lowers `overlap_add`. Its adjoint, `windows`, is only a view."""

import contextlib
import functools
import math
from typing import Any

import numpy as np

from ...ops.windows import Sizes
from . import primitives as p
from .layouts import blank, layout_for, overlaps, to_end
from .lower_products import contract
from .lowering import Decline, Lowered, lowers, require
from .nodes import Shape, View
from .trace import Call

_MOST_PARTS = 128  # each is a loop of its own


def _windows(array: View, shape: Shape, steps: Sizes) -> View:
    """The windows of `array`, whose `shape` is (..., *size, *places). `steps` has the dilations, then the strides."""
    leading = len(shape) - len(steps)
    sliding = [jump * step for jump, step in zip(array.strides[leading:] * 2, steps)]
    jumps = [*array.strides[:leading], *sliding]
    return View(array.node, shape, tuple(jump if n > 1 else 0 for n, jump in zip(shape, jumps)), 0)


def _within_product(graph: Lowered, values: View, lengths: Sizes, steps: Sizes) -> View:
    """The gradient of a convolution's input is a product whose windows are then added up. The kernel can add each
    tile straight into its place, so that the windows are never stored."""
    require(values.node in graph.factors)
    (product, a, b), leading = graph.factors[values.node], slice(-len(steps))
    # The two may differ in the shape of their leading axes: a convolution joins its groups of channels.
    require(product.shape[-len(steps) :] == values.shape[-len(steps) :])
    require(product.size == values.size and graph.reshaped(product, values.shape) == values)
    place = functools.partial(_windows, shape=product.shape, steps=steps)
    total = contract(graph, a, b, (*product.shape[leading], *lengths), place)
    return graph.reshaped(total, (*values.shape[leading], *lengths))


def _entry(windows: View, leading: int, entry: tuple[int, ...]) -> View:
    """The same entry of every window."""
    inside = range(leading, leading + len(entry))
    offset = windows.offset + sum(i * windows.strides[axis] for i, axis in zip(entry, inside))
    shape = tuple(1 if axis in inside else n for axis, n in enumerate(windows.shape))
    return windows._replace(shape=shape, offset=offset)


@lowers(p.OVERLAP_ADD)
def _overlap_add(
    graph: Lowered, call: Call, x: Any, /, lengths: Sizes, stride: Sizes, dilation: Sizes
) -> View:
    values, steps = graph.operand(x), (*dilation, *stride)
    require(values.dtype.kind == "f" and all(type(step) is int and step > 0 for step in steps))
    leading = len(values.shape) - len(steps)
    size, places = values.shape[leading : -len(lengths)], values.shape[-len(lengths) :]
    reach = zip(size, dilation, places, stride, call.out.shape[leading:])
    require(all((k - 1) * d + (n - 1) * s < length for k, d, n, s, length in reach))
    with contextlib.suppress(Decline):
        return _within_product(graph, values, call.out.shape[leading:], steps)

    axis = layout_for([values])
    axis = axis if axis is not None and axis < leading else None
    total = blank(call.out.shape, values.dtype, axis)
    place = _windows(total, values.shape, steps)
    op, parts = "assemble", [(place, values)]
    if overlaps(place):  # no loop may add to an entry twice, so each takes one entry of every window
        require(math.prod(size) <= _MOST_PARTS)
        op = "add_parts"
        parts = [(_entry(place, leading, i), _entry(values, leading, i)) for i in np.ndindex(size)]
    if op == "add_parts" or values.size < total.size:
        parts.insert(0, (total, graph.constant(0, values.dtype).broadcast(total.shape)))
    parts = [(to_end(where, axis), to_end(part, axis)) for where, part in parts]
    return total._replace(node=graph.assemble(op, total.node, parts))
