"""The network and its training step in JAX, as pure functions of a dict of state."""

import jax
import jax.numpy as jnp
import numpy as np

from .updates import MOMENTS, update

jax.config.update("jax_platforms", "cpu")

HEADS = {"regression": lambda z: z, "binary": jax.nn.sigmoid, "multiclass": jax.nn.softmax}
LOSSES = {
    "regression": lambda z, y: jnp.square(z - y).mean(),
    "binary": lambda z, y: (jax.nn.softplus(z) - y * z).mean(),
    "multiclass": lambda z, y: -(jax.nn.log_softmax(z) * jax.nn.one_hot(y, z.shape[1])).sum(1).mean(),
}


def initial_state(w, weights):
    """Only what the workload needs, as each array adds to the cost of a call."""
    jax.config.update("jax_enable_x64", w.dtype == "float64")
    params, running = {}, {}
    for i, (weight, bias) in enumerate(weights):
        params |= {f"W{i}": weight.T.copy(), f"b{i}": bias}
    for i, n in enumerate(w.sizes[1:-1] if w.norm else ()):
        params |= {f"gain{i}": np.ones(n, w.dtype), f"shift{i}": np.zeros(n, w.dtype)}
        running |= {i: (np.zeros(n, w.dtype), np.ones(n, w.dtype))} if w.norm == "batch" else {}
    moments = {k: tuple(np.zeros_like(p) for _ in range(MOMENTS[w.optimizer])) for k, p in params.items()}
    t = np.zeros((), w.dtype) if w.dropout or w.optimizer in ("adam", "adamw") else None
    return on_device({"params": params, "running": running, "moments": moments, "t": t})


def on_device(state):
    """A copy that JAX owns, and may therefore overwrite."""
    return jax.device_put(jax.tree.map(np.array, state))


def forward(w, params, running, x, t):
    """The last z, and batch normalisation's new running averages."""
    last, running = len(w.shapes) - 1, dict(running)
    for i in range(last):
        x = x @ params[f"W{i}"] + params[f"b{i}"]
        if w.norm:
            axis = 0 if w.norm == "batch" else 1
            mean, variance = x.mean(axis, keepdims=True), x.var(axis, keepdims=True)
            x = (x - mean) * jax.lax.rsqrt(variance + 1e-5) * params[f"gain{i}"] + params[f"shift{i}"]
        if w.norm == "batch":
            latest = (mean[0], variance[0] * w.batch / (w.batch - 1))
            running[i] = tuple(0.9 * old + 0.1 * new for old, new in zip(running[i], latest))
        x = getattr(jax.nn, w.activation)(x)
        if w.dropout:
            key = jax.random.fold_in(jax.random.key(i), t.astype("uint32"))
            x = jnp.where(jax.random.uniform(key, x.shape, "float32") >= w.dropout, x / (1 - w.dropout), 0)
    return x @ params[f"W{last}"] + params[f"b{last}"], running


def step(w, state, x, y):
    """The next state, and the loss."""
    t = None if state["t"] is None else state["t"] + 1

    def objective(params):
        z, running = forward(w, params, state["running"], x, t)
        return LOSSES[w.task](z, y), running

    (loss, running), grads = jax.value_and_grad(objective, has_aux=True)(state["params"])
    params, moments = {}, {}
    for k, p in state["params"].items():
        params[k], moments[k] = update(jnp, w.optimizer, t, p, grads[k], state["moments"][k])
    return {"params": params, "running": running, "moments": moments, "t": t}, loss
