"""Ordinary NumPy and Python, as people write them, with array arguments, a float argument and captured state."""

import copy
import functools
import math
import operator

import numpy as np
import pytest
import scipy.special

import tinygrad_edu as te
from tests.compiler.harness import batch, mlp, play
from tinygrad_edu import nn

model, W = mlp(), np.zeros((3, 2))

COMPILED = [
    lambda x, y, k: te.tensor([x[0, 0], k]),
    lambda x, y, k: (np.c_[np.ones(len(x)), x], np.r_[x[0], k], np.column_stack([x, y])),
    lambda x, y, k: (np.diag([1.0, 2])[y], np.tri(3) @ W, np.arange(5)[y], np.bincount(y, minlength=2)),
    lambda x, y, k: (np.mean([x[0, 0], k]), np.sum([x, x], axis=0), np.max([x.max().item(), 1.0])),
    lambda x, y, k: (np.full(3, k), np.full_like(x, k), np.array([k, k]), np.asarray(k), np.clip(x, -k, k)),
    lambda x, y, k: (np.linalg.svd(x).S, np.median(x), np.histogram(x, 3), np.allclose(x, 0), np.fft.rfft(y)),
    lambda x, y, k: (x[np.argsort(x[:, 0])[:3]], np.einsum("ij,jk", x, W), scipy.special.expit(x)),
    lambda x, y, k: (x.ravel("F"), x.copy("F"), x.view(np.int64), copy.deepcopy(x), x.real, x.nbytes),
    lambda x, y, k: (np.isscalar(k), isinstance(k, float), hasattr(k, "shape"), type(x[0, 0]) is np.float64),
    lambda x, y, k: (y == None, k == None, k == "auto", x.dtype == np.float64),  # noqa: E711
    lambda x, y, k: (abs(k), k % 1, int(k), k.is_integer(), math.floor(k), np.sqrt(k) * x.astype("f")),
    lambda x, y, k: (np.divide(1, x, out=np.zeros_like(x), where=x > 0), np.multiply.outer(y, y)),
    lambda x, y, k: (functools.reduce(operator.add, x), [a * b for a, b in zip(x, y)]),
    lambda x, y, k: (np.random.default_rng(0).normal(size=3) * x, np.asarray(model(x).detach())),
    lambda x, y, k: (model.state_dict(), copy.deepcopy(model)(x), model[:2](x), model.loss(x, y, l2=k)),
    lambda x, y, k: nn.cross_entropy(model(x), np.eye(2)[y] * (1 - k / 10) + k / 20),
    lambda x, y, k: (te.jacobian(lambda v: np.tanh(v @ W))(x[0]), te.grad(te.grad(np.tanh))(k)),
]
PLAIN = [
    lambda x, y, k: scipy.special.softmax(x, axis=1),
    lambda x, y, k: np.vectorize(abs)(x),
    lambda x, y, k: list(map(float, x[0])),
    lambda x, y, k: x.tobytes(),
    lambda x, y, k: f"{x.sum():.2f}",
    lambda x, y, k: np.add(np.hanning(3), x[0], out=np.hanning(3)),
]


def three_calls(function):
    def scenario(jit):
        f = jit(function)
        for W[0, 0] in range(3):
            yield f(*batch(seed=int(W[0, 0])), W[0, 0].item() + 0.5)

    return play(scenario)


@pytest.mark.parametrize("function", COMPILED)
def test_it_compiles_once(function):
    log = three_calls(function)
    assert (log.traces, log.compiled, log.warnings) == (1, 3, [])


@pytest.mark.parametrize("function", PLAIN)
def test_what_tracers_cannot_follow_runs_plain_and_says_so_once(function):
    (warning,) = three_calls(function).warnings
    assert "uncompiled" in warning
