"""Layers with weights or randomness, composed from the engine's ops."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..data.tables import plain
from ..engine import Tensor
from ..engine.arrays import real_array
from ..engine.tensor import as_tensor
from ..ops import Array
from ..ops.devices import move
from ..ops.products import linear
from .labels import class_numbers
from .module import Module, Parameter
from .shortcuts import on_arrays, through_layers


def as_input(x: Any, dtype: Any) -> Array:
    """A layer's input. Constants take the layer's dtype, so that float64 data does not widen a float32 model."""
    if not isinstance(x, Tensor):
        return real_array(x if type(x) is np.ndarray else plain(x), dtype)
    return x if x.tracked or x.value.dtype == dtype else x.astype(dtype)


def check_sizes(layer: str, *sizes: Any) -> None:
    """Raise a ValueError unless every size is a whole number of at least 1."""
    if not all(isinstance(n, int | np.integer) and n > 0 for n in sizes):
        raise ValueError(f"the sizes of {layer} must be whole numbers of at least 1, not {sizes}")


def float_type(dtype: Any) -> np.dtype[Any]:
    """`dtype`, if weights can have it."""
    if np.dtype(dtype).kind != "f":
        raise TypeError(f"weights must be floats, such as np.float32, not {np.dtype(dtype)}")
    return np.dtype(dtype)  # type: ignore[no-any-return]


class Linear(Module):
    """z = x Wᵀ + b, with one example per row of x. `weight` has shape (n_out, n_in).

    Weights and biases start uniform in ±1/√n_in.
    """

    def __init__(
        self, n_in: int, n_out: int, bias: bool = True, dtype: Any = np.float32, rng: Any = None
    ) -> None:
        check_sizes("a Linear layer", n_in, n_out)
        rng, bound, dtype = np.random.default_rng(rng), 1 / math.sqrt(n_in), float_type(dtype)
        self.weight = Parameter(rng.uniform(-bound, bound, (n_out, n_in)), dtype=dtype, name="W")
        self.bias = Parameter(rng.uniform(-bound, bound, n_out), dtype=dtype, name="b") if bias else None

    def forward(self, x: Any) -> Any:
        weight, bias = self.weight, self.bias
        if type(x) is not Tensor or not x.tracked:
            x = as_input(x, weight.value.dtype)
        if x.shape[-1:] != weight.value.shape[1:]:
            raise ValueError(
                f"this layer takes {weight.shape[1]} features, but its input has shape {x.shape}. "
                f"Give one example per row: shape (examples, {weight.shape[1]})"
                + (". To turn images into rows, put nn.Flatten() before it" if x.ndim == 4 else "")
            )
        return linear.apply((x, weight) if bias is None else (x, weight, bias), {})

    @on_arrays(forward)
    def _forward_on_array(self, x: Array) -> Array:
        weight, bias = self.weight.value, None if self.bias is None else self.bias.value
        fits = type(weight) is np.ndarray and x.dtype is weight.dtype and x.shape[-1] == weight.shape[1]
        return linear.forward(x, weight, bias) if fits else None

    def _input_weight(self) -> Parameter | None:
        return self.weight if type(self).forward is Linear.forward else None


class Sequential(Module):
    """Layers applied one after another. It can be indexed and iterated like a list."""

    def __init__(self, *layers: Any) -> None:
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(
                    f"Sequential takes layers, as in Sequential(Linear(2, 3), ReLU()), not {layer!r}"
                )
        self.layers = list(layers)

    def module_members(self) -> Mapping[Any, Any]:  # the layers are named 0, 1, 2…, as in PyTorch
        return dict(enumerate(self.layers)) | {k: v for k, v in vars(self).items() if k != "layers"}

    def forward(self, x: Any) -> Any:
        try:
            for layer in self.layers:
                x = layer(x)
        except (TypeError, ValueError) as error:
            if type(x) is tuple and x and isinstance(x[0], Tensor):
                error.add_note(
                    "This layer of the Sequential was given a tuple, such as a recurrent layer's (output, state). "
                    "To pass on only the output, put `lambda result: result[0]` before it"
                )
            raise
        return x

    @on_arrays(forward)
    def _forward_on_array(self, x: Array) -> Any:
        return through_layers(self.layers, x)

    def _input_weight(self) -> Parameter | None:
        return self._first_layers_weight() if type(self).forward is Sequential.forward else None

    def _first_layers_weight(self) -> Parameter | None:
        first = self.layers[0] if self.layers else None
        return first._input_weight() if isinstance(first, Module) else None

    def _remembered_names(self) -> list[Any] | None:
        if self.feature_names is None and self.layers and isinstance(self.layers[0], Module):
            return self.layers[0]._remembered_names()  # a fitted model, with more layers put after it
        return self.feature_names

    def __getitem__(self, i: int | slice) -> Any:
        if not isinstance(i, slice):
            return self.layers[i]
        part = Sequential(*self.layers[i])
        if self.feature_names is not None and i.indices(len(self))[0] == 0:  # it takes the same input
            part.feature_names = self.feature_names
        return part

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)


def _uniform_beside(x: Array, rng: "np.random.Generator") -> Array:
    """A number in [0, 1) for each entry of `x`, computed on its GPU: SplitMix64, from one seed that `rng` draws.

    So all the state is in `rng`, where checkpoints find it.
    """
    z: Array = rng.integers(2**64, dtype=np.uint64)
    stride = 0x9E3779B97F4A7C15
    for axis, n in enumerate(x.shape[::-1] or (1,)):  # z = seed + stride · position, an axis at a time
        positions = np.arange(n, dtype=np.uint64, like=x).reshape((n, *(1,) * axis) if x.ndim else ())
        z, stride = z + positions * np.uint64(stride), stride * n % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ np.right_shift(z, np.uint64(shift))) * np.uint64(factor)
    return np.right_shift(z, np.uint64(40)).astype(np.float32) * 2.0**-24


class Dropout(Module):
    """In training, zeroes each entry with probability `p`, and scales the rest up to keep the mean."""

    def __init__(self, p: float = 0.5, rng: Any = None) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"dropout's probability must be between 0 and 1, not {p}")
        # Under `te.jit` a generator may be the compiler's stand-in, which `default_rng` would not know.
        self.p, self.rng = (
            float(p),
            rng if isinstance(rng, np.random.Generator) else np.random.default_rng(rng),
        )

    def forward(self, x: Any) -> Any:
        x = as_tensor(x)
        if not self.training or self.p == 0:
            return x
        if hasattr(x.value, "for_each"):  # under vmap, each example gets a mask of its own
            drawn = x.value.for_each(
                lambda lengths: move(self.rng.random(lengths + x.shape, np.float32), x.device)
            )
        elif x.device == "cpu":
            drawn = self.rng.random(x.shape, np.float32)
        else:
            drawn = _uniform_beside(x.value, self.rng)
        kept = drawn >= self.p
        scale = 1 / (1 - self.p) if self.p < 1 else 0.0
        return x * (kept.astype(x.dtype) * scale)


class Embedding(Module):
    """A table of vectors: row i is the output for the whole number i. Entries start standard normal."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, dtype: Any = np.float32, rng: Any = None
    ) -> None:
        check_sizes("an Embedding", num_embeddings, embedding_dim)
        table = np.random.default_rng(rng).standard_normal((num_embeddings, embedding_dim))
        self.weight = Parameter(table, dtype=float_type(dtype), name="E")

    def forward(self, x: Any) -> Any:
        return self.weight[class_numbers(x, len(self.weight), "embedding index")]
