"""Joining arrays together, and cutting them apart."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.op import Array, Function, Wrapper
from .batching import all_batched, along_axis, moved_on
from .flat import as_arrays, on_device_of
from .indexing import along
from .registry import NUMPY, has_gradients, implements, is_complex, primitive
from .shape import stand_in


def _concatenate_rule(g: Array, out: Array, inputs: Any, position: int, axis: int, edges: list[int]) -> Array:
    return g[along(g, axis, slice(edges[position], edges[position + 1]))]


joined = primitive(
    "concatenate",
    lambda *arrays, axis, edges: np.concatenate(arrays, axis),
    _concatenate_rule,
    kind="rearrangement",
    variadic=True,
    copies=True,
    batch=along_axis,
)
stacked = primitive(
    "stack",
    lambda *arrays, axis: np.stack(arrays, axis),
    lambda g, out, inputs, position, axis: g[along(g, axis, position)],
    kind="rearrangement",
    variadic=True,
    copies=True,
    batch=lambda op, args, batched, axis: op(
        *all_batched(args, batched), axis=moved_on(axis, args[batched.index(True)].ndim)
    ),
)


def holds_wrapper(data: Any) -> bool:
    """Whether `data` is a list or a tuple with a tensor somewhere inside it."""
    if not isinstance(data, list | tuple):
        return False
    kinds = set(map(type, data))  # a long list of numbers is passed over quickly
    if any(issubclass(kind, Wrapper) for kind in kinds):
        return True
    return any(issubclass(kind, list | tuple) for kind in kinds) and any(map(holds_wrapper, data))


def _arrays_in(data: Any) -> list[Array]:
    if isinstance(data, list | tuple):
        return [x for item in data for x in _arrays_in(item)]
    return [data] if isinstance(data, Wrapper | np.ndarray) else []


def from_nested(data: Sequence[Any], like: Array = None) -> Array:
    """Nested lists of tensors and numbers as one tensor. The numbers take the dtype and the device of `like`."""
    if like is None:
        like = max(_arrays_in(data), key=lambda x: (has_gradients(x.dtype), x.dtype.itemsize))

    def joined(item: Any) -> Array:
        if not isinstance(item, list | tuple):
            return item
        if holds_wrapper(item):
            return from_nested(item, like)
        numbers = np.asarray(item)
        if has_gradients(like.dtype):
            numbers = numbers.astype(np.result_type(like.dtype, 1j if is_complex(numbers) else 1))
        return on_device_of(like, constant=numbers)

    return stack([joined(item) for item in data])


def _as_arrays(*values: Any) -> list[Array]:
    return as_arrays(*(from_nested(x) if holds_wrapper(x) else x for x in values))


def cast_all(arrays: Sequence[Array], dtype: Any, casting: Any) -> list[Array]:
    """NumPy's `dtype=` and `casting=` arguments, for a function of several arrays."""
    arrays = _as_arrays(*arrays)
    if dtype is None:
        return arrays
    if refused := [a.dtype for a in arrays if not np.can_cast(a.dtype, dtype, casting)]:
        raise TypeError(f"casting={casting!r} does not allow {refused[0]} to become {np.dtype(dtype)}")
    return [a.astype(dtype) for a in arrays]


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[Array], axis: int | None = 0, *, dtype: Any = None, casting: str = "same_kind"
) -> Array:
    arrays = cast_all(arrays, dtype, casting)
    if axis is None:
        arrays, axis = [a.ravel() for a in arrays], 0
    lengths = (a.shape[axis] if -a.ndim <= axis < a.ndim else 0 for a in arrays)  # NumPy reports a bad axis
    return joined(*arrays, axis=axis, edges=[0, *itertools.accumulate(lengths)])


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0, *, dtype: Any = None, casting: str = "same_kind") -> Array:
    return stacked(*cast_all(arrays, dtype, casting), axis=axis)


@implements(np.hstack)
def hstack(tup: Sequence[Array], **types: Any) -> Array:
    arrays = [np.atleast_1d(a) for a in _as_arrays(*tup)]
    return concatenate(arrays, 0 if arrays[0].ndim == 1 else 1, **types)


@implements(np.vstack)
def vstack(tup: Sequence[Array], **types: Any) -> Array:
    return concatenate([np.atleast_2d(a) for a in _as_arrays(*tup)], **types)


@implements(np.column_stack)
def column_stack(tup: Sequence[Array]) -> Array:
    return concatenate([a if a.ndim > 1 else a.reshape(a.size, 1) for a in _as_arrays(*tup)], 1)


@implements(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


def _splitter(function: Function) -> Function:
    def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
        if np.ndim(indices_or_sections) == 0:
            lengths = (piece.shape[axis] for piece in function(stand_in(ary), indices_or_sections, axis))
            indices_or_sections = list(itertools.accumulate(lengths))[:-1]
        edges = itertools.pairwise([None, *indices_or_sections, None])
        return [ary[along(ary, axis, slice(start, stop))] for start, stop in edges]

    return split


NUMPY.update({function: _splitter(function) for function in (np.split, np.array_split)})
