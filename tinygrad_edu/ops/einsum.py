"""Einstein summation. The gradient of an einsum is another einsum, with one input and the output swapped."""

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.op import Array, Op
from .contracting import as_product, is_product
from .joining import cast_all
from .registry import implements, primitive

LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _forward(*arrays: Array, labels: Sequence[str], result: str) -> Array:
    lengths = {label: n for term, a in zip(labels, arrays) for label, n in zip(term, a.shape)}
    worth_planning = math.prod(lengths.values()) > 50_000  # planning costs about this many products
    if worth_planning and is_product(arrays, labels, result):
        return as_product(arrays, labels, result)
    return np.einsum(f"{','.join(labels)}->{result}", *arrays, optimize=worth_planning)


def _rule(
    g: Array, out: Array, inputs: Sequence[Array], position: int, labels: list[str], result: str
) -> Array:
    x, own = inputs[position], labels[position]
    others = [*inputs[:position], *inputs[position + 1 :]]
    terms = [*labels[:position], *labels[position + 1 :]]
    # A label that only this input has was simply summed over, so the gradient is the same all along it.
    shared = "".join(label for label in own if label in "".join([result, *terms]))
    gradient = contraction(g, *others, labels=[result, *terms], result=shared)
    gradient = gradient[tuple(slice(None) if label in shared else None for label in own)]
    return np.broadcast_to(gradient, np.broadcast_shapes(gradient.shape, x.shape))


def _batch(op: Op, args: Sequence[Array], batched: Sequence[bool], labels: list[str], result: str) -> Array:
    """The examples are one more label."""
    new = next(letter for letter in LETTERS if letter not in "".join(labels))
    return op(
        *args, labels=[new * is_batch + term for term, is_batch in zip(labels, batched)], result=new + result
    )


# Where it only reorders the axes of one input, NumPy gives a view.
contraction = primitive(
    "einsum",
    _forward,
    _rule,
    batch=_batch,
    variadic=True,
    is_view=lambda out, x: out.ndim == x.ndim,
)


def _as_text(operands: Sequence[Any]) -> tuple[str, Sequence[Array]]:
    """Turn the form einsum(a, [0, 1], b, [1], [0]) into the form einsum("AB,B->A", a, b)."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]

    def spell(numbers: Sequence[Any]) -> str:
        return "".join("..." if n is ... else LETTERS[n] for n in numbers)

    result = "->" + spell(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(spell, operands[1::2])) + result, operands[:-1:2]


def _spell_out(subscripts: str, arrays: Sequence[Array]) -> tuple[list[str], str]:
    """A label for every axis of each input and of the result, with unused letters in place of `...`."""
    given, arrow, result = subscripts.partition("->")
    terms = given.split(",")
    spare = "".join(letter for letter in LETTERS if letter not in subscripts)
    hidden = [a.ndim - len(term) + 3 if "..." in term else 0 for term, a in zip(terms, arrays)]
    labels = [term.replace("...", spare[:n][::-1]) for term, n in zip(terms, hidden)]
    if len(terms) != len(arrays) or any(len(term) != a.ndim for term, a in zip(labels, arrays)):
        raise ValueError(f"einsum's subscripts {subscripts!r} do not fit shapes {[a.shape for a in arrays]}")
    if not arrow:
        result = "..." + "".join(
            sorted(label for label in given if label.isalpha() and given.count(label) == 1)
        )
    if max(hidden) and "..." not in result:
        raise ValueError(f"einsum's subscripts {subscripts!r} need '...' in the output too")
    return labels, result.replace("...", spare[: max(hidden)][::-1])


def _without_repeats(a: Array, term: str) -> tuple[Array, str]:
    """A label that stands twice on one input asks for a diagonal."""
    for label in term:
        while term.count(label) > 1:
            i, j = term.index(label), term.rindex(label)
            if a.shape[i] != a.shape[j]:
                raise ValueError(f"einsum's label {label!r} stands for lengths {a.shape[i]} and {a.shape[j]}")
            a, term = np.diagonal(a, 0, i, j), term[:i] + term[i + 1 : j] + term[j + 1 :] + label
    return a, term


@implements(np.einsum)
def einsum(
    *operands: Any, optimize: Any = None, dtype: Any = None, order: str = "K", casting: str = "safe"
) -> Array:
    subscripts, arrays = _as_text(operands)
    arrays = cast_all(arrays, dtype, casting)
    labels, result = _spell_out(subscripts, arrays)
    arrays, terms = zip(*map(_without_repeats, arrays, labels))
    return contraction(*arrays, labels=list(terms), result=result)
