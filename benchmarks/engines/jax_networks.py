"""The networks of `architectures.py` in JAX, as pure functions of their state_dict."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ..architectures import ConvNet, Gpt, Lstm
from .jax_model import LOSSES, on_device
from .updates import update


def linear(p, name, x):
    return x @ p[f"{name}.weight"].T + p[f"{name}.bias"]


def normalize(p, name, x, axes):
    """The result, with the mean and the variance."""
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return (x - mean) * lax.rsqrt(variance + 1e-5) * p[f"{name}.weight"] + p[f"{name}.bias"], mean, variance


def convnet(network, p, running, x):
    """Channels go last, which XLA prefers on a CPU. `running` is updated."""
    x, i = x.transpose(0, 2, 3, 1), 0  # i is the layer's number in the Sequential
    for padding in network.paddings:
        axes = ("NHWC", "OIHW", "NHWC")
        x = lax.conv_general_dilated(
            x, p[f"{i}.weight"], (1, 1), [(padding, padding)] * 2, dimension_numbers=axes
        )
        x, n = x + p[f"{i}.bias"], x.size // x.shape[-1]
        if network.norm:
            x, mean, variance = normalize(p, i + 1, x, (0, 1, 2))
            for key, latest in (
                (f"{i + 1}.running_mean", mean),
                (f"{i + 1}.running_var", variance * n / (n - 1)),
            ):
                running[key] = 0.9 * running[key] + 0.1 * latest.ravel()
        x = lax.reduce_window(jax.nn.relu(x), -np.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        i += 3 + network.norm
    x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
    for k in range(len(network.dense)):
        x = linear(p, i + 1 + 2 * k, jax.nn.relu(x) if k else x)
    return x


def gpt(network, p, running, x):
    x = p["words.weight"][x] + p["places.weight"]
    mask = np.triu(np.full((network.steps,) * 2, -np.inf, np.float32), 1)
    for block in (f"blocks.{i}." for i in range(network.blocks)):
        h = normalize(p, block + "norm1", x, -1)[0]
        q, k, v = (
            linear(p, block + name, h).reshape(*x.shape[:2], network.heads, -1).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        weights = jax.nn.softmax(q @ k.mT * q.shape[-1] ** -0.5 + mask)
        x = x + linear(p, block + "mix", (weights @ v).swapaxes(1, 2).reshape(x.shape))
        h = normalize(p, block + "norm2", x, -1)[0]
        x = x + linear(p, block + "down", jax.nn.relu(linear(p, block + "up", h)))
    return linear(p, "head", normalize(p, "norm", x, -1)[0])


def lstm(network, p, running, x):
    def step(state, from_x):
        i, f, g, o = jnp.split(from_x + state[0] @ p["lstm.weight_hh_l0"].T, 4, -1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    from_x = p["words.weight"][x.T] @ p["lstm.weight_ih_l0"].T + (p["lstm.bias_ih_l0"] + p["lstm.bias_hh_l0"])
    zeros = jnp.zeros((network.batch, network.hidden))
    return linear(p, "head", lax.scan(step, (zeros, zeros), from_x)[1].swapaxes(0, 1))


def _step(network, state, x, y):
    def objective(params):
        running = dict(state["running"])
        z = {ConvNet: convnet, Gpt: gpt, Lstm: lstm}[type(network)](network, params, running, x)
        return LOSSES["multiclass"](z.reshape(len(y), -1), y), running

    (loss, running), grads = jax.value_and_grad(objective, has_aux=True)(state["params"])
    new = {"params": {}, "moments": {}, "running": running, "t": state["t"] + 1}
    for k, w in state["params"].items():
        new["params"][k], new["moments"][k] = update(jnp, "adam", new["t"], w, grads[k], state["moments"][k])
    return new, loss


def training_step(network, weights, donate):
    """A function that takes one compiled step and returns the loss, and one that converts an array."""
    running = {k: w for k, w in weights.items() if "running" in k}
    params = {k: w for k, w in weights.items() if k not in running and w.ndim}
    moments = {k: (np.zeros_like(w),) * 2 for k, w in params.items()}
    state = on_device({"params": params, "moments": moments, "running": running, "t": np.float32(0)})
    compiled = jax.jit(functools.partial(_step, network), donate_argnums=(0,) if donate else ())

    def step(x, y):
        nonlocal state
        state, loss = compiled(state, x, y)
        return np.asarray(loss)

    return step, jax.device_put
