"""The objective and the solvers that give scikit-learn's MLP parameters their meaning."""

from typing import Any

import numpy as np

from .. import nn, optim
from ..data.tables import plain
from ..engine import Tensor
from ..ops import Array, Function

_DENSE = 1 << 20  # entries of a sparse matrix that L-BFGS makes dense at a time
# For each output activation, the loss of each example, or of each of its outputs, from the last layer's z.
_LOSSES: dict[str, Function] = {
    "softmax": lambda z, y: nn.cross_entropy(z, y, "none")[:, None],
    "logistic": lambda z, y: nn.binary_cross_entropy_with_logits(z, y, "none"),
    "identity": lambda z, y: 0.5 * nn.mse_loss(z, y, "none"),
    "exp": lambda z, y: np.exp(z) - y * z - y + y * np.log(np.maximum(y, 1e-30)),  # half the Poisson deviance
}


class PenalizedNetwork(nn.Module):
    """A network with the loss (Σ weight · loss + alpha/2 · ΣW²) / Σ weight, summed over a batch.

    If `weighted`, the last column of y holds each example's weight.
    """

    def __init__(self, network: nn.MLP, head: str) -> None:
        self.network, self.head, self.alpha, self.weighted = network, head, 0.0, False

    def forward(self, x: Array) -> Any:
        return self.network(x)

    def loss(self, x: Array, y: Array) -> Tensor:
        """The objective on one batch."""
        return (self.total(x, y) + self.penalty()) * self.scale(y)  # type: ignore[no-any-return]

    def total(self, x: Array, y: Array) -> Any:
        """Σ weight · loss."""
        losses = _LOSSES[self.head](self.network(x), y[:, :-1] if self.weighted else y)
        return (losses * y[:, -1:] if self.weighted else losses).sum()

    def penalty(self) -> Any:
        """alpha/2 · ΣW²."""
        return nn.penalty([layer.weight for layer in self.network.linears], l2=self.alpha / 2)

    def scale(self, y: Array) -> Any:
        """1 / Σ weight. A batch with no weight counts for nothing."""
        total = y[:, -1].sum() if self.weighted else len(y)
        return (total != 0) / (total + (total == 0))


class EarlyEpsilonAdam(optim.Adam):
    """Adam, with epsilon added before the bias correction."""

    def epsilon(self, correction: float) -> float:
        return self.eps


class VelocitySGD(optim.SGD):
    """SGD whose momentum remembers steps rather than gradients. The two differ once the rate changes."""

    def change(self, w: Array, g: Array, t: float, *state: Array) -> Array:
        return self.smoothed(self.lr * g, t, *state)


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate(arrays, axis=None, dtype=float)


def lbfgs(objective: PenalizedNetwork, x: Array, y: Array, **options: Any) -> Any:
    """Minimise the objective on the full batch with SciPy's L-BFGS-B, and return SciPy's result."""
    from scipy.optimize import minimize

    params, scale = objective.parameters(), objective.scale(y)
    size = max(1, _DENSE // x.shape[1]) if hasattr(x, "tocsr") else len(y)
    edges = np.cumsum([p.size for p in params])[:-1]

    def value_and_gradient(flat: Array) -> tuple[float, Array]:
        for p, part in zip(params, np.split(flat, edges)):
            p.data, p.grad = part.reshape(p.shape), None
        value = 0.0
        for start in range(0, len(y), size):
            total = objective.total(plain(x[start : start + size]), y[start : start + size])
            part = (total if start else total + objective.penalty()) * scale
            part.backward()
            value += part.item()
        return value, _joined([p.grad for p in params])

    start = _joined([p.data for p in params])
    result = minimize(value_and_gradient, start, method="L-BFGS-B", jac=True, options=options)
    value_and_gradient(result.x)  # the last point tried need not be the best
    return result
