"""Plots of curves: the loss over the epochs, and the size of δ over the layers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...engine import no_grad
from ...nn import MLP
from ...ops import Array
from ..networks.passes import run
from ..style import RULE
from .canvas import COLOURS, MARKERS, Plot, legend, styled


def _named(things: Any) -> list[tuple[str, Any]]:
    """The entries of a dict, or one thing with no name."""
    if not isinstance(things, Mapping):
        return [("", things)]
    if not things:
        raise ValueError("the dict is empty, so there is nothing to plot")
    # The space is there because Matplotlib hides a label that starts with _.
    return [(f" {name}", thing) for name, thing in things.items()]


def _chart(ax: Any, title: str, xlabel: str, ylabel: str) -> Any:
    """Axes for values over a count, such as epochs or layers."""
    ax = styled(ax, title, xlabel, ylabel)
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    ax.grid(axis="y", color=RULE, linewidth=0.5)
    return ax


def _curves(history: Any) -> dict[str, Array]:
    curves = {"training": getattr(history, "loss", history), "validation": getattr(history, "val_loss", [])}
    with no_grad():
        arrays = {name: np.array([float(loss) for loss in losses]) for name, losses in curves.items()}
    if not arrays["training"].size:
        raise ValueError("the history has no losses yet; train for at least one epoch")
    return {name: losses for name, losses in arrays.items() if losses.size}


def plot_history(history: Any, ax: Any = None) -> Plot:
    """The loss after each epoch, with the validation loss dashed.

    `history` is what `fit` returns, a list of losses, or a dict of either, to compare runs by name.
    """
    runs = [(name, _curves(one)) for name, one in _named(history)]
    ax = _chart(ax, "Loss", "epoch", "loss")
    for name, curves in runs:
        colour = COLOURS[sum(line.get_linestyle() == "-" for line in ax.lines) % len(COLOURS)]
        for kind, losses in curves.items():
            label = f"{name}, {kind}" if name and len(curves) > 1 else name or kind
            look = {
                "linestyle": "-" if kind == "training" else "--",
                "marker": "o" if len(losses) < 10 else "",
            }
            ax.plot(np.arange(1, len(losses) + 1), losses, color=colour, linewidth=2, label=label, **look)
    shown = np.concatenate([line.get_ydata() for line in ax.lines])
    shown = shown[np.isfinite(shown)]
    ax.set_yscale("log" if shown.size and shown.max() > 50 * shown.min() > 0 else "linear")
    if len(ax.lines) > 1:
        legend(ax, loc="best")
    return Plot(ax)


def plot_gradient_flow(model: MLP | Mapping[Any, MLP], x: Any, y: Any, ax: Any = None) -> Plot:
    """The size of δ in each layer, as its root mean square over units and examples, on a log scale.

    `model` may be a dict of networks, to compare them by name.
    """
    if y is None:
        raise ValueError("δ needs targets, and y is None")
    runs = [(name, run(one, x, y).layers) for name, one in _named(model)]
    ax = _chart(ax, "δ, layer by layer", "layer (δ flows from right to left)", "root mean square of δ")
    for name, layers in runs:
        sizes = np.array(
            [np.hypot.reduce(layer.delta.ravel()) / np.sqrt(layer.delta.size) for layer in layers]
        )
        look = {
            "color": COLOURS[len(ax.lines) % len(COLOURS)],
            "marker": MARKERS[len(ax.lines) % len(MARKERS)],
        }
        ax.plot(np.arange(1, len(sizes) + 1), sizes, linewidth=2, label=name, **look)
        for n, size in enumerate(sizes, 1):
            if not 0 < size < np.inf:  # a log scale has no place for these
                ax.text(
                    n, 0.02, f"{size:g}", color=look["color"], ha="center", transform=ax.get_xaxis_transform()
                )
    if shown := [size for line in ax.lines for size in line.get_ydata() if 0 < size < np.inf]:
        powers = np.log10(shown).clip(-300, 300)  # so that the limits are floats too
        ax.set_yscale("log", nonpositive="mask")
        # Whole powers of ten, so that a small change does not fill the plot and look like a vanishing gradient.
        ax.set_ylim(10 ** np.floor(min(powers) - 0.1), 10 ** np.ceil(max(powers) + 0.1))
    ax.set_xlim(0.6, max(len(line.get_xdata()) for line in ax.lines) + 0.4)
    if isinstance(model, Mapping):
        legend(ax, loc="best")
    return Plot(ax)
