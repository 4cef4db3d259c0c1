"""Any number of layers, with a helper for each half of a layer and a list of caches."""

import numpy as np

from tinygrad_edu import verify


def layer_forward(A_prev, W, b, activation):
    Z = W.dot(A_prev) + b
    A = 1 / (1 + np.exp(-Z)) if activation == "sigmoid" else np.maximum(0, Z)
    return A, (A_prev, W, Z)


def propagate(parameters, X, Y):
    A, caches, L = X, [], len(parameters) // 2
    for n in range(1, L + 1):
        kind = "sigmoid" if n == L else "relu"
        A, cache = layer_forward(A, parameters["W" + str(n)], parameters["b" + str(n)], kind)
        caches.append(cache)
    cost = (-np.dot(Y, np.log(A).T) - np.dot(1 - Y, np.log(1 - A).T)) / Y.shape[1]
    return np.squeeze(cost), model_backward(A, Y, caches)


# backward
def linear_backward(dZ, A_prev, W):
    m = A_prev.shape[1]
    dW = np.dot(dZ, A_prev.T) / m
    db = np.sum(dZ, axis=1, keepdims=True) / m
    dA_prev = np.dot(W.T, dZ)
    return dA_prev, dW, db


def sigmoid_backward(dA, Z):
    s = 1 / (1 + np.exp(-Z))
    return dA * s * (1 - s)


def relu_backward(dA, Z):
    dZ = dA.copy()
    dZ[Z <= 0] = 0
    return dZ


def model_backward(AL, Y, caches):
    grads = {}
    dA = -(np.divide(Y, AL) - np.divide(1 - Y, 1 - AL))
    for n in reversed(range(len(caches))):
        A_prev, W, Z = caches[n]
        dZ = sigmoid_backward(dA, Z) if n == len(caches) - 1 else relu_backward(dA, Z)
        dA, dW, db = linear_backward(dZ, A_prev, W)
        grads["dW" + str(n + 1)] = dW
        grads["db" + str(n + 1)] = db
    return grads


# end
def check(rng):
    parameters = {}
    for n, shape in enumerate([(5, 4), (5, 5), (1, 5)], 1):
        parameters[f"W{n}"], parameters[f"b{n}"] = rng.normal(size=shape) / 2, np.zeros((shape[0], 1))
    return verify.check_gradients(
        propagate, parameters, rng.normal(size=(4, 7)), rng.integers(2, size=(1, 7))
    )
