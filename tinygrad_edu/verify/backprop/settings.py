"""Tell wrong code from right code that was described wrongly."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ... import delta
from .layouts import LAYOUTS
from .losses import CONVENTIONS
from .trials import Exercise


def setting_that_fits(exercise: Exercise, depths: Sequence[int]) -> str | None:
    """Another layout, task or activation under which the code is right, written as an argument."""
    return next((text for text, other in _alternatives(exercise) if _passes(other, depths)), None)


def _alternatives(given: Exercise) -> Iterator[tuple[str, Exercise]]:
    for name, layout in LAYOUTS.items():
        if layout is not given.layout:
            yield f'layout="{name}"', replace(given, layout=layout)
    if given.loss is None:  # their own loss overrules the task and the activation
        yield from ((f'task="{x}"', replace(given, task=x)) for x in CONVENTIONS if x != given.task)
        others = (x for x in delta.ACTIVATIONS if x != given.activation and isinstance(given.activation, str))
        yield from ((f'activation="{x}"', replace(given, activation=x)) for x in others)


def _passes(exercise: Exercise, depths: Sequence[int]) -> bool:
    conventions = CONVENTIONS[exercise.task]
    for depth in reversed(depths):  # the deepest fails soonest
        for trial in exercise.attempts(depth):
            conventions = [each for each in conventions if trial.theirs and not trial.wrong(each)]
            if not conventions:
                return False
    return True
