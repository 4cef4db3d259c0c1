"""JAX, with one call of a compiled function for each step."""

import functools

import jax
import numpy as np

from . import jax_model
from .base import Base


class Engine(Base):
    def __init__(self, w, weights, x, y, donate):
        self.state = jax_model.initial_state(w, weights)
        super().__init__(w, x, y, jax.device_put)
        self.update = jax.jit(functools.partial(jax_model.step, w), donate_argnums=(0,) if donate else ())

    def step(self, x, y):
        self.state, loss = self.update(self.state, x, y)
        return float(np.asarray(loss))  # a few µs quicker than loss.item()

    def save(self):
        return jax.tree.map(np.array, self.state)

    def load(self, state):
        self.state = jax_model.on_device(state)

    def predictor(self):
        w, head = self.workload, jax_model.HEADS[self.workload.task]
        predict = jax.jit(lambda params, x: head(jax_model.forward(w, params, {}, x, None)[0]))
        return lambda x: np.asarray(predict(self.state["params"], x))
