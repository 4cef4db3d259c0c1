"""What the drawing functions return: a picture that can be saved, and one that Graphviz renders."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import graphviz

from .renderer import render

_PNG_DPI, _PNG_INCHES = 192, 40  # sharp on a slide, and at most 7,680 pixels a side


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
        return render(self.source, self._engine, format, **settings)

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
