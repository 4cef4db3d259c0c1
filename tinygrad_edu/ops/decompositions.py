"""Eigenvalues, singular values and QR, and the least squares that rest on them. See `ties` for equal values."""

from typing import Any, NamedTuple

import numpy as np

from ..core.op import Array, Op
from .batching import all_batched, unchanged
from .complex_numbers import squared_magnitude
from .registry import as_array, as_floats, implements, primitive
from .selection import keep
from .ties import (
    Dependence,
    adjoint,
    both,
    from_complement,
    identity_like,
    mark,
    over,
    pairs,
    rounding,
    unmarked,
)


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


def _mirrored(a: Array) -> Array:
    """The symmetric, or Hermitian, matrix that has the lower triangle of `a`."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"a square matrix is needed, not an array of shape {a.shape}")
    lower = np.tril(a, -1)
    return lower + adjoint(lower) + keep(np.real(a), identity_like(a) != 0)


def _eigh_rule(g: Any, out: Any, a: Array) -> Array:
    (g_w, g_v), w, v = g, out[0], mark(out[1])
    loss, (w_i, w_j) = Dependence(g_w, [v], [g_v]), pairs(w)
    turns, harmless = loss.turns[0], loss.harmless()
    per_gap = over(w_j - w_i, abs(w_j - w_i) <= rounding(w)[..., None], harmless)
    inner = identity_like(w) * loss.g_values[..., None] + per_gap * (turns - adjoint(turns)) / 2
    return v @ inner @ adjoint(v)


eigen: Op = primitive("eigh", lambda a: tuple(np.linalg.eigh(a)), _eigh_rule, batch=unchanged)


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"UPLO names the triangle to read, 'L' or 'U', and cannot be {UPLO!r}")
    w, v = eigen(_mirrored(a if UPLO.upper() == "L" else adjoint(a)))
    return EighResult(mark(w), mark(v))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return eigh(a, UPLO).eigenvalues


def _tall_svd_gradient(u: Array, s: Array, v: Array, g_u: Array, g_s: Array, g_v: Array) -> Array:
    n = s.shape[-1]
    if u.shape[-1] > n:
        u, g_u = u[..., :n], g_u[..., :n] + from_complement(u, g_u, n)
    u, v = mark(u), mark(v)
    loss = Dependence(g_s, [u, v], [g_u, g_v])
    (left, right), (s_i, s_j) = loss.turns, pairs(s)
    u_unused, v_unused = (g_u == 0).all(axis=-2), (g_v == 0).all(axis=-2)
    harmless, is_zero, eye = loss.harmless(), s <= rounding(s), identity_like(s)
    # U and V may turn the same way, which is divided by a gap, or opposite ways, which is divided by a sum.
    same, opposite = (x - adjoint(x) for x in (left + right, left - right))
    per_gap = over(s_j - s_i, abs(s_j - s_i) <= rounding(s)[..., None], harmless)
    unopposed = harmless & loss.negligible(opposite) & both(loss.g_values == 0)
    has_no_phase = (eye != 0) & (u.dtype.kind != "c")
    per_sum = over(s_j + s_i, both(is_zero), both(loss.ignored) | unopposed | has_no_phase)
    # Without its vectors, a value of 0 is at a kink like that of abs.
    g_s = keep(loss.g_values, ~(is_zero & u_unused & v_unused))
    gradient = u @ (eye * g_s[..., None] + (per_gap * same + per_sum * opposite) / 2)
    if u.shape[-2] > n:  # U may also turn out of the space that its columns span
        outward = unmarked(g_u) - u @ left
        gradient = gradient + outward * over(s, is_zero, loss.ignored | u_unused)[..., None, :]
    return gradient @ adjoint(v)


def _svd_rule(g: Any, out: Any, a: Array, full_matrices: bool) -> Array:
    u, s, v, g_v = out[0], out[1], adjoint(out[2]), adjoint(g[2])
    if a.shape[-2] >= a.shape[-1]:
        return _tall_svd_gradient(u, s, v, g[0], g[1], g_v)
    return adjoint(_tall_svd_gradient(v, s, u, g_v, g[1], g[0]))


singular: Op = primitive(
    "svd", lambda a, full_matrices: tuple(np.linalg.svd(a, full_matrices)), _svd_rule, batch=unchanged
)


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    u, s, vh = singular(_mirrored(a) if hermitian else a, full_matrices=full_matrices and compute_uv)
    return SVDResult(mark(u), mark(s), mark(vh)) if compute_uv else mark(s)


@implements(np.linalg.svdvals)
def svdvals(x: Array) -> Array:
    return svd(x, compute_uv=False)


def _tall_qr_gradient(q: Array, r: Array, g_q: Array, g_r: Array) -> Array:
    inner = _mirrored(r @ adjoint(g_r) - adjoint(g_q) @ q)
    # If a column depends on those before it, its column of Q is arbitrary, and there is no gradient.
    dependent = (abs(np.diagonal(r, 0, -2, -1))[..., None] <= rounding(adjoint(r))).any(-2, keepdims=True)
    gradient = adjoint(np.linalg.solve(np.where(dependent, identity_like(r), r), adjoint(g_q + q @ inner)))
    return np.where(dependent, np.nan, gradient)


def _qr_rule(g: Any, out: Any, a: Array, mode: str) -> Array:
    (g_q, g_r), (q, r), (m, n) = g, out, a.shape[-2:]
    if m < n:  # the columns of `a` beyond a square are Q times those of R
        g_q = g_q + a[..., m:] @ adjoint(g_r[..., m:])
        return np.concatenate([_tall_qr_gradient(q, r[..., :m], g_q, g_r[..., :m]), q @ g_r[..., m:]], -1)
    if q.shape[-1] > n:
        q, g_q = q[..., :n], unmarked(g_q[..., :n]) + from_complement(q, g_q, n)
    return _tall_qr_gradient(q, r[..., :n, :], g_q, g_r[..., :n, :])


orthogonalized: Op = primitive("qr", lambda a, mode: tuple(np.linalg.qr(a, mode)), _qr_rule, batch=unchanged)


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(
            f"np.linalg.qr on a Tensor has the modes 'reduced', 'complete' and 'r', not {mode!r}"
        )
    q, r = orthogonalized(a, mode="reduced" if mode == "r" else mode)
    return r if mode == "r" else QRResult(mark(q) if q.shape[-1] > r.shape[-1] else q, r)


def _pinv_rule(g: Array, p: Array, a: Array, rcond: Any) -> Array:
    # This holds while the rank stays as it is. It needs no singular vectors, so ties do not matter.
    ph, gh = adjoint(p), adjoint(g)
    if a.shape[-2] < a.shape[-1]:
        return adjoint(_pinv_rule(gh, ph, adjoint(a), rcond))  # so that no product is larger than `a`
    left, right = gh @ (p @ ph), ph @ (p @ gh)
    gradient = left - a @ (p @ left) + right - right @ (p @ a) - ph @ (g @ ph)
    if np.max(rcond) < 1e-10:
        return gradient
    # Values that were cut off, but are not 0, also turn the vectors of those that were kept.
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    (s_i, s_j), inner = pairs(s), adjoint(u) @ gh @ adjoint(vh)
    across = np.not_equal(*pairs(_is_kept(s, rcond)))
    large, small = np.where(across, np.maximum(s_i, s_j), 1), keep(np.minimum(s_i, s_j), across)
    weight = small / large / (large**2 - small**2)
    return gradient + u @ (weight * (small / large * inner + adjoint(inner))) @ vh


def _is_kept(s: Array, rcond: Any) -> Array:
    return s > s[..., :1] * (rcond if np.ndim(rcond) == 0 else np.asarray(rcond)[..., None])


pseudo_inverse: Op = primitive("pinv", lambda a, rcond: np.linalg.pinv(a, rcond), _pinv_rule, batch=unchanged)


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Array:
    a = as_floats(a)
    rtol = max(a.shape[-2:]) * float(np.finfo(a.dtype).eps) if rtol is None else rtol
    return pseudo_inverse(_mirrored(a) if hermitian else a, rcond=rtol if rcond is None else rcond)


def _least_squares(a: Array, b: Array, rcond: float) -> Array:
    """pinv(a) @ b. Multiplying b by one factor at a time, in float64, keeps the digits that pinv(a) would lose."""
    u, s, vh = np.linalg.svd(a.astype(np.result_type(a.dtype, float)), full_matrices=False)
    kept = _is_kept(s, rcond)
    x = adjoint(vh) @ ((kept / np.where(kept, s, 1))[..., None] * (adjoint(u) @ b))
    return x.astype(np.result_type(a.dtype, b.dtype))


least_squares: Op = primitive(
    "lstsq",
    _least_squares,
    lambda g, x, a, b, rcond: _pinv_rule(g @ adjoint(b), np.linalg.pinv(a, rcond), a, rcond),
    lambda g, x, a, b, rcond: adjoint(np.linalg.pinv(a, rcond)) @ g,
    batch=lambda op, args, batched, rcond: op(*all_batched(args, batched), rcond=rcond),
)


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, ...]:
    a, b, eps = as_floats(a), as_array(b), float(np.finfo(float).eps)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            f"lstsq needs a matrix, and a vector or a matrix with as many rows, not shapes {a.shape} and {b.shape}"
        )
    rcond = eps * max(a.shape) if rcond is None else eps if rcond < 0 else rcond
    x = least_squares(a, b if b.ndim == 2 else b[:, None], rcond=rcond).reshape(a.shape[1], *b.shape[1:])
    s = np.linalg.svd(a, compute_uv=False)
    residuals = np.atleast_1d(squared_magnitude(b - a @ x).sum(0))
    return x, residuals if len(a) > len(x) else residuals[:0], _is_kept(s, rcond).sum().astype(np.int32), s
