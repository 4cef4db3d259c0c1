"""`predict` runs the built-in layers on plain arrays, and still gives what calling the model gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_edu as te
from tinygrad_edu import nn

X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


class Shifted(nn.ReLU):
    def __call__(self, x):
        return super().__call__(x) + 1


def patched():
    layer = nn.Linear(4, 4, rng=1)
    layer.forward = lambda x: -x
    return layer


@pytest.mark.parametrize(
    "middle",
    [
        nn.Tanh(), nn.LeakyReLU(0.3), nn.Dropout(), nn.Linear(4, 4, False, np.float64, 1), Doubled(4, 4, rng=1),
        Shifted(), patched(), lambda h: h.relu(), nn.Sequential(nn.ReLU(), lambda h: h.tanh()), nn.Sequential(),
    ],
)  # fmt: skip
def test_any_layer_among_the_built_in_ones(middle):
    model = nn.Sequential(nn.Linear(3, 4, rng=0), middle, lambda h: h.sigmoid(), nn.Linear(4, 2, rng=2))
    with te.no_grad(), model.evaluating():
        assert_array_equal(model.predict(X), model(X).numpy(), strict=True)


def test_a_patched_class_is_obeyed(monkeypatch):
    monkeypatch.setattr(nn.Linear, "forward", lambda self, x: te.tensor(x) * 3)
    assert_array_equal(nn.Sequential(nn.Linear(3, 4)).predict(X), 3 * X)
