"""`each` gives what a loop of calls would."""

import types

import numpy as np
import pytest

import tinygrad_edu as te
from tests.compiler.harness import batch, outcome, play, training
from tinygrad_edu import nn, optim

XS, YS = batch(80)[0].reshape(20, 4, 3), batch(80)[1].reshape(20, 4)


def each(f, *stacks):
    if hasattr(f, "each"):
        return f.each(*stacks)
    results = (f(*row) for row in zip(*stacks))
    return np.array([x.numpy() if isinstance(x, te.Tensor) else np.array(x) for x in results])


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -2)])
def test_training_runs_in_one_loop(order):
    def scenario(jit):
        model, opt, step = training(jit, kind=optim.Adam)
        for opt.lr in (0.1, 0.01):
            yield each(step, XS[order], YS[order]), model.parameters(), opt

    assert play(scenario).compiled == 4  # each time, one call and one loop


def test_a_bad_row_stops_the_loop_after_the_rows_before_it():
    def scenario(jit):
        model, opt, step = training(jit, kind=optim.Adam)
        ys = YS.copy()
        ys[7, 1] = 9
        yield outcome(each, step, XS, ys), model, opt

    play(scenario)


def with_dropout(jit):
    return training(jit, nn.Sequential(nn.Dropout(rng=0), nn.Linear(3, 2, dtype=float, rng=0)))[2], XS, YS


def accumulating(jit):
    w = te.tensor(np.ones(3), requires_grad=True)
    return jit(lambda x: ((x @ w).sum().backward(), w.grad.copy())[1]), XS


def alternating(jit):
    s = types.SimpleNamespace(flip=False, a=np.zeros(3), b=np.ones(3))

    def f(x):
        s.flip, s.a, s.b = not s.flip, s.b, s.a
        return x * s.flip + s.a

    return jit(f), XS


def counting(jit):
    s = types.SimpleNamespace(t=0.0)
    return jit(lambda x: setattr(s, "t", s.t + 1) or x.sum() * s.t), XS


def returning_its_state(jit):
    total = np.zeros(3)
    return jit(lambda x: np.add(total, x[0], out=total)), XS


def writing_into_later_rows(jit):
    xs = XS.copy()
    return jit(lambda x: np.add(xs, 1, out=xs).sum() + x), xs


def over_numbers(jit):
    return jit(lambda k, i: k * i if i else 0), np.linspace(0, 1, 5), range(5)


def over_columns(jit):
    return jit(lambda x: x.argmax(axis=0)), XS.T


@pytest.mark.parametrize(
    "make",
    [
        with_dropout,
        accumulating,
        alternating,
        counting,
        returning_its_state,
        writing_into_later_rows,
        over_numbers,
        over_columns,
    ],
)
def test_what_one_loop_cannot_do_is_done_call_by_call(make):
    def scenario(jit):
        f, *stacks = make(jit)
        yield each(f, *stacks), each(f, *stacks)

    assert not play(scenario).warnings


def test_bad_use_is_an_error():
    with pytest.raises(ValueError, match=r"lengths \[20, 19\]"):
        te.jit(np.add).each(XS, XS[1:])
    with pytest.raises(ValueError, match=r"lengths \[0\]"):
        te.jit(np.sin).each(XS[:0])
    with pytest.raises(TypeError, match="one number or one array"):
        te.jit(lambda x: (x, x)).each(XS)
