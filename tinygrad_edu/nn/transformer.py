"""The block that a transformer repeats."""

from typing import Any

import numpy as np

from ..engine.tensor import as_tensor
from ..ops.normal import normal_cdf
from .activations import activation_layer
from .attention import MultiheadAttention
from .layers import Dropout, Linear, as_input
from .module import Module
from .normalization import LayerNorm
from .shapes import check_sequence


def exact_gelu(x: Any) -> Any:
    """x · Φ(x), which `te.gelu` approximates with a tanh."""
    return x * normal_cdf(x)


class TransformerEncoderLayer(Module):
    """Self-attention, in which steps exchange information, then a two-layer network that works on each step alone.

    Each of the two adds its result to its input. The sum is normalised, or with `norm_first`, the input is.
    `activation` is a function, a layer or a name; as in PyTorch, "gelu" is the exact GELU here.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        dtype: Any = np.float32,
        rng: Any = None,
    ) -> None:
        rng = np.random.default_rng(rng)
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, bias, batch_first=batch_first, dtype=dtype, rng=rng
        )
        self.linear1 = Linear(d_model, dim_feedforward, bias, dtype, rng)
        self.linear2 = Linear(dim_feedforward, d_model, bias, dtype, rng)
        self.norm1, self.norm2 = (
            LayerNorm(d_model, layer_norm_eps, dtype=dtype, bias=bias) for _ in range(2)
        )
        self.activation = activation_layer(exact_gelu if activation == "gelu" else activation)
        self.dropout, self.norm_first = Dropout(dropout, rng), norm_first

    def forward(
        self, src: Any, src_mask: Any = None, src_key_padding_mask: Any = None, is_causal: bool = False
    ) -> Any:
        """The output has the shape of `src`. The masks and `is_causal` are as in `MultiheadAttention`."""
        x = as_tensor(as_input(src, self.linear1.weight.dtype))
        check_sequence(self, "input", x, self.self_attn.embed_dim, self.self_attn.batch_first)

        def attend(x: Any) -> Any:
            return self.self_attn(x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal)[0]

        def feed_forward(x: Any) -> Any:
            return self.linear2(self.dropout(self.activation(self.linear1(x))))

        for block, norm in ((attend, self.norm1), (feed_forward, self.norm2)):
            x = x + self.dropout(block(norm(x))) if self.norm_first else norm(x + self.dropout(block(x)))
        return x
