"""Keeps a NaN or inf that is discarded out of the gradient.

In where(x > 0, sqrt(x), 0), a negative x gets the upstream gradient 0, and sqrt's rule multiplies that by NaN.
Treating 0 * NaN as 0 everywhere would hide real faults, as in sqrt(x)**2 at 0. So a gradient can carry a mask of
the entries that are live: those that reach the output. An op's `kind` says how the mask passes through it.
"""

from typing import Any

import numpy as np

from ..core.op import Array
from ..ops import as_array
from ..ops.devices import device_of
from ..ops.reductions import unreduce
from ..ops.selection import keep
from .overwriting import Forgotten


def matter_to(node: Any) -> bool:
    """Whether `node` would do anything with a mask. A mask stops at a leaf, and at an op such as a matrix product."""
    return node.op is not None and node.op.kind != "other"


def nothing(x: Array) -> Array:
    """The mask of `x` in which no entry is live."""
    on_host = type(x) is Forgotten or device_of(x) == "cpu"
    return np.zeros(x.shape, bool) if on_host else np.zeros(x.shape, bool, like=x)


def _upstream(node: Any, i: int, mask: Array) -> Array | None:
    """Which entries of input `i` feed the live entries of the output. None means all of them."""
    op, out, inputs = node.op, node.out, node.args
    if op.kind == "elementwise":
        return mask
    if op.kind == "reduction":
        return unreduce(mask, inputs[0], node.options.get("axis", [out.ndim]))  # by default, the last axis
    if op.kind == "rowwise":
        return mask.any(axis=node.options["axis"], keepdims=True)
    if op.kind == "rearrangement":  # these rules only move and add entries, so they can move the mask too
        return op.backward(i, mask.astype(np.float32), out, inputs, node.options) != 0
    return None


def clear(part: Array, node: Any, i: int, mask: Array) -> Array:
    """`part`, the result of the rule for input `i`, with 0 in the entries that are not live."""
    if node.op.kind in ("rearrangement", "other"):
        return part
    mask = _upstream(node, i, mask)
    return keep(part, mask if mask.ndim <= part.ndim and _within(mask, part) else fit(mask, part))


def _within(mask: Array, part: Array) -> bool:
    """False if a user's rule has already summed over the copies that broadcasting made."""
    return all(m in (1, n) for m, n in zip(mask.shape[::-1], part.shape[::-1]))


def feeding(node: Any, i: int, mask: Array | None) -> Array | None:
    """The mask of input `i`, given the mask of the output."""
    mask = None if mask is None else _upstream(node, i, mask)
    selects = getattr(node.op, "selects", None)
    if selects and (chosen := selects[i](*node.args, **node.options)) is not None:
        mask = as_array(chosen) if mask is None else mask & chosen
    return None if mask is None else fit(mask, node.args[i])


def fit(mask: Array, value: Array) -> Array:
    """`mask` in the shape of `value`. An entry that was broadcast is live if any of its copies is."""
    if mask.shape == value.shape:
        return mask
    mask = np.broadcast_to(mask, np.broadcast_shapes(mask.shape, value.shape))
    padded = (1,) * (mask.ndim - value.ndim) + value.shape
    return mask.any(axis=tuple(axis for axis, n in enumerate(padded) if n == 1)).reshape(value.shape)
