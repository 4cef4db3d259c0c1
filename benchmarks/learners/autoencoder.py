"""A variational autoencoder, with its noise given and terse names."""

import numpy as np

from tinygrad_edu import verify


def elbo(p, x, noise):
    e = np.tanh(x @ p["enc"])
    mu, logvar = e @ p["mean"], e @ p["spread"]
    sigma = np.exp(0.5 * logvar)
    z = mu + sigma * noise
    y = z @ p["dec"]
    n = len(x)
    loss = (np.sum((y - x) ** 2) - 0.5 * np.sum(1 + logvar - mu**2 - np.exp(logvar))) / n
    g = {}
    # backward
    t1 = 2 * (y - x) / n
    g["dec"] = z.T @ t1
    t2 = t1 @ p["dec"].T
    t3 = t2 + mu / n
    t4 = t2 * noise * 0.5 * sigma
    t4 += 0.5 * (np.exp(logvar) - 1) / n
    g["mean"] = e.T @ t3
    g["spread"] = e.T @ t4
    t5 = t3 @ p["mean"].T + t4 @ p["spread"].T
    t6 = t5 * (1 - e * e)
    g["enc"] = x.T @ t6
    # end
    return loss, g


def check(rng):
    shapes = {"enc": (4, 3), "mean": (3, 3), "spread": (3, 3), "dec": (3, 4)}
    p = {name: rng.normal(size=shape) / 2 for name, shape in shapes.items()}
    return verify.check_gradients(elbo, p, rng.normal(size=(5, 4)), rng.normal(size=(5, 3)))
