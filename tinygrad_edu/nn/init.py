"""Starting weights, scaled so that signals neither fade nor blow up from layer to layer.

Each function takes the shape (n_out, n_in) of a weight matrix and returns an array: `layer.weight.data = ...`.
For a convolution's shape, (channels out, channels in, *kernel), each place in the kernel counts in n_in and n_out.
"""

import math
from typing import Any

import numpy as np

from ..ops import Array

__all__ = ["glorot_normal", "glorot_uniform", "he_normal", "he_uniform"]


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """n_in and n_out: how many inputs a unit sums, and how many units an input reaches."""
    if len(shape) < 2:
        raise ValueError(f"the scale of a weight follows from its shape (n_out, n_in), which {shape} is not")
    kernel = math.prod(shape[2:])
    return shape[1] * kernel, shape[0] * kernel


def glorot_uniform(shape: tuple[int, ...], gain: float = 1.0, rng: Any = None) -> Array:
    """Uniform, with variance 2 / (n_in + n_out): for tanh, sigmoid and linear units. Also called Xavier."""
    bound = gain * math.sqrt(6 / sum(_fans(shape)))
    return np.random.default_rng(rng).uniform(-bound, bound, shape)


def glorot_normal(shape: tuple[int, ...], gain: float = 1.0, rng: Any = None) -> Array:
    """Normal, with variance 2 / (n_in + n_out)."""
    return np.random.default_rng(rng).normal(0, gain * math.sqrt(2 / sum(_fans(shape))), shape)


def he_uniform(shape: tuple[int, ...], rng: Any = None) -> Array:
    """Uniform, with variance 2 / n_in: for relu and its relatives, which silence half their inputs. Also Kaiming."""
    bound = math.sqrt(6 / _fans(shape)[0])
    return np.random.default_rng(rng).uniform(-bound, bound, shape)


def he_normal(shape: tuple[int, ...], rng: Any = None) -> Array:
    """Normal, with variance 2 / n_in."""
    return np.random.default_rng(rng).normal(0, math.sqrt(2 / _fans(shape)[0]), shape)
