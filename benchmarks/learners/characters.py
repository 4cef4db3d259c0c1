"""A recurrent network on characters, with dicts indexed by time."""

import numpy as np

from tinygrad_edu import verify


def run(params, inputs, targets, h0):
    U, W, V, b, c = params
    x, h, p, loss = {}, {-1: np.copy(h0)}, {}, 0
    for t in range(len(inputs)):
        x[t] = np.zeros((4, 1))
        x[t][inputs[t]] = 1
        h[t] = np.tanh(np.dot(U, x[t]) + np.dot(W, h[t - 1]) + b)
        y = np.dot(V, h[t]) + c
        p[t] = np.exp(y) / np.sum(np.exp(y))
        loss += -np.log(p[t][targets[t], 0])
    dU, dW, dV, db, dc = (np.zeros_like(each) for each in params)
    later = np.zeros_like(h0)
    # backward
    for t in reversed(range(len(inputs))):
        dy = np.copy(p[t])
        dy[targets[t]] -= 1
        dV += np.dot(dy, h[t].T)
        dc += dy
        dh = np.dot(V.T, dy) + later
        draw = (1 - h[t] * h[t]) * dh
        db += draw
        dU += np.dot(draw, x[t].T)
        dW += np.dot(draw, h[t - 1].T)
        later = np.dot(W.T, draw)
    # end
    return loss, [dU, dW, dV, db, dc]


def check(rng):
    params = [rng.normal(size=shape) / 2 for shape in [(5, 4), (5, 5), (4, 5), (5, 1), (4, 1)]]
    return verify.check_gradients(run, params, [0, 2, 1, 2], [2, 1, 2, 3], rng.normal(size=(5, 1)))
