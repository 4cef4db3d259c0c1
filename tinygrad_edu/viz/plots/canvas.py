"""What the Matplotlib pictures share: axes in the house style, marks for examples, and saving."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..._extras import require
from ...ops import Array
from ..picture import Picture
from ..style import ALERT, BACKWARD, FORWARD, INK, MUTED, RULE, WEIGHT, printable

COLOURS = [FORWARD, BACKWARD, WEIGHT, "#7B4FA3", ALERT, "#0E8C99", "#A88A00", "#C24D93", MUTED, "#6B4423"]
MARKERS = "os^DvP<X>h"  # so that classes differ by more than colour
_MAX_POINTS, _MAX_CLASSES = 5000, 20


def matplotlib(module: str) -> Any:
    """One of Matplotlib's modules. They load on first use, since the package is an extra."""
    return require(f"matplotlib.{module}", extra="plots")


def new_figure(width: float = 6.4, height: float = 4.4) -> Any:
    """A figure that pyplot does not know of, so that nothing has to close it."""
    return matplotlib("figure").Figure(figsize=(width, height), layout="constrained")


def styled(ax: Any, title: str, xlabel: str, ylabel: str) -> Any:
    """`ax`, or new axes if it is None, with their labels."""
    ax = new_figure().add_subplot() if ax is None else ax
    ax.set_title(title, fontsize=14, color=INK)
    ax.set_xlabel(xlabel, fontsize=12, color=INK)
    ax.set_ylabel(ylabel, fontsize=12, color=INK)
    ax.tick_params(which="both", color=RULE, labelcolor=MUTED, labelsize=11)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(RULE)
    return ax


def legend(ax: Any, **look: Any) -> None:
    """A legend of everything that has a label. Labels are users' text, so dollar signs in them are not maths."""
    for text in ax.legend(fontsize=11, edgecolor=RULE, **look).get_texts():
        text.set_text(printable(text.get_text().lstrip()))
        text.set_parse_math(False)


def shades() -> Any:
    """Colours from the first class's, through white, to the second's."""
    return matplotlib("colors").LinearSegmentedColormap.from_list("shades", [COLOURS[0], "white", COLOURS[1]])


def scatter(ax: Any, points: Array, labels: Array, classes: Any) -> None:
    """Mark each example by its class, or by its value if `classes` is None. Of very many, a sample is marked."""
    ax.locator_params(nbins=5)  # more would touch each other in a narrow plot
    if len(points) > _MAX_POINTS:
        sample = np.linspace(0, len(points) - 1, _MAX_POINTS).astype(int)
        ax.set_title(f"{ax.get_title()}\n{_MAX_POINTS:,} of {len(points):,} examples", fontsize=14, color=INK)
        points, labels = points[sample], labels[sample]
    area = np.clip(6000 / len(points), 14, 130)
    look = {"s": area, "linewidths": min(area / 50, 0.7), "zorder": 3}
    if classes is None:
        marks = ax.scatter(*points.T, c=labels, cmap=shades(), edgecolors=MUTED, **look)
        ax.figure.colorbar(marks, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="y")
        return
    for i, name in enumerate(classes):
        text = f"y = {name:g}" if isinstance(name, float) else f"y = {name}"
        style = {
            "color": COLOURS[i % len(COLOURS)],
            "marker": MARKERS[(i + i // len(COLOURS)) % len(MARKERS)],
        }
        ax.scatter(*points[labels == name].T, label=text, edgecolors="white", **style, **look)
    if len(classes) <= _MAX_CLASSES:
        legend(
            ax,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            handletextpad=0.1,
            markerscale=7 / area**0.5,
        )


class Plot(Picture):
    """A Matplotlib picture, with its `ax` and `figure`. It shows itself in Jupyter, and saves as PNG, SVG or PDF."""

    def __init__(self, ax: Any) -> None:
        self.ax, self.figure = ax, ax.figure.figure  # the whole figure, even from a subfigure

    def _render(self, format: str, dpi: int = 192) -> bytes:
        file = io.BytesIO()
        self.figure.savefig(file, format=format, dpi=dpi, bbox_inches="tight")
        return file.getvalue()

    def _formats(self) -> dict[str, Callable[[], str | bytes]]:
        return {f".{format}": partial(self._render, format) for format in ("png", "svg", "pdf")}

    def _repr_png_(self) -> bytes | None:
        # A figure that pyplot manages is shown by pyplot.
        return None if self.figure.canvas.manager else self._render("png", dpi=90)

    def __repr__(self) -> str:
        return "<Plot: shows itself in Jupyter; elsewhere, call .save('plot.png')>"
