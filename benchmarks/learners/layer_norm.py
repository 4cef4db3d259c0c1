"""Layer normalisation over the last of three axes, with the short formula."""

import numpy as np

from tinygrad_edu import verify


def forward(x, weight, bias):
    centred = x - x.mean(-1, keepdims=True)
    rstd = (np.mean(centred**2, -1, keepdims=True) + 1e-5) ** -0.5
    norm = centred * rstd
    return norm * weight + bias, (norm, rstd, weight)


def backward(dout, cache):
    norm, rstd, weight = cache
    # backward
    dbias = dout.sum((0, 1))
    dweight = (dout * norm).sum((0, 1))
    dnorm = dout * weight
    shift = dnorm.mean(axis=2, keepdims=True)
    along = (dnorm * norm).mean(axis=2, keepdims=True)
    dx = dnorm - shift - norm * along
    dx *= rstd
    # end
    return dx, dweight, dbias


def check(rng):
    return verify.check_layer(forward, backward, rng.normal(size=(2, 3, 4)), *rng.normal(size=(2, 4)))
