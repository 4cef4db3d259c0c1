"""SciPy's special functions, where the plain formula for a slope would fail."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import tinygrad_edu as te


def test_log_ndtr_in_the_tails():
    x = np.array([-1e8, -1e3, 50.0])
    assert_allclose(te.vmap(te.grad(special.log_ndtr))(x), [1e8, 1e3 + 1e-3, 0], rtol=1e-11)


def test_a_python_number_takes_the_tensors_dtype():
    assert special.xlogy(2.0, te.tensor(np.ones(2, np.float32))).dtype == np.float32


def test_zero_times_a_log_is_flat():
    assert te.grad(special.xlogy, 1)(0.0, 0.0) == te.grad(special.xlog1py, 1)(0.0, -1.0) == 0
    assert te.grad(special.xlogy)(0.0, np.e) == 1


@pytest.mark.parametrize(("f", "slopes"), [(special.i1, [0.5, 0, 3 / 8]), (special.j0, [0, -0.5, 0])])
def test_bessel_functions_at_zero(f, slopes):
    for expected in slopes:
        f = te.grad(f)
        assert f(0.0) == pytest.approx(expected)


@pytest.mark.parametrize("x", [-2.5, 0.3, 40.0])
def test_the_derivatives_of_gammaln_are_the_polygammas(x):
    f = special.gammaln
    for n in range(4):
        f = te.grad(f)
        assert f(x) == pytest.approx(special.polygamma(n, x), rel=1e-12)
