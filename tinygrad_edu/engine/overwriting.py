"""Keeps a loop of writes to one large tensor, `out[i] = ...`, linear in time and memory.

If each write's node kept its array, n writes would keep n copies. But the rules for reads and writes need only the
array's shape. So their nodes forget the array, and once nothing else holds it, the next write edits it in place.
"""

from typing import Any, NamedTuple

from ..core.op import Array

LARGE = 256  # entries; a smaller array is as quick to copy


class Forgotten(NamedTuple):
    """What a node keeps of an array that may since have been overwritten."""

    shape: tuple[int, ...]
    dtype: Any
    ndim: int
    size: int


def forget(node: Any, output_too: bool) -> None:
    """Let go of the array that `node` read or wrote, if `recall` can find it again."""
    if node.parents:
        source = node.parents[0]
        if source is not None and type(source.out) is Forgotten:
            node.args = (source.out, *node.args[1:])
        if output_too:
            node.out = Forgotten(node.out.shape, node.out.dtype, node.out.ndim, node.out.size)
            node.options = {key: value for key, value in node.options.items() if key != "in_place"}


def recall(node: Any) -> Array:
    """Give `node` back the arrays that it forgot, for a picture, by making the writes again. Returns its output."""
    chain = [node]
    while chain[-1].args and type(chain[-1].args[0]) is Forgotten:
        chain.append(chain[-1].parents[0])
    for step in reversed(chain):
        if step.args and type(step.args[0]) is Forgotten:
            step.args = (step.parents[0].out, *step.args[1:])
        if type(step.out) is Forgotten:
            step.out = step.op.apply(step.args, step.options)
    return node.out
