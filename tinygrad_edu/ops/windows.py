"""Sliding windows, and their adjoint: adding windows back where they came from. Each op is the other's rule.

Windows slide along the last axes, one for each entry of `size`. Their starts are `stride` apart, and the entries in
a window are `dilation` apart. For size=(3,), stride=(2,) and dilation=(1,), each column on the right is a window:

    [a b c d e]   windows →   [[a c]
                               [b d]
                               [c e]]   overlap_add →   [a b 2c d e]
"""

import itertools
from typing import TypeAlias

import numpy as np

from ..core.op import Array, Op
from .batching import unchanged
from .devices import device_of, load_cupy
from .reductions import unreduce
from .registry import primitive
from .selection import keep

Sizes: TypeAlias = tuple[int, ...]  # one number for each axis that the windows slide along


def spans(size: Sizes, dilation: Sizes) -> Sizes:
    """How many entries a window covers from its first to its last, gaps included."""
    return tuple((k - 1) * d + 1 for k, d in zip(size, dilation))


def _windows(x: Array, size: Sizes, stride: Sizes, dilation: Sizes) -> Array:
    """A view of shape (..., *size, *places). Its entry [..., i, p] is x[..., p * stride + i * dilation]."""
    n = len(size)
    places = [
        max((length - span) // s + 1, 0)
        for length, span, s in zip(x.shape[-n:], spans(size, dilation), stride)
    ]
    jumps = [jump * step for jump, step in zip(x.strides[-n:] * 2, (*dilation, *stride))]  # in bytes
    shape, strides = (*x.shape[:-n], *size, *places), (*x.strides[:-n], *jumps)
    if device_of(x) == "cuda":  # CuPy has sliding_window_view too, but that one waits for the GPU
        return load_cupy().lib.stride_tricks.as_strided(x, shape, strides)
    return np.lib.stride_tricks.as_strided(x, shape, strides, writeable=False)


def _overlap_add(x: Array, lengths: Sizes, stride: Sizes, dilation: Sizes) -> Array:
    """From windows of shape (..., *size, *places), the array of shape (..., *lengths) in which they are added up."""
    n = len(lengths)
    size, reach = x.shape[-2 * n : -n], spans(x.shape[-n:], stride)
    whole = [slice(None)] * n
    # The total is laid out in memory as the windows are, so that the loop runs through both in step.
    total: Array = np.zeros_like(x[..., *[0] * n, *whole], shape=(*x.shape[: -2 * n], *lengths))
    overlapping = any(span > s for span, s in zip(spans(size, dilation), stride))
    for entry in itertools.product(*map(range, size)):  # the same entry of every window, all at once
        places = (slice(i * d, i * d + r, s) for i, d, r, s in zip(entry, dilation, reach, stride))
        target = total[..., *places]
        if overlapping:
            target += x[..., *entry, *whole]
        else:  # copying is twice as quick
            target[...] = x[..., *entry, *whole]
    return total


windows: Op = primitive(
    "windows",
    _windows,
    lambda g, out, x, size, **steps: overlap_add(g, lengths=x.shape[-len(size) :], **steps),
    kind="rearrangement",
    batch=unchanged,
    copies=True,
    is_view=lambda out, x: True,
)
overlap_add: Op = primitive(
    "overlap_add",
    _overlap_add,
    lambda g, out, x, lengths, **steps: windows(g, size=x.shape[-2 * len(lengths) : -len(lengths)], **steps),
    kind="rearrangement",
    batch=unchanged,
)


def _first_max_rule(g: Array, out: Array, x: Array, axis: tuple[int], keepdims: bool) -> Array:
    n = x.shape[axis[0]]
    countdown = np.arange(n, 0, -1, dtype=np.min_scalar_type(n), like=x)
    winners = (x == unreduce(out, x, axis)) | np.isnan(x)
    ranks = winners * countdown.reshape([n if i in axis else 1 for i in range(x.ndim)])
    return keep(unreduce(g, x, axis), ranks == ranks.max(axis=axis, keepdims=True))


# The largest entry along one axis. In a tie np.max shares the gradient out. Here the first entry takes it all, as in
# PyTorch's max pooling.
first_max = primitive(
    "first_max",
    lambda x, axis, keepdims: x.max(axis=axis, keepdims=keepdims),
    _first_max_rule,
    kind="reduction",
)
