"""NumPy's small conveniences, each a line or two of other functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.op import Array
from .complex_numbers import conj
from .indexing import along
from .joining import cast_all
from .registry import NUMPY, as_array, implements, ufunc


def _depth(arrays: Any) -> int:
    if not isinstance(arrays, list):
        return 0
    if len(depths := set(map(_depth, arrays))) != 1:
        raise ValueError("np.block needs lists that are not empty, and are all nested to the same depth")
    return 1 + depths.pop()


def _blocks(arrays: Any) -> list[Any]:
    return [x for item in arrays for x in _blocks(item)] if isinstance(arrays, list) else [arrays]


@implements(np.block)
def block(arrays: Any) -> Array:
    depth, blocks = _depth(arrays), cast_all(_blocks(arrays), None, None)
    ndim, remaining = max(depth, *(x.ndim for x in blocks)), iter(blocks)

    def joined(item: Any, axis: int) -> Array:
        if isinstance(item, list):
            return np.concatenate([joined(part, axis + 1) for part in item], axis)
        x = next(remaining)
        return x.reshape((1,) * (ndim - x.ndim) + x.shape)

    return joined(arrays, -depth) if depth else arrays.copy()


@implements(np.select)
def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError(f"np.select got {len(condlist)} conditions for {len(choicelist)} choices")
    *choices, result = cast_all([*choicelist, default], None, None)
    for condition, choice in zip(condlist[::-1], choices[::-1]):
        result = np.where(condition, choice, result)
    return result


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    axis, start = (
        normalize_axis_index(axis, a.ndim),
        start if start >= 0 else normalize_axis_index(start, a.ndim),
    )
    return np.moveaxis(a, axis, start - (axis < start))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Array, subok: bool = False) -> tuple[Array, ...]:
    shape = np.broadcast_shapes(*map(np.shape, args))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in map(as_array, args))


@implements(np.delete)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, axis)
    return arr[
        along(
            arr,
            axis,
            np.delete(
                np.arange(arr.shape[axis]),
                obj if type(obj) is slice else np.asarray(obj, None if np.size(obj) else int),
            ),
        )
    ]


@implements(np.vdot)
def vdot(a: Array, b: Array) -> Array:
    return conj(as_array(a)).ravel() @ as_array(b).ravel()


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    x1, x2 = (np.moveaxis(as_array(x), axis, -1) for x in (x1, x2))
    return (conj(x1)[..., None, :] @ x2[..., None])[..., 0, 0]


NUMPY[np.hsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections, min(ary.ndim - 1, 1))
NUMPY[np.vsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 0)
NUMPY[np.dsplit] = lambda ary, indices_or_sections: np.split(ary, indices_or_sections, 2)
NUMPY[np.dstack] = lambda tup: np.concatenate([np.atleast_3d(x) for x in cast_all(tup, None, None)], 2)
NUMPY[np.diagflat] = lambda v, k=0: np.diag(v.ravel(), k)
NUMPY[np.copysign] = lambda x, y: np.where(np.signbit(y), -np.fabs(x), np.fabs(x))
ufunc(np.fmod, lambda g, out, x, y: g, lambda g, out, x, y: -g * np.rint((x - out) / y))
