"""What a person's code may be differentiating: a course's convention for the loss, or their own function."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..point import Array
from .layouts import Layout
from .networks import Network


class Objective(NamedTuple):
    """scale · (the loss of `delta`) + l2 · ΣW² + l2_bias · Σb²"""

    scale: float
    l2: float
    l2_bias: float = 0.0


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

    def _terms(self, Ws: list[Array]) -> list[float]:
        squares = [sum(float(np.sum(W[:, part] ** 2)) for W in Ws) for part in (slice(1, None), 0)]
        return [1.0, self.network.with_weights(Ws).loss, *squares]

    def gradient(self, layer: int) -> Array:
        """The folded gradient of one layer (from 0), by central differences."""
        Ws, step = self.network.Ws, 1e-5
        grad = np.zeros_like(Ws[layer])
        for index in np.ndindex(grad.shape):
            shift = np.zeros_like(grad)
            shift[index] = step
            up, down = (self([*Ws[:layer], Ws[layer] + s, *Ws[layer + 1 :]]) for s in (shift, -shift))
            grad[index] = (up - down) / (2 * step)
        return grad
