"""Users' own ops inside a compiled function: traced into where that works, and otherwise replayed whole."""

import types

import numpy as np
import pytest
import scipy.linalg
from scipy.special import digamma, gammaln
from scipy.stats import norm

import tinygrad_edu as te
from tests.compiler.harness import X, compiles, play, runs_plain


def looped(x):
    return np.array([value if value > 0 else 0.1 * value for value in np.asarray(x)])


@pytest.mark.parametrize(
    "op",
    [
        te.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2),
        te.Op("gammaln", lambda x: gammaln(x * x), lambda g, out, x: g * 2 * x * digamma(x * x)),
        te.Op("cdf", lambda x: norm.cdf(x), lambda g, out, x: g * norm.pdf(x)),
        te.Op("cdf", norm.cdf, lambda g, out, x: g * norm.pdf(x)),
        te.Op("looped", looped, lambda g, out, x: g * np.where(x > 0, 1, 0.1)),
    ],
)
def test_an_op_on_the_weights_needs_one_trace(op):
    def scenario(jit):
        w = te.tensor(X, requires_grad=True)

        @jit
        def step(x):
            w.grad = None
            (op(w) * op(w * x)).sum().backward()
            w.data -= 1e-4 * w.grad

        for i in range(3):
            yield step(X / (1 + i)), w

    log = play(scenario)
    assert (log.traces, log.compiled, log.warnings) == (1, 3, [])


@compiles(traces=2)
def test_a_replayed_op_follows_its_state(jit):
    a, cfg = np.eye(3), {"k": 1.0}
    solve = te.Op("solve", lambda x: scipy.linalg.solve(a, x) * cfg["k"], None)
    f = jit(lambda x: solve(te.tensor(x)))
    for a[0, 0] in (1, 2, 3, 4):
        cfg["k"] += 1
        yield f(X)


@runs_plain("`saved['slope']`")
def test_a_replayed_op_that_leaves_something_for_its_rule(jit):
    saved = {"slope": None}

    def forward(x):
        saved["slope"] = norm.pdf(x)
        return norm.cdf(x)

    cdf = te.Op("cdf", forward, lambda g, out, x: g * saved["slope"])
    f = jit(te.grad(lambda x: cdf(x).sum()))
    yield f(X), f(X / 2)


@runs_plain("not among its inputs")
def test_a_replayed_op_that_closes_over_an_argument(jit):
    f = jit(lambda x, y: te.Op("cdf", lambda x: norm.cdf(x, y), None)(te.tensor(x)))
    yield f(X, X * 2), f(X, X * 3)


@runs_plain("not among its inputs")
def test_a_replayed_op_that_reads_what_the_step_has_written(jit):
    shift = np.zeros(3)
    cdf = te.Op("cdf", lambda x: norm.cdf(x, shift), None)

    @jit
    def f(x):
        shift[:] += 1
        return cdf(te.tensor(x))

    yield f(X), f(X)


def test_a_function_that_numpy_calls_back():
    def scenario(jit):
        f = jit(lambda x, k: np.apply_along_axis(lambda row: row * 2, 0, x) + k)
        g = jit(lambda x, k: np.apply_along_axis(lambda row: row * k, 0, x))
        yield f(X, 1.0), f(X * 2, 2.0), g(X, 1.0), g(X, 2.0)

    assert play(scenario).compiled == 2


@pytest.mark.parametrize("home", ["closure", "option"])
def test_a_replayed_op_that_leaves_something_in_a_local_object(home):
    def loss(x):
        saved = types.SimpleNamespace()

        def forward(x, notes=None):
            (notes or saved).slope = norm.pdf(x)
            return norm.cdf(x)

        cdf = te.Op("cdf", forward, lambda g, out, x, notes=None: g * saved.slope)
        return (cdf(x, notes=saved) if home == "option" else cdf(x)).sum()

    def scenario(jit):
        f = jit(te.grad(loss))
        yield f(X), f(X / 2)

    (warning,) = play(scenario).warnings
    assert "shares an object" in warning
