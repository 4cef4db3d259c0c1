"""Draw small networks, and find their true gradients under each convention for the loss."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ... import delta
from ..point import Array
from .layouts import Layout

Sizes = tuple[int, ...]  # the number of examples, the number of inputs, then each layer's number of units

RTOL = 1e-5  # leaves room for float32, and for the 1e-8 that people add to a probability before dividing


@dataclass(frozen=True)
class Network:
    """Folded weights and a batch of examples as columns."""

    Ws: list[Array]
    X: Array
    Y: Array
    activation: str | Sequence[str]
    task: str

    @property
    def sizes(self) -> Sizes:
        """The number of examples, the number of inputs, then each layer's number of units."""
        return self.X.shape[1], len(self.X), *map(len, self.Ws)

    @cached_property
    def exact(self) -> delta.Backprop:
        """The δ formulas, with no penalty."""
        return self.with_weights(self.Ws)

    def with_weights(self, Ws: list[Array]) -> delta.Backprop:
        """The δ formulas for other weights."""
        return delta.backprop(Ws, self.X, self.Y, self.activation, self.task)


def draw(sizes: Sizes, activation: str | Sequence[str], task: str, rng: np.random.Generator) -> Network:
    """A network with one-decimal numbers, and no z near a kink or so large that a naive formula would suffer."""
    m, *widths = sizes

    def numbers(shape: tuple[int, int], most: float) -> Array:
        return np.asarray(rng.integers(1, int(10 * most) + 1, shape) * rng.choice([-1, 1], shape) / 10)

    k = widths[-1]
    targets: dict[str, Array] = {
        "regression": numbers((k, m), 2),
        "binary": rng.integers(2, size=(k, m)).astype(float),
        "multiclass": np.eye(k)[:, rng.integers(k, size=m)],
    }
    X, Ws = numbers((widths[0], m), 1.5), list[Array]()
    a: Array = X
    for (n_in, n_out), g in zip(
        pairwise(widths), [*delta.hidden_activations(activation, len(widths) - 2), None]
    ):
        most = 1.8 / n_in**0.5
        z: Array = np.zeros(1)
        while np.abs(z).min() < 1e-3 or np.abs(z).max() > (5 if g else 3):
            W = numbers((n_out, 1 + n_in), max(most, 0.2))
            z, most = W[:, :1] + W[:, 1:] @ a, 0.9 * most
        Ws.append(W)
        a = g.value(z) if g else z
    return Network(Ws, X, targets[task], activation, task)


def panel(depth: int, task: str, rng: np.random.Generator) -> Iterator[Sizes]:
    """Sizes to try. Where sides are equal, a wrong product still runs, and its numbers can be recognised."""
    layers = range(depth + 1)
    chosen = [
        *([m, *(n for _ in layers)] for n, m in [(2, 2), (2, 5), (3, 3), (3, 4), (3, 2), (4, 1), (4, 4)]),
        *([m, *(n + min(i, 6) for i in layers)] for n, m in [(1, 3), (2, 2), (2, 7)]),
        *([m, 2, *(1 for _ in layers[2:]), k] for m, k in [(1, 1), (3, 1), (3, 2), (4, 3)]),
        [9, *(2 + (depth - i) % 5 for i in layers)],
        *(rng.integers(1, 6, depth + 2).tolist() for _ in range(10)),
    ]
    return (tuple(allowed(sizes, task)) for sizes in chosen)


def allowed(sizes: Sequence[int], task: str) -> Sizes:
    """The nearest sizes that make sense: a softmax needs two outputs."""
    return *(max(n, 1) for n in sizes[:-1]), max(sizes[-1], 2 if task == "multiclass" else 1)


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
