"""Notice when the ε in log(p + ε), or a clip before the logarithm, changes the slope of the loss."""

import numpy as np

from ..point import Array
from .changes import name_of_call
from .diagnosis import Run, recorded
from .tape import Step, TooLong

MAX_EPSILON = 1e-4
BITE = 5e-5  # of p. An ε below this changes the slope by less than a check can see


def biting_epsilon(run: Run, params: list[Array]) -> str | None:
    """Words for an ε that matters at these parameters: empty if there is none, and None if the run fails."""
    try:
        recorder, _, (loss, *_) = recorded(run, params)
    except (Exception, TooLong):
        return None
    for step in (x for x in recorder.tape.steps if name_of_call(x) == "log"):
        for _ in range(4):  # as in log(1 - clip(p)[rows])
            if step.parents and (epsilon := _bite(step := step.parents[0])):
                return f"the {epsilon:g} on line {step.places[0].line} that guards a logarithm"
    return "" if np.isfinite(loss.value).all() else None


def _bite(step: Step) -> float | None:
    numbers = [x for x in (*step.args, *step.options.values()) if isinstance(x, float | np.floating)]
    small = [float(x) for x in numbers if 0 < x <= MAX_EPSILON]
    if not small or len(step.parents) != 1 or name_of_call(step) not in ("add", "clip", "maximum"):
        return None
    before = step.parents[0].value
    bites = np.abs(before) * BITE < small[0] if name_of_call(step) == "add" else step.value != before
    return small[0] if np.any(bites) else None
