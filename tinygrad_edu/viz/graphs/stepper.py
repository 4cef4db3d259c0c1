"""A page that steps through the forward and backward pass. Python works out every step; the script only shows it."""

import html
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from importlib.resources import files
from string import Template
from typing import Any, TypeAlias

import numpy as np

from ...engine import Tensor
from ...ops import Array
from .. import style
from ..picture import Drawing, Picture
from .cards import Rows, contents
from .chain_rule import chain_rule, gradient_symbol
from .diagram import diagram
from .formulas import cells, formula, is_small, pieces, trouble
from .outline import outline
from .record import Card, Edge, Record, on_host

# What stepper.js reads. A step has a `phase`, a `title`, the `node` that it works on and the `edges` that it
# follows, `equations` (lists of terms and signs), a `remark`, and the node's gradient so far as `sum`.
Json: TypeAlias = dict[str, Any]
_COLOURS = ("FORWARD", "FORWARD_TINT", "BACKWARD", "BACKWARD_TINT", "ALERT", "INK", "MUTED", "RULE", "PANEL")
_FRAME_HEIGHT = 720  # pixels, in a notebook


class Stepper(Picture):
    """One HTML page that needs no network. It shows itself in Jupyter, and saves as HTML."""

    def __init__(self, page: str) -> None:
        self._page = page

    def html(self) -> str:
        """The whole page, as text."""
        return self._page

    def _formats(self) -> dict[str, Callable[[], str | bytes]]:
        return {".html": self.html}

    def _repr_html_(self) -> str:
        # A frame keeps this page's ids, styles and arrow keys apart from the notebook's and other steppers'.
        look = f"width: 100%; height: {_FRAME_HEIGHT}px; border: 1px solid {style.RULE}"
        return f'<iframe title="Forward and backward pass" style="{look}" srcdoc="{html.escape(self._page)}"></iframe>'

    def __repr__(self) -> str:
        return "<Stepper: shows itself in Jupyter; elsewhere, call .save('steps.html')>"


def steps(t: Tensor) -> Stepper:
    """A page that steps through the forward pass that made `t`, and then back, one edge at a time.

    Each backward step shows upstream gradient × local derivative = contribution. No `.grad` changes.
    """
    record = outline(t)
    sums = _running_sums(record)
    script = [*_forward(record), *_backward(record, sums)]
    svg = Drawing(diagram(record, "both", {node: stages[-1] for node, stages in sums.items()})).svg()
    html_text, css, js = (
        files(__package__).joinpath(f"stepper.{x}").read_text("utf-8") for x in ("html", "css", "js")
    )
    page = Template(html_text).substitute(
        colours=" ".join(f"--{name.lower()}: {getattr(style, name)};" for name in _COLOURS),
        css=css,
        js=js,
        svg=svg,
        notes=html.escape(" ".join(record.notes)),
        steps=json.dumps(script).replace("<", "\\u003c"),  # so that no name can close the script element
    )
    return Stepper(page)


def _term(role: str, symbol: str, value: Array) -> Json:
    """A captioned number or array."""
    if value is None:
        return {"role": role, "symbol": symbol, "rows": [["…"]], "size": ""}
    value = np.asarray(value)
    size = "" if is_small(value.shape) and value.ndim < 3 else f"shape {value.shape} {trouble(value)}"
    return {"role": role, "symbol": symbol, "rows": cells(value), "size": size}


def _forward(record: Record) -> Iterator[Json]:
    leaves = [i for i, node in enumerate(record.nodes) if not node.op and not node.members]
    remark = "Each step computes one op. Move with the buttons or the ← and → keys, or press Play."
    yield {"phase": "forward", "title": "Start from the inputs", "given": leaves, "remark": remark}
    for i, node in enumerate(record.nodes):
        edges = [f"f{k}" for k, edge in enumerate(record.edges) if edge.target is node]
        step = {"phase": "forward", "node": i, "edges": edges}
        if node.members:
            yield step | {"title": f"{node.name} folded away", "remark": ", ".join(contents(node))}
        elif node.op:
            inputs = [p if isinstance(p, str) else _argument(node, p) for p in pieces(node)]
            equation = [*inputs, " = ", _term("value", node.name, node.value)]
            yield step | {"title": f"{node.name} = {formula(node)}", "equations": [equation]}


def _argument(node: Card, position: int) -> Json:
    x = node.arguments[position]
    if not isinstance(x, Card):
        return _term("input", "", x)
    return _term("input", x.name, on_host(node.origin.args[position]))


def _running_sums(record: Record) -> dict[Card, list[Rows]]:
    """For each gradient that is built up in stages, their text, padded alike so that all fit one card."""
    stages = defaultdict(list)
    for edge in record.edges:
        if edge.total is not None:
            stages[edge.source].append(cells(edge.total))
    sums = {}
    for node, tables in stages.items():
        widths = [max(map(len, column)) for column in zip(*(row for table in tables for row in table))]
        sums[node] = [
            [[x.rjust(w, "\N{FIGURE SPACE}") for x, w in zip(row, widths)] for row in t] for t in tables
        ]
    return sums


def _backward(record: Record, sums: dict[Card, list[Rows]]) -> Iterator[Json]:
    root = record.nodes[-1]
    if root.grad is None:
        return
    symbol = gradient_symbol(root, root)
    yield {
        "phase": "backward",
        "title": f"The backward pass starts with {symbol} = 1",
        "node": len(record.nodes) - 1,
        "equations": [[_term("gradient", symbol, root.grad)]],
    }
    uses = Counter(edge.source for edge in record.edges if edge.backward)
    done: dict[Card, list[Edge]] = defaultdict(list)
    for edge in (edge for edge in record.edges if edge.backward):
        node, so_far = edge.source, done[edge.source]
        so_far.append(edge)
        step: Json = {"phase": "backward", "node": record.nodes.index(node)}
        if edge.contribution is not None:
            step |= {"edges": [f"b{record.edges.index(edge)}"], "sum": sums[node][len(so_far) - 1]}
            yield step | _along(so_far, uses[node], root)
        elif len(so_far) == uses[node]:
            yield step | {"edges": [f"b{record.edges.index(e)}" for e in so_far]} | _in_summary(node, root)


def _along(so_far: list[Edge], uses: int, root: Card) -> Json:
    """The chain rule along the last of the edges that have reached a node so far."""
    edge = so_far[-1]
    product, symbol = chain_rule(edge, root), gradient_symbol(root, edge.source)
    left, right = (_term(x.role, x.symbol, x.value) for x in (product.left, product.right))
    contribution = _term("contribution", f"to {symbol}" if uses > 1 else symbol, edge.contribution)
    equations = [[left, f" {product.sign} ", right, " = ", contribution]]
    title, remark = (
        f"Back through {edge.target.name} = {formula(edge.target)}, to {edge.source.name}",
        product.remark,
    )
    if uses > 1:
        before = so_far[-2].total if len(so_far) > 1 else np.zeros_like(edge.total)
        total = _term("running sum", symbol + " so far" * (len(so_far) < uses), edge.total)
        equations.append(
            [_term("earlier sum", "", before), " + ", contribution | {"symbol": ""}, " = ", total]
        )
        remark += f"{edge.source.name} gets a contribution from each use. This is {len(so_far)} of {uses}."
    return {"title": title, "equations": equations, "remark": remark}


def _in_summary(node: Card, root: Card) -> Json:
    """In a folded graph, one step stands for all the edges that bring a node its gradient."""
    if node.members:
        return {"title": f"Back through {node.name} folded away", "remark": ", ".join(contents(node))}
    return {
        "title": f"Back to {node.name}",
        "equations": [[_term("gradient", gradient_symbol(root, node), node.grad)]],
        "remark": f"This is the sum over every use of {node.name}. The single contributions are folded away.",
    }
