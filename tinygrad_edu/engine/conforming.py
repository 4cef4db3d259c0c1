"""Undoes broadcasting, so that no rule has to."""

import functools

import numpy as np

from ..ops import Array
from ..ops.devices import device_of, transfer

_MANY = 10_000  # NumPy adds rows one by one, and in float32 a million of them lose 1%
_ones = functools.lru_cache(maxsize=16)(np.ones)


def conform(part: Array, value: Array) -> Array:
    """Give a gradient the shape and dtype of its value. An entry that was broadcast sums over its copies."""
    if type(part) is np.ndarray and part.ndim == 2 and part.shape[1:] == value.shape and len(part) < _MANY:
        part = _ones(len(part), part.dtype).dot(part)  # a bias: as a product, this sum is 5 times quicker
    elif part.shape != value.shape:
        part = _sum_copies(part, value)
    if not value.ndim and device_of(part) != device_of(value):  # a GPU takes a scalar from the host as it is
        part = transfer(part, device="cpu")[()]
    return part if part.dtype == value.dtype else part.astype(value.dtype)


def _sum_copies(part: Array, value: Array) -> Array:
    if part.size > _MANY * value.size and value.size > 1 and part.dtype != float:
        part = part.astype(float)
    if added := part.ndim - value.ndim:
        part = part.sum(axis=tuple(range(added)))
    stretched = tuple(axis for axis, n in enumerate(value.shape) if n != part.shape[axis])
    return part.sum(axis=stretched, keepdims=True) if stretched else part
