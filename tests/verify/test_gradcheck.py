"""Verdicts at one point."""

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn, verify


def scaled(f, slope, factor):
    return te.Op("scaled", f, lambda g, out, x: factor * g * slope(x))


RIGHT = {
    "cube in float32": (lambda x: x**3, np.array([0.3, -1.7, 2.9], np.float32)),
    "relu": (te.relu, [0, 1]),
    "abs": (abs, [0, -1, 1e-9]),
    "abs at its kink alone": (abs, 0.0),
    "max with ties": (np.max, [5, 5, 1]),
    "steep log": (np.log, 2e-6),
    "a small term beside a large one": (lambda x: np.exp(x).sum(), [17, 0]),
    "partly outside the domain": (np.sqrt, [-1, 0, 4]),
    "hidden kink": (lambda x: te.relu(x) - te.relu(-x), [0, 1]),
    "cancellation": (lambda x: (x + 1e8) - 1e8, [0.3, 1e-9]),
    "rounds to a constant": (lambda x: np.log(1 + np.exp(x)), [-34, -40, -700]),
    "rounding in the chain rule": (lambda x: (np.exp(x) - 1) / x, [1e-6, 1e-8, 1]),
    "steep step": (lambda x: np.tanh(1e6 * x), [0, 1e-6, 1]),
    "fast wave": (lambda x: np.sin(x**2), [1e3, 1e6]),
    "jump": (lambda x: x - np.floor(x), [1, 1 + 1e-9, 1.5]),
    "flat": (lambda x: x**5, 0.0),
    "infinite input": (te.logsumexp, [-np.inf, 1, 2]),
    "a fine sawtooth beside a large output": (np.remainder, 1.0, [3e-9, -440000.0]),
    "ties beside a large entry": (np.sort, [0, 0, 0, 0, 1, -1, -5e4]),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_gradients_pass(name):
    assert all(verify.gradcheck(*RIGHT[name], rng=seed).compared for seed in range(3))


@pytest.mark.parametrize(
    ("f", "x"), [(np.sqrt, [-1, -2]), (np.log, [-1, -2]), (np.sin, []), (lambda x: x + 1e20, 1.0)]
)
def test_nothing_compared_is_no_pass(f, x):
    with pytest.raises(verify.Inconclusive):
        verify.gradcheck(f, x)


def test_a_tiny_gradient_that_is_doubled_fails():
    with pytest.raises(verify.GradientError, match="2 times"):
        verify.gradcheck(scaled(lambda x: 1e-8 * x, lambda x: 1e-8, 2), [1.0], rng=0)


@pytest.mark.parametrize(
    ("x", "size"),
    [
        (1e-12, 1e-30),
        (1e-12, 1e30),
        (1e-5, 1),
        (0.7, 1e-30),
        (14.2, 1e30),
        (1e5, 1),
        (1e12, 1e-30),
        (1e12, 1e30),
    ],
)
@pytest.mark.parametrize(("f", "slope"), [(np.log, np.reciprocal), (lambda x: x**3, lambda x: 3 * x**2)])
def test_a_hundredth_of_a_percent_is_caught_at_any_scale(f, slope, size, x):
    assert verify.gradcheck(scaled(lambda x: size * f(x), slope, size), x, rng=0).compared == 1
    with pytest.raises(verify.GradientError, match=r"1\.0001 times"):
        verify.gradcheck(scaled(lambda x: size * f(x), slope, 1.0001 * size), x, rng=0)


def test_the_error_names_the_input_the_entry_and_both_values():
    wrong = te.Op("wrong", np.square, lambda g, out, x: 2 * g * np.minimum(x, 3))
    with pytest.raises(verify.GradientError) as caught:
        verify.gradcheck(lambda a, b: a + wrong(b), 1.0, [[1, 2.0], [4, 3]], upstream=np.ones((2, 2)))
    assert "input 1, b[1, 0] = 4" in str(caught.value)
    assert "expected 8 " in str(caught.value) and "actual   6\n" in str(caught.value)
    assert caught.value.inputs[1].tolist() == [[1, 2], [4, 3]]


def test_a_second_derivative_is_checked_on_request():
    cube = te.Op("cube", lambda x: x**3, lambda g, out, x: 3 * g * x * getattr(x, "detach", x.copy)())
    assert verify.gradcheck(cube, [1.0, 2.0], rng=0).compared == 2
    with pytest.raises(verify.GradientError, match="order 2") as caught:
        verify.gradcheck(cube, [1.0, 2.0], order=2, rng=0)
    assert len(caught.value.inputs) == 1


def test_containers_indices_options_and_several_outputs():
    def f(weights, index, axis):
        return np.split((weights["w"] @ weights["rest"][0])[index].sum(axis), 2)

    weights = {"w": np.eye(2), "rest": [te.tensor(np.ones((2, 4)))]}
    assert verify.gradcheck(f, weights, [0, 0, 1], (0,), rng=0).compared == 4 + 8


def test_whole_numbers_are_differentiated_unless_they_are_indices():
    assert verify.gradcheck(np.multiply, [1, 2], 3, rng=0).compared == 3
    assert verify.gradcheck(np.take, np.array([1, 2, 3]), [0, 0], 0, rng=0).compared == 3
    assert verify.gradcheck(np.multiply, [1.0, 2.0], np.array([3, 4]), rng=0).compared == 2


def test_a_large_model_is_checked_by_directions_and_left_alone():
    rng = np.random.default_rng(0)
    x, y = rng.random((8, 784)), rng.integers(10, size=8)
    layers = (
        nn.Linear(784, 128, rng=0),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Dropout(rng=0),
        nn.Linear(128, 10, rng=0),
    )
    model, calls = nn.Sequential(*layers), []
    before = model.state_dict()

    def loss(model):
        calls.append(len(model.parameters()))
        return nn.cross_entropy(model(x), y)

    assert verify.gradcheck(loss, model, rng=0).compared > 40
    assert len(calls) < 2000 and set(calls) == {6}
    np.testing.assert_equal(model.state_dict(), before)
    assert all(p.grad is None and p.dtype == np.float32 for p in model.parameters())


def test_a_fault_in_a_model_names_the_parameter():
    model = nn.MLP([50, 30, 2], scaled(np.tanh, lambda x: 1 - np.tanh(x) ** 2, 1.0001), rng=0)
    with pytest.raises(verify.GradientError, match=r"net\.0\.weight\[\d+, \d+\](.|\n)*1\.0001 times"):
        verify.gradcheck(lambda net: net.loss(np.full((1, 50), 0.5), [1]), model, rng=0)


def test_one_wrong_entry_among_thousands_is_found():
    op = te.Op("op", np.sin, lambda g, out, x: g * np.cos(x) * (np.arange(x.size) != 3133))
    with pytest.raises(verify.GradientError, match=r"x\[3133\]"):
        verify.gradcheck(op, np.linspace(-1, 1, 5000), rng=0)


def test_a_function_that_ignores_its_arguments_is_no_pass():
    model = nn.MLP([2, 2], rng=0)
    with pytest.raises(verify.Inconclusive, match="original tensors"):
        verify.gradcheck(lambda *parameters: model.loss([[1, 2]], [0]), *model.parameters())


def test_a_random_function_is_inconclusive():
    rng = np.random.default_rng(0)
    with pytest.raises(verify.Inconclusive, match="two different results"):
        verify.gradcheck(lambda x: x * rng.random(), 1.0)


def test_it_works_under_no_grad():
    with te.no_grad():
        assert verify.gradcheck(np.sin, [1.0, 2.0], order=2, rng=0).compared == 2 + 4
