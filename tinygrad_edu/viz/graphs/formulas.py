"""How ops, their derivatives and arrays are written out."""

import string
from typing import Any

import numpy as np

from ...ops import Array
from ...ops.indexing import ARRAY, index
from ...ops.writing import assign
from ..style import number, printable
from .record import Card

_MAX_SIDE, _MAX_ENTRIES = 8, 36  # a larger array is summarised
_MAX_ARGUMENTS = 4


def _term(x: Any) -> str:
    if isinstance(x, Card):
        return x.name
    return f"({number(x)})" if x < 0 else number(x)


def _subscript(part: Any) -> str:
    if isinstance(part, slice):
        ends = (part.start, part.stop, part.step)[: 2 if part.step is None else 3]
        return ":".join("" if end is None else str(end) for end in ends)
    return "…" if part is Ellipsis else str(part)


def _call(node: Card) -> list[str | int]:
    """`node`'s op as a function call, or as a subscript."""
    options, count = node.origin.options, len(node.arguments)
    items: list[str | int] = [*range(count)] if count <= _MAX_ARGUMENTS else [0, 1, "…", count - 1]
    opening: list[str | int] = [f"{node.op}("]
    if node.origin.op is index:
        arrays = iter(range(1, count))
        opening, items = [0, "["], [next(arrays) if p is ARRAY else _subscript(p) for p in options["key"]]
        options = {}
    elif node.origin.op is assign:
        arrays = iter(range(2, count))
        key = [
            piece for p in options["key"] for piece in (", ", next(arrays) if p is ARRAY else _subscript(p))
        ]
        return [0, " with [", *key[1:], "] = ", 1]
    for name, option in options.items():
        option = option[0] if name == "axis" and isinstance(option, tuple) and len(option) == 1 else option
        if option is not None and option is not False and (node.op, name) != ("concatenate", "edges"):
            items.append(printable(f"{name}={getattr(option, '__name__', option)}"))
    separated = [piece for item in items for piece in (", ", item)][1:]
    return [*opening, *separated, "]" if node.origin.op is index else ")"]


def pieces(node: Card) -> list[str | int]:
    """The expression that defines `node`, as text and the positions of its inputs: [0, " × ", 1]."""
    if not node.origin.op.formula:
        return [*_call(node), f"[{node.origin.group[1]}]"] if node.origin.group else _call(node)
    found: list[str | int] = []
    for text, field, _, _ in string.Formatter().parse(node.origin.op.formula):
        if field and int(field) >= len(node.arguments):  # an input that was left out, such as a bias
            return [*found, text.rstrip(" +")]
        found += [text] * bool(text) + ([int(field)] if field else [])
    return found


def formula(node: Card) -> str:
    """The expression that defines `node`, such as `a × b` or `sum(x, axis=0)`."""
    return "".join(p if isinstance(p, str) else _term(node.arguments[p]) for p in pieces(node))


def slope_formula(node: Card, position: int) -> str:
    """The derivative of `node` with respect to one of its inputs, in symbols, or "" if we have none."""
    slopes = node.origin.op.slopes
    return str(slopes[position]).format(*map(_term, node.arguments), out=node.name) if slopes else ""


def is_small(shape: tuple[int, ...]) -> bool:
    """Whether an array of this shape is shown in full."""
    size, columns = int(np.prod(shape)), shape[-1] if shape else 1
    return 0 < size <= _MAX_ENTRIES and max(columns, size // columns) <= _MAX_SIDE


def cells(x: Array) -> list[list[str]]:
    """Rows of text for `x`: every entry of a small array, and statistics of the finite entries of a large one."""
    x = np.asarray(x)
    if is_small(x.shape):
        write = str if x.dtype == bool else number
        return [
            [write(entry) for entry in row]
            for row in np.atleast_1d(x).reshape(-1, x.shape[-1] if x.ndim else 1)
        ]
    if not x.size:
        return [["empty"]]
    finite = x[np.isfinite(x)].astype(float)
    if not finite.size:
        return [[name, "none"] for name in ("min", "mean", "max")]
    mean = (finite / finite.size).sum()  # dividing first cannot overflow
    return [["min", number(finite.min())], ["mean", number(mean)], ["max", number(finite.max())]]


def trouble(x: Array) -> str:
    """The NaNs and infs in `x`, such as "2 NaN, 1 inf", or "" if there are none."""
    counts = {} if x is None else {"NaN": int(np.isnan(x).sum()), "inf": int(np.isinf(x).sum())}
    return ", ".join(f"{n:,} {kind}" if np.ndim(x) else kind for kind, n in counts.items() if n)
