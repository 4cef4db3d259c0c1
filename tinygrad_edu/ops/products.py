"""The matrix product, and the products composed from it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.arithmetic import add, multiply
from ..core.op import Array, Op
from .batching import Flags, elementwise, on_last_axes
from .flat import as_arrays
from .registry import NUMPY, as_array, implements, primitive


def _rows(x: Array) -> Array:
    """A stack of matrices as one tall matrix."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _matmul_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g[..., None] * b
    if a.ndim == 1 and b.ndim > 2:
        return (b @ g[..., None])[..., 0]
    return g @ b.swapaxes(-1, -2)


def _matmul_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g.ravel() @ _rows(a)
    if a.ndim == 1:
        return a[:, None] * g[..., None, :]
    if b.ndim == 2:
        return _rows(a).T @ _rows(g)
    return a.swapaxes(-1, -2) @ g


def _matmul_each(op: Op, args: Sequence[Array], batched: Flags) -> Array:
    """Where the examples share one factor, they become the rows of the other, and it is all one product."""
    (a, b), (a_is_vector, b_is_vector) = args, (x.ndim - is_batch == 1 for x, is_batch in zip(args, batched))
    if min(a.ndim - batched[0], b.ndim - batched[1]) == 0:
        raise ValueError("a scalar has no axis to multiply along; use *")
    if not batched[1] and b.ndim <= 2:
        return a @ b
    if not batched[0] and a.ndim <= 2:
        product = (b if b_is_vector else b.swapaxes(-1, -2)) @ a.T
        return product if a_is_vector or b_is_vector else product.swapaxes(-1, -2)
    a, b = a[..., None, :] if a_is_vector else a, b[..., None] if b_is_vector else b
    is_outer = a.shape[-1] == b.shape[-2] == 1
    product = on_last_axes(2, 2)(multiply if is_outer else op, (a, b), batched)
    return product[..., 0 if a_is_vector else slice(None), 0 if b_is_vector else slice(None)]


matmul = NUMPY[np.matmul] = primitive(
    "matmul", np.matmul, _matmul_left, _matmul_right, formula="{0} @ {1}", batch=_matmul_each
)


def _times(a: Array, b: Array) -> Array:
    """a @ b, where b is a matrix. For small or thin ones, `dot` is up to three times quicker."""
    if not (type(a) is type(b) is np.ndarray and a.ndim >= 2 and a.size > 1 and b.size > 1):
        return a @ b
    # NumPy would multiply a stack one matrix at a time.
    return a.dot(b) if a.ndim == 2 else (_rows(a) @ b).reshape(*a.shape[:-1], b.shape[1])


def _linear(x: Array, weight: Array, bias: Array = None) -> Array:
    z = _times(x, weight.T)
    if type(z) is type(bias) is np.ndarray and z.dtype is bias.dtype and bias.ndim == 1:
        z += bias  # on a long batch, a second new array would cost as much as the sum
        return z
    return z if bias is None else z + bias


def _linear_each(op: Op, args: Sequence[Array], batched: Flags) -> Array:
    if not any(batched[1:]):
        return op(*args)
    x, weight, *bias = args
    factors = x, weight.swapaxes(-1, -2)
    z = _matmul_each(matmul, factors, batched[:2]) if any(batched[:2]) else matmul(*factors)
    return elementwise(add, (z, *bias), (any(batched[:2]), batched[2])) if bias else z


# z = x Wᵀ + b. One op in place of three saves two nodes, and lays W's gradient out as W is, ready for the update.
linear = primitive(
    "linear",
    _linear,
    lambda g, out, x, weight, bias=None: _times(g, weight),
    lambda g, out, x, weight, bias=None: _times(g.T, x) if x.ndim == 2 else _rows(g).T @ _rows(x),
    lambda g, out, x, weight, bias: g,
    formula="{0} @ {1}.T + {2}",
    batch=_linear_each,
)


@implements(np.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = as_array(a), as_array(b)
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    shared = [a.shape[i] for i in of_a]
    if shared != [b.shape[i] for i in of_b]:
        raise ValueError(f"cannot sum axes {of_a} of shape {a.shape} against axes {of_b} of shape {b.shape}")
    k = len(shared)
    a, b = np.moveaxis(a, of_a, range(-k, 0)), np.moveaxis(b, of_b, range(k))
    left, right = a.shape[: a.ndim - k], b.shape[k:]
    size = math.prod(shared)
    return (a.reshape(math.prod(left), size) @ b.reshape(size, math.prod(right))).reshape(left + right)


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    return matmul(a, b) if np.ndim(b) <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Array, b: Array) -> Array:
    return np.multiply(a, b) if np.ndim(a) == 0 or np.ndim(b) == 0 else tensordot(a, b, (-1, -1))


@implements(np.outer)
def outer(a: Array, b: Array) -> Array:
    a, b = as_arrays(a, b)
    return a.ravel()[:, None] * b.ravel()


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = as_arrays(a, b)
    pairs = list(zip((1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape))
    a, b = a.reshape([n for i, _ in pairs for n in (i, 1)]), b.reshape([n for _, j in pairs for n in (1, j)])
    return (a * b).reshape([i * j for i, j in pairs])


@implements(np.cross)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(as_array(a), axisa, -1), np.moveaxis(as_array(b), axisb, -1)
    if not {a.shape[-1], b.shape[-1]} <= {2, 3}:
        raise ValueError(f"np.cross needs vectors of length 2 or 3, not {a.shape[-1]} and {b.shape[-1]}")
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = (v if v.shape[-1] == 3 else np.concatenate([v, np.zeros_like(v[..., :1])], -1) for v in (a, b))
    following, preceding = [1, 2, 0], [2, 0, 1]
    product = a[..., following] * b[..., preceding] - a[..., preceding] * b[..., following]
    return np.moveaxis(product, -1, axisc)
