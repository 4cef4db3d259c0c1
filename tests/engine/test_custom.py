"""Ops that users define."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import tinygrad_edu as te

X = np.array([1.0, 2.0, 3.0])


def gradient(op, *others, at=X, **options):
    return te.grad(lambda x: op(x, *others, **options).sum())(at)


def test_one_rule_serves_arrays_tensors_and_every_order():
    cube = te.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    assert type(cube(X)) is np.ndarray
    assert "op=cube" in repr(cube(te.Value(2.0)))
    assert te.grad(te.grad(te.grad(cube)))(2.0) == 6


def test_the_engine_undoes_broadcasting_and_keeps_the_dtype():
    times = te.Op("times", lambda x, y, k: k * x * y, lambda g, out, x, y, k: g * k * y, None)
    assert_array_equal(
        gradient(times, np.ones((2, 3)), at=np.float32([1]), k=2), np.float32([12]), strict=True
    )


def test_a_variadic_rule_is_told_the_position():
    weighted = te.Op(
        "weighted",
        lambda *xs: sum(i * x for i, x in enumerate(xs)),
        lambda g, out, xs, i: i * g,
        variadic=True,
    )
    assert te.grad(weighted, (0, 1, 2))(1.0, 1.0, 1.0) == (0, 1, 2)


def filled(g, out, x):
    result = np.zeros(1)
    result[0] = g * math.cos(x)
    return result[0]


@pytest.mark.parametrize(
    "rule", [lambda g, out, x: g * special.cosdg(np.rad2deg(x)), lambda g, out, x: g * math.cos(x), filled]
)
def test_a_rule_outside_numpy_gives_first_derivatives_and_then_an_error(rule):
    sine = te.Op("sine", np.sin, rule)
    assert te.grad(sine)(1.0) == pytest.approx(np.cos(1))
    assert te.grad(sine)(te.Value(1.0)).item() == pytest.approx(np.cos(1))
    assert_allclose(te.jacobian(lambda x: sine(x) * np.ones(200))(1.0), np.cos(1))
    with pytest.raises(TypeError, match="'sine' gives first derivatives only"):
        te.grad(te.grad(sine))(1.0)


@pytest.mark.parametrize(
    "wrong", [np.sum, np.transpose, np.ravel, lambda g: g[0], lambda g: g[:1], lambda g: np.stack([g, g])]
)
def test_a_rule_of_the_wrong_shape_is_named(wrong):
    op = te.Op("mine", np.sin, lambda g, out, x: wrong(g))
    with pytest.raises(ValueError, match=r"input 0 of op 'mine' returned shape .* has shape \(2, 3\)"):
        gradient(op, at=np.ones((2, 3)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: te.Op(np.sin, np.cos), "needs a name"),
        (lambda: te.Op("mine", np.sin, 1), "a rule or None"),
        (lambda: te.Op("mine", np.sin, None, kind="pointwise"), "pointwise"),
        (lambda: gradient(te.Op("mine", np.sin)), "no rule for input 0"),
        (lambda: gradient(te.Op("mine", np.sin, lambda g, out, x: None)), "returned None"),
        (lambda: gradient(te.Op("mine", np.sin, lambda g, out, x: (g, g))), "returned a tuple"),
        (lambda: gradient(te.Op("mine", lambda x: x.astype(str), None)), "real numbers"),
        (lambda: gradient(te.Op("mine", np.sin, lambda g, x: g)), "rule for input 0 of op 'mine'"),
        (lambda: gradient(te.Op("mine", lambda x: x * te.Value(2), None)), "pass it as an input"),
        (lambda: gradient(te.Op("mine", lambda x, k: x, None), k=[te.Value(2)]), "as a keyword"),
        (lambda: gradient(te.Op("mine", lambda x: np.sin(x, out=x), None)), "must not write"),
        (lambda: gradient(te.Op("mine", np.sin, lambda g, out, x: np.cos(x, out=x))), "must not write"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_rule_outside_numpy_can_be_compiled():
    cdf = te.Op("cdf", lambda x: stats.norm.cdf(x), lambda g, out, x: g * stats.norm.pdf(x))

    @te.jit
    def step(x):
        x = te.tensor(x, requires_grad=True)
        loss = cdf(x).sum()
        loss.backward()
        return loss.numpy(), x.grad

    for x in (X, X / 2):
        loss, slope = step(x)
        assert_allclose(loss, stats.norm.cdf(x).sum())
        assert_allclose(slope, stats.norm.pdf(x))
    assert "uncompiled" not in step.explain()


def test_reused_buffers_and_edited_options_do_no_harm():
    buffer, k = np.empty(3), [np.ones(3)]
    exp = te.Op(
        "exp",
        lambda x, k: np.exp(x * k[0], out=buffer),
        lambda g, out, x, k: np.multiply(g * out, k[0], out=buffer),
    )
    x = te.tensor(X, requires_grad=True)
    y = exp(x, k=k) + exp(-x, k=k)
    k[0][:] = 0
    y.sum().backward()
    assert_allclose(x.grad, 2 * np.sinh(X))


def polar(calls):
    def rule(g, out, x):
        calls.append(g)
        return g[0] * out[1] - g[1] * out[0]

    return te.Op("sincos", lambda x: (np.sin(x), np.cos(x), (x > 1) * 1), rule)


def test_an_op_with_several_outputs_runs_its_rule_once_with_zeros_for_the_unused():
    calls, x = [], te.tensor(X, requires_grad=True)
    sine, cosine, count = polar(calls)(x)
    (sine * sine).sum().backward()
    assert_allclose(x.grad, np.sin(2 * X))
    assert len(calls) == 1 and not calls[0][1].any() and not count.requires_grad
    assert (cosine.op.name, cosine.inputs, cosine.grad) == ("sincos", (x,), None)


@pytest.mark.parametrize("wrap", [lambda f: f, te.jit], ids=["plain", "jit"])
def test_several_outputs_to_second_order_and_compiled(wrap):
    op = te.Op("sincos", lambda x: (np.sin(x), np.cos(x)), lambda g, out, x: g[0] * out[1] - g[1] * out[0])

    def f(x):
        sine, cosine = op(x)
        return (sine * cosine).sum()

    assert_allclose(wrap(te.grad(f))(X), np.cos(2 * X))
    assert_allclose(wrap(te.hessian(f))(X), np.diag(-2 * np.sin(2 * X)), atol=1e-14)


def test_several_outputs_are_checked_watched_and_drawn():
    from tinygrad_edu import verify, viz

    op = te.Op("sincos", lambda x: (np.sin(x), np.cos(x)), lambda g, out, x: g[0] * out[1] - g[1] * out[0])
    assert verify.gradcheck(op, X, order=2).compared
    sine, cosine = op(te.tensor(X, requires_grad=True, name="x"))
    loss = (sine * cosine).sum()
    with te.detect_anomaly():
        loss.backward()
    assert "sincos(x)[1]" in viz.graph(loss).source and viz.steps(loss)
