"""The update rules. They are PyTorch's, with the same defaults."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.mode import current
from ..ops import Array
from .optimizer import Optimizer


def _at_least_zero(name: str, value: Any, below: float = np.inf) -> float:
    if not 0 <= value < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, not {value}")
    return float(value)


def _accumulate(running: Array, decay: float, latest: Array, t: float) -> None:
    """running ← decay · running + latest, in place."""
    running *= decay
    running += latest
    # Where gradients stay 0, this would decay into subnormal numbers, which many processors handle very slowly.
    # Compiled, clearing them costs nothing; plain, once in a while is enough.
    if current().tracing or t % 32 == 0:
        running *= abs(running) >= float(np.finfo(running.dtype).tiny)


class SGD(Optimizer):
    """Gradient descent: w ← w - lr · g, where g may be smoothed by momentum."""

    state = ("momentum_buffer",)
    settings = ("momentum", "nesterov", "weight_decay")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        momentum: float = 0,
        nesterov: bool = False,
        weight_decay: float = 0,
    ) -> None:
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum above 0, such as 0.9")
        self.momentum, self.nesterov = _at_least_zero("momentum", momentum), bool(nesterov)
        self.weight_decay = _at_least_zero("weight_decay", weight_decay)
        super().__init__(params, lr)

    def change(self, w: Array, g: Array, t: float, *state: Array) -> Array:
        if self.weight_decay:
            g = g + self.weight_decay * w
        return self.lr * self.smoothed(g, t, *state)

    def smoothed(self, g: Array, t: float, velocity: Array) -> Array:
        """The direction of the step: the gradient, with its momentum."""
        if not self.momentum:
            return g
        _accumulate(velocity, self.momentum, g, t)
        return g + self.momentum * velocity if self.nesterov else velocity


class Adam(Optimizer):
    """Steps by the running mean of the gradient, over the root of the running mean of its square."""

    state = ("exp_avg", "exp_avg_sq")
    settings = ("betas", "eps", "weight_decay")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        if np.shape(betas) != (2,):
            raise ValueError(f"betas must be a pair, such as (0.9, 0.999), not {betas}")
        self.betas = tuple(_at_least_zero("each of betas", beta, below=1) for beta in betas)
        self.eps, self.weight_decay = _at_least_zero("eps", eps), _at_least_zero("weight_decay", weight_decay)
        super().__init__(params, lr)

    def change(self, w: Array, g: Array, t: float, *state: Array) -> Array:
        return self._adapted(g + self.weight_decay * w if self.weight_decay else g, t, *state)

    def _adapted(self, g: Array, t: float, mean: Array, mean_square: Array) -> Array:
        beta1, beta2 = self.betas
        _accumulate(mean, beta1, (1 - beta1) * g, t)
        _accumulate(mean_square, beta2, (1 - beta2) * g * g, t)
        # This is lr · m̂ / (√v̂ + eps), where m̂ = mean / (1 - β₁ᵗ) and v̂ = mean_square / (1 - β₂ᵗ).
        # Both means start at 0, and dividing by 1 - βᵗ undoes that. Here it is done to the scalars, for speed.
        correction = (1 - beta2**t) ** 0.5
        rate = self.lr * correction / (1 - beta1**t)
        return mean * rate / (np.sqrt(mean_square) + self.epsilon(correction))

    def epsilon(self, correction: float) -> float:
        """What is added to the root, to keep the step finite."""
        return self.eps * correction


class AdamW(Adam):
    """Adam, with weight decay applied to the weights themselves rather than added to the gradient."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def change(self, w: Array, g: Array, t: float, *state: Array) -> Array:
        return self._adapted(g, t, *state) + self.lr * self.weight_decay * w


class RMSprop(Optimizer):
    """Steps by the gradient, over the root of the running mean of its square."""

    state = ("square_avg", "momentum_buffer")
    settings = ("alpha", "eps", "weight_decay", "momentum")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
    ) -> None:
        self.alpha, self.eps = _at_least_zero("alpha", alpha, below=1), _at_least_zero("eps", eps)
        self.weight_decay = _at_least_zero("weight_decay", weight_decay)
        self.momentum = _at_least_zero("momentum", momentum)
        super().__init__(params, lr)

    def change(self, w: Array, g: Array, t: float, *state: Array) -> Array:
        mean_square, velocity = state
        if self.weight_decay:
            g = g + self.weight_decay * w
        _accumulate(mean_square, self.alpha, (1 - self.alpha) * g * g, t)
        g = g / (np.sqrt(mean_square) + self.eps)
        if self.momentum:
            _accumulate(velocity, self.momentum, g, t)
            g = velocity
        return self.lr * g
