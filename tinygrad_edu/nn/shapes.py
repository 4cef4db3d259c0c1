"""Errors for images and sequences of the wrong shape. Each gives the shapes, and the likeliest cure."""

from typing import Any

from .module import Module

AXES = {1: "length", 2: "height, width"}  # those after the channels


def wrong_channels(layer: Module, shape: tuple[int, ...], channels: int, dims: int) -> ValueError:
    """The error for an input that is not of shape (examples, channels, ...), with `dims` axes after the channels."""
    axes = f"{channels}, {AXES[dims]}" if dims else channels
    if len(shape) == dims + 2 and shape[-1] == channels:
        cure = "Its channels seem to come last: move them with np.moveaxis(x, -1, 1)"
    elif len(shape) == dims + 2:
        cure = f"It has {shape[1]} channels: build the layer for that many"
    elif len(shape) == dims + 1 and channels == 1:
        cure = "It has no channel axis: add one with x[:, None]"
    elif len(shape) == dims + 1 and channels in (shape[0], shape[-1]):
        moved = "x" if shape[0] == channels else "np.moveaxis(x, -1, 0)"
        cure = f"If it is one example, pass {moved}[None]"
    else:
        cure = f"Give it those axes, as in x.reshape(len(x), {axes})"
    return ValueError(
        f"this {type(layer).__name__} needs inputs of shape (examples, {axes}), not {shape}. {cure}"
    )


def check_sequence(layer: Module, what: str, x: Any, features: int, batch_first: bool) -> None:
    """Raise a ValueError unless `x` is a sequence, or a batch of sequences, with `features` numbers at each step."""
    if x.ndim in (2, 3) and x.shape[-1] == features:
        return
    if x.ndim == 3 and x.shape[1] == features:
        cure = "Its features seem to come second: move them with np.moveaxis(x, 1, -1)"
    elif x.ndim < 3 and features == 1:
        cure = "It has no axis of features: add one with x[..., None]"
    elif x.ndim < 3:
        cure = f"If it holds tokens, pass them through nn.Embedding(tokens, {features}) first"
    else:
        cure = "Reshape it, or build the layer for the features that it has"
    axes = "examples, steps" if batch_first else "steps, examples"
    raise ValueError(
        f"this {type(layer).__name__} needs its {what} in the shape ({axes}, {features}), not {x.shape}. {cure}"
    )
