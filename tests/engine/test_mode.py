"""no_grad, and threads."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import tinygrad_edu as te


def recording():
    return (te.Value(1.0) * 2).requires_grad


def test_no_grad_nests_can_be_reused_and_ends_on_an_error():
    block = te.no_grad()
    with pytest.raises(KeyError), block:
        with block:
            assert not recording()
        assert not recording()
        raise KeyError
    assert recording()


@pytest.mark.parametrize("decorate", [te.no_grad, te.no_grad()])
def test_no_grad_decorates_functions_and_generators(decorate):
    def twice():
        yield recording()
        yield recording()

    assert decorate(recording)() is False
    assert [(inside, recording()) for inside in decorate(twice)()] == [(False, True)] * 2


def test_grad_works_inside_no_grad_and_no_grad_inside_grad():
    with te.no_grad():
        assert te.grad(te.grad(lambda x: x**3))(2.0) == 12
    assert te.grad(lambda x: x * te.no_grad(np.square)(x))(3.0) == 9


def test_one_thread_in_no_grad_leaves_the_others_recording():
    meet = Barrier(2, timeout=10)

    @te.no_grad()
    def quiet():
        meet.wait()
        meet.wait()
        return recording()

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(quiet)
        meet.wait()
        here = recording()
        meet.wait()
    assert here and not other.result()


def test_threads_that_share_a_leaf_lose_no_gradient():
    w = te.tensor(np.ones(5000), requires_grad=True)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: (w * 2).sum().backward(), range(400)))
    finally:
        sys.setswitchinterval(interval)
    assert np.all(w.grad == 800)
