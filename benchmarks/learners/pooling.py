"""A one-channel convolution, a ReLU, max pooling and a dense layer, for one image."""

import numpy as np

from tinygrad_edu import verify


def network(params, image, label):
    kernels, W, b = params["kernels"], params["W"], params["b"]
    conv = np.zeros((4, 4, len(kernels)))
    for i, j in np.ndindex(4, 4):
        conv[i, j] = np.sum(image[i : i + 3, j : j + 3] * kernels, axis=(1, 2))
    active = conv * (conv > 0)
    pooled = np.zeros((2, 2, len(kernels)))
    for i, j in np.ndindex(2, 2):
        pooled[i, j] = np.amax(active[2 * i : 2 * i + 2, 2 * j : 2 * j + 2], axis=(0, 1))
    flat = pooled.flatten()
    totals = flat @ W + b
    out = np.exp(totals) / np.sum(np.exp(totals))
    loss = -np.log(out[label])
    d_active, d_kernels = np.zeros(active.shape), np.zeros(kernels.shape)
    # backward
    d_totals = out - np.eye(len(b))[label]
    d_W = np.outer(flat, d_totals)
    d_pooled = (W @ d_totals).reshape(pooled.shape)
    for i, j, f in np.ndindex(pooled.shape):
        patch = active[2 * i : 2 * i + 2, 2 * j : 2 * j + 2, f]
        mask = patch == np.max(patch)
        d_active[2 * i : 2 * i + 2, 2 * j : 2 * j + 2, f] += mask * d_pooled[i, j, f]
    d_conv = d_active * (conv > 0)
    for i, j, f in np.ndindex(conv.shape):
        d_kernels[f] += d_conv[i, j, f] * image[i : i + 3, j : j + 3]
    # end
    return loss, {"kernels": d_kernels, "W": d_W, "b": d_totals}


def check(rng):
    params = {"kernels": rng.normal(size=(2, 3, 3)) / 3, "W": rng.normal(size=(8, 3)) / 2, "b": np.zeros(3)}
    return verify.check_gradients(network, params, rng.normal(size=(6, 6)), 1)
