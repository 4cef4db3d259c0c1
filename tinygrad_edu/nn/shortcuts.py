"""Lets `predict` run the built-in layers on plain arrays. It records nothing, so tensors would only cost time."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..engine.tensor import constant
from ..ops import Array, Function

F = TypeVar("F", bound=Function)
_ON_ARRAYS: dict[
    Function, Function
] = {}  # by `forward`, so that a layer whose `forward` is replaced has none


def on_arrays(forward: Function) -> Callable[[F], F]:
    """Mark a method that does what `forward` does, on a plain array. It may return None to decline."""

    def mark(method: F) -> F:
        _ON_ARRAYS[forward] = method
        return method

    return mark


def forward_on_array(layer: Any, x: Any) -> Any:
    """`layer(x)` by its shortcut, or None if it has none for this input."""
    if type(x) is not np.ndarray or x.ndim < 2 or x.dtype.kind != "f":
        return None
    shortcut = _ON_ARRAYS.get(getattr(getattr(layer, "forward", None), "__func__", None))  # type: ignore[arg-type]
    return shortcut(layer, x) if shortcut and type(layer).__call__ is layer._usual_call.__func__ else None


def through_layers(layers: Sequence[Any], x: Array) -> Any:
    """Apply the layers in turn. One that has no shortcut is given what it would be given without any."""
    was_shortcut = False
    for layer in layers:
        out = forward_on_array(layer, x)
        if out is None:
            out, was_shortcut = layer(constant(x) if was_shortcut else x), False
        else:
            was_shortcut = type(out) is np.ndarray
        x = out
    return x
