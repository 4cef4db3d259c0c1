"""The op behind `t[key] = v`. Like any op it makes a new array; the engine then points `t` at the result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.op import Array, Op, Wrapper
from .indexing import Key, fill, index
from .registry import as_array, implements, primitive
from .selection import keep


def _assign(x: Array, v: Array, *arrays: Array, key: Key, in_place: bool = False) -> Array:
    """`in_place` says that nothing else holds `x`, so it need not be copied."""
    x = x if in_place else np.copy(as_array(x))
    x[fill(key, arrays)] = v
    return x


def _are_distinct(positions: Array) -> bool:
    """A quick test, so that a loop of small writes need not number the whole array for each."""
    return bool(positions.min(initial=0) >= 0 and np.unique(positions).size == positions.size)


def _surviving(x: Array, arrays: Sequence[Array], key: Key) -> Array | None:
    """Which of the written entries stay. Where a position is given twice, NumPy keeps the last. None means all."""
    if all(positions.dtype == bool or not positions.ndim for positions in arrays):
        return None
    if len(arrays) == 1 and type(arrays[0]) is np.ndarray and _are_distinct(arrays[0]):
        return None
    board = np.zeros(x.shape, int, like=arrays[0])
    picked = index(board, *arrays, key=key)
    numbers = np.arange(picked.size, like=arrays[0]).reshape(picked.shape)
    return index(assign(board, numbers, *arrays, key=key), *arrays, key=key) == numbers


def _value_rule(g: Array, out: Array, x: Array, v: Array, *arrays: Array, key: Key, **_: Any) -> Array:
    part, surviving = index(g, *arrays, key=key), _surviving(x, arrays, key)
    return part if surviving is None else keep(part, surviving)


def _not_overwritten(x: Array, v: Array, *arrays: Array, key: Key, **_: Any) -> Array:
    like = {"like": x} if hasattr(x, "__array_function__") else {}
    return assign(np.zeros(x.shape, bool, **like), True, *arrays, key=key) == 0


assign: Op = primitive(
    "assign",
    _assign,
    lambda g, out, x, v, *arrays, **options: assign(g, 0, *arrays, **options),
    _value_rule,
    kind="rearrangement",
    selects=(_not_overwritten, lambda x, v, *arrays, key, **_: _surviving(x, arrays, key)),
)


def _writable(x: Any, function: str) -> Array:
    if not isinstance(x, Wrapper):
        raise TypeError(
            f"np.{function} cannot write a tensor into an array, which cannot hold a gradient. "
            "Make the array with np.zeros(shape, like=t)"
        )
    return x


@implements(np.copyto)
def copyto(dst: Array, src: Array, *, where: Any = True) -> None:
    _writable(dst, "copyto")[...] = src if where is True else np.where(where, src, dst)


@implements(np.fill_diagonal)
def fill_diagonal(a: Array, val: Array) -> None:
    _writable(a, "fill_diagonal")[(np.arange(min(a.shape)),) * a.ndim] = val
