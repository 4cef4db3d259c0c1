"""The card that stands for one node in a picture of a graph, as one of Graphviz's HTML-like labels."""

from collections import Counter

from ...nn import Parameter
from ..style import (
    ALERT,
    BACKWARD,
    BACKWARD_TINT,
    FORWARD,
    FORWARD_TINT,
    INK,
    MUTED,
    PANEL,
    RULE,
    WEIGHT_TINT,
    literal,
)
from .formulas import cells, formula, trouble
from .record import Card, is_finite

Rows = list[list[str]]
# Graphviz measures text in whole pixels. At these sizes that is nearly exact, so a browser's text fits the card.
_SIZE, _SMALL = 13.5, 10.5
_MAX_OPS = 5  # listed on a fold's card


def text(words: str, colour: str = INK, size: float = _SIZE, bold: bool = False) -> str:
    """Literal `words`, styled."""
    words = f"<b>{literal(words)}</b>" if bold else literal(words)
    return f'<font color="{colour}" point-size="{size}">{words}</font>'


def _line(contents: str, fill: str, padding: int = 3) -> str:
    return f'<tr><td colspan="2" bgcolor="{fill}" cellpadding="{padding}">{contents}</td></tr>'


def _entry(entry: str, colour: str) -> str:
    if "NaN" in entry or "inf" in entry:
        return text(entry, ALERT, bold=True)
    return text(entry, MUTED, _SMALL) if entry.strip().isalpha() and entry.islower() else text(entry, colour)


def _numbers(title: str, rows: Rows, widths: list[int], colour: str, fill: str, handle: str) -> str:
    """A titled table of numbers. In SVG it is a group with the id `a_{handle}`, by which the stepper finds it."""
    table = ""
    for row in rows:
        tds = (f'<td align="right" width="{w}">{_entry(entry, colour)}</td>' for entry, w in zip(row, widths))
        table += f"<tr>{''.join(tds)}</tr>"
    return (
        f'<tr><td align="left" bgcolor="{fill}" cellpadding="4">{text(title, colour, _SMALL)}</td>'
        f'<td align="right" bgcolor="{fill}" cellpadding="2">'
        f'<table id="{handle}" tooltip="{title}" border="0" cellspacing="0" cellpadding="2">{table}</table></td></tr>'
    )


def _frame(lines: list[str], alert: str) -> str:
    if alert:
        lines = [*lines, _line(text(alert, "white", 11, bold=True), ALERT)]
    return (
        f'<<table border="{2 if alert else 1}" color="{ALERT if alert else MUTED}" cellborder="0" '
        f'cellspacing="0" cellpadding="0" bgcolor="white">{"".join(lines)}</table>>'
    )


def _kind(node: Card) -> str:
    if node.origin is None:
        return "constant"
    return node.op or ("parameter" if issubclass(node.origin.leaf_type or object, Parameter) else "input")


def description(node: Card) -> str:
    """What `node` is, and its shape."""
    return f"{_kind(node)} · shape {node.value.shape}" if node.value.ndim else _kind(node)


def contents(fold: Card) -> list[str]:
    """What a fold holds, commonest first."""
    kinds = Counter(map(_kind, fold.members))
    lines = [f"{n:,} × {kind}" for kind, n in kinds.most_common(_MAX_OPS)]
    rest = sum(n for _, n in kinds.most_common()[_MAX_OPS:])
    layers = [node.group for node in fold.members if node.group.startswith("layer")]
    span = [" to ".join(dict.fromkeys([layers[0], layers[-1]]))] if layers else []
    return span + lines + [f"{rest:,} others"] * bool(rest)


def card(node: Card, handle: str, direction: str, gradient: Rows | None = None) -> str:
    """The label for `node`. `gradient` is its gradient as text, if that is to be spaced in a special way."""
    shown = {"forward": ["value"], "backward": ["grad"], "both": ["value", "grad"]}[direction]
    if node.members:
        lines = [_line(text(f"{node.name} folded away", bold=True), RULE, 6)]
        lines += [_line(text(line, MUTED, 12), "white") for line in contents(node)]
        bad = sum(not all(is_finite(getattr(x, part)) for part in shown) for x in node.members)
        return _frame(lines, f"NaN or inf in {bad:,}" if bad else "")

    fill = FORWARD_TINT if node.op else PANEL if node.origin is None else WEIGHT_TINT
    title = text(node.name, bold=True) + (text(f" = {formula(node)}") if node.op else "")
    lines = [_line(title, fill, 4), _line(text(description(node), MUTED, _SMALL), fill)]
    values = cells(node.value) if "value" in shown else []
    grads = (gradient or cells(node.grad)) if "grad" in shown and node.grad is not None else []
    widths = [10 + 8 * max(map(len, column)) for column in zip(*values, *grads)]  # so that the two line up
    if values:
        lines.append(_numbers("value", values, widths, FORWARD, "white", f"{handle}_value"))
    if grads:
        title = "grad δ" if node.op == "linear" else "grad"
        lines.append(_numbers(title, grads, widths, BACKWARD, BACKWARD_TINT, f"{handle}_grad"))
    alerts = [f"{found} in {part}" for part in shown if (found := trouble(getattr(node, part)))]
    return _frame(lines, "; ".join(alerts))
