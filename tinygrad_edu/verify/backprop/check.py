"""Find the wrong layer nearest the output, then the mistake, then the smallest network that shows it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from ... import delta
from ..report import GradientError, Report
from . import messages
from .layers import Layer
from .layouts import LAYOUTS
from .lines import locate
from .losses import CONVENTIONS, Convention
from .mistakes import KEPT_BIAS_ROW, MISSHAPEN, recognise
from .settings import setting_that_fits
from .several import mistakes_in
from .trials import Exercise, Trial

DEPTHS = (1, 2, 3, 4)  # tried when none is given
MAX_WEIGHTS = 300_000
MAX_DEPTH = 20  # beyond this, too little gradient reaches the first layers to judge them


@np.errstate(all="ignore")
def check_backprop(
    fn: Callable[..., Any],
    *,
    activation: str | Sequence[str],
    task: str,
    layout: str = "columns",
    l2: float = 0,
    depth: int | None = None,
    loss: Callable[..., Any] | None = None,
    sizes: Sequence[int] | None = None,
    reveal: bool = True,
    rng: Any = None,
) -> Report:
    """Check your own backprop on drawn networks. A `GradientError` names the layer, the mistake and the line.

    | layout  | fn                             | shapes                                          |
    | columns | fn(Ws, bs, X, Y) -> (dWs, dbs) | W (out, in), b (out, 1), X (in, m), Y (out, m)  |
    | rows    | fn(Ws, bs, X, Y) -> (dWs, dbs) | W (in, out), b (out,), X (m, in), Y (m, out)    |
    | folded  | fn(Ws, X, Y) -> dWs            | W (out, 1 + in), X (in, m), Y (out, m)          |

    The objective is the task's loss, as a mean over the examples, plus l2·Σw². It may have a ½, and may sum
    or average over the outputs. For any other, give `loss`, which takes the same arguments as `fn` and returns
    a number. `depth` fixes the number of layers L; so does a list with one activation per hidden layer.
    `sizes=[2, 2, 1]` fixes the inputs and units too, for code that has them built in. Code with no biases may return
    None as dbs. With `reveal=False` the message leaves out the right formulas and numbers.
    """
    for name, value, known in (("task", task, CONVENTIONS), ("layout", layout, LAYOUTS)):
        if value not in known:
            raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(known)}")
    widths = _widths(sizes, depth, task)
    depths = _depths(activation, len(widths) - 1 if widths else depth)
    exercise = Exercise(fn, loss, LAYOUTS[layout], activation, task, l2, np.random.default_rng(rng), widths)
    trials = [trial for n in depths for trial in exercise.attempts(n)]
    if layout != "folded" and any(
        isinstance(t.result, tuple | list) and len(t.result) == 2 and t.result[1] is None for t in trials
    ):
        exercise = replace(exercise, layout=exercise.layout.without_biases())
        trials = [trial for n in depths for trial in exercise.attempts(n)]
    # With their own loss, every convention gives the same gradients.
    conventions = sorted(
        CONVENTIONS[task][: 1 if loss else None], key=lambda c: _score(trials, c), reverse=True
    )

    by_depth = [[trial for trial in trials if trial.depth == n] for n in depths]
    wrong = next((some for some in by_depth if _top_wrong(some, conventions[0])), None)
    failed = [trial for trial in trials if trial.theirs is None]
    if wrong and not any(x.any() for trial in trials for layer in trial.theirs or [] for x in layer):
        message = (
            "In your result, every gradient is zero, on every network. Is the backward pass written yet?"
        )
        raise GradientError(message, wrong[0].arguments, wrong[0].depth)
    error = _wrong_numbers(exercise, wrong, by_depth, conventions, reveal) if wrong else None
    if failed and not (error and wrong and (error.mistake or wrong[0].depth <= failed[0].depth)):
        error = _no_numbers(exercise, failed, conventions[0], len(depths) > 1, reveal)
    if error is None:
        return messages.passed(trials, conventions[0])
    if _is_right_for_one_output(trials, conventions):
        advice = "one output. If it is meant only for that, pass sizes=, as in sizes=[2, 2, 1]"
    elif error.mistake in (None, "shape", "transpose") and (setting := setting_that_fits(exercise, depths)):
        advice = f"{setting}, so pass that if you meant it"
    else:
        raise error
    error.args = (f"Your code is right for {advice}. Otherwise:\n\n{error}",)
    raise error


def _is_right_for_one_output(trials: list[Trial], conventions: list[Convention]) -> bool:
    single = [trial for trial in trials if trial.network.sizes[-1] == 1]
    return bool(single) and any(all(t.theirs and not t.wrong(each) for t in single) for each in conventions)


def _widths(sizes: Any, depth: int | None, task: str) -> tuple[int, ...] | None:
    if sizes is None:
        return None
    if (
        np.ndim(sizes) != 1
        or len(sizes) < 2
        or not all(isinstance(n, Integral) and int(n) > 0 for n in sizes)
    ):
        raise ValueError(f"sizes lists the inputs, then each layer's units, as in [2, 2, 1]; got {sizes!r}")
    if depth not in (None, len(sizes) - 1):
        raise ValueError(f"sizes={sizes!r} has {len(sizes) - 1} layer(s), but depth={depth}; leave depth out")
    if task == "multiclass" and sizes[-1] < 2:
        raise ValueError(f'a softmax needs two outputs, but sizes={sizes!r} has one; use task="binary"')
    if sum(int(a) * int(b) for a, b in pairwise(sizes)) > MAX_WEIGHTS:
        raise ValueError(f"sizes={sizes!r} has over {MAX_WEIGHTS:,} weights; use verify.check_gradients")
    return tuple(map(int, sizes))


def _depths(activation: str | Sequence[str], depth: int | None) -> Sequence[int]:
    if depth is None and isinstance(activation, list | tuple):
        depth = len(activation) + 1
    if depth is not None and not (isinstance(depth, Integral) and 1 <= depth <= MAX_DEPTH):
        raise ValueError(f"depth is the number of layers with weights, from 1 to {MAX_DEPTH}; got {depth!r}")
    delta.hidden_activations(activation, (depth or 1) - 1)
    return DEPTHS if depth is None else [depth]


def _score(trials: list[Trial], convention: Convention) -> tuple[int, int]:
    """How well a convention fits: the arrays that are right under it, then those of the last layer."""
    right = [[sum(layer.matches(layer.right)) for layer in trial.layers(convention)] for trial in trials]
    return sum(map(sum, right)), sum(sum(counts[:1]) for counts in right)


def _top_wrong(trials: list[Trial], convention: Convention) -> list[Layer]:
    """The wrong layer nearest the output, in each network where it is wrong."""
    wrong = [layer for trial in trials if (layer := trial.wrong(convention))]
    top = max((layer.number for layer in wrong), default=0)
    return [layer for layer in wrong if layer.number == top]


def _wrong_numbers(
    exercise: Exercise,
    trials: list[Trial],
    by_depth: list[list[Trial]],
    conventions: list[Convention],
    reveal: bool,
) -> GradientError:
    convention, mistake = conventions[0], None
    layers = _top_wrong(trials, convention)
    number = layers[0].number
    for candidate in conventions:  # if every layer is wrong, only the mistake can tell which was meant
        wrong = _top_wrong(trials, candidate)
        if wrong and wrong[0].number == number and (mistake := recognise(wrong)):
            convention = candidate
            break
    # Mistakes in hidden layers show only in deeper networks.
    found = [
        pair
        for some in by_depth
        if some[0].depth >= trials[0].depth
        for pair in mistakes_in(some, convention)
    ]
    mistake = mistake or next(
        (each for layer, each in mistakes_in(trials, convention) if layer == number), None
    )
    if mistake is None and any(map(_misshapen, layers)):
        mistake = MISSHAPEN
    others = {
        each.name: each for _, each in found[::-1] if each.name and mistake and each.name != mistake.name
    }

    def shows_it(trial: Trial) -> bool:
        layer = trial.wrong(convention)
        return (
            layer is not None and layer.number == number and (mistake is not MISSHAPEN or _misshapen(layer))
        )

    smallest = exercise.shrink(list(filter(shows_it, trials)), shows_it)
    crashed = next((trial for trial in trials if trial.crash), None)
    # Sides of 1 hide which line is wrong, so the lines come from a network that has none, if possible.
    roomy = max(filter(shows_it, trials), key=lambda t: (min(*t.network.sizes, 3), -max(t.network.sizes)))
    if others:
        deeper = [t for some in by_depth[:3] for t in some if t.wrong(convention)] or [roomy]
        roomy = max(deeper, key=lambda t: (min(*t.network.sizes, 3), t.depth, -max(t.network.sizes)))
    diagnosis = locate(roomy, convention)
    names = [mistake.name] if mistake and mistake.name else []
    if mistake is None:  # the formulas do not know it, but a repair may have shown what it is
        names = [name for name in diagnosis.mistakes if name in ("transpose", "missing_slope", "sign")]
    message = messages.wrong_layer(
        smallest, convention, number, mistake, [*others.values()][::-1], diagnosis, crashed, reveal
    )
    return GradientError(message, smallest.arguments, number, [*names, *[*others][::-1]], diagnosis.lines)


def _misshapen(layer: Layer) -> bool:
    return any(theirs.shape != right.shape for theirs, right in zip(layer.theirs, layer.right))


def _no_numbers(
    exercise: Exercise, failed: list[Trial], convention: Convention, depth_is_open: bool, reveal: bool
) -> GradientError:
    kind, depth = type(failed[0].crash), failed[0].depth

    def same(trial: Trial) -> bool:
        return trial.theirs is None and type(trial.crash) is kind and trial.depth == depth

    smallest = exercise.shrink(list(filter(same, failed)), same)
    if smallest.crash is None:
        return GradientError(
            messages.malformed(smallest, depth_is_open), smallest.arguments, smallest.depth, ["shape"]
        )
    number = _layer_with_extra_row(exercise, smallest.depth)
    message = messages.crashed(smallest, depth_is_open)
    mistake = "shape" if _about_shapes(smallest.crash) else None
    if number:
        message = messages.heading(smallest, convention, number, KEPT_BIAS_ROW, reveal) + "\n\n" + message
        mistake = KEPT_BIAS_ROW.name
    error = GradientError(
        message, smallest.arguments, number, [mistake] if mistake else [], locate(smallest, convention).lines
    )
    error.__cause__ = smallest.crash
    return error


def _about_shapes(error: Exception | None) -> bool:
    return isinstance(error, ValueError) and bool(re.search("shape|broadcast|dimension", str(error)))


def _layer_with_extra_row(exercise: Exercise, depth: int) -> int | None:
    """Keeping the bias unit's row may crash on every network. NumPy's error then names both n and n + 1."""
    if exercise.layout is not LAYOUTS["folded"] or exercise.widths or depth > 10:
        return None
    widths = [5 + 3 * i for i in range(depth)]  # the inputs, then the hidden layers
    trial = replace(exercise, loss=None).attempt((3, *widths, 2))
    named = set(map(int, re.findall(r"\d+", str(trial.crash)))) if _about_shapes(trial.crash) else set()
    hidden = [number for number, n in enumerate(widths) if number and {n, n + 1} <= named]
    return hidden[-1] if hidden else None
