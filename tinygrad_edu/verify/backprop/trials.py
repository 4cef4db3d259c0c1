"""Run a person's backprop on one network, and shrink a network on which it fails."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..report import Inconclusive
from .layers import Layer
from .layouts import Layout
from .losses import Convention, Objective, OwnLoss
from .networks import Network, Sizes, draw, panel


@dataclass(frozen=True)
class Exercise:
    """A person's code, and what it is meant to compute."""

    fn: Callable[..., Any]
    loss: Callable[..., Any] | None
    layout: Layout
    activation: str | Sequence[str]
    task: str
    l2: float
    rng: np.random.Generator
    widths: Sequence[int] | None = None
    """The number of inputs and of each layer's units, if the code has them built in."""

    def allowed(self, sizes: Sequence[int]) -> Sizes:
        """The nearest sizes that make sense: a softmax needs two outputs."""
        least = [1] * (len(sizes) - 1) + [2 if self.task == "multiclass" else 1]
        m, *widths = map(max, sizes, least)
        return m, *(self.widths or widths)

    def attempt(self, sizes: Sequence[int]) -> "Trial":
        """Run the code on a fresh network."""
        biases = not self.layout.with_biases
        return Trial(self, draw(self.allowed(sizes), self.activation, self.task, self.rng, biases))

    def attempts(self, depth: int) -> Iterator["Trial"]:
        """Run the code on networks of many sizes."""
        return map(self.attempt, panel(depth, self.rng)[: 8 if self.widths else None])

    def shrink(self, failing: list["Trial"], fails: Callable[["Trial"], bool]) -> "Trial":
        """Take away units and examples for as long as the failure stays."""
        trial = min(failing, key=lambda trial: sum(trial.network.sizes))
        while True:
            sizes = trial.network.sizes
            smaller = [[min(n, most) for n in sizes] for most in range(1, max(sizes))]
            smaller += [[n - 1 for n in sizes]]
            smaller += [[n - (i == j) for j, n in enumerate(sizes)] for i in range(len(sizes))]
            candidates = dict.fromkeys(map(self.allowed, smaller))
            trials = (self.attempt(each) for each in candidates if each != sizes for _ in range(4))
            if (found := next(filter(fails, trials), None)) is None:
                return trial
            trial = found


class Trial:
    """What the code did on one network."""

    def __init__(self, exercise: Exercise, network: Network) -> None:
        self.exercise, self.network, self.depth = exercise, network, len(network.Ws)
        self.crash: Exception | None = None
        self.result: Any = None
        self.objective: Objective | None = None  # of their own loss
        self.numerical: list[Any] = []  # its gradients, if it is not the task's loss at any scale
        try:
            self.result = exercise.fn(*self.arguments)
            if exercise.loss is not None:
                own = OwnLoss(exercise.loss, exercise.layout, network)
                self.objective = own.objective(exercise.l2) or own.from_examples()
                self.numerical = [] if self.objective else [own.gradient(i) for i in range(self.depth)]
        except Inconclusive:
            raise
        except Exception as error:
            self.crash = error
        self.theirs = None if self.crash else exercise.layout.by_layer(self.result, self.depth)
        self._layers: dict[Convention, list[Layer]] = {}

    @property
    def arguments(self) -> tuple[Any, ...]:
        """A fresh copy of what the code was called with."""
        return self.exercise.layout.arguments(self.network.Ws, self.network.X, self.network.Y)

    def layers(self, convention: Convention) -> list[Layer]:
        """The layers from the output down; none if the code gave no gradients."""
        if convention not in self._layers:
            layout = self.exercise.layout
            objective = self.objective or Objective(convention.scale(len(self.network.Y)), self.exercise.l2)
            layers = self._layers[convention] = []
            for i, theirs in reversed(list(enumerate(self.theirs or []))):
                layers.append(
                    Layer(self.network, layout, objective, i + 1, layers[-1] if layers else None, theirs)
                )
                if self.numerical:
                    layers[-1].right = layout.arrange(self.numerical[i][:, 1:], self.numerical[i][:, :1])
                    layers[-1].tolerance += 1e-9
        return self._layers[convention]

    def wrong(self, convention: Convention) -> Layer | None:
        """The wrong layer nearest the output."""
        return next((layer for layer in self.layers(convention) if layer.is_wrong), None)
