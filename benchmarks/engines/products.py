"""A step's matrix products alone, in NumPy, into buffers made once: the floor for an engine that calls BLAS."""

import math

import numpy as np

from .base import Base


class Engine(Base):
    def __init__(self, w, weights, x, y):
        super().__init__(w, x, y)
        self.layers = [
            (weight, np.empty((w.batch, len(weight)), w.dtype), np.empty_like(weight))
            for weight, _ in weights
        ]
        self.deltas = [np.ones_like(z) for _, z, _ in self.layers]

    def step(self, x, y):
        inputs = [x]
        for weight, z, _ in self.layers:
            inputs.append(np.dot(inputs[-1], weight.T, out=z))
        for i in reversed(range(len(self.layers))):
            weight, _, gradient = self.layers[i]
            np.dot(self.deltas[i].T, inputs[i], out=gradient)
            if i:
                np.dot(self.deltas[i], weight, out=self.deltas[i - 1])
        return math.nan  # there is no loss

    def save(self):
        return None

    def load(self, state):
        pass
