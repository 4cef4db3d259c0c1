"""JAX, with a whole epoch in one call. Like `te.fit`, it shuffles the examples and gathers each batch."""

import functools

import jax
import numpy as np

from . import jax_jit, jax_model


def epoch(w, gather, state, x, y, order):
    """`gather` says when the batches are put together: all at once, per "epoch", or one per "step"."""

    def take(rows):
        return [a.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False) for a in (x, y)]

    def step(state, batch):
        return jax_model.step(w, state, *(take(batch) if gather == "step" else batch))

    rows = order.reshape(w.steps, w.batch)
    state, losses = jax.lax.scan(step, state, rows if gather == "step" else take(rows))
    return state, losses.mean()


class Engine(jax_jit.Engine):
    def __init__(self, w, weights, x, y, gather):
        self.state, self.steps = jax_model.initial_state(w, weights), w.steps
        self.x, self.y, self.rng = jax.device_put(x), jax.device_put(y), np.random.default_rng(0)
        self.epoch = jax.jit(functools.partial(epoch, w, gather), donate_argnums=0)

    def start(self):
        self.train(1)

    def train(self, epochs, shuffle=True):
        losses = []
        for _ in range(epochs):
            # NumPy shuffles many times faster than jax.random.permutation, which sorts.
            order = (self.rng.permutation if shuffle else np.arange)(len(self.x))
            self.state, loss = self.epoch(self.state, self.x, self.y, order)
            losses.append(loss)
        return [float(np.asarray(loss)) for loss in losses]  # only now does it wait

    def predictor(self):
        return None
