"""detect_anomaly names the op, and the user's line, where a NaN or inf began."""

import numpy as np
import pytest

import tinygrad_edu as te


def in_the_value(x):
    y = np.log(x - 1)  # here
    return np.tanh(y * 2).sum()


def in_the_gradient(x):
    y = np.sqrt(x * 1)  # here
    return (y + 1).sum()


def in_a_constant(x):
    y = x * [1, np.nan]  # here
    return np.exp(y).sum()


def after_a_harmless_one(x):
    y = np.where(x > 0, np.log(x), 0)
    z = np.exp(y + 1000)  # here
    return z.sum()


def in_a_composed_function(x):
    return np.var(x, ddof=2)  # here


def backward(f):
    return lambda x: f(te.tensor(x, requires_grad=True)).backward()


@pytest.mark.parametrize("run", [backward, te.grad])
@pytest.mark.parametrize(
    ("f", "culprit"),
    [
        (in_the_value, "the loss. It began in log"),
        (in_the_gradient, "the gradient of sqrt"),
        (in_a_constant, "a constant given to multiply"),
        (after_a_harmless_one, "began in exp"),
        (in_a_composed_function, "began in divide"),
    ],
)
def test_the_origin_is_named(f, culprit, run):
    with (
        te.detect_anomaly(),
        pytest.raises(FloatingPointError, match=rf"{culprit}, at .*test_anomaly.py:\d+: .*# here"),
    ):
        run(f)(np.array([0.0, 2.0]))


def test_a_bad_input_is_named_and_no_gradient_is_stored():
    x = te.tensor([np.nan], requires_grad=True, name="x")
    with te.detect_anomaly(), pytest.raises(FloatingPointError, match="the input 'x'"):
        (x * 2).sum().backward()
    assert x.grad is None


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: np.where(x > 0, np.log(x), 0).sum(), [0, 0.5]),
        (lambda x: te.logsumexp(np.where(x > 0, x, -np.inf)), [0, 1]),
        (lambda x: (np.log(x), x.sum())[1], [1, 1]),
    ],
)
def test_what_reaches_nothing_is_no_anomaly(f, expected):
    with te.detect_anomaly():
        assert te.grad(f)(np.array([0.0, 2.0])).tolist() == expected


def test_nothing_is_raised_outside_the_block():
    assert np.isnan(te.grad(lambda x: x * np.nan)(1.0))
