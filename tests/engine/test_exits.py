"""No gradient is dropped silently on the way out of the graph."""

import copy
import logging
import math

import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn


@pytest.mark.parametrize("leave", [math.exp, float, complex, np.float64, lambda t: math.fsum([t])])
@pytest.mark.parametrize("wrap", [lambda f: f, te.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("of", [lambda x: x, lambda x: x * 2], ids=["a leaf", "a result"])
def test_float_is_refused_before_backward(leave, wrap, of):
    x = te.Value(1.0)
    with pytest.raises((TypeError, ValueError)) as caught:
        wrap(lambda: (x * leave(of(x))).backward())()
    assert ".item()" in str(caught.value.__cause__ or caught.value) and x.grad is None


def test_float_works_once_backward_has_reached_the_tensor_and_without_recording():
    x = te.Value(3.0)
    x.grad = 0
    loss = x * x
    with pytest.raises(TypeError, match=r"np\.exp.*\.item\(\)"):
        float(x)
    with te.no_grad():
        assert float(loss) == 9
    loss.backward()
    x.grad = None
    assert (float(loss), float(x), float(te.tensor(2.0))) == (9, 3, 2)


def test_formatting_always_works(caplog):
    loss = te.Value(1.5) * 1
    template = "%.2f"
    logging.getLogger().warning(template, loss)
    assert {f"{loss:.2f}", template % loss, template % (loss,), caplog.messages[0]} == {"1.50"}


def test_inside_fit_even_a_weight_that_has_been_trained_is_refused():
    model, x, y = nn.Linear(1, 1, rng=0), np.ones((4, 1)), np.ones(4)
    logged = []
    te.fit(model, x, y, epochs=1, loss=nn.mse_loss, callback=lambda _: logged.append(float(model.bias)))
    for loss in (
        lambda p, t: math.exp(nn.mse_loss(p, t)) * p.sum(),
        lambda p, t: math.exp(model.bias) * p.sum(),
    ):
        with pytest.raises(TypeError, match=r"np\.exp"):
            te.fit(model, x, y, epochs=1, loss=loss)
    assert logged == [model.bias.item()]


def test_filling_a_plain_array_names_the_cure():
    t, out = te.tensor([1.0, 2.0], requires_grad=True), np.zeros(2)
    with pytest.raises((TypeError, ValueError)) as caught:
        out[0] = t[0] ** 2  # NumPy puts its own error in front of ours
    assert "np.zeros(2, like=t)" in str(caught.value.__cause__ or caught.value)


def test_tolist_is_refused_inside_grad():
    with pytest.raises(TypeError, match=r"list\(t\)"):
        te.grad(lambda t: t[0] * t.tolist()[1])(np.ones(2))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_step_of_a_computation_is_not_copied_into_a_leaf(clone):
    with pytest.raises(TypeError, match=r"t\.copy\(\)"):
        clone(te.Value(1.0) * 2)


@pytest.mark.parametrize(
    "cut",
    ["m.weight.data = w", "m.load_state_dict({'weight': w})", "m.weight = nn.Parameter(w)", "m.predict(w)"],
)
def test_an_argument_of_grad_is_not_cut_off_from_a_model(cut):
    m = nn.Linear(2, 1, bias=False, dtype=float, rng=0)

    def f(w):
        exec(cut, {"m": m, "w": w, "nn": nn})
        return m(np.ones((1, 2))).sum()

    with pytest.raises(TypeError, match="would drop"):
        te.grad(f)(np.ones((1, 2)))
    with pytest.raises(ValueError, match=r"loss\.backward"):
        te.grad(lambda weights: m(np.ones((1, 2))).sum())(m.parameters())
