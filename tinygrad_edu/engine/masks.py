"""Keeps a NaN or inf that `where` discards out of the gradient.

In where(x > 0, sqrt(x), 0), a negative x gets the upstream gradient 0, and sqrt's rule multiplies that by NaN.
Treating 0 * NaN as 0 everywhere would hide real faults, as in sqrt(x)**2 at 0. So the sweep carries, beside
each gradient, a mask of the entries that are live: those that reach the output.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops import Array, as_array
from ..ops.reductions import unreduce
from ..ops.selection import keep

if TYPE_CHECKING:
    from .tensor import Tensor


def _upstream(node: "Tensor", i: int, mask: Array) -> Array | None:
    """Which entries of input `i` feed the live entries of the output. None means all of them."""
    op: Any = node.op
    out, inputs = node._out, node._args
    if op.kind == "elementwise":
        return mask
    if op.kind == "reduction":
        return unreduce(mask, inputs[0], node.options.get("axis", [out.ndim]))  # by default, the last axis
    if op.kind == "rowwise":
        return mask.any(axis=node.options["axis"], keepdims=True)
    if op.kind == "rearrangement":  # these rules only move and add entries, so they can move the mask too
        arguments = (inputs, i) if op.variadic else inputs
        rule = op.rules[0 if op.variadic else i]
        return rule(mask.astype(np.float32), out, *arguments, **node.options) != 0
    return None


def clear(part: Array, node: "Tensor", i: int, mask: Array) -> Array:
    """`part`, the result of the rule for input `i`, with 0 in the entries that are not live."""
    op: Any = node.op
    if op.kind in ("rearrangement", "other"):
        return part
    mask = _upstream(node, i, mask)
    return keep(part, mask if op.builtin else _fit(mask, part))  # a user's rule may undo its broadcasting


def feeding(node: "Tensor", i: int, mask: Array | None) -> Array | None:
    """The mask of input `i`, given the mask of the output."""
    op: Any = node.op
    inputs = node._args
    mask = None if mask is None else _upstream(node, i, mask)
    if op.selects and (chosen := op.selects[i](*inputs, **node.options)) is not None:
        mask = as_array(chosen) if mask is None else mask & chosen
    return None if mask is None else _fit(mask, inputs[i])


def carry(live: dict["Tensor", Array], node: "Tensor", i: int, mask: Array | None, first: bool) -> None:
    """Add what `node` uses of input `i` to that input's mask. A tensor missing from `live` is live everywhere."""
    x = node.inputs[i]
    if x.op is None or not (first or x in live):
        return
    mask = feeding(node, i, mask)
    if mask is None:
        live.pop(x, None)
    else:
        live[x] = mask if first else live[x] | mask


def _fit(mask: Array, value: Array) -> Array:
    """`mask` in the shape of `value`. An entry that was broadcast is live if any of its copies is."""
    if mask.shape == value.shape:
        return mask
    mask = np.broadcast_to(mask, np.broadcast_shapes(mask.shape, value.shape))
    padded = (1,) * (mask.ndim - value.ndim) + value.shape
    return mask.any(axis=tuple(axis for axis, n in enumerate(padded) if n == 1)).reshape(value.shape)
