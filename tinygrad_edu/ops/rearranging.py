"""Flipping, repeating and taking diagonals, mostly composed from indexing, joining and reshaping."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..core.op import Array
from .batching import unchanged
from .flat import on_device_of
from .indexing import ARRAY, along, scatter_add
from .registry import NUMPY, implements, primitive
from .selection import keep


@implements(np.flip)
def flip(m: Array, axis: Any = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


NUMPY[np.flipud] = lambda m: flip(m, 0)
NUMPY[np.fliplr] = lambda m: flip(m, 1)


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: Sequence[int] = (0, 1)) -> Array:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = np.swapaxes(flip(m, second), first, second)
    return m


@implements(np.roll)
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    for step, i in np.broadcast(shift, normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)):
        cut = -int(step) % (a.shape[i] or 1)
        a = np.concatenate([a[along(a, i, slice(cut, None))], a[along(a, i, slice(cut))]], int(i))
    return a


@implements(np.tile)
def tile(A: Array, reps: Any) -> Array:
    reps = tuple(reps) if np.iterable(reps) else (reps,)
    pairs = list(zip((1,) * (A.ndim - len(reps)) + reps, (1,) * (len(reps) - A.ndim) + A.shape))
    spaced = A.reshape([n for _, length in pairs for n in (1, length)])
    copies = np.broadcast_to(spaced, [n for pair in pairs for n in pair])
    return copies.reshape([times * length for times, length in pairs], copy=True)


@implements(np.repeat)
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    if axis is None or a.ndim == 0:
        a, axis = a.ravel(), 0
    axis = normalize_axis_index(axis, a.ndim)
    return a[along(a, axis, np.repeat(np.arange(a.shape[axis]), np.asarray(repeats)))]


def _diagonal_positions(rows: int, columns: int, offset: int) -> tuple[Array, Array]:
    i = np.arange(max(0, -offset), min(rows, columns - offset))
    return i, i + offset


def _diagonal_rule(g: Array, out: Array, a: Array, offset: int) -> Array:
    positions = _diagonal_positions(a.shape[-2], a.shape[-1], offset)
    return scatter_add(g, *positions, key=(..., ARRAY, ARRAY), shape=a.shape)


def _on_diagonal(a: Array, offset: int) -> Array:
    return on_device_of(a, constant=np.eye(a.shape[-2], a.shape[-1], offset, bool))


_diagonal = primitive(
    "diagonal",
    lambda a, offset: a.diagonal(offset, -2, -1),
    _diagonal_rule,
    kind="rearrangement",
    selects=[_on_diagonal],
    copies=True,
    batch=unchanged,
    is_view=lambda out, a: True,
)


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    if a.ndim < 2:
        raise ValueError(f"a diagonal needs two axes, and the array has shape {a.shape}")
    return _diagonal(np.moveaxis(a, (axis1, axis2), (-2, -1)), offset=offset)


@implements(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return np.sum(diagonal(a, offset, axis1, axis2), axis=-1, dtype=dtype)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"np.diag takes a vector or a matrix, not an array of shape {v.shape}")
    n = len(v) + abs(k)
    return scatter_add(v, *_diagonal_positions(n, n, k), key=(ARRAY, ARRAY), shape=(n, n))


def _lower_triangle(m: Array, k: int) -> Array:
    return on_device_of(m, constant=np.tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool))


@implements(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    return keep(m, _lower_triangle(m, k))


@implements(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    return keep(m, ~_lower_triangle(m, k - 1))
