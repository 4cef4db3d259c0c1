"""Draw small networks, and find their true gradients."""

from collections.abc import Iterator, Sequence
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
