"""The kernels for an `assemble` node, which copies or adds each of its arguments to one part of an array."""

import functools
import itertools
import math

from ..ir.nodes import IRNode, View, c_strides
from .kernel import Kernel, dot
from .loops import Loop

_MOST_BOXES = 27  # each is a kernel to compile
_MOST_TERMS = 16


def summed(terms: list[View], place: View) -> Kernel:
    """The loop that writes the sum of `terms` to `place`. With one term, it is a copy."""
    nodes = [IRNode("map", "copy", place.shape, place.dtype, (terms[0],))]
    for term in terms[1:]:
        nodes.append(IRNode("map", "add", place.shape, place.dtype, (nodes[-1].view, term)))
    return Loop(nodes, [(nodes[-1], place)])


def assembling(node: IRNode) -> list[Kernel]:
    """A loop for each part, unless the parts overlap and can be added up in one pass."""
    adds = node.op == "add_parts"
    parts = [(values, View(node, values.shape, *place)) for values, place in zip(node.args, node.info)]
    if adds and len(parts) <= _MOST_TERMS and (kernels := _box_by_box(node, parts)):
        return kernels
    return [
        summed([place, values] if adds and i else [values], place) for i, (values, place) in enumerate(parts)
    ]


def _box(values: View, place: View) -> tuple[list[int], View] | None:
    """If `place` is a box in its node: the box's first corner, and `values` with the node's axes."""
    node, whole = place.node, c_strides(place.node.shape)
    axes = {step: (n, stride) for n, stride, step in zip(place.shape, values.strides, place.strides) if n > 1}
    shape, strides = zip(*(axes.get(step, (1, 0)) for step in whole))
    corner = [place.offset // step % n if step else 0 for step, n in zip(whole, node.shape)]
    sticks_out = any(start + length > n for start, length, n in zip(corner, shape, node.shape))
    if sticks_out or math.prod(shape) != place.size:
        return None
    return corner, View(values.node, shape, strides, values.offset)


def _box_by_box(node: IRNode, parts: list[tuple[View, View]]) -> list[Kernel]:
    """Cut the array at the edges of every part. Each piece is then the sum of the parts that cover it.

    The gradient of a stencil is a sum of shifted copies of one array, and this writes each entry only once.
    """
    boxes = [box for values, place in parts if (box := _box(values, place))]
    edges = [
        sorted({corner[axis] + end for corner, values in boxes for end in (0, values.shape[axis])})
        for axis in range(len(node.shape))
    ]
    if len(boxes) < len(parts) or math.prod(len(cuts) - 1 for cuts in edges) > _MOST_BOXES:
        return []
    kernels = []
    for piece in itertools.product(*map(itertools.pairwise, edges)):
        cut = functools.partial(_cut, piece)
        terms = [term for box in boxes if (term := cut(*box))]
        terms = [term for term in terms if term.literal != 0] or terms[:1]
        if place := cut([0] * len(piece), node.view):
            kernels.append(summed(terms, place))
    return kernels


def _cut(piece: tuple[tuple[int, int], ...], corner: list[int], values: View) -> View | None:
    """The part of a box that lies in `piece`, which has a start and a stop for each axis. None if they do not meet."""
    starts = [start - first for (start, _), first in zip(piece, corner)]
    if not all(0 <= start < n for start, n in zip(starts, values.shape)):
        return None
    shape = tuple(stop - start for start, stop in piece)
    strides = tuple(stride if n > 1 else 0 for n, stride in zip(shape, values.strides))
    return View(values.node, shape, strides, values.offset + dot(starts, values.strides))
