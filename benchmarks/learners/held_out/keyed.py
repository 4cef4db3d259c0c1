"""A two-layer class whose weights and activations live in dicts, with dropout and a leaky ReLU."""

import numpy as np

from tinygrad_edu import verify


class Net:
    def __init__(self, params):
        self.params, self.cache, self.grads = params, {}, {}

    def feed_forward(self, X, keep):
        p, c = self.params, self.cache
        c["X"], c["keep"] = X, keep
        c["Z1"] = np.matmul(p["W1"], X.T) + p["b1"]
        c["A1"] = np.where(c["Z1"] > 0, c["Z1"], 0.1 * c["Z1"]) * keep / 0.8
        c["Z2"] = np.matmul(p["W2"], c["A1"]) + p["b2"]
        c["A2"] = np.exp(c["Z2"]) / np.sum(np.exp(c["Z2"]), axis=0)
        return c["A2"]

    def back_propagate(self, Y):
        p, c, m = self.params, self.cache, Y.shape[0]
        # backward
        error2 = c["A2"] - Y.T
        self.grads["W2"] = (1.0 / m) * np.matmul(error2, c["A1"].T)
        self.grads["b2"] = np.mean(error2, axis=1, keepdims=True)
        hidden = np.matmul(p["W2"].T, error2)
        hidden *= c["keep"] / 0.8
        derivative = np.ones_like(hidden)
        derivative[c["Z1"] < 0] = 0.1
        error1 = np.multiply(hidden, derivative)
        self.grads["W1"] = (1.0 / m) * np.matmul(error1, c["X"])
        self.grads["b1"] = np.mean(error1, axis=1, keepdims=True)
        # end
        return self.grads


def evaluate(params, X, Y, keep):
    net = Net(params)
    return float(-np.sum(Y.T * np.log(net.feed_forward(X, keep) + 1e-12)) / len(Y)), net.back_propagate(Y)


def check(rng):
    shapes = {"W1": (4, 4), "b1": (4, 1), "W2": (3, 4), "b2": (3, 1)}
    params = {name: rng.normal(size=shape) / 2 for name, shape in shapes.items()}
    Y = np.eye(3)[rng.integers(3, size=6)]
    return verify.check_gradients(evaluate, params, rng.normal(size=(6, 4)), Y, rng.random((4, 6)) < 0.8)
