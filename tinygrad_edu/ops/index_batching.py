"""How `vmap` reads and writes entries by position, in many examples at once. See `batching` for a rule's arguments.

A key of slices only needs `:` in front. A key with arrays is turned into entry numbers in the flattened batch, so that
NumPy's intricate rules for where such a key puts its axes are needed only once.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.op import Array, Op
from .batching import Flags, all_batched, count, padded
from .flat import on_device_of
from .indexing import ARRAY, Key, add_parts, fill, index, scatter_add
from .registry import BATCHING
from .writing import assign

_ALL = slice(None)


def _from_shared_table(x: Array, arrays: Sequence[Array], batched: Flags, key: Key) -> Array:
    """x[key], where each example has positions of its own."""
    if any(is_batch and a.dtype == bool for a, is_batch in zip(arrays, batched)):
        raise TypeError(
            "under vmap, a mask would pick another number of entries in each example. "
            "Keep them all, and choose with np.where(mask, x, 0)"
        )
    ndim = max(2 if a.dtype == bool else a.ndim + (not is_batch) for a, is_batch in zip(arrays, batched))
    arrays = [padded(a, ndim) if is_batch else a for a, is_batch in zip(arrays, batched)]
    # To see where NumPy puts the examples, try the key on lengths that are all 1, with 2 examples.
    samples = [
        np.ones((1,) * a.ndim, bool) if a.dtype == bool else np.zeros((1,) * a.ndim, int) for a in arrays
    ]
    samples[batched.index(True)] = np.zeros((2,) + (1,) * (ndim - 1), int)
    simple = tuple(
        _ALL if type(part) is slice else 0 if isinstance(part, int | np.integer) else part for part in key
    )
    place = np.empty((1,) * x.ndim)[fill(simple, samples)].shape.index(2)
    return np.moveaxis(index(x, *arrays, key=key), place, 0)


def _numbers(like: Array, shape: tuple[int, ...], arrays: Sequence[Array], batched: Flags, key: Key) -> Array:
    """For each example, the entries that `key` picks, as positions in a flattened batch of this shape."""
    size = math.prod(shape[1:])
    table = on_device_of(like, constant=np.arange(size).reshape(shape[1:]))
    picked = (
        _from_shared_table(table, arrays, batched, key)
        if any(batched)
        else index(table, *arrays, key=key)[None]
    )
    return picked + padded(on_device_of(like, constant=size * np.arange(shape[0])), picked.ndim)


def _index(op: Op, args: Sequence[Array], batched: Flags, key: Key) -> Array:
    x, *arrays = args
    if not batched[0]:
        return _from_shared_table(x, arrays, batched[1:], key)
    if not arrays:
        return op(x, key=(_ALL, *key))
    return op(x.ravel(), _numbers(x, x.shape, arrays, batched[1:], key), key=(ARRAY,))


def _scatter_add(op: Op, args: Sequence[Array], batched: Flags, key: Key, shape: tuple[int, ...]) -> Array:
    (g, *arrays), shape = args, (count(args, batched), *shape)
    if not arrays:
        return op(g, key=(_ALL, *key), shape=shape)
    numbers = _numbers(g, shape, arrays, batched[1:], key)
    g = padded(g, numbers.ndim) if batched[0] else g
    return op(g, numbers, key=(ARRAY,), shape=(math.prod(shape),)).reshape(shape)


def _part(x: Array, args: Sequence[Array], batched: Flags, key: Key, flat: bool) -> tuple[list[Array], Key]:
    """The value and the positions of one write into the batch `x`, or into `x` flattened."""
    value, *arrays = args
    if flat:
        numbers = _numbers(x, x.shape, arrays, batched[1:], key)
        return [padded(value, numbers.ndim) if batched[0] else value, numbers], (ARRAY,)
    ndim = np.broadcast_to(False, x.shape)[_ALL, *key].ndim
    return [padded(value, ndim) if batched[0] else value], (_ALL, *key)


def _assign(op: Op, args: Sequence[Array], batched: Flags, key: Key) -> Array:
    x, flat = all_batched(args, batched)[0], len(args) > 2
    inputs, key = _part(x, args[1:], batched[1:], key, flat)
    return op(x.ravel(), *inputs, key=key).reshape(x.shape) if flat else op(x, *inputs, key=key)


def _add_parts(op: Op, args: Sequence[Array], batched: Flags, keys: dict[int, Key]) -> Array:
    x, flat = all_batched(args, batched)[0], len(args) > 1 + len(keys)
    inputs: list[Any] = [x.ravel() if flat else x]
    new_keys = {}
    for start, key in keys.items():
        end = start + 1 + key.count(ARRAY)
        part, new_keys[len(inputs)] = _part(x, args[start:end], batched[start:end], key, flat)
        inputs += part
    return op(*inputs, keys=new_keys).reshape(x.shape) if flat else op(*inputs, keys=new_keys)


BATCHING.update({index: _index, scatter_add: _scatter_add, assign: _assign, add_parts: _add_parts})
