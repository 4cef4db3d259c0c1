"""Linear algebra. Each function works on a matrix or on a stack of them."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array, Op
from .batching import all_batched, unchanged
from .complex_numbers import conj, squared_magnitude
from .devices import device_of, nan_where_invalid
from .flat import flat
from .reductions import products_of_others, root
from .registry import BATCHING, NUMPY, PRIMITIVES, as_array, as_floats, implements, is_complex, primitive
from .selection import keep
from .ties import adjoint, identity_like


def _t(a: Array) -> Array:
    return a.swapaxes(-1, -2)


def _each(number: Array) -> Array:
    """One number for each matrix, shaped to multiply that matrix."""
    return number[..., None, None]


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
    return _each(np.linalg.det(u @ vh)) * conj((u * others[..., None, :]) @ vh)


def _cofactors_rule(g: Array, out: Array, a: Array) -> Array:
    # A cofactor is linear in each row but its own, so put each row of g in turn in place of a's. The shorter
    # formula, through the inverse, cancels to noise as the matrix nears a singular one.
    rows = identity_like(a)[:, :, None] != 0
    return sum((keep(cofactors(np.where(row, g, a)), ~row) for row in rows), np.zeros_like(g))


cofactors: Op = primitive("cofactors", _cofactors, _cofactors_rule)
NUMPY[np.linalg.det] = primitive("det", np.linalg.det, lambda g, out, a: _each(g) * cofactors(a))
log_abs_det = primitive(
    "logabsdet", lambda a: np.linalg.slogdet(a)[1], lambda g, out, a: _each(g) * adjoint(np.linalg.inv(a))
)
# The sign of a complex determinant is not flat: it turns round the unit circle.
det_phase = primitive(
    "det_phase",
    lambda a: np.linalg.slogdet(a)[0],
    lambda g, out, a: 1j * _each(np.imag(g * conj(out))) * adjoint(np.linalg.inv(a)),
)


@flat
def det_sign(a: Array) -> Array:
    return np.linalg.slogdet(a)[0]


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


NUMPY[np.linalg.slogdet] = lambda a: SlogdetResult(
    (det_phase if is_complex(a) else det_sign)(a), log_abs_det(a)
)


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
    lower_half = np.tril(np.ones_like(out)) - identity_like(out) / 2
    inverse = np.linalg.inv(out)
    s = adjoint(inverse) @ (lower_half * (adjoint(out) @ g)) @ inverse
    return lower_half * (s + adjoint(s))


lower_cholesky = primitive("cholesky", _cholesky, _cholesky_rule)


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    return _t(lower_cholesky(_t(a))) if upper else lower_cholesky(a)


def _vector_norm(x: Array, order: Any, axis: Any) -> Array:
    if order is None or order == 2:
        return root(squared_magnitude(x).sum(axis), degree=2)
    if isinstance(order, str):
        raise ValueError(f"a vector has no norm of order {order!r}")
    if order == 0:
        return (x != 0).astype(x.real.dtype).sum(axis)
    if order == np.inf:
        return abs(x).max(axis) if x.size else abs(x).sum(axis)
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
        return root(squared_magnitude(x).sum((-1, -2)), degree=2)
    if order in (2, -2, "nuc"):
        sizes = np.linalg.svd(x, compute_uv=False)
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


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    result = _vector_norm(as_floats(x), ord, axes)
    return np.expand_dims(result, axes) if keepdims else result


NUMPY[np.linalg.matrix_norm] = lambda x, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Array:
    if p not in (None, 2, -2):
        return _matrix_norm(x, p) * _matrix_norm(np.linalg.inv(x), p)
    s = np.linalg.svd(x, compute_uv=False)
    above, below = (s[..., -1], s[..., 0]) if p == -2 else (s[..., 0], s[..., -1])
    return np.where(below == 0, np.inf, above / (below + (below == 0)))


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"only a square matrix has powers, not an array of shape {a.shape}")
    if (n := operator.index(n)) < 0:
        return matrix_power(np.linalg.inv(a), -n)
    if n < 2:
        return a if n else np.zeros_like(a) + identity_like(a)
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Array]) -> Array:
    arrays = [as_array(a) for a in arrays]
    if len(arrays) < 2:
        raise ValueError(f"multi_dot needs two arrays or more, not {len(arrays)}")
    sides = [len(arrays[0]) if arrays[0].ndim > 1 else 1, *(a.shape[0] for a in arrays[1:])]
    sides.append(arrays[-1].shape[-1] if arrays[-1].ndim > 1 else 1)

    @functools.cache
    def best(i: int, j: int) -> tuple[int, int]:
        """The fewest multiplications that arrays[i:j] needs, and where to split it for that."""
        costs = ((best(i, k)[0] + best(k, j)[0] + sides[i] * sides[k] * sides[j], k) for k in range(i + 1, j))
        return min(costs, default=(0, i))

    def product(i: int, j: int) -> Array:
        return arrays[i] if j == i + 1 else np.dot(product(i, k := best(i, j)[1]), product(k, j))

    return product(0, len(arrays))


# Each op here takes a stack of matrices as it is, so under vmap the examples are one more axis of the stack.
BATCHING[solved] = lambda op, args, batched: op(*all_batched(args, batched))
for _name in "inv cofactors det logabsdet det_sign det_phase cholesky".split():  # noqa: SIM905
    BATCHING[PRIMITIVES[_name]] = unchanged
