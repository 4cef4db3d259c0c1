"""Checks on class numbers and probabilities."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..ops import Array, losses
from .tables import plain

_checking = ContextVar("checking", default=True)


@contextmanager
def already_checked() -> Iterator[None]:
    """Skip the checks in this block. It is for data on a GPU, where each would wait for the device."""
    token = _checking.set(False)
    try:
        yield
    finally:
        _checking.reset(token)


def checked(values: Array, valid: Array, *, message: str) -> Array:
    """`values`, if all are `valid`. If not, a ValueError: `message` with the first bad value in it."""
    return losses.checked(values, valid, message=message) if _checking.get() else values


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
