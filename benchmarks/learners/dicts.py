"""A dict of W1, b1 and so on, with examples in columns."""

import numpy as np

from tinygrad_edu import verify


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def model(parameters, X, Y, lambd):
    m = X.shape[1]
    W1, W2, W3 = parameters["W1"], parameters["W2"], parameters["W3"]
    Z1 = np.dot(W1, X) + parameters["b1"]
    A1 = np.maximum(0, Z1)
    Z2 = np.dot(W2, A1) + parameters["b2"]
    A2 = np.tanh(Z2)
    Z3 = np.dot(W3, A2) + parameters["b3"]
    A3 = sigmoid(Z3)
    cost = float(np.squeeze(-np.sum(Y * np.log(A3) + (1 - Y) * np.log(1 - A3)) / m))
    cost += lambd / (2 * m) * float(np.sum(np.square(W1)) + np.sum(np.square(W2)) + np.sum(np.square(W3)))
    # backward
    dZ3 = A3 - Y
    dW3 = 1 / m * np.dot(dZ3, A2.T) + lambd / m * W3
    db3 = 1 / m * np.sum(dZ3, axis=1, keepdims=True)
    dA2 = np.dot(W3.T, dZ3)
    dZ2 = dA2 * (1 - np.power(A2, 2))
    dW2 = 1 / m * np.dot(dZ2, A1.T) + lambd / m * W2
    db2 = 1 / m * np.sum(dZ2, axis=1, keepdims=True)
    dA1 = np.dot(W2.T, dZ2)
    dZ1 = np.array(dA1, copy=True)
    dZ1[Z1 <= 0] = 0
    dW1 = 1 / m * np.dot(dZ1, X.T) + lambd / m * W1
    db1 = 1 / m * np.sum(dZ1, axis=1, keepdims=True)
    # end
    return cost, {"dW1": dW1, "db1": db1, "dW2": dW2, "db2": db2, "dW3": dW3, "db3": db3}


def check(rng):
    parameters = {}
    for i, (n_in, n_out) in enumerate([(3, 4), (4, 4), (4, 1)], 1):
        parameters[f"W{i}"], parameters[f"b{i}"] = rng.normal(size=(n_out, n_in)) / 2, np.zeros((n_out, 1))
    return verify.check_gradients(
        model, parameters, rng.normal(size=(3, 6)), rng.integers(2, size=(1, 6)), 0.7
    )
