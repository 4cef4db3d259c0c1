"""A convolution in four nested loops, with padding and a stride."""

import numpy as np

from tinygrad_edu import verify


def forward(x, w, b, settings):
    pad, stride, k = settings["pad"], settings["stride"], w.shape[2]
    padded = np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad)), mode="constant")
    side = (padded.shape[2] - k) // stride + 1
    out = np.zeros((len(x), len(w), side, side))
    for n in range(len(x)):
        for f in range(len(w)):
            for i in range(side):
                for j in range(side):
                    window = padded[n, :, i * stride : i * stride + k, j * stride : j * stride + k]
                    out[n, f, i, j] = np.sum(window * w[f]) + b[f]
    return out, (padded, w, pad, stride)


def backward(dout, cache):
    padded, w, pad, stride = cache
    dpadded, dw, db, k = np.zeros(padded.shape), np.zeros(w.shape), np.zeros(len(w)), w.shape[2]
    for n, f, i, j in np.ndindex(dout.shape):
        rows, columns = slice(i * stride, i * stride + k), slice(j * stride, j * stride + k)
        # backward
        g = dout[n, f, i, j]
        db[f] += g
        dw[f] += padded[n, :, rows, columns] * g
        dpadded[n, :, rows, columns] += w[f] * g
    dx = dpadded[:, :, pad:-pad, pad:-pad]
    # end
    return dx, dw, db


def check(rng):
    x, w, b = rng.normal(size=(2, 2, 5, 5)), rng.normal(size=(2, 2, 3, 3)), rng.normal(size=2)
    return verify.check_layer(forward, backward, x, w, b, {"pad": 1, "stride": 2})
