"""Layers that give their input mean 0 and variance 1, then scale and shift it."""

from typing import Any

import numpy as np

from ..engine.tensor import as_tensor
from ..ops import Array
from ..ops.reductions import widened
from .layers import as_input, check_sizes, float_type
from .module import Buffer, Module, Parameter
from .shapes import wrong_channels


class _Normalization(Module):
    def __init__(self, shape: tuple[int, ...], eps: float, affine: bool, dtype: Any) -> None:
        check_sizes(f"a {type(self).__name__}", *shape)
        self.shape, self.eps, self.dtype = shape, eps, float_type(dtype)
        self.weight = Parameter(np.ones(shape, dtype), name="γ") if affine else None
        self.bias = Parameter(np.zeros(shape, dtype), name="β") if affine else None

    def _input(self, x: Any) -> Any:
        return widened(as_tensor(as_input(x, self.dtype)))

    def _output(self, y: Any) -> Any:
        return y.astype(self.dtype) if self.dtype.char == "e" else y  # float16 was worked on in float32


class LayerNorm(_Normalization):
    """Gives each example mean 0 and variance 1 over its last axes, then scales and shifts it."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        dtype: Any = np.float32,
        *,
        bias: bool = True,
    ) -> None:
        shape = tuple(normalized_shape) if np.iterable(normalized_shape) else (normalized_shape,)
        super().__init__(shape, eps, elementwise_affine, dtype)
        self.bias = self.bias if bias else None

    def forward(self, x: Any) -> Any:
        x, axes = self._input(x), tuple(range(-len(self.shape), 0))
        if x.shape[-len(axes) :] != self.shape:
            raise ValueError(f"this LayerNorm needs inputs whose shape ends in {self.shape}, not {x.shape}")
        centred = x - x.mean(axes, keepdims=True)
        y = centred * (1 / np.sqrt(np.square(centred).mean(axes, keepdims=True) + self.eps))
        y = y if self.weight is None else y * self.weight
        return self._output(y if self.bias is None else y + self.bias)


class _BatchNorm(_Normalization):
    ranks: tuple[int, ...]  # the numbers of axes that an input may have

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
        if x.ndim not in self.ranks or x.shape[1:2] != self.shape:
            dims = min(max(x.ndim, self.ranks[0]), self.ranks[-1]) - 2
            raise wrong_channels(self, x.shape, self.shape[0], dims)

        def spread(per_channel: Any) -> Any:
            return per_channel if x.ndim == 2 else per_channel.reshape(-1, *[1] * (x.ndim - 2))

        if self.training:
            axes, n = (0, *range(2, x.ndim)), x.size // self.shape[0]
            if n < 2:
                raise ValueError(
                    f"in training, {type(self).__name__} needs at least 2 examples in a batch; use model.eval() for one"
                )
            mean = x.mean(axes)
            centred = x - spread(mean)
            variance = np.square(centred).mean(axes)
            self._remember(mean.value, variance.value * (n / (n - 1)))
        else:
            centred, variance = x - spread(self.running_mean), self.running_var
        deviation = np.sqrt(variance + self.eps)
        if self.weight is None:
            return self._output(centred * spread(1 / deviation))
        return self._output(centred * spread(self.weight / deviation) + spread(self.bias))

    def _remember(self, mean: Array, variance: Array) -> None:
        self.num_batches_tracked.data = count = self.num_batches_tracked.value + 1
        weight = 1 / count if self.momentum is None else self.momentum
        for running, latest in ((self.running_mean, mean), (self.running_var, variance)):
            running.data = (1 - weight) * running.value + weight * latest


class BatchNorm1d(_BatchNorm):
    """Gives each feature mean 0 and variance 1 over the batch, then scales and shifts it.

    Inputs are (examples, features) or (examples, features, length). Evaluation uses running averages,
    in which the latest batch has the weight `momentum`; with None, all batches count alike.
    """

    ranks, smallest_batch = (2, 3), 2


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for images of shape (examples, channels, height, width): a channel's pixels share statistics."""

    ranks, smallest_batch = (4,), 2
