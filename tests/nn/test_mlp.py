import numpy as np
import pytest

import tinygrad_edu as te
from tests.train.models import blobs, mlp
from tinygrad_edu import nn, optim

X, Y = blobs()


def test_the_worked_example():
    model = nn.MLP.from_matrices([[[0, 2, -1], [-1, 1, 1]], [[0, 1, 1]]], "sigmoid", "binary")
    loss = model.loss([[1, 2]], [0])
    loss.backward()
    assert loss.dtype == np.float64 and loss.item() == pytest.approx(1.605043, abs=1e-6)
    np.testing.assert_allclose(model.gradient_matrices()[1], [[0.799119, 0.399559, 0.703862]], atol=1e-6)
    optim.SGD(model.parameters(), 1).step()
    np.testing.assert_allclose(model.matrices()[0][0], [-0.199780, 1.800220, -1.399559], atol=1e-6)
    assert model.predict([1, 2]) == pytest.approx([0.396989], abs=1e-6)


def test_activations_by_name_function_or_layer():
    model = nn.MLP([2, 3, 3, 3, 3, 1], ["identity", te.tanh, np.sin, nn.ELU(2)], "regression", float, rng=0)
    a = X[:, :2]
    for W, g in zip(
        model.matrices(), [np.positive, np.tanh, np.sin, lambda z: np.where(z > 0, z, 2 * np.expm1(z))]
    ):
        a = g(a @ W[:, 1:].T)
    np.testing.assert_allclose(model.predict(X[:, :2]), a @ model.matrices()[-1][:, 1:].T)
    assert model.activations[:2] == ["identity", "tanh"]


def test_starting_weights_suit_the_activation():
    model = nn.MLP([100, 400, 100, 400], ["relu", "tanh"], rng=0)
    variances = [layer.weight.data.var() for layer in model.linears]
    assert variances == pytest.approx([2 / 100, 2 / 500, 2 / 500], rel=0.03)


@pytest.mark.parametrize("rows", [0, 1, 20_000])
def test_predict_gives_probabilities_for_any_number_of_rows(rows):
    model, x = mlp(), blobs(rows)[0]
    predictions = model.predict(x)
    assert type(predictions) is np.ndarray and model.training
    np.testing.assert_allclose(predictions, te.softmax(model(x)).data)


def test_the_penalty_leaves_out_biases_unless_asked():
    model = nn.MLP.from_matrices([[[3, -2]]], task="regression")
    assert model.loss([[0]], [3], l1=1, l2=10).item() == 2 + 40
    assert model.loss([[0]], [3], l1=1, l2=10, penalize_bias=True).item() == 5 + 130


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.MLP([2]), "at least"),
        (lambda: nn.MLP([2, 1], "rleu"), "unknown activation"),
        (lambda: nn.MLP([2, 1], task="ranking"), "unknown task"),
        (lambda: nn.MLP([2, 2, 1], ["relu"] * 2), "1 hidden layers, but 2"),
        (lambda: nn.MLP([4, 1]).loss(X, Y * 0), "task='binary'"),
        (lambda: nn.MLP.from_matrices([np.ones((2, 3)), np.ones((1, 2))]), "do not form a network"),
        (lambda: mlp().gradient_matrices(), "no gradient yet"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        call()
