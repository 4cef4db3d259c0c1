"""One head of causal self-attention."""

import math

import numpy as np

from tinygrad_edu import verify


def forward(X, Wq, Wk, Wv):
    Q, K, V = X @ Wq, X @ Wk, X @ Wv
    S = Q @ K.T / math.sqrt(K.shape[1])
    S = np.where(np.tril(np.ones(S.shape)) == 1, S, -1e9)
    E = np.exp(S - S.max(axis=1, keepdims=True))
    P = E / E.sum(axis=1, keepdims=True)
    return P @ V, (X, Wq, Wk, Wv, Q, K, V, P)


def backward(dout, cache):
    X, Wq, Wk, Wv, Q, K, V, P = cache
    # backward
    dV = P.T @ dout
    dP = dout @ V.T
    inner = np.sum(dP * P, axis=1, keepdims=True)
    dS = P * (dP - inner)
    dS = dS / math.sqrt(K.shape[1])
    dQ = dS @ K
    dK = dS.T @ Q
    dWq = X.T @ dQ
    dWk = X.T @ dK
    dWv = X.T @ dV
    dX = dQ @ Wq.T + dK @ Wk.T + dV @ Wv.T
    # end
    return dX, dWq, dWk, dWv


def check(rng):
    return verify.check_layer(forward, backward, *rng.normal(size=(4, 4, 4)) * 0.7)
