"""A NaN or inf that is discarded stays out of the gradient. One that is used does not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tinygrad_edu import nn

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's own, from the forward pass

# Each is sqrt(x) for the positive entry, and discards the other.
GUARDED = {
    "first choice": lambda x: np.where(x > 0, np.sqrt(x), 0),
    "second choice": lambda x: np.where(x <= 0, 0, x**0.5),
    "a chain": lambda x: np.where(x > 0, np.exp(np.log(x) / 2), 0),
    "a quotient": lambda x: np.where(x > 0, x / np.sqrt(x), 0),
    "nested": lambda x: np.where(x > 0, np.where(x < 9, np.sqrt(x), np.log(-x)), 0),
    "used twice": lambda x: (np.where(x > 0, (s := np.sqrt(x)), 0) + np.where(x > 1, s, 0)) / 2,
    "reshaped": lambda x: np.where(x > 0, np.sqrt(x).reshape(2, 1).T, 0),
    "indexed": lambda x: np.where(x[::-1] > 0, np.sqrt(x)[[1, 0]], 0),
    "entry by entry": lambda x: (
        sum(np.where(x[i] > 0, s[i], 0) for s in [np.sqrt(x)] for i in (0, 1) * 3) / 3
    ),
    "joined": lambda x: np.where([False, True, False], np.append(np.sqrt(x), 1), 0),
    "summed": lambda x: np.where(x > 0, np.stack([np.sqrt(x)] * 3, 1).mean(1), 0),
    "broadcast": lambda x: np.where(np.outer([0, 1], x > 0), np.sqrt(x), 0),
    "cast": lambda x: np.where(x > 0, np.sqrt(x).astype(np.float32), 0),
    "sum(where=)": lambda x: np.sum(np.sqrt(x), where=x > 0),
    "a boolean index": lambda x: np.sqrt(x)[x > 0],
    "fmax": lambda x: np.fmax(np.sqrt(x), 1),
    "triu": lambda x: np.triu(np.sqrt(x)[None], 1),
    "an element-wise op of the user's": lambda x: np.where(x > 0, ROOT(x), 0),
}
ROOT = te.Op("root", lambda x: x**0.5, lambda g, out, x: g / (2 * out), kind="elementwise")


@pytest.mark.parametrize("bad", [-1.0, 0.0])
@pytest.mark.parametrize("guarded", GUARDED.values(), ids=GUARDED)
def test_first_and_second_derivatives(guarded, bad):
    def f(x):
        return guarded(x).sum()

    x = np.array([bad, 4.0])
    assert_allclose(te.grad(f)(x), [0, 0.25])
    assert_allclose(te.hessian(f)(x), [[0, 0], [0, -1 / 32]])
    assert te.jvp(f, (x,), (np.ones(2),))[1] == pytest.approx(0.25)


@pytest.mark.parametrize("size", [3, 3000])
@pytest.mark.parametrize("hole", [np.nan, np.inf])
def test_missing_data_stays_out_of_a_shared_weight(hole, size):
    y = np.resize([1.0, hole, 3.0], size)
    assert te.grad(lambda w: np.where(np.isfinite(y), (w - y) ** 2, 0).sum())(0.0) == -8 * size / 3


def test_a_zero_row_can_be_left_unnormalised():
    def f(x):
        length = np.sqrt((x * x).sum(1, keepdims=True))
        return np.where(length > 0, x / length, 0)[:, 0].sum()

    assert_allclose(te.grad(f)(np.array([[0.0, 0], [3, 4]])), [[0, 0], [16 / 125, -12 / 125]])


def test_an_impossible_row_of_a_softmax_can_be_discarded():
    def f(x):
        return np.where([[False], [True]], te.softmax(x), 0)[:, 0].sum()

    assert_allclose(te.grad(f)(np.array([[-np.inf, -np.inf], [0, 0]])), [[0, 0], [0.25, -0.25]])


@pytest.mark.parametrize("pick", [np.max, lambda v: -np.min(-v), lambda v: np.clip(v, -9, None).sum()])
def test_an_infinity_that_loses_stays_out(pick):
    assert_array_equal(te.grad(lambda x: pick(np.log(x)))(np.array([0.0, 2.0])), [0, 0.5])


def test_the_loss_of_a_padding_row_can_be_discarded():
    def f(z):
        return np.where([True, False], nn.cross_entropy(z, [0, 0], reduction="none"), 0).sum()

    assert_allclose(te.grad(f)(np.array([[0, 0], [np.nan, 0]])), [[-0.5, 0.5], [0, 0]])


def test_a_scalar_can_be_discarded():
    assert te.grad(lambda x: np.where(x > 0, np.sqrt(x), 3 * x))(-1.0) == 3


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sqrt(x) ** 2,
        lambda x: np.where(True, np.sqrt(x) ** 2, 0),
        lambda x: np.where(False, (s := np.sqrt(x)), 0) + s**2,
        lambda x: (s := np.sqrt(x)) ** 2 + np.where(False, s, 0),
    ],
)
def test_zero_times_infinity_is_not_hidden(f):
    assert np.isnan(te.grad(f)(0.0))


def test_a_rule_that_undoes_its_own_broadcasting_is_not_counted_twice():
    times = te.Op("times", np.multiply, lambda g, out, w, y: (g * y).sum(), None)
    assert te.grad(lambda w: np.where([True, True, False], times(w, [1.0, 2, 4]), 0).sum())(1.0) == 3


@pytest.mark.parametrize(
    "read",
    [
        lambda p: p[0, 0],
        lambda p: p[:1].T[0, 0],
        lambda p: p[[0], [0]].sum(),
        lambda p: np.split(p, 2)[0][0, 0],
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, te.jit], ids=["plain", "jit"])
def test_a_row_that_is_never_read_stays_out(read, wrap):
    def f(w):
        return read(te.softmax(w + np.array([[0, 0], [-np.inf, -np.inf]])))

    assert_allclose(wrap(te.grad(f))(np.zeros(2)), [0.25, -0.25])
    assert_allclose(wrap(te.hessian(f))(np.zeros(2)), np.zeros((2, 2)), atol=1e-15)


def test_what_is_off_the_diagonal_stays_out_of_a_trace():
    assert_array_equal(
        te.grad(lambda x: np.trace(np.sqrt(x)))(np.array([[4.0, -1], [0, 1]])), [[0.25, 0], [0, 0.5]]
    )
