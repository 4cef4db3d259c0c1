"""A class that takes one example at a time, with lists of weights and biases."""

import numpy as np

from tinygrad_edu import verify


def sigmoid(z):
    return 1.0 / (1.0 + np.exp(-z))


class Network:
    def __init__(self, weights, biases):
        self.weights, self.biases = weights, biases

    def one(self, x, y):
        outputs, sums = [x], []
        for w, b in zip(self.weights, self.biases):
            sums.append(w.dot(outputs[-1]) + b)
            outputs.append(sigmoid(sums[-1]))
        cost = 0.5 * np.linalg.norm(outputs[-1] - y) ** 2
        gw, gb = [None] * len(sums), [None] * len(sums)
        # backward
        delta = (outputs[-1] - y) * slope(sums[-1])
        gb[-1] = delta
        gw[-1] = np.dot(delta, outputs[-2].transpose())
        for k in range(2, len(sums) + 1):
            sp = slope(sums[-k])
            delta = np.dot(self.weights[-k + 1].transpose(), delta) * sp
            gb[-k] = delta
            gw[-k] = np.dot(delta, outputs[-k - 1].transpose())
        return cost, gw, gb


def slope(z):
    s = sigmoid(z)
    return s * (1 - s)


def batch(params, data):
    net, total = Network(*params), 0
    sum_w = [np.zeros(w.shape) for w in net.weights]
    sum_b = [np.zeros(b.shape) for b in net.biases]
    for x, y in data:
        cost, gw, gb = net.one(x, y)
        total += cost  # forward
        for i in range(len(gw)):
            sum_w[i] += gw[i] / len(data)
            sum_b[i] += gb[i] / len(data)
    # end
    return total / len(data), (sum_w, sum_b)


def check(rng):
    weights = [rng.normal(size=shape) for shape in [(4, 3), (4, 4), (2, 4)]]
    biases = [rng.normal(size=(len(w), 1)) for w in weights]
    data = [(rng.normal(size=(3, 1)), rng.random((2, 1))) for _ in range(3)]
    return verify.check_gradients(batch, (weights, biases), data)
