"""Plays a scenario twice, plain and compiled, and compares all that it saw.

A scenario is a generator function. It takes `jit`, builds its own state, and yields whatever a user could look at.
"""

import dataclasses
import importlib
import types
import warnings
from unittest import mock

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn, optim
from tinygrad_edu.compiler.entry import MISS, PLAIN, Entry

X = np.array([1.0, -2.0, 3.0])
X.flags.writeable = False


def batch(n=8, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 3)), rng.integers(0, 2, n)


def mlp(seed=0):
    return nn.MLP([3, 4, 2], activation="tanh", dtype=np.float64, rng=seed)


def training(jit, model=None, kind=optim.SGD, **settings):
    """A model, its optimizer, and the usual step."""
    model = model or mlp()
    opt = kind(model.parameters(), lr=0.1, **settings)

    @jit
    def step(x, y):
        opt.zero_grad()
        loss = nn.cross_entropy(model(x), y)
        loss.backward()
        opt.step()
        return loss

    return model, opt, step


def outcome(function, *args):
    """The result of a call, or its error."""
    try:
        return function(*args)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def seen(x):
    """A copy of `x` as it is now, with its types."""
    if isinstance(x, te.Tensor):
        return ["tensor", x.name, seen(x.numpy()), seen(None if x.grad is None else np.array(x.grad))]
    if isinstance(x, nn.Module | optim.Optimizer):
        return seen(x.state_dict())
    if isinstance(x, np.ndarray | np.generic | float):
        return [type(x).__name__, np.array(x)]
    if isinstance(x, dict | list | tuple):
        return [type(x).__name__, *map(seen, x.items() if isinstance(x, dict) else x)]
    if dataclasses.is_dataclass(x) or isinstance(x, types.SimpleNamespace):
        keys = getattr(x, "__slots__", None) or vars(x)
        return [type(x).__name__, seen({key: getattr(x, key) for key in keys})]
    return [type(x).__name__, x]


def assert_alike(got, expected, where="the results"):
    if isinstance(expected, list):
        assert isinstance(got, list) and len(got) == len(expected), f"{where}: {got} is not {expected}"
        for i, pair in enumerate(zip(got, expected)):
            assert_alike(*pair, f"{where}[{i}]")
    elif isinstance(expected, np.ndarray):
        tolerance = 1e-5 if expected.dtype == np.float32 else 1e-10
        np.testing.assert_allclose(got, expected, tolerance, tolerance / 100, err_msg=where, strict=True)
    else:
        assert got == expected, where


def play(scenario):
    """Check that the scenario sees the same either way. Returns what the compiler did meanwhile."""
    log = types.SimpleNamespace(traces=0, compiled=0, plain=0)

    class Counting(Entry):
        def __init__(self, *args):
            super().__init__(*args)
            log.traces += 1
            call = self.call

            def counted(*args):
                result = call(*args)
                log.plain += result is PLAIN
                log.compiled += result is not PLAIN and result is not MISS
                return result

            self.call = counted

    expected = [seen(x) for x in scenario(lambda function: function)]
    with (
        mock.patch.object(importlib.import_module("tinygrad_edu.compiler.compiled"), "Entry", Counting),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        got = [seen(x) for x in scenario(te.jit)]
    log.warnings = [str(warning.message) for warning in caught]
    assert expected
    assert_alike(got, expected)
    return log


def compiles(traces, plain=0):
    """Make a test of a scenario that needs at most this many traces, and has this many calls handed back."""

    def make_test(scenario):
        def test():
            log = play(scenario)
            assert not log.warnings
            assert log.compiled and log.traces <= traces and log.plain == plain, log

        return test

    return make_test


def runs_plain(reason):
    """Make a test of a scenario in which the compiler gives up, and says why, once."""

    def make_test(scenario):
        def test():
            (warning,) = play(scenario).warnings
            assert "uncompiled" in warning and reason in warning

        return test

    return make_test


def refused(function, *args, match):
    with pytest.raises(te.TraceError, match=match):
        te.jit(function)(*args)
