"""Checks on class numbers and probabilities."""

from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.arrays import real_array
from ..ops import Array
from ..ops.losses import checked


def plain(x: Any) -> Array:
    """The array in `x`, whether that is a tensor, an array or a list."""
    return x._array if isinstance(x, Tensor) else real_array(x)


def class_numbers(labels: Any, classes: int, what: str = "label") -> Array:
    """`labels` as integers, each checked to be one of 0, 1, …, classes - 1."""
    labels = plain(labels)
    valid = (labels >= 0) & (labels < classes)
    if labels.dtype.kind == "f":
        valid = valid & (labels == np.floor(labels))
    message = (
        f"{what} {{}} is not a whole number from 0 to {classes - 1}; there are {classes}, numbered from 0"
    )
    labels = checked(labels, valid, message=message)
    return labels if labels.dtype.kind == "i" else labels.astype(int)


def check_probabilities(p: Any, what: str, remedy: str) -> None:
    p = plain(p)
    checked(p, (p >= 0) & (p <= 1), message=f"{what} {{}} is not between 0 and 1; {remedy}")
