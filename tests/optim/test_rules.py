"""The update rules, against their textbook forms."""

import numpy as np
import pytest

from tests.train.models import assert_same_state
from tinygrad_edu import nn, optim
from tinygrad_edu.optim.blocks import PIECE


def nesterov(w, g, t, s):
    g = g + 0.2 * w
    s["v"] = 0.9 * s.get("v", 0) + g
    return w - 0.1 * (g + 0.9 * s["v"])


def adam(w, g, t, s):
    s["m"], s["v"] = 0.9 * s.get("m", 0) + 0.1 * g, 0.999 * s.get("v", 0) + 0.001 * g**2
    return w - 0.1 * s["m"] / (1 - 0.9**t) / (np.sqrt(s["v"] / (1 - 0.999**t)) + 1e-8)


def rmsprop(w, g, t, s):
    s["v"] = 0.99 * s.get("v", 0) + 0.01 * g**2
    s["m"] = 0.5 * s.get("m", 0) + g / (np.sqrt(s["v"]) + 1e-8)
    return w - 0.1 * s["m"]


RULES = {
    "SGD": (lambda p: optim.SGD(p, 0.1), lambda w, g, t, s: w - 0.1 * g),
    "Nesterov": (lambda p: optim.SGD(p, 0.1, 0.9, nesterov=True, weight_decay=0.2), nesterov),
    "Adam": (lambda p: optim.Adam(p, 0.1, weight_decay=0.2), lambda w, g, t, s: adam(w, g + 0.2 * w, t, s)),
    "AdamW": (lambda p: optim.AdamW(p, 0.1, weight_decay=0.2), lambda w, g, t, s: adam(0.98 * w, g, t, s)),
    "RMSprop": (lambda p: optim.RMSprop(p, 0.1, momentum=0.5), rmsprop),
}


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("gaps", [False, True])
def test_each_rule_on_parameters_of_every_size_with_some_gradients_missing(name, gaps):
    rng, (build, rule) = np.random.default_rng(0), RULES[name]
    values = [
        rng.normal(size=shape) for shape in [(), (3, 2), (2, PIECE + 7), (0,), (PIECE // 2,), (PIECE // 2,)]
    ]
    params, states, counts = [nn.Parameter(v) for v in values], [{} for _ in values], [0] * len(values)
    optimizer = build(params)
    for step in range(5):
        optimizer.zero_grad()
        for i, p in enumerate(params):
            if not (gaps and step == i):
                p.grad = g = rng.normal(size=p.shape)
                counts[i] += 1
                values[i] = rule(values[i], g, counts[i], states[i])
        optimizer.step()
    for p, value in zip(params, values):
        np.testing.assert_allclose(p.data, value, atol=1e-12)


@pytest.mark.parametrize("name", RULES)
def test_a_step_keeps_dtypes_and_leaves_gradients_alone(name):
    params = [nn.Parameter(1, dtype=np.float32), nn.Parameter([1, 2], dtype=np.float32), nn.Parameter([1.0])]
    optimizer = RULES[name][0](params)
    optimizer.lr = np.float64(0.5)
    for p in params:
        p.grad = 3
    optimizer.step()
    optimizer.step()
    assert [p.dtype for p in params] == [np.float32, np.float32, np.float64]
    assert all(np.all(p.grad == 3) for p in params)


@pytest.mark.parametrize("name", ["Adam", "RMSprop"])
def test_half_precision_weights_with_no_gradient_stay_finite(name):
    p = nn.Parameter([1, 1], dtype=np.float16)
    p.grad = [0, 1e-3]
    getattr(optim, name)([p], 0.01).step()
    assert p.dtype == np.float16 and p.data == pytest.approx([1, 0.99 if name == "Adam" else 0.9], abs=1e-3)


def test_running_means_do_not_decay_into_subnormal_numbers():
    p = nn.Parameter([1.0], dtype=np.float32)
    optimizer = optim.Adam([p])
    for step in range(900):
        p.grad = step == 0
        optimizer.step()
    assert optimizer.state_dict()["0.exp_avg"] == 0


def test_a_state_dict_carries_settings_and_is_refused_whole_if_it_does_not_fit():
    p = nn.Parameter([1.0, 2.0])
    p.grad, first, second = 1, optim.Adam([p], 0.5, betas=(0.5, 0.6)), optim.Adam([p])
    first.step()
    with pytest.raises(ValueError, match=r"0\.exp_avg_sq has shape"):
        second.load_state_dict(first.state_dict() | {"0.exp_avg_sq": np.ones(3)})
    with pytest.raises(ValueError, match="does not fit this Adam"):
        second.load_state_dict(optim.SGD([p], 1).state_dict())
    assert_same_state(second, optim.Adam([p]))
    second.load_state_dict(first.state_dict())
    assert_same_state(second, first)
    assert (second.lr, second.betas) == (0.5, (0.5, 0.6))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda p: optim.SGD([], 1), "no parameters"),
        (lambda p: optim.SGD(nn.Linear(1, 1), 1), r"model\.parameters\(\)"),
        (lambda p: optim.SGD([p * 2], 1), "leaf"),
        (lambda p: optim.SGD([p], -1), "learning rate"),
        (lambda p: optim.SGD([p], 1, nesterov=True), "needs a momentum"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), "betas"),
        (lambda p: optim.Adam([p], betas=(0.9,)), "betas"),
        (lambda p: setattr(optim.SGD([p], 1), "lr", np.nan), "learning rate"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build(nn.Parameter([1.0]))
