"""How ops, their derivatives and arrays are written out."""

from typing import Any

import numpy as np

from ...ops import Array
from ...ops.indexing import ARRAY, index
from ..style import number, printable
from .record import Card

_MAX_SIDE, _MAX_ENTRIES = 8, 36  # a larger array is summarised
_MAX_ARGUMENTS = 4

# Numbers are the positions of inputs. An op that is not here is written as a call.
_FORMULAS: dict[str, list[str | int]] = {
    "add": [0, " + ", 1],
    "subtract": [0, " − ", 1],
    "multiply": [0, " × ", 1],
    "divide": [0, " / ", 1],
    "power": [0, " ^ ", 1],
    "negative": ["−", 0],
    "square": [0, "²"],
    "matmul": [0, " @ ", 1],
    "linear": [0, " @ ", 1, ".T", " + ", 2],
}
# Captions for the local derivative at each input. The numbers under them always come from the op's own rule.
_SLOPES = {
    "multiply": ("{1}", "{0}"),
    "divide": ("1 / {1}", "−{out} / {1}"),
    "power": ("{1} × {0} ^ ({1} − 1)", "{out} × log({0})"),
    "square": ("2 × {0}",),
    "sqrt": ("1 / (2 × {out})",),
    "exp": ("{out}",),
    "log": ("1 / {0}",),
    "sin": ("cos({0})",),
    "cos": ("−sin({0})",),
    "tanh": ("1 − {out}²",),
    "sigmoid": ("{out} × (1 − {out})",),
    "softplus": ("sigmoid({0})",),
    "relu": ("({0} > 0)",),
    "logistic_loss": ("sigmoid({0}) − {1}", "−{0}"),
    "log_loss": ("−{1}", "−{0}"),
}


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
    options, count = node.tensor.options, len(node.arguments)
    items: list[str | int] = [*range(count)] if count <= _MAX_ARGUMENTS else [0, 1, "…", count - 1]
    opening: list[str | int] = [f"{node.op}("]
    if node.tensor.op is index:
        arrays = iter(range(1, count))
        opening, items = [0, "["], [next(arrays) if p is ARRAY else _subscript(p) for p in options["key"]]
        options = {}
    for name, option in options.items():
        option = option[0] if name == "axis" and isinstance(option, tuple) and len(option) == 1 else option
        if option is not None and option is not False and (node.op, name) != ("concatenate", "edges"):
            items.append(printable(f"{name}={getattr(option, '__name__', option)}"))
    separated = [piece for item in items for piece in (", ", item)][1:]
    return [*opening, *separated, "]" if node.tensor.op is index else ")"]


def pieces(node: Card) -> list[str | int]:
    """The expression that defines `node`, as text and the positions of its inputs: [0, " × ", 1]."""
    if node.op not in _FORMULAS or not node.tensor.op.builtin:
        return _call(node)
    return _FORMULAS[node.op][: 4 if node.op == "linear" and len(node.arguments) == 2 else None]


def formula(node: Card) -> str:
    """The expression that defines `node`, such as `a × b` or `sum(x, axis=0)`."""
    return "".join(p if isinstance(p, str) else _term(node.arguments[p]) for p in pieces(node))


def slope_formula(node: Card, position: int) -> str:
    """The derivative of `node` with respect to one of its inputs, in symbols, or "" if we have none."""
    if node.op not in _SLOPES or not node.tensor.op.builtin:
        return ""
    return _SLOPES[node.op][position].format(*map(_term, node.arguments), out=node.name)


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
