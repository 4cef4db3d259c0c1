"""Calls that are left to NumPy can fail. The compiled function then does just what the plain one would."""

import numpy as np
import pytest

import tinygrad_edu as te


def test_a_failing_ufunc_leaves_the_state_alone():
    state = {"count": np.zeros(2)}

    @te.jit
    def power(x, k):
        counted = state["count"] + 1
        result = np.power(x, k)
        state["count"] = counted
        return result

    for _ in range(2):
        power(np.arange(2), np.array([1, 2]))
    with pytest.raises(ValueError, match="negative integer powers"):
        power(np.arange(2), np.array([1, -2]))
    assert state["count"].tolist() == [2, 2]


def test_a_caught_error_does_not_cost_a_draw():
    def solver(rng):
        def solve(a):
            noise = rng.random(2)
            try:
                return np.linalg.solve(a, noise)
            except np.linalg.LinAlgError:
                return noise

        return solve

    plain, compiled = solver(np.random.default_rng(0)), te.jit(solver(np.random.default_rng(0)))
    for a in (np.eye(2), np.zeros((2, 2)), np.eye(2)):
        np.testing.assert_array_equal(compiled(a), plain(a))


def test_a_function_is_not_mistaken_for_its_namesake():
    root = te.jit(lambda x: np.emath.sqrt(x))
    assert [root(np.array([x]))[0] for x in (4.0, -1.0)] == [2, 1j]


def test_an_order_that_depends_on_memory_runs_plain():
    x = np.arange(6.0).reshape(2, 3)
    with pytest.warns(UserWarning, match="layout in memory"):
        np.testing.assert_array_equal(te.jit(lambda x: (x.T * 2).ravel("K"))(x), (x.T * 2).ravel("K"))
