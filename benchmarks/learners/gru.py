"""A GRU over a sequence, with its states in arrays that are filled step by step."""

import numpy as np

from tinygrad_edu import verify


def sigmoid(x):
    return 0.5 * (1 + np.tanh(x / 2))


def forward(xs, Wz, Wr, Wn):
    T, H = len(xs), Wz.shape[1]
    hs, steps = np.zeros((T + 1, xs.shape[1], H)), []
    for t in range(T):
        both = np.concatenate([hs[t], xs[t]], axis=1)
        z, r = sigmoid(both @ Wz), sigmoid(both @ Wr)
        gated = np.concatenate([r * hs[t], xs[t]], axis=1)
        n = np.tanh(gated @ Wn)
        hs[t + 1] = (1 - z) * hs[t] + z * n
        steps.append((both, gated, z, r, n))
    return hs[1:], (hs, steps, Wz, Wr, Wn, xs.shape)


def backward(dhs, cache):
    hs, steps, Wz, Wr, Wn, shape = cache
    H, dxs, carry = Wz.shape[1], np.zeros(shape), 0
    dWz, dWr, dWn = np.zeros_like(Wz), np.zeros_like(Wr), np.zeros_like(Wn)
    for t in range(len(steps) - 1, -1, -1):
        both, gated, z, r, n = steps[t]
        # backward
        dh = dhs[t] + carry
        n_in = dh * z * (1 - n**2)
        z_in = dh * (n - hs[t]) * z * (1 - z)
        dWn += gated.T @ n_in
        dgated = n_in @ Wn.T
        r_in = dgated[:, :H] * hs[t] * r * (1 - r)
        dWz += both.T @ z_in
        dWr += both.T @ r_in
        dboth = z_in @ Wz.T + r_in @ Wr.T
        dxs[t] = dboth[:, H:] + dgated[:, H:]
        carry = dh * (1 - z) + dgated[:, :H] * r + dboth[:, :H]
    # end
    return dxs, dWz, dWr, dWn


def check(rng):
    return verify.check_layer(forward, backward, rng.normal(size=(4, 2, 2)), *rng.normal(size=(3, 5, 3)))
