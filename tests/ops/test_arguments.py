"""Ordinary NumPy code, with the less usual arguments: each call gives NumPy's value, and the right gradient."""

import operator

import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_allclose

import tinygrad_edu as te

X = np.random.default_rng(0).uniform(0.5, 2, (3, 4))
A = np.arange(1.0, 13).reshape(3, 4)
NAMES = {
    "np": np,
    "pd": pd,
    "te": te,
    "A": A,
    "s": pd.Series([1.0, 2, 3, 4]),
    "operator": operator,
    "scipy": scipy,
    "windows": np.lib.stride_tricks.sliding_window_view,
}

CALLS = """
np.sum(x, 1, None, None, True); np.max(x, 1, None, True); np.var(x, 0, None, None, 1); np.sum(a=x, out=None)
np.sum(x, ()); np.mean(x, ()); np.prod(x, ()); np.max(x, ()); np.sum(x, np.int64(1)); np.sum(x[0, 0], axis=0)
np.var(x, ddof=1.5); np.std(x, 0, where=A > 2, ddof=1); np.mean(x, 0, where=[[True], [False], [True]])
np.sum(x[:0], 0, initial=3); np.prod(x, initial=2); np.max(x[:0], 0, initial=3); np.sum(x, dtype=np.float32)
np.cumsum(x, 0, None, None); np.cumsum(x[0, 0]); np.cumsum(x, dtype=np.int8); np.add.reduce(x); x.max(1, keepdims=True)
np.clip(x, 1, 1.5, None); x.clip(max=1); np.clip(x, None, 1); np.clip(x, 1.5, 1); np.clip(1.0, x, 2)
np.where(x > 1, x, [1, 2, 3, 4]); np.where(x, x, 0); np.where(True, x, 0); x[np.where(x > 1)]; np.argwhere(x > 1)
(x > 1).nonzero()[1]; np.fmax(x, np.nan); np.fmin([1, np.nan, 1, 1], x); np.nan_to_num(x * [1, np.nan, 1, 1], nan=1)
x.astype(int); x.astype("float32", copy=False); x.copy(order="C"); x.flatten("F"); x.reshape(np.array([4, 3]))
x[0, 0].reshape(1, 1); np.reshape(x, (4, 3), "F"); x.transpose(None); x[0, 0].T; np.expand_dims(x, [0, 1])
np.broadcast_to(x[0, 0], 3, subok=True); np.atleast_2d(x[0], 1.0)[0]; np.concatenate(x); np.stack(x, 1, None)
np.concatenate([x, A.tolist(), pd.DataFrame(A)]); np.stack([x[0, 0], 1.0, 2]); np.vstack([x, [1, 2, 3, 4]])
np.hstack([x, x], dtype=int, casting="unsafe"); np.split(x, [2, 1])[2]; np.array_split(x, 5, 1)[4]
np.tile(x, 0); np.tile(x[0, 0], 3); np.repeat(x, 0); np.repeat(x[0, 0], 3); np.roll(x, (1, 2), 0); np.rot90(x, 5)
np.pad(x, 7, "reflect"); np.pad(x, 1, constant_values=x[0, 0]); np.pad(x, ((1,), (2,))); np.pad(x[0, 0], 1)
np.diag(x, 7); np.trace(x, 0, 0, 1, None, None); np.tril(x[0]); np.triu(x > 1); np.take(x, 1); np.take(x, [], 0)
np.take(x, [9], 0, None, "clip"); np.take(A, (x > 1).astype(int)); np.take_along_axis(x, np.argsort(x, 1), 1)
np.take_along_axis(x[:1], np.array([[1], [2]]), 1); np.sort(x, 0, "quicksort", None); np.diff(x, 9); np.diff(x > 1)
np.diff(x, prepend=0); np.diff(x, append=x[0, 0]); x[x > 1]; x[x[:, 0] > 1, 1:]; x[True]; x[0, 0][x[0, 0] > 0]
x[[]]; x[()]; x[np.array(1)]; x[: np.argmax(x[:, 0])]; x[np.ix_([0, 1], [1, 1])]; x[range(3), [0, 1, 1]]
x[[True, False, True], [1, 1]]; x[pd.Series([0, 0])]; x[0][s > 2]; A[np.argsort(x[:, 0])] * x
x.dot(s); [1, 2, 3] @ x; s * x[0]; pd.DataFrame(A) - x; np.maximum(s, x[0]); x * range(4); x * np.True_
x ** np.array([0, 1, 2, 3], np.uint8); x ** (A > 3); (A > 3) ** x; (-x) ** np.arange(4); 5 % x; x // 1; divmod(x, 1)[1]
round(x[0, 0], 1); np.round(a=x, decimals=1); np.argmax(a=x, axis=1); np.any(x > 1, 0, where=x < 1.5); np.sign(x) * x
np.zeros_like(a=x, dtype=int); np.full_like(x, x[0, 0]); np.allclose(x, x); np.array_equal(x, A); 1.0 in x
np.count_nonzero(x > 1); np.add(x, 1, dtype=np.float32); np.subtract.outer(x[0], [1, 2]); np.inner(x, 2)
np.outer(x, [1, 2], None); np.tensordot(x, x, 0); np.tensordot(x, x, (0, 0)); np.kron(x, 2); np.kron([1, 2], x)
np.einsum("ji", x); np.einsum("i...->...", x); np.einsum(",ij", 2.0, x); np.einsum("ij,ij->", x[:1], x)
np.einsum(x, [0, 1], x, [2, 1]); np.einsum("ij,kj", x, x, optimize=True, order="C"); np.cross(x[:, :3], [1, 2, 3])
np.linalg.norm(x, 0, 1); np.linalg.norm(x, 1, (1, 0)); np.linalg.norm(x, keepdims=True); np.linalg.norm(x=x, ord=2)
np.linalg.solve(x[:, :3], [1, 2, 3]); np.linalg.slogdet(x[:, :3]).sign; sum(sum(x)); max(x[0]); sorted(x[0])[1]
np.linalg.eigvalsh(x[:, :3], "u"); np.linalg.svdvals(x); np.linalg.svd(x[:, :3], compute_uv=False, hermitian=True)
np.linalg.svd(x).Vh[-1] ** 2; np.linalg.qr(x.T).Q; np.linalg.pinv(x[:, :3], hermitian=True); np.linalg.cond(x, -2)
np.linalg.pinv(x, rtol=0.3); np.linalg.pinv(x, rtol=None); np.linalg.pinv(np.stack([x, x]), [0.3, 1e-9])
np.linalg.lstsq(A.T, x.T, rcond=1e-9)[0]; np.linalg.lstsq(x.T, [1, 2, 3, 5], 0.3)[0]; np.linalg.lstsq(x, s[:3], -1)[2]
np.linalg.matrix_rank(x); np.linalg.matrix_power(x[:, :3], 1); np.linalg.multi_dot([x, A.T, x, x[0]])
np.linalg.vector_norm(x, ord=np.inf); np.linalg.matrix_norm(x, ord=2, keepdims=True); np.linalg.pinv(x[[0, 1, 0]])
np.interp(x, [0.8, 1, 1.5], x[0, :3], -1, x[1, 1]); np.interp(1.2, np.sort(x[0]), [1, 2, 3, 4]); np.interp(x, [1], [2])
np.interp(x, [0, 1, 1, 1.5, 1.5], [0, 1, 3, 2, 5]); np.interp([-np.inf, 0, 3, np.nan], [0, 1, 2], x[:, 0])[:3]
np.trapezoid(x); np.trapezoid(x, dx=x[0, 0], axis=0); np.trapezoid(A, x); np.trapezoid(x, x, axis=0); np.polyval([], x)
np.polyval([1, 2, 3], x); np.polyval(x[0], 2); np.polyval([x[0, 0], 1], x[1]); np.polyval(x, s); np.convolve(x[0], 2)
np.convolve([1, 2], x[0], "same"); np.correlate(x[0], [1, 2], "same"); np.correlate(x[:, 0], x[0], "full")
np.cov(x); np.cov(x[0]); np.cov(x[0], s, bias=True); np.cov(x, rowvar=False, ddof=0); np.cov(x[0], rowvar=False)
np.cov(x, fweights=[1, 2, 1, 3], aweights=[1, 0.5, 2, 1]); np.corrcoef(x[0], x[1]); np.corrcoef(x[0]); np.average(x)
np.average(x, 1, [1, 2, 3, 4], keepdims=True); np.average(x, (1, 0), A.T); np.average(A, 0, x, returned=True)[1]
np.median(x); np.median(x, 0); np.median(x, (0, 1), keepdims=True); np.median(x[0, 0]); np.percentile(x, 30)
np.quantile(x, [[0], [0.45]], 0, keepdims=True); np.nanmean(x * [1, np.nan, 1, 1], 1, keepdims=True); np.nanprod(x, 0)
np.nanvar(x + [0, np.nan, 0, 0], ddof=1); np.nanmin(x + [0, np.nan, 0, 0]); np.nansum(x, where=A > 3); np.ptp(x)
np.meshgrid(x[0], [1, 2], x[:, 0], indexing="ij")[2]; np.meshgrid(x[0], x[1], sparse=True)[1]; np.meshgrid(x)[0]
np.block([x, 2 * x]); np.block([[x[0]], [A]]); np.block([[[x[0, 0], 1]]]); np.block(x); np.vdot(x, A)
np.vecdot(x, A, axis=0); np.searchsorted(np.sort(x[0]), 1.2); np.searchsorted([2, 1], x, "right", [1, 0])
np.full((2, 4), x[0], like=x); np.full(3, 2, like=x); np.full(shape=2, fill_value=x[0, 0], dtype=np.float32, like=x)
np.linspace(0, x[0, 0]); np.linspace(x[0], x[1], 3, False); np.linspace(x, 1, 1); np.linspace(1, x[0], 0)
np.linspace(x[0, 0], 5, 4, retstep=True)[1]; np.linspace(-x[0, 0], 5, 4, dtype=int); np.gradient(x)[1]
np.gradient(x[0], x[0, 0]); np.gradient(x, 2, [0, 1, 3, 7])[1]; np.gradient(A[0], np.cumsum(x[0]), edge_order=2)
np.select([A > 9, x > 1], [1, x]); np.partition(x, [1, 2]); np.partition(x, -3, None); np.hsplit(x[0], 2)[1]
np.rollaxis(x, 0, 2); np.rollaxis(x, 1, -2); np.bincount((x[0] * 2).astype(int), x[1]); np.bincount(x[0].astype(int))
np.delete(x, 1); np.delete(x, slice(1, 3), 1); np.delete(x, [], 0); np.delete(x, [True, False, True], 0)
windows(x[0], 2); windows(x, 2, 0); windows(x, (2, 2), (1, 1)); np.broadcast_arrays(x[0], A, 1)[0]; np.fmod(-5, x)
np.angle(x + 1j, deg=True); np.angle(-x); x.real; x.imag; x.conj(); np.real_if_close(x + 0j); np.iscomplexobj(x * 1j)
abs(np.fft.fftn(x, axes=[0])); np.fft.irfftn(x, (2, 5), (1, 0)); np.fft.rfft2(x, (-1, 6)).imag; np.fft.fftshift(x, 0)
scipy.special.xlogy(2, x); scipy.special.beta(x, [1, 2, 3, 4]); scipy.special.gammaln(-x); scipy.special.psi(-x)
scipy.special.log_ndtr(-50 * x); scipy.special.log_ndtr(40 * x); scipy.special.log1p(x); scipy.special.betaln(2, x)
"""

REFUSED = {
    "np.unwrap(x)": "unwrap",
    "np.linalg.eig(x[:, :3])": "eig",
    "np.nextafter(x, 2)": "nextafter",
    "scipy.special.dawsn(x)": "dawsn",
    "np.multiply.at(x, 0, 1)": "multiply.at",
    "np.exp(x, out=A)": "out=",
    "np.sum(x, 0, None, A[0])": "out=",
    "np.clip(x, 0, 1, out=A)": "out=",
    "np.argmax(x, 0, A[0])": "out=",
    "operator.iadd(A, x)": "a = a \\+ t",
    "np.add(x, 1, where=A > 2)": "where=",
    "np.nan_to_num(x, copy=False)": "copy=False",
    "x * np.ma.masked_less(A, 3)": "masked",
    "x * None": "real numbers",
    "np.concatenate([x, x], dtype=int)": "casting",
    "np.add.at(A, 0, x[0])": "like=t",
}

WRONG = """
x + x[:2]; x @ x; x @ 2; x.reshape(5); x.sum(2); x.sum((0, 0)); x[5]; x[[5]]; x[1.0]; x[np.array([1.0])]; x[:0].max()
np.split(x, 5); np.repeat(x, 2, -3); np.pad(x, -1); np.pad(x, 1, "edge", end_values=1); np.trace(x[0]); np.where(x, 1)
np.einsum("ij->k", x); np.einsum("ii", x); np.linalg.norm(x[0], "fro"); np.linalg.inv(x); np.concatenate([x, x[0]])
np.linalg.cholesky(-x @ x.T); np.tensordot(x, x, 1); np.squeeze(x, 0); np.broadcast_to(x, 4); np.take(x, [99])
np.linalg.eigh(x); np.linalg.eigh(x @ x.T, "X"); np.linalg.svd(x[0]); np.linalg.qr(x, "x"); np.linalg.lstsq(x, x[0])
np.linalg.matrix_power(x, 2); np.linalg.multi_dot([x]); np.interp(x, x[0], [1]); np.convolve(x, x); np.cov(x[None])
np.convolve(x[0], x[0], "x"); np.gradient(x[:1]); np.gradient(x[0], [1, 2]); np.block([x, [x]]); np.select([x > 1], [])
np.bincount([-1], x[0, :1]); np.bincount([1], x[0]); windows(x[0], 5); np.linspace(x, 1, -1); np.quantile(x, 2)
np.fft.fft(x, 0); np.fft.fft(x, norm="x"); np.fft.fft(x, axis=2); np.fft.fft2(x, (2,)); np.partition(x, 9)
"""


def split(calls):
    return [call for line in calls.strip().splitlines() for call in line.split("; ")]


def function(call):
    return eval(f"lambda x: {call}", NAMES)


@pytest.mark.parametrize("call", split(CALLS))
def test_value_and_gradient(call):
    f, rng = function(call), np.random.default_rng(1)
    expected = np.asarray(f(X))
    value, pullback = te.vjp(f, X)
    assert_allclose(value, expected, rtol=1e-6 if expected.dtype == np.float32 else 1e-12, strict=True)
    if expected.dtype == float:
        g, v = rng.normal(size=expected.shape), rng.normal(size=X.shape)
        slope = np.sum(g * np.asarray(f(X + 1e-6 * v) - f(X - 1e-6 * v))) / 2e-6
        assert np.sum(pullback(g)[0] * v) == pytest.approx(slope, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize(("call", "name"), REFUSED.items())
def test_what_is_unsupported_is_named(call, name):
    with pytest.raises(TypeError, match=name):
        function(call)(te.tensor(X, requires_grad=True))


@pytest.mark.parametrize("call", split(WRONG))
def test_what_numpy_refuses_is_refused_alike(call):
    with pytest.raises((ValueError, IndexError)) as numpys:
        function(call)(X)
    with pytest.raises(numpys.type):
        function(call)(te.tensor(X, requires_grad=True))


@pytest.mark.parametrize("call", ["x + x[:2]", "x @ x[:2]", "np.concatenate([x, x[:2]], 1)"])
def test_a_mismatch_names_both_shapes_and_a_remedy(call):
    with pytest.raises(ValueError, match=r"\(3, 4\) and \(2, 4\).*Reshape"):
        function(call)(te.tensor(X))
