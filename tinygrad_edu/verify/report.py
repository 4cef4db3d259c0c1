"""The three ways in which a check can end: a report, a wrong gradient, or nothing compared."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine.containers import leaves

MAX_PRINTED = 200  # entries; larger arrays are left to `GradientError.inputs`


@dataclass(frozen=True, repr=False)
class Report:
    """What a passed check did. It prints as a summary."""

    summary: str
    compared: int
    """How many derivatives agreed."""
    skipped: int = 0
    """How many could not be judged: outside the domain, at a kink, or lost in rounding."""
    examples: int = 1
    """How many inputs or networks were tried."""
    convention: str | None = None
    """From `check_backprop`: the loss that the code differentiates."""
    difference: float | None = None
    """From `against_delta`: the largest difference."""
    unchecked: tuple[str, ...] = ()
    """From `check_gradients` and `check_layer`: inputs with no gradient, or a slope too small to measure."""

    def __repr__(self) -> str:
        return self.summary


class GradientError(AssertionError):
    """A gradient is wrong. `inputs` holds the smallest arguments found that show it.

    For a hand-written backward pass, `lines` are line numbers in the user's file, the likeliest first, and
    `mistakes` names every mistake that was recognised. `check_backprop` also sets `layer`: 1 to L, the wrong one
    nearest the output, or None if the code only crashes.
    """

    def __init__(
        self,
        message: str,
        inputs: tuple[Any, ...] = (),
        layer: int | None = None,
        mistakes: Sequence[str] = (),
        lines: Sequence[int] = (),
    ) -> None:
        super().__init__(message)
        self.inputs = inputs
        self.layer = layer
        self.mistakes = list(mistakes)
        self.lines = list(lines)

    @property
    def mistake(self) -> str | None:
        """The first of `mistakes`, or None."""
        return self.mistakes[0] if self.mistakes else None


class Inconclusive(Exception):
    """Nothing could be compared, so the check neither passed nor failed."""


def literal(value: Any) -> str:
    """Python source that rebuilds an array, or a list or tuple of arrays, exactly."""
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({''.join(literal(item) + ', ' for item in value)})"
    if not isinstance(value, np.ndarray):
        return repr(value)
    if value.size == 0:
        return f"np.zeros({value.shape}, dtype=np.{value.dtype})"
    return "np.array(" + re.sub(r"\b(nan|inf)\b", r"np.\1", repr(value.tolist())) + ")"


def assignments(names: Sequence[str], values: Sequence[Any]) -> list[str]:
    """Lines that rebuild the values, or none if they are too large to read."""
    if sum(x.size for x in leaves(list(values)) if isinstance(x, np.ndarray)) > MAX_PRINTED:
        return []
    return [f"{name} = {literal(value)}" for name, value in zip(names, values)]


def indented(lines: Iterable[str]) -> str:
    """Lines of code, set off from the prose around them."""
    return "\n".join("    " + line for line in lines)


def name_of(function: Any, default: str) -> str:
    """What to call a function in an example; a lambda has no name that would work there."""
    name = getattr(function, "__name__", None) or getattr(function, "name", "")
    return name if isinstance(name, str) and name.isidentifier() else default
