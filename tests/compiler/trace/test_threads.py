"""Compiled functions called from several threads at once, from their very first call."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_edu as te
from tests.compiler.harness import assert_alike, batch, mlp, seen, training


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def in_threads(function, n=4):
    with ThreadPoolExecutor(n) as pool:
        return list(pool.map(function, range(n)))


@pytest.mark.parametrize("shared", [True, False], ids=["one function", "a function each"])
def test_threads_that_share_a_model_get_their_own_results(shared):
    model = mlp()
    inputs = [batch(4 + i % 2, seed=i)[0] for i in range(4)]
    expected = [model(x).data * float(i) for i, x in enumerate(inputs)]

    def scaled(x, k):
        return model(x) * float(np.asarray(k))

    one = te.jit(scaled)
    functions = [one if shared else te.jit(scaled) for _ in inputs]

    def work(i):
        return [functions[i](inputs[i], float(i)).data for _ in range(200)]

    for results, right in zip(in_threads(work), expected):
        np.testing.assert_allclose(results, [right] * 200, rtol=1e-12)
    assert not any("uncompiled" in f.explain() for f in functions)


def test_no_update_is_lost():
    total = np.zeros(200_000)  # large enough for the program to give up the GIL
    add = te.jit(lambda x: np.add(total, x.sum(), out=total)[0])
    results = in_threads(lambda i: [add(np.ones(1 + i % 2) / (1 + i % 2)) for _ in range(50)])
    assert sorted(np.ravel(results)) == list(range(1, 201))
    assert (total == 200).all()


def test_each_thread_trains_its_own_model():
    def train(seed, jit):
        model, _, step = training(jit, mlp(seed))
        return seen([[step(*batch(seed=i)) for i in range(20)], model])

    assert_alike(
        in_threads(lambda i: train(i, te.jit if i else lambda f: f)),
        [train(i, lambda f: f) for i in range(4)],
    )


def test_plain_code_reads_a_model_while_another_thread_traces_it():
    model, (x, _) = mlp(), batch()
    right = model.predict(x)

    def work(i):
        if i == 0:
            return [te.softmax(te.jit(model)(x).data) for _ in range(3)]
        return [te.softmax(model(np.array(x, dtype=float)).numpy()) for _ in range(500)]

    for results in in_threads(work, 2):
        np.testing.assert_allclose(results, [right] * len(results), rtol=1e-12)


def test_another_thread_may_draw_from_np_random_during_a_trace():
    model, x = mlp(), batch()[0]

    def work(i):
        if i == 0:
            return [te.jit(model)(x).data for _ in range(3)]
        return [np.random.rand() for _ in range(100_000)]  # noqa: NPY002

    results, draws = in_threads(work, 2)
    np.testing.assert_allclose(results, [model(x).data] * 3, rtol=1e-12)
    assert len(set(draws)) == len(draws)
