"""Convolution: one small linear layer, applied to every window of the input.

In the einsum subscripts, n counts the examples, g the groups, c and o a group's input and output channels, i and j
the entries of a window, and y and x the places where a window can be.
"""

import math
from typing import Any

import numpy as np

from ..engine.tensor import as_tensor
from ..ops.windows import Sizes, overlap_add, spans
from .layers import as_input, check_sizes, float_type
from .module import Parameter
from .shapes import wrong_channels
from .sliding import Sliding

# PyTorch's names, and np.pad's.
PADDING_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class _Filters(Sliding):
    """The settings and the weights of a convolution, or of a transposed one."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any, dilation: Any, groups: int
    ) -> None:
        check_sizes(f"a {type(self).__name__}", in_channels, out_channels, groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide both in_channels={in_channels} and out_channels={out_channels}"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = self._sizes("kernel_size", kernel_size)
        self.stride, self.dilation = self._sizes("stride", stride), self._sizes("dilation", dilation)

    def _start(self, shape: Sizes, bias: bool, dtype: Any, rng: Any) -> None:
        """As in a Linear layer, weights and biases start uniform in ±1/√n, for filters of n weights."""
        rng, bound, dtype = np.random.default_rng(rng), 1 / math.sqrt(math.prod(shape[1:])), float_type(dtype)
        self.weight = Parameter(rng.uniform(-bound, bound, shape), dtype=dtype, name="W")
        self.bias = (
            Parameter(rng.uniform(-bound, bound, self.out_channels), dtype=dtype, name="b") if bias else None
        )

    def forward(self, x: Any) -> Any:
        x = as_tensor(as_input(x, self.weight.dtype))
        if x.ndim - self.dims not in (1, 2) or x.shape[-self.dims - 1] != self.in_channels:
            raise wrong_channels(self, x.shape, self.in_channels, self.dims)
        z = self._filter(x) if x.ndim == self.dims + 2 else self._filter(x[None])[0]
        return z if self.bias is None else z + self.bias.reshape(-1, *[1] * self.dims)

    def _filter(self, x: Any) -> Any:
        """The output for a batch, before the bias is added."""
        raise NotImplementedError

    def _grouped(self, x: Any, axis: int) -> Any:
        """`x`, with its axis of channels split in two: (groups, channels in a group)."""
        return x.reshape(*x.shape[:axis], self.groups, x.shape[axis] // self.groups, *x.shape[axis + 1 :])


class _Convolution(_Filters):
    subscripts: str

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        dtype: Any = np.float32,
        rng: Any = None,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, dilation, groups)
        if padding_mode not in PADDING_MODES:
            raise ValueError(f"unknown padding_mode {padding_mode!r}; use one of {', '.join(PADDING_MODES)}")
        if not isinstance(padding, str) or padding == "valid":
            padding = self._sizes("padding", 0 if isinstance(padding, str) else padding, least=0)
        elif padding != "same":
            raise ValueError(f"unknown padding {padding!r}; use 'same', 'valid', or numbers")
        elif max(self.stride) > 1:
            raise ValueError(
                f"padding='same' needs a stride of 1, not {stride}; give the padding as a number"
            )
        self.padding, self.padding_mode = padding, padding_mode
        self._start((out_channels, in_channels // groups, *self.kernel_size), bias, dtype, rng)

    def _filter(self, x: Any) -> Any:
        if self.padding == "same":
            margins = [((span - 1) // 2, span // 2) for span in spans(self.kernel_size, self.dilation)]
        else:
            margins = [(n, n) for n in self.padding]
        patches = self._windows(x, margins, mode=PADDING_MODES[self.padding_mode])
        z = np.einsum(self.subscripts, self._grouped(patches, 1), self._grouped(self.weight, 0))
        return z.reshape(len(x), self.out_channels, *z.shape[3:])


class Conv1d(_Convolution):
    """Slides filters along sequences of shape (examples, in_channels, length). The arguments are as in `Conv2d`."""

    dims, subscripts = 1, "ngcix,goci->ngox"


class Conv2d(_Convolution):
    """Slides `out_channels` filters over images of shape (examples, in_channels, height, width).

    A filter moves by `stride`, and reads pixels that are `dilation` apart. `padding` adds zeros on each side; with
    "same", as many as keep the image's size. With `groups`, each filter sees only its own share of the channels.
    Sizes are a number or a pair. `weight` has shape (out_channels, in_channels / groups, *kernel_size).
    """

    dims, subscripts = 2, "ngcijyx,gocij->ngoyx"


class ConvTranspose2d(_Filters):
    """Convolution's backward pass, as a layer: each pixel paints a window, so a `stride` makes the image larger.

    `padding` trims each side of the output, and `output_padding` adds to its bottom and its right.
    `weight` has shape (in_channels, out_channels / groups, *kernel_size).
    """

    dims = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        dtype: Any = np.float32,
        rng: Any = None,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel_size, stride, dilation, groups)
        self.padding = self._sizes("padding", padding, least=0)
        self.output_padding = self._sizes("output_padding", output_padding, least=0)
        if any(n >= max(s, d) for n, s, d in zip(self.output_padding, self.stride, self.dilation)):
            raise ValueError(f"output_padding={output_padding} must be less than the stride or the dilation")
        self._start((in_channels, out_channels // groups, *self.kernel_size), bias, dtype, rng)

    def _filter(self, x: Any) -> Any:
        patches = np.einsum("ngcyx,gcoij->ngoijyx", self._grouped(x, 1), self._grouped(self.weight, 0))
        patches = patches.reshape(len(x), self.out_channels, *patches.shape[3:])
        reach = zip(spans(x.shape[2:], self.stride), spans(self.kernel_size, self.dilation))
        z = overlap_add(
            patches, lengths=tuple(a + b - 1 for a, b in reach), stride=self.stride, dilation=self.dilation
        )
        if any(self.output_padding):
            z = np.pad(z, [(0, n) for n in (0, 0, *self.output_padding)])
        if any(2 * trim >= n for trim, n in zip(self.padding, z.shape[2:])):
            raise ValueError(
                f"from an input of shape {x.shape}, this ConvTranspose2d paints {z.shape[2:]} pixels, and its padding "
                f"of {self.padding} trims them all away. Use a larger input, or less padding"
            )
        return z[..., *(slice(trim, -trim or None) for trim in self.padding)]
