"""What no trace could repeat is refused by name, and the refusal changes nothing."""

import itertools
import logging
import random
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numpy as np
import pytest
import scipy.stats
from numpy.random import rand

import tinygrad_edu as te
from tests.compiler.harness import X, assert_alike, batch, compiles, refused, seen, training
from tinygrad_edu import nn

log, seen_sizes, counter, batches = [], set(), itertools.count(), iter([1.0, 2.0])
nested, legacy, rng = {"losses": []}, np.random.RandomState(0), np.random.default_rng(0)
append, logger = log.append, logging.getLogger("test")


REFUSED = [
    (lambda x: x * np.random.rand(), "np.random"),  # noqa: NPY002
    (lambda x: x + np.random.normal(size=3), "np.random"),  # noqa: NPY002
    (lambda x: np.random.seed(0), "np.random"),  # noqa: NPY002
    (lambda x: x * rand(), "`rand`"),  # noqa: NPY002
    (lambda x: x * scipy.stats.norm.rvs(), "np.random"),
    (lambda x: x * random.random(), "`random`"),
    (lambda x: x * legacy.rand(), "`legacy`"),
    (lambda x: x * np.random.default_rng().integers(1), "unseeded"),
    (lambda x: nn.Dropout()(np.ones(100)), "something different each time"),
    (lambda x: x if x.sum() > 0 else -x, "branches on"),
    (lambda x: x if te.tensor(x).sum() else -x, "branches on"),
    (lambda x: x if x[0].item() < 1 else -x, "branches on"),
    (lambda x: max(x[0], x[1]), "branches on"),
    (lambda x: x if rng.random() < 0.5 else -x, "branches on"),
    (lambda x: x[x > 0], "mask"),
    (lambda x: np.unique(x), "unique"),
    (lambda x: np.zeros(x.argmax()), "np.zeros"),
    (lambda x: [1, 2, 3][x.argmax()], "a shape or a count"),
    (lambda x: log.append(x.sum()), "list `log`"),
    (lambda x: append(1), "`append`"),
    (lambda x: nested["losses"].extend([1]), r"nested\['losses'\]"),
    (lambda x: seen_sizes.add(len(x)), "set `seen_sizes`"),
    (lambda x: x * next(counter), "`counter`"),
    (lambda x: [x * k for k in batches], "`batches`"),
    (lambda x: x * time.time(), "`time`"),
    (lambda x: x * perf_counter(), "`perf_counter`"),
    (lambda x: list(ThreadPoolExecutor().map(np.sin, x)), "`ThreadPoolExecutor`"),
    (lambda x: print("hello"), "`print`"),
    (lambda x: logger.warning("hello"), "`logger`"),
    (lambda x: sys.stdout.write("hello"), "`sys`"),
    (lambda x: np.save("never.npy", x), "np.save"),
    (lambda x: x * globals()["X"], "`globals`"),
]


def everything():
    states = rng.bit_generator.state, legacy.get_state(), np.random.get_state(), random.getstate()  # noqa: NPY002
    return seen([log, nested, len(seen_sizes), batches.__length_hint__(), repr(counter), states])


@pytest.mark.parametrize(("function", "message"), REFUSED)
def test_a_refusal_names_the_cause_and_changes_nothing(function, message, capsys):
    model, opt, inner = training(lambda f: f, momentum=0.9)

    def step(x, y):
        inner(x, y)
        return function(x[0])

    names, before = dict(globals()), [everything(), seen([model.parameters(), opt])]
    refused(step, *batch(), match=message)
    assert_alike([everything(), seen([model.parameters(), opt])], before)
    assert all(globals()[name] is value for name, value in names.items()) and names.keys() == globals().keys()
    assert all(type(p) is nn.Parameter for p in model.parameters())
    assert capsys.readouterr().out == ""


def test_a_refusal_cannot_be_swallowed():
    def f(x):
        try:
            return x if x[0] > 0 else -x
        except TypeError:
            return x

    refused(f, X, match="branches on")


def test_an_iterator_is_refused_as_an_argument_and_in_a_replayed_op():
    refused(lambda it: next(it), iter([1]), match="`it`")
    op = te.Op("counted", lambda x: np.asarray(x) * next(counter), None)
    refused(lambda x: op(te.tensor(x)), X, match="`counter`")


def test_what_is_not_a_function_is_refused():
    with pytest.raises(TypeError, match="compiles a function"):
        te.jit(3)


def test_a_refused_function_compiles_once_the_cause_is_gone():
    cfg = types.SimpleNamespace(verbose=True)
    f = te.jit(lambda x: print(x) if cfg.verbose else x * 2)
    with pytest.raises(te.TraceError):
        f(X)
    cfg.verbose = False
    np.testing.assert_equal(f(X), X * 2)
    cfg.verbose = True
    with pytest.raises(te.TraceError):
        f(X)


@compiles(traces=1)
def test_naming_something_untraceable_is_harmless(jit):
    verbose = False
    f = jit(lambda x: print(time.time(), next(counter), log) if verbose else x * 2)
    yield f(X), f(X + 1)


def test_a_tracer_that_escapes_is_an_error_to_use():
    def f(x):
        np.testing.kept = x * 2  # the walk does not look inside NumPy
        return x

    try:
        te.jit(f)(X)
        with pytest.raises(te.TraceError, match="kept outside"):
            np.testing.kept + 1
    finally:
        del np.testing.kept


def test_an_interrupted_trace_changes_nothing():
    model, opt, inner = training(lambda f: f, momentum=0.9)

    def step(x, y):
        inner(x, y)
        raise KeyboardInterrupt

    before = seen([model.parameters(), opt])
    with pytest.raises(KeyboardInterrupt):
        te.jit(step)(*batch())
    assert_alike(seen([model.parameters(), opt]), before)
