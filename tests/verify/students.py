"""Backprop as a student might write it in each layout, with any one mistake planted in any one layer."""

import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


ACTIVATIONS = {
    "sigmoid": (sigmoid, lambda z: sigmoid(z) * (1 - sigmoid(z))),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "relu": (lambda z: z * (z > 0), lambda z: 1.0 * (z > 0)),
    "softplus": (lambda z: np.log(1 + np.exp(z)), sigmoid),
}
MISTAKES = ["transpose", "missing_slope", "slope_argument", "batch_mean", "updated_early"]
MISTAKES += ["bias_sum", "bias_row", "penalty_factor", "sign", "shape"]
HIDDEN_ONLY = {"transpose", "missing_slope", "slope_argument", "updated_early", "bias_row"}


def predict(z, task, axis):
    if task == "multiclass":
        return np.exp(z) / np.exp(z).sum(axis, keepdims=True)
    return sigmoid(z) if task == "binary" else z


def student(
    layout, activation="tanh", task="binary", mistake=None, layer=None, l2=0.0, scale=lambda m, k: 1 / m
):
    """`mistake` is made in `layer`, or in every layer. The last δ is (ŷ − y) · scale(m, k)."""
    g, slope = ACTIVATIONS[activation]

    def made(name, number):
        return mistake == name and layer in (None, number)

    def finish(delta, z, a, number):
        """A hidden layer's δ, from what the layer above sent back."""
        return (
            delta
            if made("missing_slope", number)
            else delta * slope(a if made("slope_argument", number) else z)
        )

    def factor(number, m):
        return (m if made("batch_mean", number) else 1) * (-1 if made("sign", number) else 1)

    def decay(number):
        return l2 if made("penalty_factor", number) else 2 * l2

    def columns(Ws, bs, X, Y):
        a, z, (k, m) = [X], [None], Y.shape
        for W, b in zip(Ws, bs):
            z.append(W @ a[-1] + b)
            a.append(g(z[-1]))
        delta, dWs, dbs = (predict(z[-1], task, 0) - Y) * scale(m, k), [], []
        for n in range(len(Ws), 0, -1):
            W, d = Ws[n - 1], delta * factor(n, m)
            dWs.insert(0, d @ a[n - 1].T + decay(n) * W)
            dbs.insert(0, d[:, :1] if made("bias_sum", n) else d.sum(axis=1, keepdims=not made("shape", n)))
            if made("updated_early", n - 1):
                W -= 0.1 * dWs[0]
            if n > 1:
                delta = finish((W if made("transpose", n - 1) else W.T) @ delta, z[n - 1], a[n - 1], n - 1)
        return dWs, dbs

    def rows(Ws, bs, X, Y):
        a, z, (m, k) = [X], [None], Y.shape
        for W, b in zip(Ws, bs):
            z.append(a[-1].dot(W) + b)
            a.append(g(z[-1]))
        delta, dWs, dbs = (predict(z[-1], task, 1) - Y) * scale(m, k), [], []
        for n in range(len(Ws), 0, -1):
            W, d = Ws[n - 1], delta * factor(n, m)
            dWs.insert(0, a[n - 1].T.dot(d) + decay(n) * W)
            dbs.insert(0, d.mean(axis=0) if made("bias_sum", n) else d.sum(axis=0, keepdims=made("shape", n)))
            if made("updated_early", n - 1):
                W = W - 0.003 * dWs[0]
            if n > 1:
                delta = finish(delta.dot(W if made("transpose", n - 1) else W.T), z[n - 1], a[n - 1], n - 1)
        return dWs, dbs

    def folded(Ws, X, Y):
        k, m = Y.shape
        a, z = [np.vstack([np.ones(m), X])], [None]
        for W in Ws:
            z.append(W @ a[-1])
            a.append(np.vstack([np.ones(m), g(z[-1])]))
        delta, dWs = (predict(z[-1], task, 0) - Y) * scale(m, k), []
        for n in range(len(Ws), 0, -1):
            W = Ws[n - 1]
            dW = delta * factor(n, m) @ a[n - 1].T
            dW[:, 1:] += decay(n) * W[:, 1:]
            if made("bias_sum", n):
                dW[:, 0] = delta[:, -1]
            dWs.insert(0, dW.ravel() if made("shape", n) else dW)
            if made("updated_early", n - 1):
                W = W - 2.5 * dW
            if n > 1:
                back = W[:, :-1] if made("bias_row", n - 1) else W[:, 1:]
                delta = finish(
                    (back if made("transpose", n - 1) else back.T) @ delta, z[n - 1], a[n - 1][1:], n - 1
                )
        return dWs

    return {"columns": columns, "rows": rows, "folded": folded}[layout]


def plantable(depth):
    """(layout, mistake, layer) triples that put each mistake in each layout, and in each layer that can have it."""
    cases = []
    for turn, mistake in enumerate(MISTAKES):
        layouts = ["folded"] if mistake == "bias_row" else ["columns", "rows", "folded"]
        layers = range(1, depth + (mistake not in HIDDEN_ONLY))
        for i in range(max(len(layouts), len(layers))):
            cases.append((layouts[(turn + i) % len(layouts)], mistake, layers[i % len(layers)]))
    return cases
