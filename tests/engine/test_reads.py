"""Many reads of one tensor: the right gradient, without an array of its size for each."""

import tracemalloc

import numpy as np
import pytest

import tinygrad_edu as te


def recurrent(xs):
    xs, h = xs * 2, 0
    for x in xs:
        h = np.clip(x + h / 2, -1, 1)
    return (h * h).sum()


def test_a_discarded_nan_stays_out_of_every_read():
    def f(x):
        roots = np.sqrt(x)
        return sum(np.where(x[i] > 0, roots[i], 0) for i in (0, 1, 2, 1))

    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(te.grad(f)(np.array([-1.0, 4, -9])), [0, 0.5, 0])


def test_a_read_that_is_not_discarded_keeps_its_nan():
    def f(x):
        roots = np.sqrt(x)
        return roots[0] + np.where(False, roots[0], 0) + np.where(False, roots[1], 0)

    with np.errstate(invalid="ignore"):
        assert np.isnan(te.grad(f)(np.array([-1.0, 4]))[0])


@pytest.mark.parametrize(
    "derivative",
    [
        te.grad(recurrent),
        lambda xs: te.grad(recurrent)(te.tensor(xs)),
        lambda xs: te.jvp(recurrent, (xs,), (xs,)),
        lambda xs: te.jit(te.grad(recurrent))(xs),
    ],
    ids=["plain", "recorded", "jvp", "compiled"],
)
def test_memory_is_linear(derivative):
    xs = np.random.default_rng(0).normal(0, 0.2, (80, 4000))
    derivative(xs[:2])
    tracemalloc.start()
    derivative(xs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * xs.nbytes  # one array for each read would be 80


@pytest.mark.parametrize("steps", [3, 12])
def test_compiled_equals_plain(steps):
    xs = np.random.default_rng(0).normal(0, 0.4, (steps, 5))
    np.testing.assert_allclose(te.jit(te.grad(recurrent))(xs), te.grad(recurrent)(xs), rtol=1e-13)
