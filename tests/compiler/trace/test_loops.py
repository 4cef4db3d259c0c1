"""A compiled scan gives what the Python loop does: as one loop where it can be, and step by step where it cannot."""

import itertools
import sys
import types

import numpy as np
import pytest

import tinygrad_edu as te
from tests.compiler.harness import assert_alike, compiles, play, seen, training
from tinygrad_edu import nn

RNG = np.random.default_rng(0)
W, XS = RNG.normal(size=(3, 3)) / 2, RNG.normal(size=(5, 3))


def explained(function):
    """Check that `function(W, XS)` gives the same compiled, on two sets of values, and say how it was compiled."""
    compiled = te.jit(function)
    for args in ((W, XS), (W.T * 0.9, XS[::-1] + 0.1)):
        assert_alike(seen(compiled(*args)), seen(function(*args)))
    assert "uncompiled" not in compiled.explain()
    return compiled.explain()


def rnn(w, xs, **options):
    h, hs = te.scan(lambda h, x: (np.tanh(h @ w + x), h * x), np.zeros(3), xs, **options)
    return h.sum() + (hs**2).sum()


def nested(w, xs):
    def outer(h, x):
        h, inner = te.scan(lambda c, row: (np.sin(c * row + x), c @ h), h, w)
        return h + inner, inner

    return te.scan(outer, w[0], xs)[1].sum()


def swapping(w, xs):
    (a, _, _), ys = te.scan(lambda c, x: ((c[1], c[0] * x, c[0]), c[2]), tuple(w), xs)
    return a.sum() + ys[-1].sum()


def counting(w, xs):
    def step(carry, _):
        i, t, total = carry
        return (i + 1, t + 0.5, total + t * xs[i] @ w[0]), None

    return te.scan(step, (0, 0, 0), length=4)[0][2]


def writing(w, xs):
    def step(carry, x):
        i, u = carry
        u[0] = u[1] * x[2]
        u[i] += x[0]
        u *= 0.5
        return (i + 1, u), u

    return (te.scan(step, (0, w[0]), xs[:3])[1] ** 2).sum()


def choosing(w, xs):
    def step(h, x):
        h = np.where(x > 0, np.sqrt(h * h + x), np.maximum(h @ w, x))
        return h, h.max()

    return te.scan(step, np.ones(3), xs)[1].sum()


def with_a_gradient_inside(w, xs):
    force = te.grad(lambda q: np.tanh(q @ w).sum())
    return te.scan(lambda q, x: (q - 0.1 * force(q) * x, None), xs[0], xs)[0].sum()


def returning_its_inputs(w, xs):
    (a, b), (c, d, e) = te.scan(lambda c, x: ((w[0], c[0] * c[1]), (x, w[1], 2.0)), (np.ones(3), w[2]), xs)
    return (a * b).sum() + (c * d).sum() * e.sum()


def wide(w, xs):
    def step(u, x):
        return np.concatenate([u[:1], u[1:-1] + w[0, 0] * (u[2:] - u[:-2]) * x[0], u[-1:]]), u[::7]

    u, ys = te.scan(step, np.linspace(0, 1, 50) ** 2, xs)
    return (u**2).sum() + ys[1:].sum()


LOSSES = [
    rnn,
    lambda w, xs: rnn(w, xs, reverse=True),
    lambda w, xs: rnn(w.T, xs[::-1, ::-1]),
    nested,
    swapping,
    counting,
    writing,
    choosing,
    with_a_gradient_inside,
    returning_its_inputs,
    wide,
]
TRANSFORMS = {
    "value": lambda f: f,
    "grad": lambda f: te.value_and_grad(f, (0, 1)),
    "second": lambda f: te.grad(lambda w, xs: (te.grad(f, 1)(w, xs) ** 2).sum()),
    "hessian": te.hessian,
    "vmap of grad": lambda f: lambda w, xs: te.vmap(te.grad(f), (None, 0))(w, np.stack([xs, -xs])),
    "grad of vmap": lambda f: te.grad(lambda w, xs: te.vmap(f, (0, None))(np.stack([w, w * w]), xs).prod()),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_scan_stays_one_loop(loss, transform):
    assert "scan" in explained(TRANSFORMS[transform](loss))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_scan_and_its_gradient_are_machine_code(loss):
    assert explained(TRANSFORMS["grad"](loss)).endswith("through NumPy: nothing")


def test_third_derivatives():
    def power(x):
        return te.scan(lambda c, _: (c * x, None), 1.0, length=5)[0]

    assert te.jit(te.grad(te.grad(te.grad(power))))(2.0) == 5 * 4 * 3 * 2**2


def test_a_long_scan_compiles_to_the_same_code_as_a_short_one():
    def compiled(length):
        f = te.jit(te.grad(lambda x: te.scan(lambda c, _: (c * 0.5 + x, None), 0.0, length=length)[0]))
        assert f(1.0) == 2 - 0.5 ** (length - 1)
        return f.explain()

    assert compiled(10) == compiled(1_000_000)


def test_a_body_may_leave_calls_to_numpy():
    def loss(w, xs):
        def outer(h, x):
            return te.scan(lambda c, row: (np.cumsum(np.sort(c * row)) + x, None), h, w, reverse=True)[0], h

        return te.scan(outer, np.ones(3), xs)[1].sum()

    assert "cumsum" in explained(te.value_and_grad(loss, (0, 1))).partition("through NumPy")[2]


@pytest.mark.parametrize("length", [4, 5])
@pytest.mark.parametrize("mix", [np.flip, np.cumsum])
def test_a_large_carry_that_cannot_be_updated_in_place(mix, length):
    def f(w, xs):
        u = np.outer(xs, w[0]).ravel()
        return te.scan(lambda c, _: ((c[1], mix(c[0]) / 9 + c[1]), c[0][::9]), (u, -u), length=length)

    assert "scan" in explained(f)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.complex128, np.int8, bool])
@pytest.mark.parametrize("size", [0, 3, 40])
def test_carries_of_any_type(dtype, size):
    def f(w, xs):
        rows = np.resize(xs * 3, (5, size)).astype(dtype)
        return te.scan(lambda c, x: (c + x, c), rows[0], rows)

    assert "scan" in explained(f)


@compiles(traces=1)
def test_random_draws_come_in_the_plain_order(jit):
    rng, drop = np.random.default_rng(0), nn.Dropout(0.5, rng=1)

    def loss(w):
        h, _ = te.scan(lambda h, _: (drop(h @ w) + rng.normal(size=3), None), rng.normal(size=3), length=4)
        return h.sum() * rng.random()

    f = jit(te.value_and_grad(loss))
    yield f(W), f(W), rng.random()


class Recurrent(nn.Module):
    def __init__(self):
        self.cell, self.unused = nn.LSTM(1, 2, dtype=float, rng=0), nn.Parameter(np.ones(2))

    def forward(self, x):
        def step(carry, row):
            return (carry[0] + row, carry[1] * self.unused), None

        outputs, _ = self.cell(x.T[..., None])
        return te.scan(step, (outputs[0], outputs[1]), outputs)[0][0]


@compiles(traces=1)
def test_training_reaches_just_the_weights_that_the_loss_depends_on(jit):
    model, _, step = training(jit, Recurrent(), weight_decay=0.1)
    for _ in range(3):
        yield step(XS, np.array([0, 1, 1, 0, 1])), model, model.unused


def changing_a_number(w, xs):
    k = 0

    def step(c, x):
        nonlocal k
        k += 1
        return c + k * x, None

    return te.scan(step, w[0], xs), k


def logging(w, xs):
    log = []
    te.scan(lambda c, x: (c + x, log.append(c)), w[0], xs)
    return log


def filling(w, xs):
    total = np.zeros(3)
    return te.scan(lambda c, x: (c + np.add(total, x, out=total), None), w[0], xs), total


def setting_an_attribute(w, xs):
    box = types.SimpleNamespace(inner={"last": w[0]})

    def step(c, x):
        box.inner["last"], c = x, c + box.inner["last"]
        return c, None

    return te.scan(step, w[0], xs)


def iterating(w, xs):
    numbers = itertools.count()
    return te.scan(lambda c, x: (c + next(numbers) * x, None), w[0], xs)


def drawing_from_its_own_generator(w, xs):
    rng = np.random.default_rng(0)
    return te.scan(lambda c, x: (c + rng.normal() * x, None), w[0], xs)


def branching_on_a_counter(w, xs):
    return te.scan(lambda c, x: ((c[0] + 1, c[1] + x if c[0] % 2 else c[1] * x), None), (0, w[0]), xs)


def calling_backward(w, xs):
    w = te.tensor(w, requires_grad=True)
    te.scan(lambda c, x: (c, (x @ w).sum().backward()), None, xs)
    return w.grad


def normalising(w, xs):
    norm = nn.BatchNorm1d(3, dtype=float)
    return te.scan(lambda c, x: (norm(c * x).data, None), w, xs), norm.running_mean.data


@pytest.mark.parametrize(
    "function",
    [
        changing_a_number,
        logging,
        filling,
        setting_an_attribute,
        iterating,
        drawing_from_its_own_generator,
        branching_on_a_counter,
        calling_backward,
        normalising,
    ],
)
def test_a_body_that_one_step_cannot_stand_for_is_unrolled(function):
    assert "scan" not in explained(function)


def test_a_body_that_changes_a_module_which_it_imports_is_unrolled(monkeypatch):
    monkeypatch.setitem(sys.modules, "tally", module := types.ModuleType("tally"))
    module.count = 0

    def step(c, _):
        import tally

        tally.count += 1
        return c + tally.count, None

    assert te.jit(lambda x: te.scan(step, x, length=3)[0])(0.5) == 6.5 and module.count == 3


def test_a_nan_that_the_plain_scan_discards_stays_out():
    def inside(x):  # the last step takes the root of a negative number, and nothing reads it
        return te.scan(lambda c, _: (np.sqrt(c) - 2, c), x, length=2)[1].sum()

    def outside(x):  # the first row is NaN, and nothing reads it
        return te.scan(lambda c, row: (c, 2 * row), None, np.sqrt(x * np.array([-1.0, 1.0])))[1][1]

    with np.errstate(invalid="ignore"):
        assert te.jit(te.grad(inside))(1.0) == te.grad(inside)(1.0) == 1.5
        assert te.jit(te.grad(outside))(1.0) == te.grad(outside)(1.0) == 1


def test_an_error_in_a_late_step_is_the_plain_error():
    f = te.jit(lambda rows: te.scan(lambda c, i: (c + XS[i], None), np.zeros(3), rows)[0])
    np.testing.assert_allclose(f(np.array([0, 1, -1])), XS[[0, 1, -1]].sum(axis=0))
    with pytest.raises(IndexError, match="index 9"):
        f(np.array([0, 1, 9]))


def test_what_follows_a_scan_may_need_all_its_steps():
    def gauss_newton(w, xs):  # after one step, neither matrix has an inverse
        def path(start):
            return te.scan(lambda c, x: (np.tanh(c @ w + x), c[0]), start, xs)[1]

        slopes = te.jacobian(path)(w[0])
        spread = te.scan(lambda c, x: (c + np.diag(x), None), np.zeros((3, 3)), np.eye(3) * w)[0]
        inverse = np.linalg.inv(spread)
        return te.scan(lambda c, x: (c + np.linalg.solve(slopes.T @ slopes, x), None), inverse, xs)

    assert "scan ×4" in explained(gauss_newton)


def test_a_python_integer_in_the_carry_does_not_overflow():
    f = te.jit(lambda: te.scan(lambda c, _: (c + c, None), 1, length=70)[0])
    assert f() == 2**70


def test_a_carry_that_changes_shape_gets_the_plain_error():
    with pytest.raises(TypeError, match=r"shape \(3,\).*shape \(6,\)"):
        te.jit(lambda x: te.scan(lambda c, _: (np.tile(c, 2), None), x, length=3))(W[0])


def test_the_trace_limit_shows_how_to_use_scan_or_why_it_did_not_help(monkeypatch):
    monkeypatch.setattr("tinygrad_edu.compiler.trace.recording.MAX_CALLS", 4)

    def warning(function):
        (message,) = play(lambda jit: [jit(function)(W, XS)]).warnings
        return message

    assert "state, _ = te.scan(lambda state, x" in warning(lambda w, xs: sum(xs))
    assert "step by step, since it changes `k`" in warning(changing_a_number)
