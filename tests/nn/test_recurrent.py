import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as te
from tinygrad_edu import nn

X = np.random.default_rng(0).standard_normal((5, 2, 3))


def rnn_step(a, b, h, c):
    return np.tanh(a + b), c


def gru_step(a, b, h, c):
    r, z, _ = np.split(te.sigmoid(a + b), 3, -1)
    return (1 - z) * np.tanh(a[:, 8:] + r * b[:, 8:]) + z * h, c


def lstm_step(a, b, h, c):
    i, f, g, o = np.split(a + b, 4, -1)
    c = te.sigmoid(f) * c + te.sigmoid(i) * np.tanh(g)
    return te.sigmoid(o) * np.tanh(c), c


@pytest.mark.parametrize(("kind", "step"), [(nn.RNN, rnn_step), (nn.GRU, gru_step), (nn.LSTM, lstm_step)])
def test_both_directions_follow_the_textbook_equations(kind, step):
    layer = kind(3, 4, bidirectional=True, dtype=float, rng=0)
    weights, output = layer.state_dict(), layer(X)[0].data
    for suffix, times, columns in (("", range(5), slice(4)), ("_reverse", range(5)[::-1], slice(4, 8))):
        h = c = np.zeros((2, 4))
        for t in times:
            a = X[t] @ weights[f"weight_ih_l0{suffix}"].T + weights[f"bias_ih_l0{suffix}"]
            h, c = step(a, h @ weights[f"weight_hh_l0{suffix}"].T + weights[f"bias_hh_l0{suffix}"], h, c)
            assert_allclose(output[t, :, columns], h, atol=1e-12)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_sequence_can_be_fed_in_parts_or_alone_or_batch_first(kind):
    layer, swapped = (kind(3, 4, 2, batch_first=first, dtype=float, rng=0) for first in (False, True))
    whole, (_, state) = layer(X)[0].data, layer(X[:2])
    assert_allclose(layer(X[2:], state)[0].data, whole[2:], atol=1e-12)
    assert_allclose(swapped(X[:, 1])[0].data, whole[:, 1], atol=1e-12)
    assert_allclose(swapped(X.swapaxes(0, 1))[0].data, whole.swapaxes(0, 1), atol=1e-12)


def test_dropout_acts_between_layers_and_only_in_training():
    quiet, noisy = (nn.GRU(3, 4, 2, dropout=p, rng=0) for p in (0, 0.5))
    expected, found = quiet(X)[1].data, noisy(X)[1].data
    assert (found[0] == expected[0]).all() and (found[1] != expected[1]).all()
    assert (noisy.predict(X)[1] == expected).all()


def test_predict_does_not_cut_a_long_sequence_into_blocks():
    model, x = nn.Sequential(nn.RNN(1, 2, rng=0), lambda result: result[0]), np.ones((2100, 1, 1))
    assert_allclose(model.predict(x)[2048], model.predict(x[:50])[-1], atol=1e-6)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: nn.GRU(2, 4)(X), r"\(steps, examples, 2\), not \(5, 2, 3\).*np.moveaxis"),
        (lambda: nn.GRU(1, 4, batch_first=True)(X[0]), r"\(examples, steps, 1\).*x\[..., None\]"),
        (lambda: nn.GRU(7, 4)(X[0]), "Embedding"),
        (lambda: nn.GRU(3, 4)(X, np.zeros((2, 4))), r"one array of shape \(1, 2, 4\), not \(2, 4\)"),
        (lambda: nn.LSTM(3, 4)(X, np.zeros((1, 2, 4))), r"a pair \(h, c\)"),
        (lambda: nn.RNN(3, 4, nonlinearity="gelu"), "'tanh' or 'relu'"),
        (lambda: nn.Sequential(nn.LSTM(3, 4), nn.Linear(4, 1))(X), r"lambda result: result\[0\]"),
        (lambda: nn.RNN(3, 4, 0), "at least 1"),
    ],
)
def test_mistakes_are_named(use, message):
    with pytest.raises((ValueError, TypeError), match=message):
        use()
