"""Draw small networks, and find their true gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ... import delta
from ..point import Array

Sizes = tuple[int, ...]  # the number of examples, the number of inputs, then each layer's number of units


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

    def activation_of(self, layer: int) -> str:
        """The name of a hidden layer's activation, counting from 1."""
        return self.activation if isinstance(self.activation, str) else self.activation[layer - 1]

    @cached_property
    def exact(self) -> delta.Backprop:
        """The δ formulas, with no penalty."""
        return self.with_weights(self.Ws)

    def deltas_from(self, last: Array) -> list[Array]:
        """Every layer's δ, given the last one's."""
        deltas = [last]
        for layer in range(len(self.Ws) - 1, 0, -1):
            slope = delta.ACTIVATIONS[self.activation_of(layer)].slope(self.exact.z[layer - 1])
            deltas.insert(0, self.Ws[layer][:, 1:].T @ deltas[0] * slope)
        return deltas

    def with_weights(self, Ws: list[Array]) -> delta.Backprop:
        """The δ formulas for other weights."""
        return delta.backprop(Ws, self.X, self.Y, self.activation, self.task)


def draw(
    sizes: Sizes, activation: str | Sequence[str], task: str, rng: np.random.Generator, biases: bool = True
) -> Network:
    """A network with one-decimal numbers, and no z near a kink or so large that a naive formula would suffer."""
    m, *widths = sizes

    def numbers(shape: tuple[int, int], most: float) -> Array:
        return np.asarray(rng.integers(1, int(10 * most) + 1, shape) * rng.choice([-1, 1], shape) / 10)

    k = widths[-1]
    labels = rng.integers(k, size=m)
    labels[rng.integers(m)] = k - 1  # code may count the classes as labels.max() + 1
    targets: dict[str, Array] = {
        "regression": numbers((k, m), 2),
        "binary": rng.integers(2, size=(k, m)).astype(float),
        "multiclass": np.eye(k)[:, labels],
    }
    X, Ws = numbers((widths[0], m), 1.5), list[Array]()
    a: Array = X
    for (n_in, n_out), g in zip(
        pairwise(widths), [*delta.hidden_activations(activation, len(widths) - 2), None]
    ):
        W, unfit = np.zeros((n_out, 1 + n_in)), np.ones(n_out, bool)
        for attempt in range(30):  # with no biases, dead units below leave z at 0 whatever is drawn
            most = 1.8 / n_in**0.5 * 0.9**attempt
            W[unfit] = numbers((unfit.sum(), 1 + n_in), max(most, 0.2)) / (
                1 if n_in < 20 else max(1, 0.2 / most)
            )
            W[:, 0] *= biases
            z = W[:, :1] + W[:, 1:] @ a
            unfit = (np.abs(z).min(axis=1) < 1e-3) | (np.abs(z).max(axis=1) > (5 if g else 3))
            if not unfit.any():
                break
        Ws.append(W)
        a = g.value(z) if g else z
    return Network(Ws, X, targets[task], activation, task)


def panel(depth: int, rng: np.random.Generator) -> list[list[int]]:
    """Sizes to try. Where sides are equal, a wrong product still runs, and its numbers can be recognised."""
    layers = range(depth + 1)
    return [
        *([m, *(n for _ in layers)] for n, m in [(2, 2), (2, 5), (3, 3), (3, 4), (3, 2), (4, 1), (4, 4)]),
        *([m, *(n + min(i, 6) for i in layers)] for n, m in [(1, 3), (2, 2), (2, 7)]),
        *([m, 2, *(1 for _ in layers[2:]), k] for m, k in [(1, 1), (3, 1), (3, 2), (4, 3)]),
        [9, *(2 + (depth - i) % 5 for i in layers)],
        *(rng.integers(1, 6, depth + 2).tolist() for _ in range(10)),
    ]
