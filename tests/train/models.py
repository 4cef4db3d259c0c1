"""Small models and data sets that the training tests share."""

import gc
import tracemalloc

import numpy as np

from tinygrad_edu import nn


def blobs(rows=50, features=4, classes=3):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    return rng.normal(size=(rows, features)) + 2 * np.eye(classes, features)[y], y


def mlp(dtype=np.float64, rng=1):
    return nn.MLP([4, 8, 3], "tanh", dtype=dtype, rng=rng)


def noisy_network(rng=1, dtype=np.float64):
    """It has running statistics and a random generator, as well as weights."""
    rng = np.random.default_rng(rng)
    return nn.Sequential(
        nn.Linear(4, 8, dtype=dtype, rng=rng),
        nn.BatchNorm1d(8, dtype=dtype),
        nn.ReLU(),
        nn.Dropout(0.25, rng=rng),
        nn.Linear(8, 3, dtype=dtype, rng=rng),
    )


class Tagger(nn.Module):
    """An embedding, a skip connection and dropout, written as a user would."""

    def __init__(self, dtype=np.float64):
        self.embedding = nn.Embedding(10, 6, dtype=dtype, rng=0)
        self.blocks = [nn.Linear(6, 6, dtype=dtype, rng=i) for i in (1, 2)]
        self.dropout = nn.Dropout(0.1, rng=3)
        self.head = nn.Linear(6, 2, dtype=dtype, rng=4)

    def forward(self, tokens):
        h = self.embedding(tokens).mean(axis=1)
        for block in self.blocks:
            h = h + self.dropout(block(h).relu())
        return self.head(h)


def tokens(rows=96):
    x = np.random.default_rng(0).integers(10, size=(rows, 3))
    return x, (x.sum(axis=1) > 13).astype(int)


def assert_same_state(a, b, atol=0.0):
    a, b = (s if isinstance(s, dict) else s.state_dict() for s in (a, b))
    assert a.keys() == b.keys()
    for name in a:
        assert np.isfinite(a[name]).all(), name
        np.testing.assert_allclose(a[name], b[name], rtol=0, atol=atol, err_msg=name)


def peak_bytes(run):
    gc.collect()
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
