"""Gradient clipping. Call it between `backward()` and `step()`."""

import functools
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
    if not grads:
        return np.float64(0)
    # The gradients that most need clipping would overflow when squared. So narrow ones are squared in float64,
    # and float64 ones are first divided by their largest entry.
    wide = {p: g.astype(np.float64) for p, g in grads.items()}
    unit: Array = 1.0
    if peaks := [abs(g).max() for g in grads.values() if g.dtype.itemsize >= 8 and g.size]:
        unit = np.maximum(functools.reduce(np.maximum, peaks), np.finfo(float).tiny)
        wide = {p: g / unit for p, g in wide.items()}
    length = np.sqrt(sum(np.square(g).sum() for g in wide.values()))
    with np.errstate(over="ignore"):
        norm = unit * length
        scale = np.where(norm + 1e-6 <= max_norm, 1.0, max_norm / unit / (length + 1e-6 / unit))
    for p, g in grads.items():
        p.grad_value = (g.astype(np.float64) * scale).astype(g.dtype)
    return norm


def clip_grad_value_(params: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Hold each entry of each gradient within ±`clip_value`."""
    for p, g in _with_gradients(params, clip_value).items():
        p.grad = np.minimum(np.maximum(g, -clip_value), clip_value)
