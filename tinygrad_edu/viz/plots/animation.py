"""An animation of training: the decision boundary moves while the loss falls."""

import base64
import copy
import io
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._extras import require
from ...nn import Module
from ...train import History, fit
from ..picture import Picture
from ..style import FORWARD
from .canvas import matplotlib, new_figure
from .curves import plot_history
from .planes import plot_boundary, plot_hidden_space

MAX_FRAMES = 300
_FRAME_MS, _LAST_FRAME_MS = 150, 2000


class Animation(Picture):
    """A film of a training run. It shows itself in Jupyter, and saves as GIF or HTML.

    `model` is the copy that was trained, and `history` has its losses.
    """

    def __init__(self, gif: bytes, model: Module, history: History) -> None:
        self._gif, self.model, self.history = gif, model, history

    def _repr_html_(self) -> str:
        data = base64.b64encode(self._gif).decode()
        return f'<img alt="A network in training" style="max-width: 100%" src="data:image/gif;base64,{data}">'

    def _formats(self) -> dict[str, Callable[[], str | bytes]]:
        page = "<!DOCTYPE html>\n<title>A network in training</title>\n{}\n".format
        return {".gif": lambda: self._gif, ".html": lambda: page(self._repr_html_())}

    def __repr__(self) -> str:
        return "<Animation: shows itself in Jupyter; elsewhere, call .save('training.gif')>"


def animate_training(
    model: Module, x: Any, y: Any, *, epochs: int = 200, frames: int = 24, **options: Any
) -> Animation:
    """Train a copy of `model` with `fit`, which takes the `options`, and film it. `model` itself stays as it is.

    With two features the film shows the decision boundary, and with any other number the last hidden layer.
    The frames are closest together early on, when most changes.
    """
    if not 2 <= frames <= MAX_FRAMES or epochs < 1:
        raise ValueError(
            f"a film needs 2 to {MAX_FRAMES} frames and at least 1 epoch, not {frames} and {epochs}"
        )
    plot: Any = plot_boundary if np.shape(x)[1:] == (2,) else plot_hidden_space
    plot(model, x, y)  # what cannot be drawn is refused before the training, and not after it

    # Copied together, so that the optimizer's copy holds the weights of the model's copy.
    own = {name: options.pop(name) for name in ("optimizer", "schedule") if name in options}
    model, own = copy.deepcopy((model, own))
    wanted = set(np.ceil(epochs * np.linspace(0, 1, frames) ** 2).astype(int).tolist())
    states, their_callback = {0: model.state_dict()}, options.pop("callback", None)

    def keep(history: History) -> Any:
        if len(history.loss) in wanted:
            states[len(history.loss)] = model.state_dict()
        return their_callback and their_callback(history)

    history = fit(model, x, y, epochs=epochs, callback=keep, **own, **options)
    states[len(history.loss)] = model.state_dict()

    figure = new_figure(11, 4.6)
    canvas = matplotlib("backends.backend_agg").FigureCanvasAgg(figure)
    left, right = figure.subplots(1, 2)
    plot_history(history, ax=right)
    now = right.axvline(0, color=FORWARD, linewidth=1, linestyle=":")
    images = []
    for epoch, state in states.items():
        model.load_state_dict(state)
        left.clear()
        plot(model, x, y, ax=left)
        left.title.set_text(f"{left.get_title()}\nafter {epoch} epoch{'s' * (epoch != 1)}")
        now.set_xdata([epoch, epoch])
        canvas.draw()
        figure.set_layout_engine("none")  # the first frame's layout is kept, so that nothing jumps
        images.append(require("PIL.Image", extra="plots").fromarray(np.array(canvas.buffer_rgba())[..., :3]))

    file, durations = io.BytesIO(), [_FRAME_MS] * (len(images) - 1) + [_LAST_FRAME_MS]
    images[0].save(file, format="GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)
    return Animation(file.getvalue(), model, history)
