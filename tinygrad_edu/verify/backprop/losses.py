"""What a person's code may be differentiating: a course's convention for the loss, or their own function."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..point import Array
from ..report import Inconclusive
from .layouts import Layout
from .networks import Network

MAX_WEIGHTS = 2000  # in a layer that has to be differentiated entry by entry


class Objective(NamedTuple):
    """scale · (the loss of `delta`) + l2 · ΣW² + l2_bias · Σb²"""

    scale: float
    l2: float
    l2_bias: float = 0.0
    last_delta: Array | None = None
    """For a loss of another kind than the task's: its δ in the last layer, which `scale` multiplies."""


class Convention(NamedTuple):
    """One way to scale a task's loss; `delta` has the first of each task."""

    name: str
    scale: Callable[[int], float]  # given the number of outputs, k
    last_delta: str


_AVERAGED, _SUMMED = "averaged over outputs and examples", "summed over outputs and averaged over examples"
CONVENTIONS = {
    "regression": [
        Convention(f"squared error with no ½, {_AVERAGED}", lambda k: 1, "2 * (ŷ - y) / (m * k)"),
        Convention(f"half (½) the squared error, {_AVERAGED}", lambda k: 1 / 2, "(ŷ - y) / (m * k)"),
        Convention(f"squared error with no ½, {_SUMMED}", lambda k: k, "2 * (ŷ - y) / m"),
        Convention(f"half (½) the squared error, {_SUMMED}", lambda k: k / 2, "(ŷ - y) / m"),
    ],
    "binary": [
        Convention(f"binary cross-entropy, {_AVERAGED}", lambda k: 1, "(ŷ - y) / (m * k)"),
        Convention(f"binary cross-entropy, {_SUMMED}", lambda k: k, "(ŷ - y) / m"),
    ],
    "multiclass": [
        Convention(f"cross-entropy, {_SUMMED}", lambda k: 1, "(ŷ - y) / m"),
        Convention(f"cross-entropy, {_AVERAGED}", lambda k: 1 / k, "(ŷ - y) / (m * k)"),
    ],
}


class OwnLoss:
    """A person's forward function, which says what their backward pass has to differentiate."""

    def __init__(self, loss: Callable[..., Any], layout: Layout, network: Network) -> None:
        self.loss, self.layout, self.network = loss, layout, network

    def __call__(self, Ws: list[Array]) -> float:
        value = np.asarray(self.loss(*self.layout.arguments(Ws, self.network.X, self.network.Y)), dtype=float)
        if value.size != 1 or not np.isfinite(value).all():
            raise ValueError(f"loss= must return one finite number, but it returned {value!r:.80}")
        return float(value.item())

    def objective(self, l2: float) -> Objective | None:
        """Its scale and penalties, fitted to its values; None if it is some other loss."""
        rng = np.random.default_rng(0)
        trials = [[W + rng.uniform(-0.3, 0.3, W.shape) for W in self.network.Ws] for _ in range(8)]
        terms = np.array([self._terms(Ws) for Ws in trials])
        values = np.array([self(Ws) for Ws in trials])
        for count in (2, 3, 4):  # the fewest terms that will do, so that rounding is not taken for a penalty
            fitted = np.linalg.lstsq(terms[:, :count], values)[0]
            if np.abs(terms[:, :count] @ fitted - values).max() <= 1e-6 * np.abs(values).max():
                _, scale, weights, biases = np.pad(fitted, (0, 4 - count)).tolist()
                simple = float(Fraction(scale).limit_denominator(100))
                scale = simple if abs(simple - scale) < 1e-4 * abs(scale) else scale
                return Objective(scale, weights or l2, biases)  # a loss may leave the penalty out
        return None

    def from_examples(self) -> Objective | None:
        """Any loss that adds up a term for each example: the last δ is each term's slope in the last bias."""
        network, rng = self.network, np.random.default_rng(0)
        (m, *_, k), last = network.sizes, network.Ws[-1]
        below = [network.X, *network.exact.a][-2]
        delta = np.zeros((k, m))
        for i, j in np.ndindex(k, m):
            one = OwnLoss(self.loss, self.layout, replace(network, X=network.X[:, [j]], Y=network.Y[:, [j]]))
            shift = np.zeros_like(last)
            if not self.layout.with_biases:
                shift[i, 0] = 1
            elif below[:, j].any():  # no bias, so move z by 1 through the weights
                shift[i, 1:] = below[:, j] / (below[:, j] @ below[:, j])
            try:
                delta[i, j] = one._slope([*(0 * W for W in network.Ws[:-1]), shift]) / m
            except Exception:  # it is written for one size of batch
                return None
        # That δ, and a penalty on the weights, must account for the loss's slope in any direction.
        inputs = [np.vstack([np.ones(m), a]) for a in [network.X, *network.exact.a]]
        grads = [d @ a.T for d, a in zip(network.deltas_from(delta), inputs)]
        free = [np.sign(np.abs(W)) for W in network.Ws]  # absent biases stay at 0
        directions = [[rng.normal(size=x.shape) * x / x.size**0.5 for x in free] for _ in range(6)]
        weights = [np.hstack([0 * W[:, :1], 2 * W[:, 1:]]) for W in network.Ws]
        terms = np.array([[sum(map(np.vdot, v, part)) for part in (grads, weights)] for v in directions])
        slopes = np.array([self._slope(v) for v in directions])
        for count in (1, 2):
            fitted = np.linalg.lstsq(terms[:, :count], slopes)[0]
            if np.abs(terms[:, :count] @ fitted - slopes).max() <= 1e-6 * np.abs(slopes).max() + 1e-10:
                scale, l2 = np.pad(fitted, (0, 2 - count)).tolist()
                return Objective(scale or 1, l2, 0.0, delta)
        return None

    def _slope(self, direction: list[Array], step: float = 1e-5) -> float:
        up, down = (self([W + s * v for W, v in zip(self.network.Ws, direction)]) for s in (step, -step))
        return (up - down) / (2 * step)

    def _terms(self, Ws: list[Array]) -> list[float]:
        squares = [sum(float(np.sum(W[:, part] ** 2)) for W in Ws) for part in (slice(1, None), 0)]
        return [1.0, self.network.with_weights(Ws).loss, *squares]

    def gradient(self, layer: int) -> Array:
        """The folded gradient of one layer (from 0), by central differences."""
        direction = [np.zeros_like(W) for W in self.network.Ws]
        grad = np.zeros_like(direction[layer])
        if grad.size > MAX_WEIGHTS:
            raise Inconclusive(
                f"Your loss does not match the given activation, and a layer of over {MAX_WEIGHTS} weights is too "
                "large to differentiate entry by entry. Check activation=, or use verify.check_gradients."
            )
        for index in np.ndindex(grad.shape):
            direction[layer][index] = 1
            grad[index] = self._slope(direction)
            direction[layer][index] = 0
        return grad
