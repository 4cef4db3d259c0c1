"""The wrong line comes first, though a right line near it looks odd too."""

import linecache

import numpy as np
import pytest

from tests.verify.test_handwritten import failure
from tinygrad_edu import verify

GATED = """
def sigmoid(a):
    return 1 / (1 + np.exp(-a))
def fn(p, xs):
    h, saved = np.zeros(3), []
    for x in xs:
        xh = np.concatenate([x, h])
        z = sigmoid(p["Wz"] @ xh)
        c = np.tanh(p["Wc"] @ xh)
        saved.append((xh, z, c, h))
        h = (1 - z) * h + z * c
    loss = np.sum(h**2) / 2
    dWz, dWc, dh = np.zeros((3, 5)), np.zeros((3, 5)), h
    for xh, z, c, before in reversed(saved):
        dc = dh * z * (1 - c * c)
        dz = dh * (c - before) * z * (1 - z)
        dWz += np.outer(dz, xh)
        dWc += np.outer(dc, xh)
        through = (p["Wz"].T @ dz + p["Wc"].T @ dc)[2:]
        dh = dh * (1 - z) + through
    return loss, {"Wz": dWz, "Wc": dWc}
def check():
    verify.check_gradients(fn, {"Wz": draw(3, 5), "Wc": draw(3, 5)}, draw(4, 2))
"""
LAYERS = """
def tanh_backward(g, a):
    return g * (1 - a**2)
def slope(value):
    return 1 - np.tanh(value) ** 2
def fn(p, x):
    z = x @ p[0]
    a = np.tanh(z)
    b = np.tanh(a @ p[1])
    g = 2 * b
    g = tanh_backward(g, b)
    dW1 = a.T @ g
    g = g @ p[1].T * slope(z)
    return np.sum(b**2), [x.T @ g, dW1]
def check():
    verify.check_gradients(fn, [draw(3, 3), draw(3, 3)], draw(5, 3))
"""
SCALE = """
def forward(x, gamma, beta):
    mask = np.arange(x.size).reshape(x.shape) % 3 > 0
    return x * mask * gamma + beta, (x, gamma, mask)
def backward(dout, cache):
    x, gamma, mask = cache
    dgamma = np.sum(dout * x * mask, axis=0)
    dbeta = dout.sum(axis=0)
    dx = dout * gamma * mask
    return dx, dgamma, dbeta
def check():
    verify.check_layer(forward, backward, draw(4, 5), draw(5), draw(5))
"""
DROPOUT = """
def forward(x):
    mask = np.arange(x.size).reshape(x.shape) % 3 > 0
    return x * mask / 0.7, mask
def backward(dout, mask):
    dx = dout * mask / 0.7
    return dx
def check():
    verify.check_layer(forward, backward, draw(4, 5))
"""
RELU = """
def fn(W, x):
    z = x @ W
    h = np.maximum(z, 0)
    loss = np.sum((h - 1) ** 2)
    dz = 2 * (h - 1)
    dz[z < 0] = 0
    return loss, x.T @ dz
def check():
    verify.check_gradients(fn, draw(3, 4), draw(5, 3))
"""


def loaded(source):
    rng = np.random.default_rng(0)
    names = {"np": np, "verify": verify, "draw": lambda *shape: rng.normal(size=shape) / 2}
    linecache.cache["ranked.py"] = (0, None, source.splitlines(keepends=True), "ranked.py")
    exec(compile(source, "ranked.py", "exec"), names)
    return names["check"]


CASES = [
    (GATED, "(c - before)", "c", ""),
    (GATED, "dh * (1 - z) + through", "through", ""),
    (GATED, "[2:]", "[:3]", "a slice takes the wrong part"),
    (LAYERS, "g * (1 - a**2)", "1 - a**2", ""),
    (LAYERS, "slope(z)", "slope(a)", "a should be z (line 7)"),
    (SCALE, "dx, dgamma, dbeta", "dx, dbeta, dgamma", "wrong order"),
    (SCALE, "dout.sum(axis=0)", "-2 * dout.sum(axis=0)", "should be -0.5 times what it is"),
    (DROPOUT, "dout * mask", "dout", "slope is missing"),
    (RELU, "z < 0", "h < 0", ""),
]


@pytest.mark.parametrize(("source", "old", "new", "words"), CASES, ids=[case[2] for case in CASES])
def test_the_wrong_line_is_first(source, old, new, words):
    loaded(source)()
    error = failure(loaded(source.replace(old, new)))
    assert error.lines[0] == source[: source.index(old)].count("\n") + 1 and words in str(error)
