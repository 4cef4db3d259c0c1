"""Reading entries by position, and its adjoint: adding entries back at those positions."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.op import Array, Op, Wrapper
from .devices import device_of, nan_where_invalid
from .flat import flat
from .registry import as_array, has_gradients, implements, primitive

# The arrays in an index are inputs of the op. The rest of it is an option, `key`, with ARRAY in their places.
Key: TypeAlias = tuple[Any, ...]
ARRAY = "array"


def fill(key: Key, arrays: Sequence[Array]) -> Key:
    """The index as NumPy takes it, with the arrays back in their places."""
    if not arrays:
        return key
    remaining = iter(arrays)
    return tuple(next(remaining) if part is ARRAY else part for part in key)


def _add_at(buffer: Array, g: Array, arrays: Sequence[Array], key: Key) -> None:
    if not arrays:
        buffer[key] += g
    elif len(key) == 1:
        np.add.at(buffer, arrays[0], g)  # += would count a repeated position only once
    elif isinstance(buffer, np.ndarray):
        np.add.at(buffer, fill(key, arrays), g)
    else:  # CuPy takes no tuple here, so the entries are numbered
        numbers = np.arange(buffer.size, like=buffer).reshape(buffer.shape)
        sums = np.zeros(buffer.size, buffer.dtype, like=buffer)
        np.add.at(sums, numbers[fill(key, arrays)], g)
        buffer += sums.reshape(buffer.shape)


def _scatter_add(g: Array, *arrays: Array, key: Key, shape: tuple[int, ...]) -> Array:
    out = np.zeros(shape, g.dtype, like=as_array(g))
    _add_at(out, g, arrays, key)
    return out


def reads_all_in_order(out: Array, x: Array, key: Key) -> bool:
    """Whether `out`, which is x[key], only adds or drops axes of length 1, as x[None] does."""
    if out.size != x.size:
        return False
    return not any(part is ARRAY or (type(part) is slice and (part.step or 1) < 0) for part in key)


def _index_rule(g: Array, out: Array, x: Array, *arrays: Array, key: Key) -> Array:
    if reads_all_in_order(g, x, key):
        return g.reshape(x.shape)
    return scatter_add(g, *arrays, key=key, shape=x.shape)


index = primitive(
    "index",
    lambda x, *arrays, key: x[fill(key, arrays) if arrays else key],
    _index_rule,
    kind="rearrangement",
    copies=True,
    is_view=lambda out, x: True,
)
scatter_add: Op = primitive(
    "scatter_add",
    _scatter_add,
    lambda g, out, x, *arrays, key, shape: index(g, *arrays, key=key),
    kind="rearrangement",
)


def _positions_after(inputs: Sequence[Array], part: int, key: Key) -> Sequence[Array]:
    return inputs[part + 1 : part + 1 + key.count(ARRAY)]


def _add_parts(*inputs: Array, keys: dict[int, Key], in_place: bool = False) -> Array:
    """`in_place` says that nothing else holds the total, so it need not be copied."""
    total = inputs[0] if in_place else np.copy(inputs[0])
    for part, key in keys.items():
        _add_at(total, inputs[part], _positions_after(inputs, part, key), key)
    return total


def _add_parts_rule(
    g: Array, out: Array, inputs: Sequence[Array], position: int, keys: dict[int, Key], **_: Any
) -> Array:
    if position == 0:
        return g
    return index(g, *_positions_after(inputs, position, keys[position]), key=keys[position])


# Many scatter-adds into one total. The inputs are the total, then each part followed by the arrays in its key.
add_parts = primitive("add_parts", _add_parts, _add_parts_rule, kind="rearrangement", variadic=True)


def split_key(key: Any) -> tuple[Key, list[Array]]:
    """Any index that NumPy takes, as an op's option `key` and the arrays that go with it."""
    parts: list[Any] = []
    arrays = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, slice):
            ends = (part.start, part.stop, part.step)
            parts.append(slice(*[end if end is None else end.__index__() for end in ends]))
        elif isinstance(part, Wrapper | list | tuple | range) or hasattr(part, "__len__"):
            parts.append(ARRAY)
            arrays.append(_as_positions(part))
        else:
            parts.append(part)
    return tuple(parts), arrays


def getitem(x: Array, key: Any) -> Array:
    """x[key]."""
    key, arrays = ((key,), []) if type(key) is int else split_key(key)
    out = index.apply((x, *arrays), {"key": key})
    return _unwrapped(out, x.shape, key, arrays) if arrays and device_of(x) == "cuda" else out


@flat
def in_bounds(positions: Array, *, axis: int, size: int) -> Array:
    """`positions`, or the error that NumPy raises if one lies outside the axis."""
    outside = (positions < -size) | (positions >= size)
    if outside.any():
        raise IndexError(f"index {positions[outside][0]} is out of bounds for axis {axis} with size {size}")
    return positions


def _axes_taken(part: Any) -> int:
    if hasattr(part, "dtype") and part.dtype == bool:
        return int(part.ndim)
    return 0 if part is None or part is ... or type(part) is bool else 1


def _unwrapped(out: Array, shape: tuple[int, ...], key: Key, arrays: Sequence[Array]) -> Array:
    """CuPy wraps a position that is out of range. Raise instead, or give NaN if finding out means a wait."""
    filled, axis = fill(key, arrays), 0
    widths = [_axes_taken(part) for part in filled]
    for kind, part, width in zip(key, filled, widths):
        if kind is ARRAY and part.dtype != bool:
            part, size = part if part.dtype == int else part.astype(int), shape[axis]
            if device_of(part) == "cuda" and has_gradients(out.dtype):
                out = nan_where_invalid(out, ((part >= -size) & (part < size)).all())
            else:
                in_bounds(part, axis=axis, size=size)
        axis += len(shape) - sum(widths) if kind is ... else width
    return out


def _as_positions(positions: Any) -> Array:
    positions = as_array(positions)
    return positions.astype(int) if positions.size == 0 and positions.dtype.kind == "f" else positions


def along(a: Array, axis: int, part: Any) -> Key:
    """The key that applies `part` to one axis of `a`."""
    return (slice(None),) * normalize_axis_index(axis, a.ndim) + (part,)


@implements(np.take)
def take(a: Array, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Array:
    a, indices = as_array(a), _as_positions(indices)
    if axis is None or a.ndim == 0:
        a, axis = a.ravel(), 0
    if indices.dtype == bool:
        indices = indices.astype(int)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"np.take's mode is 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode != "raise":
        indices = indices % a.shape[axis] if mode == "wrap" else np.clip(indices, 0, a.shape[axis] - 1)
    return getitem(a, along(a, axis, indices))


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    if axis is None:
        arr, axis = arr.ravel(), 0
    if indices.ndim != arr.ndim:
        raise ValueError(
            f"indices of shape {indices.shape} need as many axes as the array, of shape {arr.shape}"
        )
    key = list(np.indices(arr.shape, sparse=True))
    key[normalize_axis_index(axis, arr.ndim)] = indices
    return getitem(arr, tuple(key))
