"""Lets a loss see that its input came from a sigmoid or a softmax, recording or not.

Where sigmoid(z) rounds to 1, only z still has the information that the loss needs. So the result of an op that
`squashes` keeps a note of it. An op that only `copies` entries, as a reshape does, does the same to the note's z.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..core.op import Array, Op, Options
from .arrays import same_bits


class Squashed(NamedTuple):
    """`out` is `op(logits)`. `logits` is a tensor or an array, or None if no loss would want it."""

    op: Op
    logits: Any
    out: Array


def squashed(x: Any) -> Squashed | None:
    """The note of `x`, unless it has none or its value has been changed since."""
    if getattr(x, "squashed_from", None) is None:
        return None
    value, found = x.value, x.squashed_from
    return found if found and same_bits(found.out, value) else None


def note(result: Any, op: Any, inputs: Sequence[Any], options: Options) -> None:
    """Called after an op that squashes, or that copies from a tensor with a note."""
    if op.squashes:
        logits = inputs[0].alias() if result.tracked else inputs[0].frozen_value()
        result.squashed_from = Squashed(op, logits if op.squashes == "invertibly" else None, result.value)
    elif (first := squashed(inputs[0])) and result.dtype.kind == "f":
        notes: list[Any] = [squashed(x) for x in inputs] if op.variadic else [first]
        if all(found and found.op is first.op for found in notes):
            given = [*(found.logits for found in notes), *inputs[len(notes) :]]
            logits = None if first.logits is None else op.apply(given, options)
            result.squashed_from = Squashed(first.op, logits, result.value)
