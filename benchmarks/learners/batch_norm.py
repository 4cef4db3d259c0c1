"""Batch normalisation, one node of its graph at a time."""

import numpy as np

from tinygrad_edu import verify


def forward(x, gamma, beta, eps):
    mu = x.mean(axis=0)
    xc = x - mu
    var = np.mean(xc**2, axis=0)
    std = np.sqrt(var + eps)
    xhat = xc / std
    return gamma * xhat + beta, (xc, std, xhat, gamma)


def backward(dout, cache):
    xc, std, xhat, gamma = cache
    N = dout.shape[0]
    # backward
    dbeta = dout.sum(axis=0)
    dgamma = np.sum(dout * xhat, axis=0)
    dxhat = dout * gamma
    dxc = dxhat / std
    dstd = -np.sum(dxhat * xc, axis=0) / std**2
    dvar = 0.5 * dstd / std
    dxc += 2 / N * xc * dvar
    dmu = -np.sum(dxc, axis=0)
    dx = dxc + dmu / N
    # end
    return dx, dgamma, dbeta


def check(rng):
    return verify.check_layer(forward, backward, rng.normal(size=(4, 4)), *rng.normal(size=(2, 4)), 1e-5)
