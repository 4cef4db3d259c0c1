"""A file is refused by a model that computes something else, although its arrays would fit."""

import functools

import numpy as np
import pytest

import tinygrad_edu as te
from tests.checkpoint.helpers import X, assert_refused
from tinygrad_edu import nn


def square(x):
    return x * x


def cube(x):
    return x**3


class Scale(nn.Module):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, x):
        return self.factor * x


class Block(nn.Module):
    def __init__(self, activation, seed=0):
        self.linear, self.activation = nn.Linear(4, 3, rng=seed), activation

    def forward(self, x):
        return self.activation(self.linear(x))


def ending_in(layers, seed=0):
    return nn.Sequential(nn.Linear(4, 3, rng=seed), *layers)


POWER = te.Op("power", lambda x, n=2: x**n, lambda g, out, x, n=2: g * n * x ** (n - 1))
# The endings in one row compute the same function, and no two rows do.
ENDINGS = {
    "none": [[], [nn.Identity()], [nn.Dropout(0.1)], [nn.Dropout(0.5)], [nn.Sequential()]],
    "relu": [[nn.ReLU()], [te.relu], [te.Tensor.relu], [nn.Activation(te.relu)], [nn.ReLU(), nn.Dropout()]],
    "tanh": [[nn.Tanh()], [np.tanh], [te.Tensor.tanh], [te.jit(te.tanh)]],
    "tanh twice": [[nn.Tanh(), nn.Tanh()], [nn.Tanh()] * 2],
    "leaky": [[nn.LeakyReLU()], [te.leaky_relu]],
    "leaky 0.5": [
        [nn.LeakyReLU(0.5)],
        [nn.LeakyReLU(np.float32(0.5))],
        [functools.partial(te.leaky_relu, negative_slope=0.5)],
    ],
    "elu": [[nn.ELU()], [nn.ELU(1)]],
    "elu 2": [[nn.ELU(2.0)]],
    "softmax": [[nn.Softmax()], [te.softmax]],
    "softmax 0": [[nn.Softmax(0)]],
    "log softmax": [[nn.LogSoftmax()]],
    "square": [[square], [nn.Activation(square)]],
    "cube": [[cube]],
    "op": [[POWER], [nn.Activation(POWER, n=2)]],
    "op 4": [[nn.Activation(POWER, n=4)]],
    "scale 2": [[Scale(2)]],
    "scale 3": [[Scale(3)]],
    "norm": [[nn.LayerNorm(3, elementwise_affine=False)]],
    "norm eps": [[nn.LayerNorm(3, eps=0.1, elementwise_affine=False)]],
}


@pytest.mark.parametrize("row", ENDINGS)
def test_a_file_loads_into_just_the_models_that_end_the_same_way(row, path):
    for ending in ENDINGS[row]:
        te.save(path, saved := ending_in(ending))
        for other_row, others in ENDINGS.items():
            for model in (ending_in(other, seed=1) for other in others):
                if other_row == row:
                    te.load(path, model)
                    np.testing.assert_array_equal(model.eval()(X).data, saved.eval()(X).data)
                else:
                    assert_refused(path, "layer [12] is .* in the file, but .* here", model)


@pytest.mark.parametrize(
    ("saved", "here", "message"),
    [
        (
            nn.LeakyReLU(0.5),
            nn.LeakyReLU(),
            "negative_slope of layer activation is 0.5 in the file, but 0.01",
        ),
        (te.relu, te.tanh, "layer activation is relu in the file, but tanh"),
        (nn.Sigmoid(), nn.Identity(), "layer activation is sigmoid in the file, but absent"),
        (
            nn.BatchNorm1d(3),
            nn.BatchNorm1d(3, eps=0.1),
            "eps of layer activation is 1e-05 in the file, but 0.1",
        ),
        (nn.Linear(3, 3, bias=False), nn.Embedding(3, 3), "is Linear in the file, but Embedding"),
    ],
)
def test_layers_in_a_class_of_your_own_are_compared(saved, here, message, path):
    te.save(path, Block(saved))
    assert_refused(path, message, Block(here))


def test_what_changes_no_prediction_may_differ(path):
    class Renamed(Block):
        pass

    saved, model = Block(nn.BatchNorm1d(3)), Renamed(nn.BatchNorm1d(3, momentum=0.5), seed=1)
    saved.criterion, saved.report, model.criterion = nn.mse_loss, print, nn.cross_entropy
    te.save(path, saved)
    te.load(path, model)
    np.testing.assert_array_equal(model(X).data, saved(X).data)


@pytest.mark.parametrize(
    "option", [float("nan"), float("inf"), (1, (2, 3)), np.ones(2), np.int8(3), {1}, "é"]
)
def test_an_option_of_any_type_fits_itself(option, path):
    saved, model = (Block(nn.Activation(lambda x, k: x, k=option), seed) for seed in (0, 1))
    te.save(path, saved)
    te.load(path, model)
    np.testing.assert_array_equal(model(X).data, saved(X).data)
