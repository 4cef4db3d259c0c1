"""Layers that return (out, cache), joined into a classifier."""

import numpy as np

from tinygrad_edu import verify


def affine_forward(x, w, b):
    return x.reshape(len(x), -1).dot(w) + b, (x, w)


def relu_forward(x):
    return np.maximum(0, x), x


def net(params, X, y, reg):
    z1, cache1 = affine_forward(X, params["W1"], params["b1"])
    h1, relu1 = relu_forward(z1)
    z2, cache2 = affine_forward(h1, params["W2"], params["b2"])
    h2, relu2 = relu_forward(z2)
    scores, cache3 = affine_forward(h2 + h1, params["W3"], params["b3"])
    N = X.shape[0]
    probs = np.exp(scores - scores.max(axis=1, keepdims=True))
    probs /= probs.sum(axis=1, keepdims=True)
    loss = -np.log(probs[np.arange(N), y]).mean() + 0.5 * reg * np.sum(params["W1"] ** 2)
    grads = {}
    # backward
    dscores = probs.copy()
    dscores[np.arange(N), y] -= 1
    dscores /= N
    dh2, grads["W3"], grads["b3"] = affine_backward(dscores, cache3)
    dz2 = relu_backward(dh2, relu2)
    dh1, grads["W2"], grads["b2"] = affine_backward(dz2, cache2)
    dz1 = relu_backward(dh1 + dh2, relu1)
    _, grads["W1"], grads["b1"] = affine_backward(dz1, cache1)
    grads["W1"] += reg * params["W1"]
    return loss, grads


def affine_backward(dout, cache):
    x, w = cache
    dx = dout.dot(w.T).reshape(x.shape)
    dw = x.reshape(len(x), -1).T.dot(dout)
    db = dout.sum(axis=0)
    return dx, dw, db


def relu_backward(dout, x):
    dx = dout * (x > 0)
    return dx  # noqa: RET504


# end
def check(rng):
    shapes = {"W1": (4, 5), "b1": 5, "W2": (5, 5), "b2": 5, "W3": (5, 3), "b3": 3}
    params = {name: rng.normal(size=shape) / 2 for name, shape in shapes.items()}
    return verify.check_gradients(net, params, rng.normal(size=(5, 2, 2)), rng.integers(3, size=5), 0.1)
