"""Very small, very many, or oddly typed numbers."""

import numpy as np
import pytest
from scipy import sparse

import tinygrad_edu as te
from tinygrad_edu import nn, optim


@pytest.mark.parametrize("wrap", [lambda f: f, te.jit], ids=["plain", "compiled"])
def test_adam_keeps_the_moments_of_tiny_gradients(wrap):
    w = nn.Parameter(np.ones(2))
    optimizer = optim.Adam([w], lr=0.01, eps=0)

    @wrap
    def step():
        optimizer.zero_grad()
        (w * 1e-16).sum().backward()
        optimizer.step()

    for _ in range(40):
        step()
    np.testing.assert_allclose(w.data, 0.6, rtol=1e-12)


def test_batch_normalisation_of_a_long_float32_column():
    x = np.random.default_rng(0).normal(2020, [3, 0], (100_000, 2)).astype(np.float32)
    np.testing.assert_allclose(nn.BatchNorm1d(2)(x).data.mean(0, float), 0, atol=1e-4)


def test_a_numpy_probability_does_not_widen_dropout():
    assert nn.Dropout(np.float64(0.3))(np.ones(4, np.float32)).dtype == np.float32


@pytest.mark.parametrize(("activation", "expected"), [(te.leaky_relu, -2), (te.elu, np.expm1(-2))])
def test_an_activations_slope_can_be_trained(activation, expected):
    slope = nn.Parameter(0.1)
    activation(te.tensor([-2.0, 3.0]), slope).sum().backward()
    assert slope.grad == pytest.approx(expected)


def test_a_narrow_base_does_not_round_the_exponents_gradient():
    assert te.grad(lambda y: (np.uint8([2]) ** y).sum())(2.0) == pytest.approx(4 * np.log(2), rel=1e-14)


def test_a_long_sparse_matrix_predicts_as_its_dense_form():
    x = sparse.random(9000, 3, density=0.3, format="coo", random_state=0)
    model = nn.MLP([3, 4, 2], rng=0)
    np.testing.assert_array_equal(model.predict(x), model.predict(x.toarray()))


def test_compiled_predict_names_a_missing_value():
    predict = te.jit(nn.MLP([2, 2], rng=0).predict)
    predict(np.ones((2, 2)))
    with pytest.raises(ValueError, match="row 1"):
        predict(np.array([[1, 1], [np.nan, 1]]))
