"""The losses see a sigmoid or a softmax through whatever only moves its entries."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as te
from tinygrad_edu import nn

MOVES = {
    "reshape": lambda p: p.reshape(2, 1).T.squeeze(),
    "flatten": lambda p: p.flatten(),
    "index": lambda p: p[:, None][[0, 1], 0],
    "join": lambda p: np.concatenate([p[:1], np.stack([p[1]])]),
    "cast": lambda p: p.astype(np.float32).copy(),
}
moves = pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)


@moves
@pytest.mark.parametrize("wrap", [lambda f: f, te.jit], ids=["plain", "jit"])
def test_the_binary_cross_entropy_stays_exact(move, wrap):
    def f(z):
        return nn.binary_cross_entropy(move(te.sigmoid(z)), [0, 1])

    z = np.array([40.0, -1.0])
    value, gradient = wrap(te.value_and_grad(f))(z)
    assert_allclose([value, *gradient], [(40 + np.log1p(np.e)) / 2, 0.5, -0.5 / (1 + 1 / np.e)], 1e-6)
    assert_allclose(wrap(te.no_grad(lambda z: f(te.tensor(z))))(z).item(), value, 1e-6)


@moves
@pytest.mark.parametrize("block", [contextlib.nullcontext, te.no_grad])
def test_probabilities_are_refused_as_logits(move, block):
    z = te.tensor([1.0, 2.0], requires_grad=True)
    with block():
        with pytest.raises(ValueError, match="applies the softmax itself"):
            nn.cross_entropy(move(te.softmax(z)), 0)
        for squash in (te.sigmoid, te.softmax):
            with pytest.raises(ValueError, match="applies the sigmoid itself"):
                nn.binary_cross_entropy_with_logits(move(squash(z)), [0, 1])


def test_writes_to_either_side_are_respected():
    z = te.tensor([0.0, 0.0])
    p = te.sigmoid(z)
    view = p[:]
    z += 40
    assert nn.binary_cross_entropy(p, [0, 0]).item() == pytest.approx(np.log(2))
    p[:] = 0.75
    assert nn.binary_cross_entropy(view, [0, 0]).item() == pytest.approx(np.log(4))


def test_the_gradient_by_the_probabilities_themselves():
    p = te.sigmoid(te.tensor([0.0], requires_grad=True))
    assert te.grad(nn.binary_cross_entropy)(p, [0]).tolist() == [2]


def test_through_the_rows_of_a_scan():
    def f(z):
        return nn.binary_cross_entropy(te.scan(lambda c, x: (c, te.sigmoid(x)), 0.0, z)[1], np.zeros((2, 1)))

    value, gradient = te.value_and_grad(f)(np.full((2, 1), 50.0))
    assert (value, gradient.tolist()) == (50, [[0.5], [0.5]])
