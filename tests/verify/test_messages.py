"""Inputs that are awkward for `check`, `gradcheck` and `check_vjp` work, or get a message that names the cause."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import tinygrad_edu as te
from tinygrad_edu import verify


@pytest.mark.parametrize(
    "cache", [lambda x, w: (x, w), lambda x, w: {"x": x}, lambda x, w: x, lambda x, w: None]
)
def test_a_forward_with_a_cache_is_sent_to_check_layer(cache):
    with pytest.raises((verify.GradientError, verify.Inconclusive), match="check_layer") as caught:
        verify.check_vjp(lambda x, w: (x * w, cache(x, w)), lambda g, x, w: (g, g), rng=0)
    assert "broadcasting" not in str(caught.value)


@pytest.mark.parametrize("key", ["W", "dW"])
def test_dicts_of_arrays_are_differentiated(key):
    def check(factor):
        inputs = verify.strategies.arguments("(k,n),(m,k)").map(lambda xs: ({"W": xs[0]}, xs[1]))
        return verify.check_vjp(
            lambda p, x: x @ p["W"],
            lambda g, p, x: ({key: factor * x.T @ g}, g @ p["W"].T),
            inputs=inputs,
            max_examples=20,
            rng=0,
        )

    assert check(1).compared
    with pytest.raises(verify.GradientError, match=r"p\['W'\]") as caught:
        check(2)
    assert list(caught.value.inputs[0]) == ["W"]


@hypothesis.settings(max_examples=10, database=None, derandomize=True)
@hypothesis.given(verify.strategies.signature_shapes("(d,h),(d+h,4h),(2*d+1)"))
def test_a_side_may_be_a_multiple_or_a_sum(shapes):
    (d, h), *rest = shapes
    assert rest == [(d + h, 4 * h), (2 * d + 1,)]


@pytest.mark.parametrize("n", [2, 3, 6])
def test_nan_where_the_slope_is_zero_is_a_fault(n):
    with pytest.raises(verify.GradientError, match="nan"):
        verify.gradcheck(te.Op("power", lambda x: x**n, lambda g, out, x: g * n * out / x), 0.0, rng=0)


def test_nan_at_a_kink_is_no_fault():
    with pytest.raises(verify.Inconclusive):
        verify.gradcheck(te.Op("norm", np.linalg.norm, lambda g, out, x: g * x / out), np.zeros(2), rng=0)


@pytest.mark.parametrize("seed", range(3))
def test_a_rule_that_divides_by_a_gap_between_eigenvalues(seed):
    def square(a):
        w, v = np.linalg.eigh(a + a.T)
        return (v * w**2) @ v.T

    def rule(g, out, a):
        w, v = np.linalg.eigh(a + a.T)
        slopes = (w[:, None] ** 2 - w**2) / (w[:, None] - w + np.eye(len(w))) + np.diag(2 * w)
        grad = v @ (slopes * (v.T @ g @ v)) @ v.T
        return grad + grad.T

    with pytest.raises(verify.GradientError, match="nan"):
        verify.check(te.Op("square", square, rule), "(n,n)", rng=seed)


def test_a_gradient_that_rounding_swallows():
    with pytest.raises(verify.GradientError, match="rounding swallowed"):
        verify.check(lambda x: np.exp(x) - np.exp(x) + x, rng=0)
    with pytest.raises(verify.GradientError, match="detached"):
        verify.check(lambda x: 0 * x + x.detach(), rng=0)


@hypothesis.settings(max_examples=2, deadline=None, database=None, derandomize=True)
@hypothesis.given(st.integers(1, 3))
def test_a_search_inside_the_users_own_search(n):
    assert verify.check(lambda x: x**n, max_examples=5, rng=0).compared
    with pytest.raises(verify.GradientError):
        verify.check_vjp(lambda x: n * x, lambda g, x: -g, max_examples=5, rng=0)
