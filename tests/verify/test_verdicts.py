"""check_gradients and check_layer call a gradient right only if they compared it, and wrong only if it is."""

import json

import numpy as np
import pytest

from tests.verify.test_handwritten import failure
from tinygrad_edu import verify

RNG = np.random.default_rng(1)
X, Y, W = RNG.normal(size=(8, 4)), RNG.normal(size=(8, 3)), RNG.normal(size=(4, 3))


def affine(x, w, b):
    return x @ w + b, (x, w)


def affine_grads(dout, cache):
    return dout @ cache[1].T, cache[0].T @ dout, dout.sum(axis=0)


@pytest.mark.parametrize("b", [0, np.int32(2), np.array([1, 2, 3]), [1, 2, 3]])
def test_integers_that_get_a_gradient_are_checked(b):
    def backward(dout, cache, factor=1):
        dx, dw, db = affine_grads(dout, cache)
        return dx, dw, factor * (db if np.ndim(b) else db.sum())

    x = np.arange(32).reshape(8, 4)
    assert "x, w, b agree" in str(verify.check_layer(affine, backward, x, W, b))
    assert "for b." in str(failure(verify.check_layer, affine, lambda *args: backward(*args, 9), x, W, b))


def test_indices_with_a_placeholder_stay_indices():
    def backward(dout, ids):
        return np.zeros(3), np.eye(4)[ids].T @ dout

    report = verify.check_layer(lambda ids, w: (w[ids], ids), backward, np.array([0, 1, 1]), W)
    assert report.unchecked == ("ids",) and report.compared


def test_keys_are_matched_or_refused():
    def keyed(*keys, factor=1):
        def backward(dout, cache):
            dx, dw, db = affine_grads(dout, cache)
            return {key: grad for key, grad in zip(keys, (dx, factor * dw, db)) if key}

        return verify.check_layer(affine, backward, X, W, np.ones(3))

    assert keyed("dX", "dW", "db").unchecked == ()
    assert "Wrong gradient for w." in str(failure(keyed, "dx", "dW", "db", factor=7))
    assert "none is 'db'" in str(failure(keyed, "dx", "dw", "dbias"))
    assert "none is 'dx'" in str(failure(keyed, None, "dw", "db"))


def test_a_parameter_may_be_called_db():
    def fn(p):
        return p["b"] ** 2 + p["db"] ** 3, {"b": 2 * p["b"], "db": 3 * p["db"] ** 2}

    assert "b, db agree" in str(verify.check_gradients(fn, {"b": 1.0, "db": 2.0}))


def test_none_is_a_placeholder_in_a_layer():
    def forward(p, t):
        return np.sum((p - t) ** 2), p - t

    assert verify.check_layer(forward, lambda g, e: (2 * g * e, None), X, X + 1).unchecked == ("t",)
    assert "returns None" in str(failure(verify.check_layer, forward, lambda g, e: None, X, X + 1))


@pytest.mark.parametrize("factor", [-1, 0])
def test_vanishing_gradients_are_compared(factor):
    def deep(Ws, factor):
        a = [X]
        for w in Ws:
            a.append(1 / (1 + np.exp(-a[-1] @ w)))
        d, grads = a[-1] / X.size, []
        for i in reversed(range(len(Ws))):
            d = d * a[i + 1] * (1 - a[i + 1])
            grads.insert(0, a[i].T @ d * (1 if i else factor))
            d = d @ Ws[i].T
        return np.mean(a[-1] ** 2) / 2, grads

    Ws = list(0.1 * np.random.default_rng(0).normal(size=(8, 4, 4)))
    assert verify.check_gradients(deep, Ws, 1).unchecked == ()
    assert "Wrong gradient for params[0]." in str(failure(verify.check_gradients, deep, Ws, factor))


def test_dead_units_are_not_called_right():
    def dead(p):
        z = X @ p["W"] - 50
        return np.sum(np.maximum(z, 0)) + np.sum(p.get("c", 0) ** 2), {
            "W": X.T @ (z > 0),
            "c": 2 * p.get("c", 0),
        }

    report = verify.check_gradients(dead, {"W": W, "c": W[0]})
    assert report.unchecked == ("W",) and "of c agree" in str(report)
    with pytest.raises(verify.Inconclusive, match="Not checked: W"):
        verify.check_gradients(dead, {"W": W})


@pytest.mark.parametrize("small", [-1, 0, 1.1])
@pytest.mark.parametrize("large", [1e3, 1e5, 1e6])
def test_large_entries_do_not_hide_small_ones(large, small):
    def fn(p, small):
        return large * p[0] + p[1], np.array([large, small])

    assert verify.check_gradients(fn, np.array([1.0, 2.0]), 1).compared
    assert "entry [1]" in str(failure(verify.check_gradients, fn, np.array([1.0, 2.0]), small))


@pytest.mark.parametrize("guard", [lambda p: p + 1e-8, lambda p: np.clip(p, 1e-8, 1)])
def test_an_epsilon_in_the_logarithm_is_no_mistake(guard):
    def fn(w, factor):
        powers, y = np.exp(X @ w), np.eye(3)[np.arange(8) % 3]
        p = powers / powers.sum(axis=1, keepdims=True)
        return -np.sum(y * np.log(guard(p))), factor * X.T @ (p - y)

    assert "1e-08 on line" in str(verify.check_gradients(fn, 20 * W, 1))
    assert failure(verify.check_gradients, fn, 20 * W, 2).mistake == "constant_factor"


@pytest.mark.parametrize("digits", [1, 4, 8])
def test_a_rounded_loss_is_inconclusive(digits):
    with pytest.raises(verify.Inconclusive, match="is rounded"):
        verify.check_gradients(lambda w: (round(np.sum(w**2), digits), 2 * w), W)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_stays_a_matrix():
    a, ones = np.matrix(W[:3]), np.ones((3, 3))
    assert verify.check_gradients(lambda a: (np.sum(a * a), ones * a.T + a.T * ones), a).compared
    assert verify.check_layer(lambda a: (a * a, a), lambda g, a: g * a.T + a.T * g, a).compared
    failure(verify.check_gradients, lambda a: (np.sum(a * a), 2 * a), a)


def test_an_object_is_left_with_its_own_weights_and_plain_numbers():
    class Net:
        def step(self, w):
            self.w, z = w, X @ w
            loss = np.sum(z**2)
            self.history.append((float(loss), {"loss": loss.item()}))
            w -= 0.1
            return loss, X.T @ z

    net, own = Net(), W.astype(np.float32)
    net.history = []
    assert failure(verify.check_gradients, net.step, own).lines
    assert net.w is own and np.array_equal(own, W.astype(np.float32))
    assert len(json.loads(json.dumps(net.history))) == len(net.history)
