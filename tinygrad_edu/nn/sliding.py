"""What convolution and pooling share: their sizes, and cutting a padded input into windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ops.windows import Sizes, spans, windows
from .module import Module
from .shapes import AXES


class Sliding(Module):
    """A layer whose window slides along the last `dims` axes of its input."""

    dims: int
    kernel_size: Sizes
    stride: Sizes
    dilation: Sizes

    def _sizes(self, name: str, value: Any, least: int = 1) -> Sizes:
        """An argument such as `stride`, as a number for each axis."""
        sizes = tuple(value) if np.iterable(value) else (value,) * self.dims
        if len(sizes) != self.dims or not all(isinstance(n, int | np.integer) and n >= least for n in sizes):
            raise ValueError(
                f"the {name} of {type(self).__name__} must be a whole number of at least {least}, or one for each "
                f"of ({AXES[self.dims]}), not {value!r}"
            )
        return tuple(map(int, sizes))

    def _windows(self, x: Any, margins: Sequence[tuple[int, int]], **padding: Any) -> Any:
        """The windows of `x`, with shape (..., *kernel_size, *places), after np.pad has added the `margins`."""
        shape, needed = x.shape, spans(self.kernel_size, self.dilation)
        if any(map(any, margins)):
            x = np.pad(x, [(0, 0)] * (x.ndim - self.dims) + [*margins], **padding)
        if any(n < span for n, span in zip(x.shape[-self.dims :], needed)):
            raise ValueError(
                f"the kernel of this {type(self).__name__} covers {needed}, but its input, of shape {shape}, measures "
                f"only {x.shape[-self.dims :]} with its padding. Use a larger input, more padding, a smaller kernel, "
                f"or fewer layers that shrink it; and check that the axes are (examples, channels, {AXES[self.dims]})"
            )
        return windows(x, size=self.kernel_size, stride=self.stride, dilation=self.dilation)
