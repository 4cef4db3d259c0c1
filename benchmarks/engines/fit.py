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
        before, long, after = (seconds(self.train, epochs) for epochs in (1, 3, 1))
        short = min(before, after)  # a short call that was held up would flatter us
        if long <= short:  # both were held up, so count the whole of the long call
            return long / (3 * self.steps)
        return (long - short) / (2 * self.steps)

    def predictor(self):
        return None
