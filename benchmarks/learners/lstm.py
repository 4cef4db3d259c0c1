"""One step of an LSTM, with two outputs."""

import numpy as np

from tinygrad_edu import verify


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def forward(x, h, c, Wx, Wh, b):
    H = h.shape[1]
    a = x.dot(Wx) + h.dot(Wh) + b
    i, f, o = sigmoid(a[:, :H]), sigmoid(a[:, H : 2 * H]), sigmoid(a[:, 2 * H : 3 * H])
    g = np.tanh(a[:, 3 * H :])
    next_c = f * c + i * g
    next_h = o * np.tanh(next_c)
    return next_h, next_c, (x, h, c, Wx, Wh, i, f, o, g, next_c)


def backward(dnext_h, dnext_c, cache):
    x, h, c, Wx, Wh, i, f, o, g, next_c = cache
    # backward
    squashed = np.tanh(next_c)
    do = dnext_h * squashed
    dcell = dnext_c + dnext_h * o * (1 - squashed**2)
    df = dcell * c
    dc = dcell * f
    di = dcell * g
    dg = dcell * i
    dai = di * i * (1 - i)
    daf = df * f * (1 - f)
    dao = do * o * (1 - o)
    dag = dg * (1 - g**2)
    da = np.hstack((dai, daf, dao, dag))
    dx = da.dot(Wx.T)
    dh = da.dot(Wh.T)
    dWx = x.T.dot(da)
    dWh = h.T.dot(da)
    db = np.sum(da, axis=0)
    # end
    return dx, dh, dc, dWx, dWh, db


def check(rng):
    shapes = [(3, 2), (3, 3), (3, 3), (2, 12), (3, 12), 12]
    return verify.check_layer(forward, backward, *(rng.normal(size=shape) for shape in shapes))
