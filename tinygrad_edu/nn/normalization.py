"""Layers that give their input mean 0 and variance 1, then scale and shift it."""

from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.tensor import as_tensor
from ..ops.reductions import widened
from .layers import as_input, check_sizes, float_type
from .module import Buffer, Module, Parameter


class _Normalization(Module):
    def __init__(self, shape: tuple[int, ...], eps: float, affine: bool, dtype: Any) -> None:
        check_sizes(f"a {type(self).__name__}", *shape)
        self.shape, self.eps, self.dtype = shape, eps, float_type(dtype)
        self.weight = Parameter(np.ones(shape, dtype), name="γ") if affine else None
        self.bias = Parameter(np.zeros(shape, dtype), name="β") if affine else None

    def _input(self, x: Any) -> Tensor:
        return widened(as_tensor(as_input(x, self.dtype)))  # type: ignore[no-any-return]

    def _scale(self, centred: Tensor, variance: Tensor) -> Any:
        normal = centred * (1 / np.sqrt(variance + self.eps))
        if self.dtype.char == "e":  # the sums and squares were taken in float32
            normal = normal.astype(self.dtype)
        return normal if self.weight is None else normal * self.weight + self.bias


class LayerNorm(_Normalization):
    """Gives each example mean 0 and variance 1 over its last axes, then scales and shifts it."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        shape = tuple(normalized_shape) if np.iterable(normalized_shape) else (normalized_shape,)
        super().__init__(shape, eps, elementwise_affine, dtype)

    def forward(self, x: Any) -> Any:
        x, axes = self._input(x), tuple(range(-len(self.shape), 0))
        if x.shape[-len(axes) :] != self.shape:
            raise ValueError(f"this LayerNorm needs inputs whose shape ends in {self.shape}, not {x.shape}")
        centred = x - x.mean(axes, keepdims=True)
        return self._scale(centred, np.square(centred).mean(axes, keepdims=True))


class BatchNorm1d(_Normalization):
    """Gives each feature mean 0 and variance 1 over the batch, then scales and shifts it.

    Inputs are (examples, features) or (examples, features, length). Evaluation uses running averages,
    in which the latest batch has the weight `momentum`; with None, all batches count alike.
    """

    smallest_batch = 2

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__((num_features,), eps, affine, dtype)
        self.momentum = momentum
        self.running_mean = Buffer(np.zeros(num_features, dtype))
        self.running_var = Buffer(np.ones(num_features, dtype))
        self.num_batches_tracked = Buffer(0)

    def forward(self, x: Any) -> Any:
        x = self._input(x)
        if x.ndim not in (2, 3) or x.shape[1:2] != self.shape:
            raise ValueError(
                f"this BatchNorm1d needs inputs of shape (examples, {self.shape[0]}), not {x.shape}"
            )
        return self._normalize(x, (0,)) if x.ndim == 2 else self._normalize(x.mT, (0, 1)).mT

    def _normalize(self, x: Tensor, axes: tuple[int, ...]) -> Any:
        if not self.training:
            return self._scale(x - self.running_mean, self.running_var)
        n = x.size // x.shape[-1]
        if n < 2:
            raise ValueError(
                "in training, BatchNorm1d needs at least 2 examples in a batch; use model.eval() for one"
            )
        mean = x.mean(axes)
        centred = x - mean
        variance = np.square(centred).mean(axes)
        self.num_batches_tracked.data = count = self.num_batches_tracked.value + 1
        weight = 1 / count if self.momentum is None else self.momentum
        for running, latest in (
            (self.running_mean, mean.value),
            (self.running_var, variance.value * (n / (n - 1))),
        ):
            running.data = (1 - weight) * running.value + weight * latest
        return self._scale(centred, variance)
