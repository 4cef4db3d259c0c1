"""What cannot take a tensor says what to write instead, and that works."""

import numpy as np
import pytest
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.signal
import scipy.sparse
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose

import tinygrad_edu as te

S = scipy.sparse.csr_array([[1.0, 0], [2, 3]])
ADVICE = {
    "scipy.special.logsumexp(x)": "scipy.special.logsumexp.*Write te.logsumexp",
    "scipy.special.softmax(x)": "Write te.softmax",
    "scipy.special.loggamma(x)": "Write scipy.special.gammaln",
    "scipy.special.dawsn(x)": "scipy.special.dawsn is not.*te.Op.*digamma",
    "scipy.linalg.solve(x, x)": "Write np.linalg.solve",
    "scipy.linalg.solve_triangular(x, x)": "Write np.linalg.solve",
    "scipy.linalg.eigh(x)": "Write np.linalg.eigh",
    "scipy.linalg.cholesky(x)": "Write np.linalg.cholesky",
    "scipy.fft.rfft(x)": "Write np.fft.rfft",
    "scipy.signal.convolve(x[0], x[0])": "Write np.convolve",
    "scipy.integrate.solve_ivp(lambda t, y: y, (0, 1), x[0])": "te.scan",
    "scipy.stats.norm.logpdf(x)": "formula.*log_ndtr",
    "np.linalg.eig(x)": "Write np.linalg.eigh",
    "np.full(3, x[0, 0])": r"np.full\(shape, t, like=t\)",
    "np.array([x[0, 0], x[1, 1]])": r"te.tensor\(\[t, u\]\)",
    "np.sum([x, x])": r"np.stack\(\[t, u\]\)",
    "np.mean([x, x])": r"np.stack\(\[t, u\]\)",
    **dict.fromkeys(["S @ x", "x @ S", "S.dot(x)", "x * S", "te.tensor(S)"], "sparse.*toarray.*te.Op"),
}


@pytest.mark.parametrize(("call", "advice"), ADVICE.items())
def test_the_advice_fits_the_call(call, advice):
    with pytest.raises(TypeError, match=advice):
        eval(call, globals(), {"x": te.tensor([[2.0, 1], [1, 3]], requires_grad=True)})


def test_the_op_that_is_advised_for_a_sparse_matrix_works():
    with pytest.raises(TypeError) as caught:
        te.tensor(S)
    product = eval(str(caught.value).partition("product = ")[2])
    assert_allclose(te.jacobian(product)(np.ones(2)), S.toarray())
