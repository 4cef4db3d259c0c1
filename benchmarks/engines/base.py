"""What the harness asks of an engine."""

import copy
from collections.abc import Callable

import numpy as np

from ..processes import seconds
from ..workloads import OPTIMIZERS, Workload


class Base:
    """An engine that takes one step per call, on batches that are already in its own kind of array.

    A subclass is built from a workload, its weights and its data, and provides:

    - `step(x, y)`: forward, backward and update; returns the loss as a Python float
    - `save()` and `load(state)`: a copy of the weights and the optimizer's state, and going back to one
    - `predictor()`: a function from a batch to ŷ, as a NumPy array; or None
    """

    def __init__(self, workload: Workload, x: np.ndarray, y: np.ndarray, convert: Callable = np.asarray):
        self.workload = workload
        # In an epoch; more would only make the slow engines take longer.
        self.steps = min(workload.steps, 128)
        rows = [slice(i * workload.batch, (i + 1) * workload.batch) for i in range(self.steps)]
        self.batches = [(convert(x[r]), convert(y[r])) for r in rows]

    def start(self) -> None:
        """The least training that can be asked for."""
        self.step(*self.batches[0])

    def train(self, epochs: int, shuffle: bool = True) -> list[float]:
        """Returns each epoch's mean loss. Only an engine that gathers its own batches shuffles."""
        step = self.step
        return [sum([step(x, y) for x, y in self.batches]) / self.steps for _ in range(epochs)]

    def time_per_step(self) -> float:
        """Seconds, over two epochs that follow one to warm up."""
        self.train(1)
        return seconds(self.train, 2) / (2 * self.steps)

    def predictor(self) -> Callable | None:
        return None


class Layered(Base):
    """What ours and PyTorch share: a `model` and an `optimizer`, with the same names for everything."""

    def step(self, x, y) -> float:
        return self.update(x, y).item()  # on a GPU this waits for the update, which was queued before it

    def update(self, x, y):
        self.optimizer.zero_grad()
        loss = self.loss(x, y)
        loss.backward()
        self.optimizer.step()
        return loss

    def save(self):
        return copy.deepcopy((self.model.state_dict(), self.optimizer.state_dict()))

    def load(self, state) -> None:
        self.model.load_state_dict(state[0])
        self.optimizer.load_state_dict(copy.deepcopy(state[1]))  # PyTorch would go on to write into it


def layers(nn, workload: Workload, activation: Callable, **options) -> list:
    """The workload's layers, from the module `nn`. `options` go to those that have weights."""
    norm = {"layer": nn.LayerNorm, "batch": nn.BatchNorm1d}.get(workload.norm)
    result = []
    for n_in, n_out in workload.shapes[:-1]:
        result.append(nn.Linear(n_in, n_out, **options))
        result += [norm(n_out, **options), activation()] if norm else [activation()]
        result += [nn.Dropout(workload.dropout)] if workload.dropout else []
    return [*result, nn.Linear(*workload.shapes[-1], **options)]


def optimizer(optim, workload: Workload, model, **options):
    """The workload's optimizer, from the module `optim`."""
    name, settings = OPTIMIZERS[workload.optimizer]
    return getattr(optim, name)(model.parameters(), **settings, **options)
