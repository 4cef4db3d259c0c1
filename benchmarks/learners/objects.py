"""A class for each kind of layer, which keeps what its backward pass needs."""

import numpy as np

from tinygrad_edu import verify


class Dense:
    def __init__(self, weights, bias):
        self.weights, self.bias = weights, bias

    def forward(self, inputs):
        self.inputs = inputs
        return np.dot(inputs, self.weights) + self.bias

    # backward
    def backward(self, upstream):
        self.dweights = np.dot(self.inputs.T, upstream)
        self.dbias = np.sum(upstream, axis=0, keepdims=True)
        return np.dot(upstream, self.weights.T)


class Tanh:
    def forward(self, inputs):
        self.output = np.tanh(inputs)  # forward
        return self.output  # forward

    def backward(self, upstream):
        return upstream * (1 - self.output**2)


class Softmax:
    def forward(self, inputs):
        self.output = np.exp(inputs) / np.exp(inputs).sum(axis=1, keepdims=True)  # forward
        return self.output  # forward

    def backward(self, upstream):
        result = np.empty_like(upstream)
        for i, row in enumerate(self.output):
            jacobian = np.diag(row) - np.outer(row, row)
            result[i] = np.dot(jacobian, upstream[i])
        return result


def backward(layers, probabilities, targets):
    gradient = -targets / probabilities
    gradient = gradient / len(targets)
    for layer in reversed(layers):
        gradient = layer.backward(gradient)


# end
def step(params, x, targets):
    layers = [Dense(*params[0]), Tanh(), Dense(*params[1]), Softmax()]
    for layer in layers:
        x = layer.forward(x)
    loss = np.mean(-np.log(np.sum(x * targets, axis=1)))
    backward(layers, x, targets)
    return loss, [(layer.dweights, layer.dbias) for layer in layers[::2]]


def check(rng):
    params = [(rng.normal(size=(n, k)), np.zeros((1, k))) for n, k in [(2, 3), (3, 3)]]
    return verify.check_gradients(step, params, rng.normal(size=(4, 2)), np.eye(3)[rng.integers(3, size=4)])
