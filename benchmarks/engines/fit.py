"""tinygrad_edu's `te.fit`, which shuffles the examples and gathers each batch itself."""

import numpy as np

from tinygrad_edu import fit

from ..processes import seconds
from . import plain


class Engine(plain.Engine):
    def __init__(self, w, weights, x, y):
        super().__init__(w, weights, x, y)
        self.x, self.y, self.steps = x, y, w.steps
        self.options = {
            "batch_size": w.batch,
            "rng": np.random.default_rng(0),
            "progress": False,
            "compile": True,
        }

    def start(self):
        self.train(1)

    def train(self, epochs, shuffle=True):
        # The optimizer keeps the compiled step, so only the first call compiles.
        return fit(
            self.model,
            self.x,
            self.y,
            epochs=epochs,
            optimizer=self.optimizer,
            shuffle=shuffle,
            **self.options,
        ).loss

    def time_per_step(self):
        """Each call first checks the data, however many epochs follow. The difference of two leaves that out."""
        self.train(1)
        return (seconds(self.train, 3) - seconds(self.train, 1)) / (2 * self.steps)

    def predictor(self):
        return None
