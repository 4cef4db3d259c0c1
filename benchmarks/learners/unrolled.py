"""All the weights in one vector, with a column of ones for the biases."""

import numpy as np

from tinygrad_edu import verify


def g(z):
    return 1 / (1 + np.exp(-z))


def cost_function(theta, X, y, penalty):
    m = len(X)
    Theta1, Theta2 = theta[:16].reshape(4, 4), theta[16:].reshape(3, 5)
    a1 = np.insert(X, 0, 1, axis=1)
    z2 = a1.dot(Theta1.T)
    a2 = np.c_[np.ones(m), g(z2)]
    h = g(a2.dot(Theta2.T))
    J = -np.sum(y * np.log(h) + (1 - y) * np.log(1 - h)) / m
    J += penalty / (2 * m) * (np.sum(Theta1[:, 1:] ** 2) + np.sum(Theta2[:, 1:] ** 2))
    # backward
    d3 = h - y
    d2 = d3.dot(Theta2[:, 1:]) * g(z2) * (1 - g(z2))
    Delta1 = d2.T.dot(a1)
    Delta2 = d3.T.dot(a2)
    Theta1_grad = Delta1 / m
    Theta2_grad = Delta2 / m
    Theta1_grad[:, 1:] += penalty / m * Theta1[:, 1:]
    Theta2_grad[:, 1:] += penalty / m * Theta2[:, 1:]
    # end
    return J, np.concatenate([Theta1_grad.ravel(), Theta2_grad.ravel()])


def check(rng):
    X, y = rng.normal(size=(6, 3)), np.eye(3)[rng.integers(3, size=6)]
    return verify.check_gradients(cost_function, rng.normal(size=31), X, y, 1.5)
