"""Composed functions, on values where a careless composition would differ from NumPy's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as te

GRID, TABLE, TIMES = np.arange(4.0), np.array([0, 1, 4, 9.0]), np.linspace(0, 1, 30)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda y: np.trapezoid(y, dx=np.array([[1.0], [10]]), axis=0), np.arange(6.0).reshape(3, 2)),
        (lambda y: np.trapezoid(y, [0, 1, 5], axis=-2), np.arange(6.0).reshape(3, 2)),
        (lambda fp: np.interp([0.0, 1, 1.5, 2], [0, 1, 2], fp), np.array([0, 1, -np.inf])),
        (np.gradient, np.array([1, 2, np.nan, 4, 5])),
        (lambda a: np.average(a, weights=a), np.array([200, 100], np.uint8)),
        (np.linalg.cond, np.zeros((2, 2))),
    ],
)
def test_the_value_is_numpys(f, x):
    assert_allclose(f(te.tensor(x)).data, f(x))


@pytest.mark.parametrize(("dtype", "columns", "error"), [(np.float32, 10, 1e-6), (np.float64, 18, 1e-13)])
def test_least_squares_fits_as_closely_as_numpy(dtype, columns, error):
    a, b = np.vander(TIMES, columns).astype(dtype), np.sin(TIMES).astype(dtype)
    assert abs(a @ np.linalg.lstsq(te.tensor(a), b)[0].data - b).max() < error


def test_qr_of_dependent_columns_has_no_gradient():
    slope = te.grad(lambda a: np.linalg.qr(a).Q[:, 1].sum())
    assert np.isnan(slope(np.array([[1, 2], [2, 4], [3, 6.0]]))).all()
    assert np.isfinite(slope(np.array([[1, 2e-20], [2, 4e-20], [3, 5e-20]]))).all()


def test_interp_looks_in_a_constant_table_afresh_for_each_example_and_call():
    slope = te.grad(lambda x: np.interp(x, np.arange(4.0), TABLE * x))
    compiled, xs = te.jit(slope), np.array([0.5, 2.5])
    assert [compiled(x) for x in xs] == te.vmap(slope)(xs).tolist() == [1, 19]
    assert te.vmap(lambda x: np.interp(x, GRID, TABLE))(xs).tolist() == [0.5, 6.5]


@pytest.mark.filterwarnings("ignore:te.jit")
def test_a_tensor_of_positions_is_not_built_into_a_trace():
    pick = te.jit(lambda x: np.take(np.arange(4.0), te.tensor(x).astype(int)))
    assert [pick(np.array([x])).item() for x in (1.0, 3.0)] == [1, 3]


def test_compiled_factorisations_agree_with_numpy_on_singular_matrices():
    singular = np.arange(1.0, 10).reshape(3, 3)
    assert tuple(te.jit(lambda a: tuple(np.linalg.slogdet(a)))(singular)) == tuple(
        np.linalg.slogdet(singular)
    )
