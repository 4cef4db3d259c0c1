"""Layers without weights that shrink an image, or flatten it."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine.tensor import as_tensor
from ..ops.registry import as_floats
from ..ops.windows import first_max, spans
from .layers import check_sizes
from .module import Module
from .shapes import AXES
from .sliding import Sliding


def _images(layer: Module, x: Any, dims: int) -> Any:
    x = as_floats(as_tensor(x))
    if x.ndim - dims not in (1, 2):
        raise ValueError(
            f"this {type(layer).__name__} needs inputs of shape (examples, channels, {AXES[dims]}), not {x.shape}. "
            "Reshape the input to have those axes, or use the layer for another number of them"
        )
    return x


class _Pooling(Sliding):
    def __init__(self, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> None:
        self.kernel_size = self._sizes("kernel_size", kernel_size)
        self.dilation = self._sizes("dilation", dilation)
        self.stride = self.kernel_size if stride is None else self._sizes("stride", stride)
        self.padding, self.ceil_mode = self._sizes("padding", padding, least=0), ceil_mode
        if any(2 * n > k for n, k in zip(self.padding, self.kernel_size)):
            raise ValueError(f"padding={padding} must be at most half of kernel_size={kernel_size}")

    def _margins(self, x: Any) -> list[tuple[int, int]]:
        """The padding. `ceil_mode` adds enough to finish a last window, if that starts inside the input."""
        margins, covered = [], spans(self.kernel_size, self.dilation)
        for n, pad, span, step in zip(x.shape[-self.dims :], self.padding, covered, self.stride):
            last_start = math.ceil((n + 2 * pad - span) / step) * step - pad
            unfinished = self.ceil_mode and -pad <= last_start < n
            margins.append((pad, last_start + span - n if unfinished else pad))
        return margins

    def _entries(self, x: Any, margins: list[tuple[int, int]], **padding: Any) -> Any:
        """The windows, with the entries of each along one axis: shape (..., entries, *places)."""
        patches = self._windows(x, margins, **padding)
        places = patches.shape[-self.dims :]
        return patches.reshape(*x.shape[: -self.dims], math.prod(self.kernel_size), *places)


class _MaxPooling(_Pooling):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation, ceil_mode)

    def forward(self, x: Any) -> Any:
        x = _images(self, x, self.dims)
        entries = self._entries(x, self._margins(x), constant_values=-np.inf)
        return first_max(entries, axis=(x.ndim - self.dims,), keepdims=False)


class MaxPool1d(_MaxPooling):
    """The largest entry of each window, for inputs of shape (examples, channels, length). See `MaxPool2d`."""

    dims = 1


class MaxPool2d(_MaxPooling):
    """The largest pixel of each window, for inputs of shape (examples, channels, height, width).

    Unless `stride` is given, windows do not overlap. With `ceil_mode`, a last window may hang over the edge.
    The gradient goes to the largest pixel; in a tie, to the first.
    """

    dims = 2


class _AveragePooling(_Pooling):
    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, 1, ceil_mode)
        self.count_include_pad = count_include_pad

    def forward(self, x: Any) -> Any:
        x = _images(self, x, self.dims)
        margins, axis = self._margins(x), -self.dims - 1
        means = self._entries(x, margins).mean(axis)
        # Some of the zeros in those means may not count. Pooling an image of ones finds the share that does.
        counted = self.padding if self.count_include_pad else (0,) * self.dims
        uncounted = [(before - n, after - n) for (before, after), n in zip(margins, counted)]
        if not any(map(any, uncounted)):
            return means
        shape = tuple(length + 2 * n for length, n in zip(x.shape[-self.dims :], counted))
        return means / self._entries(np.ones_like(x, shape=shape), uncounted).mean(axis)


class AvgPool1d(_AveragePooling):
    """The mean of each window, for inputs of shape (examples, channels, length). See `AvgPool2d`."""

    dims = 1


class AvgPool2d(_AveragePooling):
    """The mean of each window, for inputs of shape (examples, channels, height, width).

    The zeros of the padding count towards the mean, unless `count_include_pad` is false.
    """

    dims = 2


class AdaptiveAvgPool2d(Module):
    """Averages images of any size down to `output_size`: a number, or a pair in which None leaves a side as it is."""

    def __init__(self, output_size: Any) -> None:
        self.output_size = tuple(output_size) if np.iterable(output_size) else (output_size,) * 2
        if len(self.output_size) != 2:
            raise ValueError(f"output_size must be a number or a pair (height, width), not {output_size!r}")
        check_sizes("an AdaptiveAvgPool2d", *(n for n in self.output_size if n is not None))

    def forward(self, x: Any) -> Any:
        x = _images(self, x, 2)
        # Each round averages the rows and then swaps the last two axes, so the second round does the columns.
        for parts in self.output_size:
            n = x.shape[-2]
            bands = [(i * n // parts, math.ceil((i + 1) * n / parts)) for i in range(parts or 0)]
            x = np.stack([x[..., start:stop, :].mean(-2) for start, stop in bands], -1) if bands else x.mT
        return x


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim` into one. By default, each example becomes a row."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim
        self.mixes_rows = start_dim == 0

    def forward(self, x: Any) -> Any:
        x = as_tensor(x)
        what = f"Flatten, on an input of shape {x.shape}"
        start, end = (normalize_axis_index(axis, x.ndim, what) for axis in (self.start_dim, self.end_dim))
        if start > end:
            raise ValueError(f"{what}: start_dim={self.start_dim} comes after end_dim={self.end_dim}")
        return x.reshape(*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :])
