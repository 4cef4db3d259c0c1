"""What is trained. Every engine builds its network, weights and data from one of these descriptions."""

import itertools
from dataclasses import dataclass

import numpy as np

ACTIVATIONS = ("relu", "sigmoid", "tanh", "gelu", "silu", "elu", "softplus", "leaky_relu")
# For each name, the class in `optim` (ours and PyTorch's are spelled alike) and its arguments.
OPTIMIZERS = {
    "sgd": ("SGD", {"lr": 0.01}),
    "momentum": ("SGD", {"lr": 0.002, "momentum": 0.9}),
    "adam": ("Adam", {"lr": 1e-3}),
    "adamw": ("AdamW", {"lr": 1e-3, "weight_decay": 0.01}),
    "rmsprop": ("RMSprop", {"lr": 1e-4}),
}


@dataclass(frozen=True)
class Workload:
    """A multilayer perceptron and how it is trained. A hidden layer is linear, norm, activation, dropout."""

    name: str
    sizes: tuple[int, ...]
    batch: int
    activation: str = "relu"
    task: str = "multiclass"
    optimizer: str = "adam"
    dtype: str = "float32"
    dropout: float = 0
    norm: str | None = None  # "layer" or "batch"
    device: str = "cpu"
    most_steps: int = 1024

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The number of inputs and outputs of each layer."""
        return list(itertools.pairwise(self.sizes))

    @property
    def steps(self) -> int:
        """The number of batches in an epoch: 4,096 examples, unless that is too many steps or too much work."""
        multiply_adds = self.batch * sum(n_in * n_out for n_in, n_out in self.shapes)
        return max(4, min(self.most_steps, 4096 // self.batch, 10**9 // multiply_adds))

    def weights(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The starting weight, of shape (outputs, inputs), and bias of each layer."""
        rng = np.random.default_rng(0)
        return [
            (rng.standard_normal((n_out, n_in), self.dtype) / n_in**0.5, np.zeros(n_out, self.dtype))
            for n_in, n_out in self.shapes
        ]

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """An epoch of examples. The targets are a noisy linear function of them, so there is something to learn."""
        rng, n_in, n_out = np.random.default_rng(1), self.sizes[0], self.sizes[-1]
        x = rng.standard_normal((self.steps * self.batch, n_in), self.dtype)
        z = x @ rng.standard_normal((n_in, n_out), self.dtype) / n_in**0.5
        z += 0.3 * rng.standard_normal(z.shape, self.dtype)
        return x, {"regression": z, "binary": (z > 0).astype(z.dtype), "multiclass": z.argmax(1)}[self.task]

    def __str__(self) -> str:
        parts = ["-".join(map(str, self.sizes)), f"batch {self.batch}", self.activation, self.task]
        extras = [self.norm and f"{self.norm} norm", self.dropout and f"dropout {self.dropout}"]
        return ", ".join([*parts, self.optimizer, self.dtype, *filter(None, extras)])


STANDARD = [
    Workload("tiny", (2, 2, 1), 4, "sigmoid", "binary", "sgd"),
    Workload("moons", (2, 16, 16, 1), 100, "relu", "binary", "sgd"),
    Workload("digits", (64, 64, 10), 32),
    Workload("mnist", (784, 128, 10), 64),
    Workload("wide", (784, 1024, 1024, 10), 256),
]


def draw(name: str, rng: np.random.Generator) -> Workload:
    """A workload whose every setting is drawn. Sizes are uniform in their logarithm, so most are small and odd."""

    def size(low: int, high: int) -> int:
        return round(low * (high / low) ** rng.random())

    def choose(*options):
        return options[rng.integers(len(options))]

    task, batch = choose("regression", "binary", "multiclass"), size(1, 4096)
    hidden = [size(3, 512) for _ in range(choose(0, 1, 1, 1, 2, 2, 2, 3, 4, 6))]
    outputs = size(2, 100) if task == "multiclass" else choose(1, size(1, 20))
    return Workload(
        name,
        (size(1, 1000), *hidden, outputs),
        batch,
        activation=choose(*ACTIVATIONS),
        task=task,
        optimizer=choose(*OPTIMIZERS),
        dtype=choose("float32", "float32", "float64"),
        dropout=choose(0, 0, 0, 0.1, 0.5) if hidden else 0,
        norm=choose(None, None, "layer", "batch" if batch >= 4 else "layer") if hidden else None,
    )
