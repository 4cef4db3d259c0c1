"""The short script for XOR: sigmoids throughout, the squared error, and a slope that takes the output."""

import numpy as np

from tinygrad_edu import verify

X = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]])
y = np.array([[0], [1], [1], [0]])


def squash(x):
    return 1 / (1 + np.exp(-x))


def train_step(weights):
    first, second, third = weights
    layer1 = squash(X.dot(first))
    layer2 = squash(layer1.dot(second))
    output = squash(layer2.dot(third))
    print("error", np.mean(np.abs(y - output)))
    # backward
    output_error = y - output
    output_delta = output_error * squash_derivative(output)
    layer2_error = output_delta.dot(third.T)
    layer2_delta = layer2_error * squash_derivative(layer2)
    layer1_error = layer2_delta.dot(second.T)
    layer1_delta = layer1_error * squash_derivative(layer1)
    third_change = layer2.T.dot(output_delta)
    second_change = layer1.T.dot(layer2_delta)
    first_change = X.T.dot(layer1_delta)
    return (
        0.5 * np.sum((y - output) ** 2),
        [-first_change, -second_change, -third_change],
    )


def squash_derivative(out):
    return out * (1 - out)


# end
def check(rng):
    return verify.check_gradients(
        train_step, [2 * rng.random(shape) - 1 for shape in [(3, 4), (4, 4), (4, 1)]]
    )
