"""Gradient clipping. Call it between `backward()` and `step()`."""

from collections.abc import Iterable

import numpy as np

from ..engine import Tensor
from ..ops import Array


def _with_gradients(params: Tensor | Iterable[Tensor], limit: float) -> dict[Tensor, Array]:
    if not limit > 0:
        raise ValueError(f"the limit for clipping must be above 0, not {limit}")
    return {
        p: p.grad_value
        for p in ([params] if isinstance(params, Tensor) else params)
        if p.grad_value is not None
    }


def clip_grad_norm_(params: Tensor | Iterable[Tensor], max_norm: float) -> Array:
    """Scale the gradients down together, so that their joint length is at most `max_norm`. Returns its old value."""
    grads = _with_gradients(params, max_norm)
    # Squared in float64, since the gradients that most need clipping would overflow float32.
    norm = np.sqrt(sum(np.square(g.astype(np.float64)).sum() for g in grads.values()))
    scale = np.minimum(max_norm / (norm + 1e-6), 1)
    for p, g in grads.items():
        p.grad_value = g * scale.astype(g.dtype)
    return norm


def clip_grad_value_(params: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Hold each entry of each gradient within ±`clip_value`."""
    for p, g in _with_gradients(params, clip_value).items():
        p.grad = np.minimum(np.maximum(g, -clip_value), clip_value)
