"""One layer of one network: its true quantities, beside the gradients that a person's code gave."""

from dataclasses import dataclass

import numpy as np

from ... import delta
from ..point import Array, largest
from .layouts import Layout
from .losses import Objective
from .networks import Network

RTOL = 1e-5  # leaves room for float32, and for the 1e-8 that people add to a probability before dividing

Grads = list[Array]  # one layer's gradients, as the person's layout arranges them


@dataclass
class Layer:
    """Examples are columns here, whatever the layout."""

    network: Network
    layout: Layout
    objective: Objective
    number: int
    """From 1 to L."""
    above: "Layer | None"
    theirs: Grads
    assumed: Array | None = None
    """A δ to take in place of the true one, when a mistake in it is already known."""

    def __post_init__(self) -> None:
        network, exact, i = self.network, self.network.exact, self.number - 1
        self.m, self.k = network.sizes[0], network.sizes[-1]
        self.W, self.b = network.Ws[i][:, 1:], network.Ws[i][:, :1]
        self.a_below, self.z, self.a = [network.X, *exact.a][i], exact.z[i], exact.a[i]
        last = self.objective.last_delta
        deltas = exact.deltas if last is None else network.deltas_from(last)
        self.delta = self.objective.scale * deltas[i] if self.assumed is None else self.assumed
        self.guessed = self.delta  # the δ behind the latest guess
        self.dW = self.delta @ self.a_below.T  # with no penalty
        self.db = self.delta.sum(axis=1, keepdims=True)
        self.right = self.grads()

        # Rounding errors scale with the terms of a sum, which may be far larger than the sum itself.
        self.bound: Array = np.full(self.z.shape, abs(self.objective.scale) / self.z.size)
        if self.above:
            self.bound = np.abs(self.above.W.T) @ self.above.bound * np.maximum(np.abs(self.slope), 0.05)
        self.tolerance = RTOL * largest(self.bound.sum(axis=1))

    @property
    def upper(self) -> "Layer":
        """The next layer towards the output."""
        if self.above is None:
            raise ValueError("this is the last layer")
        return self.above

    @property
    def g(self) -> delta.Formulas:
        """The activation."""
        return delta.ACTIVATIONS[self.activation]

    @property
    def activation(self) -> str:
        """Its name. Under a loss of their own, the outputs may have been squashed as the hidden layers are."""
        network = self.network
        if self.above:
            return network.activation_of(self.number)
        if network.task == "binary":
            return "sigmoid"
        if network.task == "regression" and self.objective.last_delta is not None:
            return "tanh" if network.activation == "tanh" else "sigmoid"
        raise ValueError("this layer has no activation that works entry by entry")

    @property
    def slope(self) -> Array:
        """g′(z)"""
        return self.g.slope(self.z)

    @property
    def incoming(self) -> Array:
        """∂loss/∂a, which the layer above, or the loss, sends back."""
        if self.above:
            return self.above.W.T @ self.above.delta
        if self.network.task == "multiclass":
            return np.asarray(-self.objective.scale * self.network.Y / self.a / self.m)
        return self.delta / self.slope

    def grads(self, dW: Array | None = None, db: Array | None = None) -> Grads:
        """The layer's gradients, penalties added, with `dW` or `db` in place of the right one."""
        dW, db = self.dW if dW is None else dW, self.db if db is None else db
        l2, l2_bias = self.objective.l2, self.objective.l2_bias
        return self.layout.arrange(
            dW + 2 * l2 * self.W if l2 else dW, db + 2 * l2_bias * self.b if l2_bias else db
        )

    def given(self, delta: Array) -> Grads:
        """The gradients that follow from another δ."""
        self.guessed = delta
        return self.grads(delta @ self.a_below.T, delta.sum(axis=1, keepdims=True))

    def matches(self, guess: Grads) -> list[bool]:
        """For each array, whether theirs has the shape and the numbers of the guess."""
        return [
            theirs.shape == ours.shape
            and bool(np.all(np.abs(theirs - ours) <= self.tolerance + RTOL * np.abs(ours)))
            for theirs, ours in zip(self.theirs, guess)
        ]

    @property
    def is_wrong(self) -> bool:
        """Whether their gradients differ from the right ones."""
        return not all(self.matches(self.right))

    def closest(self, start: Grads, end: Grads) -> Grads:
        """The point on the line through two guesses that is closest to their gradients."""
        a, b, theirs = (np.concatenate(grads, axis=None) for grads in (start, end, self.theirs))
        t = (theirs - a) @ (b - a) / ((b - a) @ (b - a))
        return [x + t * (y - x) for x, y in zip(start, end)]
