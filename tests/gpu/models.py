"""Models, data and training steps that the GPU tests share."""

import numpy as np
from numpy.testing import assert_allclose

import tinygrad_edu as te
from tinygrad_edu import nn, optim

OPTIMIZERS = {
    "sgd": lambda params: optim.SGD(params, 0.1),
    "nesterov": lambda params: optim.SGD(params, 0.1, momentum=0.9, nesterov=True, weight_decay=0.01),
    "adam": lambda params: optim.Adam(params, 0.01, weight_decay=0.01),
    "adamw": lambda params: optim.AdamW(params, 0.01),
    "rmsprop": lambda params: optim.RMSprop(params, 0.01, momentum=0.5),
}


def cuda(array, **settings):
    """A leaf on the GPU."""
    return te.tensor(te.tensor(array).to("cuda").data, **settings)


class Tagger(nn.Module):
    """One of every kind of layer. It takes rows of 3 word numbers under 7, and tells 3 classes apart."""

    def __init__(self, dropout=0.0):
        self.words = nn.Embedding(7, 2, np.float64, rng=0)
        self.layers = nn.Sequential(
            nn.Linear(6, 5, bias=False, dtype=np.float64, rng=1),
            nn.BatchNorm1d(5, dtype=np.float64),
            nn.GELU(),
            nn.Dropout(dropout, rng=2),
            nn.LayerNorm(5, dtype=np.float64),
            nn.Linear(5, 3, dtype=np.float64, rng=3),
        )

    def forward(self, x):
        return self.layers(self.words(x).reshape(-1, 6))

    def loss(self, x, y):
        return nn.cross_entropy(self(x), y)


def words(n=16):
    rng = np.random.default_rng(0)
    return rng.integers(7, size=(n, 3)), rng.integers(3, size=n)


def mlp(task="multiclass", dtype=np.float64):
    return nn.MLP([2, 6, 3 if task == "multiclass" else 1], task=task, dtype=dtype, rng=0)


def points(task="multiclass", n=24):
    x = np.random.default_rng(0).standard_normal((n, 2))
    return x, {"multiclass": (x > 0).sum(1), "binary": x[:, 0] > 0, "regression": x.sum(1)}[task]


def training_step(model, optimizer):
    def step(x, y):
        optimizer.zero_grad()
        loss = model.loss(x, y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def assert_same_state(a, b, tolerance=1e-9):
    """Of two models, or two optimizers. Sums on a GPU are added in another order, and so round differently."""
    a, b = a.state_dict(), b.state_dict()
    assert a.keys() == b.keys()
    for name in a:
        assert_allclose(a[name], b[name], rtol=tolerance, atol=tolerance / 100, err_msg=name, strict=True)
