"""Small networks for the tests of the pictures, with what the δ formulas give for them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tinygrad_edu import delta, nn


class Case(NamedTuple):
    model: nn.MLP
    x: np.ndarray
    y: np.ndarray
    exact: delta.Backprop


def case(sizes, activation, task, examples=1):
    rng = np.random.default_rng(0)
    Ws = [rng.normal(size=(n_out, n_in + 1)) / n_in**0.5 for n_in, n_out in pairwise(sizes)]
    x, shape = rng.normal(size=(examples, sizes[0])), (examples, sizes[-1])
    y = {
        "regression": rng.normal(size=shape),
        "binary": rng.integers(2, size=shape),
        "multiclass": rng.integers(sizes[-1], size=examples),
    }[task]
    Y = np.eye(sizes[-1])[y] if task == "multiclass" else y
    return Case(
        nn.MLP.from_matrices(Ws, activation, task), x, y, delta.backprop(Ws, x.T, Y.T, activation, task)
    )


def worked_example():
    """The model, x and y of the standard 2-2-1 example."""
    return nn.MLP.from_matrices([[[0, 2, -1], [-1, 1, 1]], [[0, 1, 1]]], "sigmoid", "binary"), [1, 2], 0


CASES = {
    "2-2-1": ([2, 2, 1], "sigmoid", "binary"),
    "3-3-1": ([3, 3, 1], "sigmoid", "regression"),
    "3-4-2": ([3, 4, 2], "tanh", "multiclass"),
    "no hidden layer": ([1, 1], "relu", "binary", 3),
    "batch, regression": ([2, 3, 2, 2], ["relu", "identity"], "regression", 3),
    "batch, binary": ([2, 1, 3, 2], ["softplus", "leaky_relu"], "binary", 2),
    "batch, multiclass": ([4, 6, 3], "gelu", "multiclass", 4),
}


def assert_untouched(model, draw):
    """`draw()` changes none of the model's weights, gradients or modes."""
    for p in model.parameters()[:2]:
        p.grad = np.full(p.shape, 7.0)
    before = model.state_dict()
    draw()
    np.testing.assert_equal(model.state_dict(), before)
    assert all(np.all(p.grad == 7) for p in model.parameters()[:2])
    assert all(p.grad is None for p in model.parameters()[2:])
    assert model.training
