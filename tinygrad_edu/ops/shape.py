"""Ops that change an array's shape or the order of its axes, and leave its entries as they are."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array, Function, Op
from .batching import padded
from .registry import NUMPY, as_array, implements, primitive


def _broadcast(x: Array, shape: tuple[int, ...]) -> Array:
    if type(x) in (np.float32, np.float64) and math.prod(shape) < 2000:
        out = np.empty(shape, type(x))  # for a small array, filling one is 5 times quicker
        out.fill(x)
        return out
    return np.broadcast_to(x, shape)


def _inverse_order(axes: Sequence[int]) -> list[int]:
    return [axes.index(i) for i in range(len(axes))]


# The engine undoes broadcasting after every rule, so this one has nothing left to do.
broadcast = primitive(
    "broadcast_to",
    _broadcast,
    lambda g, out, x, shape: g,
    kind="elementwise",
    batch=lambda op, args, _, shape: op(padded(args[0], len(shape) + 1), shape=(len(args[0]), *shape)),
    copies=True,
    is_view=lambda out, x: True,
)


def _reshape_each(op: Op, args: Sequence[Array], batched: Any, **options: Any) -> Array:
    example = np.empty(args[0].shape[1:], bool)  # NumPy checks the new shape, and works out any -1, on this
    return reshaped(args[0], shape=(len(args[0]), *op.forward(example, **options).shape))


def _reshaping(name: str, forward: Function) -> Op:
    """Whether NumPy gives a view depends on how the input is laid out in memory."""
    return primitive(
        name,
        forward,
        lambda g, out, x, **options: g.reshape(x.shape),
        kind="rearrangement",
        batch=_reshape_each,
        copies=True,
        is_view=lambda out, x: np.may_share_memory(out, x),
        write_back=lambda new, x, **options: new.reshape(x.shape),
    )


reshaped = _reshaping("reshape", lambda x, shape: x.reshape(shape))
raveled = _reshaping("ravel", lambda x: x.ravel())
transposed = primitive(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose(_inverse_order(axes)),
    kind="rearrangement",
    batch=lambda op, args, _, axes: op(*args, axes=(0, *(i + 1 for i in axes))),
    copies=True,
    is_view=lambda out, x: True,
    write_back=lambda new, x, axes: np.transpose(new, _inverse_order(axes)),
)


def stand_in(a: Array) -> Array:
    """An array of `a`'s shape that takes no memory, for asking NumPy what shape a function would give."""
    return np.broadcast_to(False, np.shape(a))


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Array:
    return broadcast(array, shape=np.broadcast_shapes(shape))


@implements(np.reshape)
def reshape(
    a: Array, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: Any = None
) -> Array:
    shape = newshape if shape is None else shape
    shape = tuple(shape) if np.iterable(shape) else (shape,)
    if order not in ("C", "F"):
        raise ValueError(
            f"order={order!r} depends on the layout in memory, which a Tensor hides; use 'C' or 'F'"
        )
    result = reshaped(a, shape=shape) if order == "C" else reshaped(a.T, shape=shape[::-1]).T
    return result.copy() if copy else result


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    return raveled(a) if order == "C" else raveled(a.T) if order == "F" else reshape(a, a.size, order)


@implements(np.transpose)
def transpose(a: Array, axes: Sequence[int] | None = None) -> Array:
    return transposed(
        a, axes=tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    )


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    i, j = normalize_axis_tuple((axis1, axis2), a.ndim, allow_duplicate=True)
    return transposed(a, axes=tuple({i: j, j: i}.get(k, k) for k in range(a.ndim)))


@implements(np.matrix_transpose)
def matrix_transpose(x: Array) -> Array:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    numbered = np.empty(range(a.ndim))  # axis i has length i, so the new shape spells out the new order
    return transposed(a, axes=np.moveaxis(numbered, source, destination).shape)


def _as_reshape(function: Function) -> Function:
    return lambda a, *args, **kwargs: reshaped(a, shape=function(stand_in(a), *args, **kwargs).shape)


def _for_each(function: Function) -> Function:
    def each(*arrays: Array) -> Array:
        results = tuple(_as_reshape(function)(as_array(a)) for a in arrays)
        return results[0] if len(results) == 1 else results

    return each


NUMPY.update({function: _as_reshape(function) for function in (np.squeeze, np.expand_dims)})
NUMPY.update({function: _for_each(function) for function in (np.atleast_1d, np.atleast_2d, np.atleast_3d)})
