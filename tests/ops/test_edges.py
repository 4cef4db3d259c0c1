"""Kinks, zeros, ties and huge values: the points at which a textbook formula fails."""

import numpy as np
import pytest
from numpy.linalg import det, norm
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tinygrad_edu import nn

inf, nan = np.inf, np.nan

GRADIENTS = {
    "repeated positions": (lambda x: x[[1, 1, 1, 0]], [1, 2, 3], [1, 3, 0]),
    "one position, spelled two ways": (lambda x: np.take(x, [2, -1]), [1, 2, 3], [0, 0, 2]),
    "repeated pairs": (lambda x: x[[0, 0, 1], [1, 1, 0]], np.ones((2, 2)), [[0, 2], [1, 0]]),
    "max ties": (np.max, [5, 5, 1], [0.5, 0.5, 0]),
    "min ties by row": (lambda x: x.min(-1), [[1, 1], [1, 2]], [[0.5, 0.5], [1, 0]]),
    "max of infinities": (np.max, [-inf, -inf], [0.5, 0.5]),
    "maximum(x, x)": (lambda x: np.maximum(x, x), 2, 1),
    "fmin(x, x)": (lambda x: np.fmin(x, x), 2, 1),
    "clip at its bounds": (lambda x: np.clip(x, 0, 1), [-1, 0, 0.5, 1], [0, 0.5, 1, 0.5]),
    "sort ties": (lambda x: np.sort(x) * [1, 2, 3], [1, 1, 0], [2, 3, 1]),
    "relu": (te.relu, [0, -0.0], [0, 0]),
    "scalar relu": (te.relu, 0, 0),
    "leaky_relu": (te.leaky_relu, 0, 0.01),
    "elu": (lambda x: te.elu(x, 0.5), 0, 0.5),
    "abs": (abs, 0, 0),
    "hypot": (lambda x: np.hypot(x, 0), 0, 0),
    "sinc": (np.sinc, 0, 0),
    "broadcast where": (lambda x: np.where([True, False, True], x, 0), [1], [2]),
    "powers of 0": (lambda x: x ** [0.0, 1.0, 2.0], 0, 1),
    "whole powers of 0": (lambda x: x**0 + x**1 + x ** np.arange(3), [0], [4]),
    "x**0 near 0": (lambda x: x**0, [1e-40, 1e-320, nan], [0, 0, 0]),
    "0**y": (lambda y: 0**y, 2, 0),
    "x**y at x = 0": (lambda v: v[0] ** v[1], [0, 2], [0, 0]),
    "negative base": (lambda x: x**3.0, -2, 12),
    "std of equals": (np.std, [3, 3, 3], [0, 0, 0]),
    "std of one equal row": (lambda x: x.std(1), [[3, 3], [1, 3]], [[0, 0], [-0.5, 0.5]]),
    "norm of one zero row": (lambda x: norm(x, axis=1), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
    "small norm with a zero": (lambda x: norm(x, 0.5), [0, 4], [0, 1]),
    "prod with a zero": (np.prod, [2, 0, 5], [0, 10, 0]),
    "prod with two zeros": (np.prod, [2, 0, 0], [0, 0, 0]),
    "cumprod with a zero": (np.cumprod, [2, 0, 5], [1, 12, 0]),
    "singular det": (det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "logsumexp of nothing possible": (te.logsumexp, [-inf, -inf], [0, 0]),
    "logsumexp with one such row": (
        lambda x: te.logsumexp(x, 1),
        [[-inf, -inf], [-inf, 0]],
        [[0, 0], [0, 1]],
    ),
    "logaddexp of nothing possible": (lambda x: np.logaddexp(x[0], x[1]), [-inf, -inf], [0, 0]),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("f", "at", "expected"), GRADIENTS.values(), ids=GRADIENTS)
def test_gradient(f, at, expected, dtype):
    x = te.tensor(at, requires_grad=True, dtype=dtype)
    f(x).sum().backward()
    assert_allclose(x.grad, np.array(expected, dtype), atol=20 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize(
    ("shape", "order"),
    [((2,), p) for p in (None, 0, 0.5, 1, 1.5, 2, 3, -1, -2, inf, -inf)]
    + [((2, 3), p) for p in ("fro", "nuc", 1, -1, 2, -2, inf, -inf)],
)
def test_every_norm_is_flat_at_zero(shape, order):
    with np.errstate(divide="ignore"):  # NumPy's own warning for a negative order
        value, gradient = te.value_and_grad(lambda x: norm(x, order))(np.zeros(shape))
    assert value == 0
    assert_array_equal(gradient, np.zeros(shape))


@pytest.mark.parametrize("a", [np.arange(1.0, 10).reshape(3, 3) / 7, np.ones((3, 3)), np.zeros((3, 3))])
def test_second_derivatives_of_a_singular_determinant(a):
    expected = te.hessian(lambda m: m[0] @ np.cross(m[1], m[2]))(a)
    assert_allclose(te.hessian(det)(a), expected, atol=1e-14)


def test_higher_derivatives_of_powers_at_zero():
    f, found = (lambda x: (x ** np.arange(4.0)).sum()), []
    for _ in range(5):
        f = te.grad(f)
        found.append(f(0.0))
    assert found == [1, 2, 6, 0, 0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("big", [1e3, 1e30])
def test_activations_of_large_inputs(big, dtype):
    x = np.array([-big, big], dtype)
    ramp = ([0, big], [0, 1])
    for f, (value, slope) in {
        te.sigmoid: ([0, 1], [0, 0]),
        te.tanh: ([-1, 1], [0, 0]),
        te.elu: ([-1, big], [0, 1]),
        **dict.fromkeys([te.softplus, te.gelu, te.silu, te.relu, lambda x: np.logaddexp(x, 0)], ramp),
        te.softmax: ([0, 1], [0, 0]),
        te.log_softmax: ([-2 * big, 0], [1, -1]),
        te.logsumexp: (big, [0, 1]),
    }.items():
        assert_allclose(f(te.tensor(x)).data, value, rtol=1e-6)
        assert_allclose(te.grad(lambda x, f=f: f(x).sum())(x), slope)
        assert_array_equal(te.hessian(lambda x, f=f: f(x).sum())(x), np.zeros((2, 2)))


def test_logsumexp_of_infinities_and_of_nothing():
    assert_array_equal(te.logsumexp([[-inf, -inf], [inf, 0], [nan, 0]], axis=1), [-inf, inf, nan])
    assert te.logsumexp(np.zeros(0)) == -inf


@pytest.mark.parametrize("x", [[0, 200], np.array([0, 200], np.uint8), (0.0, 200.0)])
def test_activations_take_lists_and_small_integers(x):
    for f in (te.relu, te.softplus, te.gelu, te.silu, te.elu, te.leaky_relu):
        assert f(x)[1] == 200
    assert_allclose(te.sigmoid(x), [0.5, 1])
    assert te.logsumexp(x) == 200


def test_activations_match_their_formulas():
    x = np.linspace(-12, 12, 25)
    assert_allclose(te.sigmoid(x), 1 / (1 + np.exp(-x)))
    assert_allclose(te.softplus(x), np.log1p(np.exp(x)))
    assert_allclose(te.silu(x), x / (1 + np.exp(-x)))
    assert_allclose(te.gelu(x), x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))), atol=1e-14)
    assert_allclose(te.elu(x, 2), np.where(x > 0, x, 2 * np.expm1(x)))
    assert_allclose(te.leaky_relu(x, 0.2), np.where(x > 0, x, 0.2 * x))
    assert_allclose(te.softmax(x), np.exp(x) / np.exp(x).sum())
    assert_allclose(te.log_softmax(x), x - np.log(np.exp(x).sum()))
    assert_allclose(te.logsumexp(x), np.log(np.exp(x).sum()))


@pytest.mark.parametrize(("z", "y", "slope"), [(30, 0, 1), (-30, 1, -1), (1000, 0, 1)])
def test_a_sigmoids_output_still_knows_its_input(z, y, slope):
    t = te.tensor(z, requires_grad=True, dtype=np.float32)
    loss = nn.binary_cross_entropy(te.sigmoid(t), y)
    loss.backward()
    assert (loss.item(), t.grad) == (abs(z), slope)
    with te.no_grad():
        assert nn.binary_cross_entropy(te.sigmoid(t), y).item() == abs(z)


def test_other_probabilities_have_their_logs_clamped():
    value, gradient = te.value_and_grad(nn.binary_cross_entropy)(np.array([1.0, 0.0]), [0, 1])
    assert value == 100
    assert np.isfinite(gradient).all()


def test_the_logistic_loss_is_smooth_at_zero():
    assert te.value_and_grad(nn.binary_cross_entropy_with_logits)(0.0, 0) == (pytest.approx(np.log(2)), 0.5)
    assert te.hessian(nn.binary_cross_entropy_with_logits)(0.0, 0) == 0.25


@pytest.mark.parametrize("loss", [nn.mse_loss, nn.binary_cross_entropy, nn.binary_cross_entropy_with_logits])
def test_a_column_of_predictions_pairs_with_a_vector_of_targets(loss):
    p, y = np.array([0.1, 0.5, 0.8]), np.array([0, 1, 1])
    assert loss(te.tensor(p[:, None]), y).item() == loss(te.tensor(p), y).item()
    with pytest.raises(ValueError, match=r"\(3, 1\).*\(1, 3\)"):
        loss(te.tensor(p[:, None]), y[None])


@pytest.mark.parametrize("label", [-2, 3])
def test_a_label_out_of_range_is_named(label):
    with pytest.raises(ValueError, match=f"label {label}"):
        nn.cross_entropy(te.tensor(np.zeros((2, 3))), [0, label])


def test_cross_entropy_refuses_a_softmax():
    with pytest.raises(ValueError, match="logits"):
        nn.cross_entropy(te.softmax(te.tensor(np.zeros((2, 3)))), [0, 1])


def test_interp_beside_an_infinite_sample():
    x, samples = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, np.nan]), ([0, 1, 2, 3], [-np.inf, 1, 3, np.inf])
    np.testing.assert_array_equal(np.interp(te.tensor(x), *samples).data, np.interp(x, *samples))
    assert te.grad(np.interp)(1.5, *samples) == 2
