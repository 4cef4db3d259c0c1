"""Linear algebra. Each function works on a matrix or on a stack of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array, Op
from .batching import all_batched, unchanged
from .devices import device_of, nan_where_invalid
from .flat import flat, on_device_of
from .reductions import products_of_others, root
from .registry import BATCHING, NUMPY, PRIMITIVES, as_array, as_floats, implements, primitive
from .selection import keep


def _t(a: Array) -> Array:
    return a.swapaxes(-1, -2)


def _each(number: Array) -> Array:
    """One number for each matrix, shaped to multiply that matrix."""
    return number[..., None, None]


def _identity(a: Array) -> Array:
    return on_device_of(a, constant=np.eye(a.shape[-1], dtype=a.dtype))


solved = primitive(
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -np.linalg.solve(_t(a), g) @ _t(out),
    lambda g, out, a, b: np.linalg.solve(_t(a), g),
)
NUMPY[np.linalg.inv] = primitive("inv", np.linalg.inv, lambda g, out, a: -_t(out) @ g @ _t(out))


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    a, b = as_array(a), as_array(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if a.ndim > 2 or b.ndim > 2:  # NumPy would broadcast the stacks by itself, but CuPy would not
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (np.broadcast_to(m, stack + m.shape[-2:]) for m in (a, b))
    return solved(a, b)


def _cofactors(a: Array) -> Array:
    determinant = np.linalg.det(a)
    if (determinant != 0).all():
        return _each(determinant) * _t(np.linalg.inv(a))
    # A singular matrix has no inverse, but its determinant still has a gradient.
    u, s, vh = np.linalg.svd(a)
    others = products_of_others(s)
    return _each(np.linalg.det(u @ vh)) * (u * others[..., None, :]) @ vh


def _cofactors_rule(g: Array, out: Array, a: Array) -> Array:
    # A cofactor is linear in each row but its own, so put each row of g in turn in place of a's. The shorter
    # formula, through the inverse, cancels to noise as the matrix nears a singular one.
    rows = _identity(a)[:, :, None] != 0
    return sum((keep(cofactors(np.where(row, g, a)), ~row) for row in rows), np.zeros_like(g))


cofactors: Op = primitive("cofactors", _cofactors, _cofactors_rule)
NUMPY[np.linalg.det] = primitive("det", np.linalg.det, lambda g, out, a: _each(g) * cofactors(a))
log_abs_det = primitive(
    "logabsdet", lambda a: np.linalg.slogdet(a)[1], lambda g, out, a: _each(g) * _t(np.linalg.inv(a))
)


@flat
def det_sign(a: Array) -> Array:
    return np.linalg.slogdet(a)[0]


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


NUMPY[np.linalg.slogdet] = lambda a: SlogdetResult(det_sign(a), log_abs_det(a))


def _cholesky(a: Array) -> Array:
    out = np.linalg.cholesky(a)
    # Where NumPy raises, CuPy stops at the pivot that is not positive, and returns what it has.
    return (
        out
        if device_of(a) == "cpu"
        else nan_where_invalid(out, _each((out.diagonal(0, -2, -1) > 0).all(axis=-1)))
    )


def _cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    # NumPy reads only the lower triangle of `a`, so only that triangle has a gradient.
    lower_half = np.tril(np.ones_like(out)) - _identity(out) / 2
    inverse = np.linalg.inv(out)
    s = _t(inverse) @ (lower_half * (_t(out) @ g)) @ inverse
    return lower_half * (s + _t(s))


lower_cholesky = primitive("cholesky", _cholesky, _cholesky_rule)


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    return _t(lower_cholesky(_t(a))) if upper else lower_cholesky(a)


def _singular_values_rule(g: Array, out: Array, a: Array) -> Array:
    # U diag(g) Vᵀ, where U = A V / σ. A σ that is 0 up to rounding is at a kink, and takes slope 0.
    v = right_vectors(a)
    nonzero = out > out[..., :1] * float(np.finfo(out.dtype).eps * a.shape[-2])
    return (a @ v) * keep(g / np.where(nonzero, out, 1), nonzero)[..., None, :] @ _t(v)


def _right_vectors_rule(g: Array, out: Array, a: Array) -> Array:
    # The columns of V are the eigenvectors of AᵀA, whose eigenvalues are σ².
    squares, identity = singular_values(a) ** 2, _identity(out)
    gaps = squares[..., None, :] - squares[..., None] + identity
    at_gram = out @ ((1 - identity) * (_t(out) @ g) / gaps) @ _t(out)
    return a @ (at_gram + _t(at_gram))


# Both take matrices that are at least as tall as they are wide.
singular_values = primitive(
    "singular_values", lambda a: np.linalg.svd(a, compute_uv=False), _singular_values_rule
)
right_vectors = primitive(
    "right_vectors", lambda a: _t(np.linalg.svd(a, full_matrices=False)[2]), _right_vectors_rule
)


def _vector_norm(x: Array, order: Any, axis: int | None) -> Array:
    if order is None or order == 2:
        return root(np.square(x).sum(axis), degree=2)
    if isinstance(order, str):
        raise ValueError(f"a vector has no norm of order {order!r}")
    if order == 0:
        return (x != 0).astype(x.dtype).sum(axis)
    if order == np.inf:
        return abs(x).max(axis) if x.size else x.sum(axis)
    if order == -np.inf:
        return abs(x).min(axis)
    if order == 1:
        return abs(x).sum(axis)
    powers = abs(x) ** order
    if order < 1:  # |x|^p is infinitely steep at 0, a kink that takes slope 0 like the others
        powers = np.where(x == 0, 0 if order > 0 else np.inf, powers)
    return root(powers.sum(axis), degree=float(order))


def _matrix_norm(x: Array, order: Any) -> Array:
    if order in (None, "fro", "f"):
        return root(np.square(x).sum((-1, -2)), degree=2)
    if order in (2, -2, "nuc"):
        sizes = singular_values(x if x.shape[-2] >= x.shape[-1] else _t(x))
    elif order in (1, -1, np.inf, -np.inf):
        sizes = abs(x).sum(-2 if abs(order) == 1 else -1)
    else:
        raise ValueError(f"a matrix has no norm of order {order!r}")
    if order == "nuc" or (order > 0 and sizes.size == 0):
        return sizes.sum(-1)
    return sizes.max(-1) if order > 0 else sizes.min(-1)


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = as_floats(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if axis is None and ord is None:
        result = _vector_norm(x, 2, None)
    elif len(axes) == 1:
        result = _vector_norm(x, ord, axes[0])
    elif len(axes) == 2:
        result = _matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord)
    else:
        raise ValueError(
            f"a norm of order {ord!r} runs over one axis or two, not axes {axes} of shape {x.shape}"
        )
    return result.reshape([1 if i in axes else n for i, n in enumerate(x.shape)]) if keepdims else result


# Each op here takes a stack of matrices as it is, so under vmap the examples are one more axis of the stack.
BATCHING[solved] = lambda op, args, batched: op(*all_batched(args, batched))
for _name in "inv cofactors det logabsdet det_sign cholesky singular_values right_vectors".split():  # noqa: SIM905
    BATCHING[PRIMITIVES[_name]] = unchanged
