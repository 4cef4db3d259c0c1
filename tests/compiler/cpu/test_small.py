"""Small arrays, as in the step of an ODE or a filter, compile to machine code with nothing left to NumPy."""

import numpy as np
import pytest

import tinygrad_edu as te
from tests.compiler.harness import assert_alike, outcome, seen

RNG = np.random.default_rng(0)
A = RNG.normal(size=(3, 3))


def native(function, *args):
    compiled = te.jit(function)
    assert_alike(seen(compiled(*args)), seen(function(*args)))
    assert compiled.explain().endswith("through NumPy: nothing")
    return compiled


def filled(u):
    out = np.zeros_like(u)
    for i in range(len(u)):
        out[i] = u[i - 1] * u[0]
    return out


EVERYDAY = {
    "filling": filled,
    "unpacking": lambda u: np.stack([x * y for x in u for y in u]),
    "array": lambda u: np.array([[u[0], 1.0], [0, u[1]]], like=u),
    "roll": lambda u: np.roll(u * A, 1, 0),
    "joins": lambda u: np.vstack([np.hstack([u[1:], u[0]]), np.append(u[:2], 1.0)]) @ np.column_stack([u, u]),
    "tile": lambda u: np.tile(u, (2, 2)),
    "pad": lambda u: np.pad(u, 1) * np.pad(u, 1, mode="edge"),
    "triangles": lambda u: np.tril(u * A) - np.triu(u * A, 1),
    "diff": np.diff,
    "outer and inner": lambda u: np.outer(u, u[:2]) * np.inner(u, u),
    "cross": lambda u: np.cross(u, A @ u),
    "trace": lambda u: np.trace(A @ (u * A)),
    "norm": lambda u: np.linalg.norm(u) * np.linalg.norm(u * A, axis=1),
    "columns": lambda u: (u * A)[:, [2, 0, 0]],
    "entries": lambda u: (u * A)[[0, 1], [2, -1]],
    "remainder": lambda u: u % 0.7 + u % -0.4,
}


@pytest.mark.parametrize("name", EVERYDAY)
def test_everyday_functions_and_their_gradients(name):
    u = np.array([0.3, -1.2, 2.0])
    native(EVERYDAY[name], u)
    native(te.grad(lambda u: (EVERYDAY[name](u) ** 2).sum()), u)


@pytest.mark.parametrize("size", [5, 40])
def test_the_gradient_of_many_reads(size):
    native(te.grad(lambda u: sum(u[i] * u[i - 1] for i in range(size))), RNG.normal(size=size))


def test_a_chain_of_small_arrays_is_one_kernel():
    f = native(lambda u: np.stack([(A @ A * u).sum(axis=0)[1], u[::-1].max()]), A[0])
    assert "native: 1 loops" in f.explain()


@pytest.mark.parametrize("n", [-13, -2.5, -1.5, -1, 1, 1.5, 3, 6, 16, 0.3])
def test_powers(n):
    x = np.array([0.0, -0.0, 1.7, -1.7, 1e-3, 2e5, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(native(lambda x: x**n, x)(x), x**n, rtol=4e-15)


@pytest.mark.parametrize("seed", range(12))
def test_the_gradient_of_drawn_slices(seed):
    rng = np.random.default_rng(seed)
    shape = [(30,), (6, 7), (3, 1, 8), (4, 3, 5)][seed % 4]

    def key():
        choices = [0, -1, slice(None), slice(1, None), slice(None, -1), *[slice(None, None, -2)] * (seed > 8)]
        return tuple(choices[rng.integers(len(choices))] if n > 1 else slice(None) for n in shape)

    keys = [key() for _ in range(rng.integers(2, 7))]
    native(
        te.grad(lambda u: sum(np.tanh(u[key] + i).sum() for i, key in enumerate(keys))),
        rng.normal(size=shape),
    )


def test_remainders_of_special_values():
    x, y = np.meshgrid(*[[0.0, -0.0, 1.5, -3.0, 3.0, np.inf, -np.inf, np.nan]] * 2)
    with np.errstate(invalid="ignore"):
        got, expected = te.jit(np.remainder)(x, y), x % y
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 3), (6, 6), (5, 3, 3)])
def test_linear_algebra(shape, dtype):
    def f(a, b):
        spread = (a[..., None, :] * a[..., None, :, :]).sum(axis=-1) + np.eye(len(b), dtype=dtype)
        solutions = np.linalg.solve(a, b), np.linalg.solve(a, b[0]), np.linalg.inv(a)
        return solutions, np.linalg.det(a), tuple(np.linalg.slogdet(a)), np.linalg.cholesky(np.tril(spread))

    a, b = (np.random.default_rng(1).integers(-9, 9, x).astype(dtype) + 0.5 for x in (shape, shape[-2:]))
    a[..., 0, 0] *= len(b) == 1  # the rows have to be swapped
    native(f, a, b)


@pytest.mark.parametrize("function", [np.linalg.inv, np.linalg.cholesky, np.linalg.det, np.linalg.slogdet])
@pytest.mark.parametrize("bad", [[[1, 2], [2, 4]], [[0, 0], [0, 1]], [[1, 3], [3, 1]], [[1e-30, 0], [0, 1]]])
def test_singular_matrices_are_treated_as_numpy_treats_them(function, bad):
    compiled, bad = native(function, np.eye(2)), np.array(bad, float)
    assert_alike(seen(outcome(compiled, bad)), seen(outcome(function, bad)))
