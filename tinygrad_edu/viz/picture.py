"""What the pictures share: colours, the way numbers and names are written, Graphviz, and saving."""

import html
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import graphviz
import pygraphviz

# Blue and orange stay distinct under the common kinds of colour blindness. Each has a pale tint, for fills.
FORWARD, FORWARD_TINT = "#1F5FA8", "#E4EEF9"
BACKWARD, BACKWARD_TINT = "#B8500A", "#FDF0E3"
WEIGHT, WEIGHT_TINT = "#2E7253", "#E3F3EA"
ALERT, ALERT_TINT = "#C2182B", "#FDE3E5"
INK, MUTED, RULE, PANEL = "#1D2530", "#5F6B7A", "#C3CBD5", "#F5F7FA"
# These fonts have the same widths, so an SVG's text fits wherever it is shown.
FONT = "Arial,Liberation Sans,Helvetica,sans-serif"

MAX_TEXT = 60  # characters of a name
_PNG_DPI, _PNG_INCHES = 192, 40  # sharp on a slide, and at most 7,680 pixels a side


def number(x: Any, digits: int = 4) -> str:
    """`x` to `digits` decimals, or fewer from 1,000 up. Tiny and huge numbers get an exponent: only 0 reads as 0."""
    x = float(x)
    if math.isnan(x):
        return "NaN"
    if x == 0:
        return "0"
    if math.isinf(x):
        text = str(x)
    elif 10.0 ** -max(digits - 1, 2) <= abs(x) < 1e6:
        decimals = max(digits, 2) if abs(x) < 1 else min(digits, digits + 3 - len(str(int(abs(x)))))
        text = _trimmed(f"{x:.{max(decimals, 0)}f}")
    else:
        mantissa, exponent = f"{x:.{max(digits - 2, 1)}e}".split("e")
        text = f"{_trimmed(mantissa)}e{int(exponent)}"
    return text.replace("-", "−")


def _trimmed(decimal: str) -> str:
    return decimal.rstrip("0").rstrip(".") if "." in decimal else decimal


def printable(text: Any) -> str:
    """`text` on one line of at most `MAX_TEXT` characters, with control characters spelled as Python spells them."""
    text = str(text)
    text = text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def literal(text: str) -> str:
    """Printable `text`, escaped for one of Graphviz's HTML-like labels. Never empty, which would lose the label."""
    return html.escape(text).replace("\\", "\\\\") or " "


class Picture:
    """A result that can be saved in several formats."""

    def _formats(self) -> dict[str, Callable[[], str | bytes]]:
        """For each extension, such as ".svg", the function that gives the file's contents."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write to `path`, in the format that its extension names, and return the path."""
        path, formats = Path(path), self._formats()
        if path.suffix.lower() not in formats:
            raise ValueError(
                f"cannot save {path.name!r}: the extension picks the format, so end the name with "
                f"{' or '.join(formats)}"
            )
        contents = formats[path.suffix.lower()]()  # made first, so that a failure leaves an older file whole
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path


class Drawing(Picture):
    """A Graphviz picture. It shows itself in Jupyter, and saves as SVG, PNG, PDF or DOT.

    `source` is its DOT text. The graph's `engine` lays it out; "neato" keeps positions pinned with `pos="x,y!"`.
    """

    def __init__(self, dot: graphviz.Digraph) -> None:
        self.source: str = dot.source
        self._engine: str = dot.engine

    def _render(self, format: str, **settings: Any) -> bytes:
        # pygraphviz's wheel carries Graphviz as a library, so no `dot` program is needed.
        graph = pygraphviz.AGraph(string=self.source)
        graph.graph_attr.update(settings)
        return bytes(graph.draw(format=format, prog=self._engine))

    def svg(self) -> str:
        """The picture as SVG text, ready for a file or to be put inside an HTML page."""
        text = self._render("svg").decode()
        return text[text.index("<svg") :]

    def _formats(self) -> dict[str, Callable[[], str | bytes]]:
        return {
            ".svg": self.svg,
            ".png": lambda: self._render("png", dpi=_PNG_DPI, size=_PNG_INCHES),
            ".pdf": lambda: self._render("pdf"),
            ".dot": lambda: self.source,
        }

    def _repr_svg_(self) -> str:
        return self.svg()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: shows itself in Jupyter; elsewhere, call .save('picture.svg')>"
