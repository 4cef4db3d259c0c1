"""The compiler's bounds on traces and on memory, and what it says about them."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import tinygrad_edu as te
from tests.compiler.harness import X, batch, play, runs_plain, training
from tinygrad_edu import optim
from tinygrad_edu.compiler.state import reach
from tinygrad_edu.compiler.trace import recording


def test_the_traces_are_bounded_and_stay_in_use():
    def scenario(jit):
        f = jit(lambda x: x * 2)
        yield [f(np.ones(n)) for n in (*range(1, 30), *range(1, 9))]

    log = play(scenario)
    assert (log.traces, log.compiled, len(log.warnings)) == (8, 16, 1)


@runs_plain("more than 20,000 NumPy calls")
def test_a_long_trace(jit):
    @jit
    def f(x):
        for _ in range(recording.MAX_CALLS + 1):
            x = x + 1
        return x

    yield f(X), f(X)


@runs_plain("more than 50,000 Python values")
def test_too_much_state(jit):
    rows = [X] * (reach.MAX_PLACES + 1)
    f = jit(lambda: rows[0] * 2)
    yield f(), f()


def test_explain_gives_each_trace_its_reason():
    cfg = {"k": 3}
    f = te.jit(lambda x: np.sort(x) * cfg["k"])
    assert "not traced yet" in f.explain()
    f(X)
    cfg["k"] = 2
    f(X)
    f(X[:2])
    with te.no_grad():
        f(X)
    with te.detect_anomaly():
        f(X)
    lines = f.explain().splitlines()
    assert [line for line in lines if not line.startswith(" ")] == [
        "trace 1, for the first call",
        "trace 2, for a change in cfg['k']",
        "trace 3, for a change in the shape or dtype of x",
        "trace 4, for a change in no_grad",
        "calls that ran uncompiled: 1",
    ]
    assert "multiply" in lines[1] and "native" in lines[1] and "sort" in lines[2] and "NumPy" in lines[2]


def test_the_warning_points_at_the_call():
    f = te.jit(lambda x: x.flat[0])
    with pytest.warns(UserWarning, match="uncompiled") as caught:
        assert f(X) == 1
    assert caught[0].filename == __file__ and ".flat" in f.explain()


def test_steps_leave_no_cyclic_garbage_and_memory_stays_flat():
    _, _, step = training(te.jit, kind=optim.Adam)
    batches = [batch(8), batch(5)]

    def run(n):
        for i in range(n):
            step(*batches[i % 2])

    run(4)
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        run(100)
        early = tracemalloc.get_traced_memory()[0]
        run(2000)
        assert tracemalloc.get_traced_memory()[0] - early < 2000  # under a byte for each call
        assert gc.collect() == 0
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_trace_keeps_no_data_and_goes_with_its_function():
    model, opt, step = training(te.jit)
    x, y = batch()
    data, weights = weakref.ref(x), weakref.ref(model[0].weight.value)
    step(x, y)
    model[0].weight.data = 0
    del x
    gc.collect()
    assert data() is None and weights() is None
    alive = weakref.ref(model)
    del model, opt, step
    gc.collect()
    assert alive() is None
