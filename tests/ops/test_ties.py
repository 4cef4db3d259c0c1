"""Eigenvalues and singular values that are equal, or 0: a gradient is right, or else it is not finite."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as te

linalg, rng = np.linalg, np.random.default_rng(0)
C, Q, Z = rng.normal(size=(3, 3)), linalg.qr(rng.normal(size=(3, 3))).Q, rng.normal(size=(3, 3, 2)) @ [1, 1j]
TALL = linalg.qr(rng.normal(size=(5, 3))).Q
TIED = {"diagonal": np.diag([1.0, 1, 2]), "turned": Q * [1, 1, 2] @ Q.T}
tied = pytest.mark.parametrize("a", TIED.values(), ids=TIED)


def numerical(f, a):
    steps = 1e-6 * np.eye(a.size).reshape(-1, *a.shape)
    return np.reshape([f(a + step) - f(a - step) for step in steps], a.shape) / 2e-6


def of_eigh(loss):
    return lambda a: loss(*linalg.eigh(a))


def of_svd(loss, full=False):
    return lambda a: loss(*linalg.svd(a, full))


SMOOTH = {
    "values": lambda a: np.log(linalg.eigvalsh(a)).sum(),
    "another vector": of_eigh(lambda w, v: (C[0] @ v[:, 2]) ** 2 + (w**2).sum()),
    "dropped after a product": of_eigh(lambda w, v: ((C @ v)[:, 2] ** 2).sum()),
    "their plane": of_eigh(lambda w, v: (C * (v[:, :2] @ v[:, :2].T)).sum() + (w**3).sum()),
    "clipped away": of_eigh(lambda w, v: (C * (v * np.maximum(w - 1.5, 0) @ v.T)).sum()),
    "multiplied by 0": of_eigh(lambda w, v: (C * (v @ np.diag([0, 0, 1.0]) @ v.T)).sum()),
    "the trace of a function": of_eigh(lambda w, v: np.trace(v * np.exp(w) @ v.T)),
    "singular values": lambda a: (linalg.svd(a, compute_uv=False) ** 3).sum(),
    "the nuclear norm": lambda a: linalg.norm(a, "nuc"),
    "the nearest rotation": of_svd(lambda u, s, vh: (C * (u @ vh)).sum()),
    "the best of rank one": of_svd(lambda u, s, vh: (C * (u[:, :1] * s[:1] @ vh[:1])).sum()),
    "pinv": lambda a: (C * linalg.pinv(a)).sum(),
    "pinv, cut": lambda a: (C * linalg.pinv(a, 0.7)).sum(),
    "lstsq": lambda a: linalg.lstsq(a, C[0])[0].sum(),
}


@tied
@pytest.mark.parametrize("f", SMOOTH.values(), ids=SMOOTH)
def test_a_loss_that_needs_no_tied_vector_is_right(f, a):
    expected = numerical(f, a)
    assert_allclose(te.grad(f)(a), expected, atol=1e-7)
    assert_allclose(te.grad(f)(a.astype(np.float32)), expected, atol=1e-4)


@tied
def test_compiled_and_batched(a):
    gradient = te.grad(SMOOTH["another vector"])
    assert_allclose(
        te.jit(te.vmap(gradient))(np.stack([a, a + C])), [gradient(a), gradient(a + C)], atol=1e-12
    )


@tied
def test_one_of_the_tied_values_has_a_finite_gradient(a):
    for f in (lambda a: linalg.eigvalsh(a)[0], lambda a: linalg.svd(a).S[2]):
        assert np.trace(te.grad(f)(a)) == pytest.approx(1)
    assert np.isfinite(te.jvp(linalg.eigvalsh, (a,), (C,))[1]).all()


@tied
@pytest.mark.parametrize(
    "f",
    [
        of_eigh(lambda w, v: v[0, 0]),
        of_eigh(lambda w, v: (C[0] @ v[:, 1]) ** 2),
        of_eigh(lambda w, v: (C * v).sum()),
        of_svd(lambda u, s, vh: (C * u).sum()),
        of_svd(lambda u, s, vh: vh[2, 1] ** 2 + vh[2, 0]),
    ],
)
def test_a_tied_vector_has_no_gradient(f, a):
    assert np.isnan(te.grad(f)(a)).any()


@tied
def test_a_jvp_is_nan_for_just_the_tied_vectors(a):
    change = te.jvp(lambda a: linalg.eigh(a).eigenvectors, (a,), (C,))[1]
    assert np.isnan(change).any(axis=0).tolist() == [True, True, False]


@pytest.mark.parametrize("a", [*TIED.values(), np.eye(3)])
@pytest.mark.parametrize(
    "weights", [C, np.ones((3, 3)), np.eye(3, k=2) + np.eye(3, k=-1), np.diag([1.0, 0], 1)]
)
@pytest.mark.parametrize("f", [np.exp, np.log, np.positive])
def test_a_function_of_the_matrix_is_never_finite_and_wrong(f, weights, a):
    for loss in (
        of_eigh(lambda w, v: (weights * (v * f(w) @ v.T)).sum()),
        of_svd(lambda u, s, vh: (weights * (u * f(s) @ vh)).sum()),
    ):
        found = te.grad(loss)(a)
        assert np.isnan(found).any() or np.allclose(found, numerical(loss, a), atol=1e-7)


@pytest.mark.parametrize("centre", [0, 1])
def test_nor_is_a_hessian(centre):
    def f(a):
        return ((linalg.eigvalsh(a + a.T) - centre) ** 2).sum()

    found, expected = te.hessian(f)(np.eye(3) / 2), te.hessian(lambda a: ((a + a.T) ** 2).sum())(C)
    assert (np.isnan(found) | np.isclose(found, expected)).all()


def test_singular_values_of_zero():
    null_vector = of_svd(lambda u, s, vh: (C[0] @ vh[-1]) ** 2, full=True)
    rebuilt = of_svd(lambda u, s, vh: (C * (u * s @ vh)[:3]).sum())
    square, tall = Q * [2, 1, 0] @ Q.T, TALL * [2, 1, 0] @ Q
    for f, a in ((null_vector, square), (null_vector, tall), (null_vector, C[:2]), (rebuilt, square)):
        assert_allclose(te.grad(f)(a), numerical(f, a), atol=1e-7)
    assert np.isnan(te.grad(of_svd(lambda u, s, vh: u[0, 2] ** 2))(tall)).any()
    assert not te.grad(lambda a: linalg.svd(a).S.sum())(np.zeros((3, 2))).any()


def test_the_columns_that_complete_a_basis_are_tied():
    for factor in (lambda a: linalg.svd(a).U, lambda a: linalg.qr(a, "complete").Q):
        assert np.isnan(te.grad(lambda a, factor=factor: factor(a)[0, -1])(TALL * [3, 2, 1])).any()


def test_but_they_may_be_multiplied_by_zero():
    a, weights = TALL * [3, 2, 1] @ Q, TALL @ C
    for rebuilt in (
        of_svd(lambda u, s, vh: u @ (np.eye(5, 3) * s) @ vh, True),
        lambda a: np.matmul(*linalg.qr(a, "complete")),
    ):
        assert_allclose(
            te.grad(lambda a, rebuilt=rebuilt: (weights * rebuilt(a)).sum())(a), weights, atol=1e-12
        )
    hessian = te.hessian(lambda a: (linalg.svd(a).S ** 2).sum())(a)
    assert_allclose(hessian.reshape(15, 15), 2 * np.eye(15), atol=1e-12)


def test_no_mark_is_left_in_a_gradient():
    assert te.jacobian(linalg.eigh)(np.diag([1.0, 2])).eigenvalues.tolist() == [
        [[1, 0], [0, 0]],
        [[0, 0], [0, 1]],
    ]


def test_the_phase_of_a_complex_vector_has_no_gradient():
    assert np.isnan(te.grad(of_eigh(lambda w, v: v[1, 0].real))(Z)).any()
    assert np.isnan(te.grad(of_svd(lambda u, s, vh: u[1, 0].real))(Z)).any()
