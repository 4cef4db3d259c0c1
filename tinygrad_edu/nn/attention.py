"""Attention: each step of a sequence takes an average of other steps' values, with weights that it chooses."""

import math
from typing import Any

import numpy as np

from ..engine.tensor import as_tensor
from ..ops import Array
from ..ops.activations import softmax
from ..ops.devices import transfer
from ..ops.products import linear
from ..ops.reductions import in_dtype
from ..ops.registry import as_floats
from .init import glorot_uniform
from .layers import Dropout, Linear, as_input, check_sizes, float_type
from .module import Module, Parameter
from .shapes import check_sequence


def _offsets(mask: Any, query: Any, allowed: bool) -> Any:
    """What a mask adds to the scores. One of floats adds itself; one of Booleans, -inf where it is not `allowed`."""
    mask = as_tensor(mask)
    if mask.dtype.kind not in "bf":
        raise TypeError(
            f"an attention mask holds Booleans, or floats to add to the scores, not {mask.dtype}. "
            f"Pass Booleans that are {allowed} where attention is allowed"
        )
    mask = mask if mask.device == query.device else transfer(mask, device=query.device)
    with np.errstate(over="ignore"):  # a huge negative number may become -inf, which does the same job
        return in_dtype(np.where(mask == allowed, 0.0, -np.inf) if mask.dtype == bool else mask, query.dtype)


def _weights(query: Any, key: Any, offsets: list[Any], is_causal: bool, scale: float | None = None) -> Any:
    """For each query, how much of each key's value it takes. The shape is (..., queries, keys)."""
    scores = (query * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)) @ key.mT
    if is_causal:  # a query sees the keys up to its own step
        queries, keys = (np.arange(n, like=scores.value) for n in scores.shape[-2:])
        offsets = [*offsets, _offsets(keys <= queries[:, None], query, allowed=True)]
    if not offsets:
        return softmax(scores)
    offset = sum(offsets[1:], offsets[0])
    # The softmax of a row of -inf would be 0/0. Such a row gets its plain scores, and then weights of 0.
    sees_a_key = (offset != -np.inf).any(axis=-1, keepdims=True)
    return softmax(scores + np.where(sees_a_key, offset, 0)) * sees_a_key


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    rng: Any = None,
) -> Any:
    """softmax(query keyᵀ / √features) value, where each has shape (..., steps, features).

    `attn_mask`, of shape (..., queries, keys), is True where attention is allowed, or else holds floats to add to the
    scores. `is_causal` hides later steps. A query that may see no key gives zeros. `scale` replaces 1/√features.
    """
    query, key, value = (as_floats(as_tensor(x)) for x in (query, key, value))
    if min(query.ndim, key.ndim, value.ndim) < 2 or key.shape[-2:] != (value.shape[-2], query.shape[-1]):
        raise ValueError(
            f"query, key and value have shapes {query.shape}, {key.shape} and {value.shape}. Give them the shapes "
            "(..., queries, features), (..., keys, features) and (..., keys, outputs)"
        )
    offsets = [] if attn_mask is None else [_offsets(attn_mask, query, allowed=True)]
    shape = (*np.broadcast_shapes(query.shape[:-2], key.shape[:-2]), query.shape[-2], key.shape[-2])
    for mask in offsets:
        pairs = zip(mask.shape[::-1], shape[::-1])
        if not 0 < mask.ndim <= len(shape) or any(m not in (1, n) for m, n in pairs):
            raise ValueError(
                f"attn_mask has shape {mask.shape}, which does not broadcast to the scores' {shape}, whose last axes "
                "are (queries, keys). To hide padding, add axes to a mask of the keys, as in mask[:, None, None, :]"
            )
    weights = _weights(query, key, offsets, is_causal, scale)
    return (Dropout(dropout_p, rng)(weights) if dropout_p else weights) @ value


class MultiheadAttention(Module):
    """Projects queries, keys and values, lets `num_heads` slices of them attend separately, and mixes the results.

    Each input has shape (steps, examples, features), or with `batch_first`, (examples, steps, features).
    Keys have `kdim` features and values `vdim`; by default, `embed_dim`. `dropout` acts on the attention weights.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: Any = np.float32,
        rng: Any = None,
    ) -> None:
        self.features = (embed_dim, *(embed_dim if n is None else n for n in (kdim, vdim)))
        check_sizes("a MultiheadAttention", num_heads, *self.features)
        if embed_dim % num_heads:
            raise ValueError(f"the heads share out the features, so {num_heads=} must divide {embed_dim=}")
        self.embed_dim, self.num_heads, self.batch_first = embed_dim, num_heads, batch_first
        self.mixes_rows, rng, dtype = not batch_first, np.random.default_rng(rng), float_type(dtype)

        def weight(*shape: int) -> Parameter:
            return Parameter(glorot_uniform(shape, rng=rng), dtype=dtype, name="W")

        # As in PyTorch, three projections of one shape are kept one above the other.
        self.in_proj_weight = weight(3 * embed_dim, embed_dim) if len(set(self.features)) == 1 else None
        if self.in_proj_weight is None:
            self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
                weight(embed_dim, n) for n in self.features
            )
        self.in_proj_bias = Parameter(np.zeros(3 * embed_dim, dtype), name="b") if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype, rng)
        if self.out_proj.bias is not None:
            self.out_proj.bias.data = np.zeros(embed_dim, dtype)
        self.dropout = Dropout(dropout, rng) if dropout else None

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> Any:
        """`(output, weights)`. The weights have shape (examples, queries, keys), or unaveraged, an axis of heads too.

        Here a mask is True where attention is forbidden, or else holds floats to add to the scores.
        `key_padding_mask` has shape (examples, keys), and `attn_mask` (queries, keys). `is_causal` hides later steps.
        """
        q, k, v = (self._heads(i, x) for i, x in enumerate((query, key, value)))
        if k.shape != v.shape or q.shape[:-2] != k.shape[:-2]:
            raise ValueError(
                f"query, key and value have shapes {np.shape(query)}, {np.shape(key)} and {np.shape(value)}. They need "
                "the same number of examples, and key and value the same number of steps. "
                f"Check that batch_first={self.batch_first} is right for them"
            )
        weights = _weights(q, k, self._masks(q, k, key_padding_mask, attn_mask), is_causal)
        weights = self.dropout(weights) if self.dropout else weights
        mixed = np.moveaxis(weights @ v, -2, self._steps_axis(q.ndim - 1))
        output = self.out_proj(mixed.reshape(*mixed.shape[:-2], self.embed_dim))
        return output, None if not need_weights else weights.mean(-3) if average_attn_weights else weights

    def _steps_axis(self, ndim: int) -> int:
        return 1 if self.batch_first and ndim == 3 else 0

    def _heads(self, i: int, x: Any) -> Any:
        """The query (0), key (1) or value (2), projected, in the shape (examples, heads, steps, features of a head)."""
        x = as_tensor(as_input(x, self.out_proj.weight.dtype))
        check_sequence(self, ("query", "key", "value")[i], x, self.features[i], self.batch_first)
        rows = slice(i * self.embed_dim, (i + 1) * self.embed_dim)
        if self.in_proj_weight is None:
            weight = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)[i]
        else:
            weight = self.in_proj_weight[rows]
        z = linear(x, weight) if self.in_proj_bias is None else linear(x, weight, self.in_proj_bias[rows])
        z = z.reshape(*x.shape[:-1], self.num_heads, self.embed_dim // self.num_heads)
        return np.moveaxis(z, self._steps_axis(x.ndim), -2)

    def _masks(self, q: Any, k: Any, key_padding_mask: Any, attn_mask: Any) -> list[Any]:
        """What each mask adds to the scores, whose shape is (examples, heads, queries, keys)."""
        examples, pairs = q.shape[:-3], (q.shape[-2], k.shape[-2])

        def fitted(name: str, mask: Any, shapes: dict[Any, Any], axes: str) -> Array:
            offsets = _offsets(mask, q, allowed=False)
            if offsets.shape not in shapes:
                raise ValueError(
                    f"{name} has shape {offsets.shape}, but needs {axes}: here {' or '.join(map(str, shapes))}. "
                    f"Check that batch_first={self.batch_first} is right for the inputs"
                )
            return offsets.reshape(shapes[offsets.shape])

        found = []
        if key_padding_mask is not None:
            shapes = {(*examples, pairs[1]): (*examples, 1, 1, pairs[1])}
            found.append(fitted("key_padding_mask", key_padding_mask, shapes, "(examples, keys)"))
        if attn_mask is not None:
            shapes = {pairs: pairs, (math.prod(q.shape[:-2]), *pairs): (*q.shape[:-2], *pairs)}
            axes = "(queries, keys) or (examples × heads, queries, keys)"
            found.append(fitted("attn_mask", attn_mask, shapes, axes))
        return found
