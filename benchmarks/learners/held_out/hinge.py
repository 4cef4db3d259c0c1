"""A residual block with a swish, under a multiclass hinge loss."""

import numpy as np

from tinygrad_edu import verify


def objective(theta, X, y, reg):
    A, B, C = theta
    pre = X.dot(A)
    gate = 1 / (1 + np.exp(-pre))
    inner = pre * gate
    features = X + inner.dot(B)
    scores = features.dot(C)
    rows = np.arange(len(X))
    margins = np.maximum(0, scores - scores[rows, y][:, None] + 1)
    margins[rows, y] = 0
    loss = margins.sum() / len(X) + reg * np.sum(C * C)
    # backward
    counts = (margins > 0).astype(float)
    counts[rows, y] = -counts.sum(axis=1)
    dscores = counts / len(X)
    dC = features.T.dot(dscores) + 2 * reg * C
    dfeatures = dscores.dot(C.T)
    dB = inner.T.dot(dfeatures)
    dinner = dfeatures.dot(B.T)
    local = gate + pre * gate * (1 - gate)
    dpre = dinner * local
    dA = X.T.dot(dpre)
    # end
    return loss, (dA, dB, dC)


def check(rng):
    theta = tuple(rng.normal(size=shape) / 2 for shape in [(4, 4), (4, 4), (4, 3)])
    return verify.check_gradients(objective, theta, rng.normal(size=(6, 4)), rng.integers(3, size=6), 0.05)
