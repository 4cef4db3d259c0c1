"""A convolution by unfolding the image into columns, followed by a tanh and average pooling."""

import numpy as np

from tinygrad_edu import verify


def unfold(x):
    windows = [x[:, i : i + 4, j : j + 4] for i in range(2) for j in range(2)]
    return np.stack(windows, axis=-1).reshape(-1, 4)


def forward(x, W, b):
    col = unfold(x)
    act = np.tanh(col @ W + b).reshape(len(x), 4, 4, -1)
    return act.reshape(len(x), 2, 2, 2, 2, -1).mean(axis=(2, 4)), (x.shape, col, W, act)


def backward(grad_output, cache):
    shape, col, W, act = cache
    grad_x = np.zeros(shape)
    # backward
    spread = np.repeat(np.repeat(grad_output, 2, axis=1), 2, axis=2)
    grad_act = spread / 4
    grad_pre = (grad_act * (1 - act**2)).reshape(len(col), -1)
    grad_b = grad_pre.sum(axis=0)
    grad_W = col.T @ grad_pre
    grad_col = grad_pre @ W.T
    blocks = grad_col.reshape(shape[0], 4, 4, 2, 2)
    for i in range(2):
        for j in range(2):
            grad_x[:, i : i + 4, j : j + 4] += blocks[:, :, :, i, j]
    # end
    return grad_x, grad_W, grad_b


def check(rng):
    return verify.check_layer(
        forward, backward, rng.normal(size=(2, 5, 5)), rng.normal(size=(4, 4)) / 2, np.zeros(4)
    )
