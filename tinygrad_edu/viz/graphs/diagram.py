"""The picture of a computation graph."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping

import graphviz

from ...engine import Tensor
from ..picture import Drawing
from ..style import BACKWARD, FONT, FORWARD, MUTED, PANEL, RULE, number
from .cards import Rows, card, text
from .chain_rule import apply_rule
from .outline import outline
from .record import Card, Edge, Record

_DIRECTIONS = ("forward", "backward", "both")
_DASHED = {"style": "dashed", "arrowhead": "empty", "arrowtail": "empty"}
_MAX_COLUMNS = 16  # a longer graph runs down the page: across it, it would shrink to a thread


def graph(t: Tensor, direction: str = "both") -> Drawing:
    """Draw the graph that made `t`: values going "forward", gradients going "backward", or "both".

    The gradients come from a sweep of its own, so `backward` need not have run, and no `.grad` changes.
    Label tensors with `.named("z")`. A graph of over 80 tensors or 200 edges is folded, and says so.
    """
    if direction not in _DIRECTIONS:
        raise ValueError(f"unknown direction {direction!r}; use {', '.join(map(repr, _DIRECTIONS))}")
    record = outline(t)
    dot = diagram(record, direction)
    if max(record.columns(_upright(record)).values(), default=0) >= _MAX_COLUMNS:
        dot.graph_attr["rankdir"] = "TB"
    dot.attr(label=_caption(record, direction), labelloc="b")
    return Drawing(dot)


def diagram(record: Record, direction: str, gradients: Mapping[Card, Rows] | None = None) -> graphviz.Digraph:
    """Card i gets the SVG id `n{i}`, and edge i the ids `f{i}` going forward and `b{i}` going backward."""
    upright, labelled = _upright(record), _is_labelled(record, direction)
    dot = graphviz.Digraph(
        "computation",
        graph_attr={"fontname": FONT, "pad": "0.2", "rankdir": "LR", "newrank": "true"},
        node_attr={"fontname": FONT, "shape": "plain"},
        edge_attr={"fontname": FONT, "penwidth": "1.4", "arrowsize": "0.8"},
    )
    dot.attr(nodesep="0.45" if upright else "0.25", ranksep="0.55")
    ids = {node: f"n{i}" for i, node in enumerate(record.nodes)}
    for node, name in ids.items():
        dot.node(name, card(node, name, direction, (gradients or {}).get(node)), id=name)
    for title in dict.fromkeys(node.group for node in ids if node.group):
        dot.subgraph(_box(title, [name for node, name in ids.items() if node.group == title]))

    uses = Counter(edge.source for edge in record.edges)
    for i, edge in enumerate(record.edges):
        ends, along, against = (ids[edge.source], ids[edge.target]), "forward", "back"
        if edge in upright:
            dot.subgraph(graphviz.Digraph(graph_attr={"rank": "same"}, body=[f"\t{name}\n" for name in ends]))
            if upright[edge]:  # within a column, an edge's direction decides which end is on top
                ends, along, against = ends[::-1], against, along
        if direction != "backward":
            dot.edge(*ends, id=f"f{i}", color=FORWARD, dir=along)
        elif not edge.backward:
            dot.edge(*ends, color=MUTED, dir="none", style="dotted")
        if direction != "forward" and edge.backward:
            label = _edge_label(edge, shared=uses[edge.source] > 1) if labelled else None
            dot.edge(*ends, label, id=f"b{i}", color=BACKWARD, dir=against, **_DASHED)
    return dot


def _box(title: str, names: list[str]) -> graphviz.Digraph:
    box = graphviz.Digraph(f"cluster {title}", body=[f"\t{name}\n" for name in names])
    box.attr(label=f"<{text(title, MUTED, 14, bold=True)}>", labelloc="t", labeljust="l", margin="12")
    box.attr(style="rounded,filled", color=RULE, fillcolor=PANEL)
    return box


def _upright(record: Record) -> dict[Edge, bool]:
    """The edges that stay in one column: weights sit above their z (True) and the bias below, saving a column."""
    edges = [edge for edge in record.edges if edge.source.group and edge.target.group != "penalty"]
    uses = Counter(edge.source for edge in edges)
    beside = defaultdict(list)
    for edge in edges:
        if not edge.source.op and uses[edge.source] == 1 and edge.source.group == edge.target.group:
            beside[edge.target].append(edge)
    return {edge: above for pair in beside.values() for edge, above in zip(pair, (True, False))}


def _is_labelled(record: Record, direction: str) -> bool:
    """Whether backward edges carry numbers. Among layers of matrices, the odd scalar's label is only clutter."""
    layered = any(node.group for node in record.nodes)
    return direction != "forward" and not layered and any(map(_is_scalar, record.edges))


def _is_scalar(edge: Edge) -> bool:
    return edge.contribution is not None and edge.source.value.ndim == edge.target.value.ndim == 0


def _edge_label(edge: Edge, shared: bool) -> str | None:
    """Between scalars, the local derivative; and the contribution too, where it is one of several."""
    if not _is_scalar(edge):
        return None
    words = f"× {number(apply_rule(edge, 1))}" + f" = {number(edge.contribution)}" * shared
    return f"<{text(words, BACKWARD, 11)}>"


def _caption(record: Record, direction: str) -> str:
    key, labelled = [], _is_labelled(record, direction)
    if direction != "backward":
        key.append(text("solid arrows: values go forward", FORWARD, 12))
    if direction != "forward":
        words = f"dashed arrows: gradients of {record.nodes[-1].name} come back"
        key.append(text(words + ", × the local derivative" * labelled, BACKWARD, 12))
    lines = [text(" "), text("      ").join(key)] if record.edges else [text(" ")]
    notes = record.notes
    if labelled and max(Counter(edge.source for edge in record.edges).values()) > 1:
        notes = ["After = comes one use's contribution. A gradient is the sum of them.", *notes]
    lines += [text(line, MUTED, 12) for note in notes for line in textwrap.wrap(note, 130)]
    rows = "".join(f"<tr><td>{line}</td></tr>" for line in lines)
    return f'<<table border="0" cellspacing="0" cellpadding="2">{rows}</table>>'
