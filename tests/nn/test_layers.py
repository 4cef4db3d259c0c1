import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn, verify

X = np.random.default_rng(0).normal(3, 2, size=(5, 4, 4))
LAYERS = {
    "Linear": lambda dtype: nn.Linear(4, 3, dtype=dtype, rng=0),
    "LayerNorm": lambda dtype: nn.LayerNorm(4, dtype=dtype),
    "BatchNorm1d": lambda dtype: nn.BatchNorm1d(4, dtype=dtype),
    "BatchNorm1d, evaluating": lambda dtype: nn.BatchNorm1d(4, dtype=dtype).eval(),
    "Dropout": lambda dtype: nn.Dropout(0.3, rng=0),
    "Softmax": lambda dtype: nn.Softmax(),
    "LogSoftmax": lambda dtype: nn.LogSoftmax(),
} | {name: lambda dtype, layer=layer: layer() for name, layer in nn.activations.ACTIVATIONS.items()}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("x", [X[0], X[:2]], ids=["2-d", "3-d"])
def test_gradients_are_right_and_float32_stays_float32(name, x):
    verify.gradcheck(lambda t: LAYERS[name](np.float64)(t), x - 3)
    t = te.tensor(x, requires_grad=True, dtype=np.float32)
    assert LAYERS[name](np.float32)(t).dtype == np.float32


def test_linear_casts_constants_and_names_a_wrong_width():
    layer = nn.Linear(4, 3, rng=0)
    assert layer(X).dtype == layer(te.tensor(X)).dtype == np.float32
    np.testing.assert_allclose(layer(X).data, X @ layer.weight.data.T + layer.bias.data, atol=1e-5)
    with pytest.raises(ValueError, match=r"takes 4 features.*\(2, 3\)"):
        layer(np.ones((2, 3)))


def test_dropout_keeps_the_mean_and_draws_afresh():
    layer, x = nn.Dropout(0.2, rng=0), np.ones(100_000)
    first = layer(x).data
    assert set(first) == {0, 1.25} and first.mean() == pytest.approx(1, abs=0.01)
    assert (layer(x).data != first).any() and (nn.Dropout(0.2, rng=0)(x).data == first).all()
    assert (layer.eval()(x).data == 1).all() and not nn.Dropout(1)(x).data.any()


def test_an_embedding_sums_the_gradients_of_a_repeated_index():
    layer = nn.Embedding(3, 2, rng=0)
    out = layer([[1, 1], [1.0, 0]])
    out.sum().backward()
    np.testing.assert_array_equal(out.data[1], layer.weight.data[[1, 0]])
    np.testing.assert_array_equal(layer.weight.grad, [[1, 1], [3, 3], [0, 0]])


@pytest.mark.parametrize("index", [-1, 3, 0.5, np.nan])
def test_an_embedding_refuses_a_bad_index(index):
    with pytest.raises(ValueError, match=f"index {index}"):
        nn.Embedding(3, 2)([0, index])


def test_layer_norm_over_several_axes():
    expected = (X - X.mean((1, 2), keepdims=True)) / np.sqrt(X.var((1, 2), keepdims=True) + 1e-5)
    np.testing.assert_allclose(nn.LayerNorm((4, 4), dtype=float)(X).data, expected)


@pytest.mark.parametrize(("momentum", "weights"), [(0.1, [0.81, 0.09, 0.1]), (None, [0, 0.5, 0.5])])
def test_batch_norm_keeps_running_statistics(momentum, weights):
    layer = nn.BatchNorm1d(4, momentum=momentum, dtype=float)
    for x in X[:2]:
        np.testing.assert_allclose(layer(x).data, (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5))
    mean = np.dot(weights, [np.zeros(4), *X[:2].mean(1)])
    variance = np.dot(weights, [np.ones(4), *X[:2].var(1, ddof=1)])
    np.testing.assert_allclose(layer.eval()(X[2, :1]).data, (X[2, :1] - mean) / np.sqrt(variance + 1e-5))
    with pytest.raises(ValueError, match="at least 2 examples"):
        layer.train()(X[2, :1])
    assert layer.num_batches_tracked.item() == 2


@pytest.mark.parametrize(
    ("name", "variance"),
    [
        ("glorot_uniform", 2 / 500),
        ("glorot_normal", 2 / 500),
        ("he_uniform", 2 / 200),
        ("he_normal", 2 / 200),
    ],
)
def test_starting_weights_have_the_stated_variance(name, variance):
    weights = getattr(nn.init, name)((300, 200), rng=0)
    assert weights.shape == (300, 200) and np.mean(weights**2) == pytest.approx(variance, rel=0.02)


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.Linear(0, 1),
        lambda: nn.Linear(1, 1, dtype=int),
        lambda: nn.Dropout(1.5),
        lambda: nn.Sequential([nn.ReLU()]),
        lambda: nn.Sequential(nn.ReLU),
        lambda: nn.LayerNorm(3)(X),
        lambda: nn.BatchNorm1d(3)(X),
    ],
)
def test_mistakes_are_refused(build):
    with pytest.raises((ValueError, TypeError), match=r"must|takes|needs"):
        build()
