"""Rank the lines of a backward pass by how likely each is to be the wrong one."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from ..point import is_float, largest
from .tape import Place, Step, alias, ancestors, put, take
from .truth import Match, Truth

_GRADIENT = re.compile(r"(?:self\.)?(?:d_?|grad_|g_)(\w+)|(?:self\.)?(\w+)_grad")  # dz, grad_z, z_grad


class Suspects:
    """What is known of each value that the backward pass computed, given which of its results are wrong."""

    def __init__(self, truth: Truth, wrong: list[Step], right: list[Step]) -> None:
        self.truth = truth
        self.steps = sorted(ancestors(wrong + right), key=lambda step: step.order)
        self.matched: dict[Step, Match] = {}
        self.last_right: dict[Step, Step] = {}  # the latest true gradient that a step was computed from
        self.misnamed: set[Step] = set()  # called dz, though it is not the gradient of z
        for step in self.steps:
            self._match(step)
        self.slope = cache(self._slope)

        self.feeds: dict[Step, set[Step]] = defaultdict(set)
        for result in wrong:
            for step in ancestors([result]):
                self.feeds[step].add(result)
        self.feeds_right = _contributors(step for step in right if largest(step.value) > 1e-12)
        self.cleared = (
            _contributors([*self.matched, *filter(truth.original, self.steps)], past_reads=False)
            | self.feeds_right
        )
        self.exact = _contributors(x for x, match in self.matched.items() if _near(match.factor, 1))
        self.outputs = {x for step in self.steps for x in step.parents if x.statement != step.statement}
        self.outputs.update(wrong + right)
        self.by_line: dict[Place, list[Step]] = defaultdict(list)
        for step in self.steps:
            if step.places and step not in truth.forward:
                self.by_line[step.places[0]].append(step)

    def _match(self, step: Step) -> None:
        sources = [x if x in self.matched else self.last_right.get(x) for x in step.parents]
        if known := [x for x in sources if x]:
            self.last_right[step] = max(known, key=lambda x: x.order)
        factor = self.factor_before(step)
        found = self.truth.matches(step.value, factor)
        if not found and step in self.last_right and step.function is not put:
            found = self.truth.piece(step.value, factor)
        meant = (name := _GRADIENT.fullmatch(step.name.split("[")[0])) and (name[1] or name[2])
        if found:
            self.matched[step] = max(
                found,
                key=lambda m: (meant in m.step.names, m.step is not step, m.is_whole, bool(m.step.name)),
            )
        if meant in self.truth.names and not any(meant in match.step.names for match in found):
            self.misnamed.add(step)

    def factor_before(self, step: Step) -> float:
        """Code may carry a factor such as the batch size from line to line, and divide it out at the end."""
        return self.matched[self.last_right[step]].factor if step in self.last_right else 1.0

    def jump(self, step: Step) -> float:
        """The factor by which a statement leaves a true gradient, or a true slope, too large."""
        if step not in self.matched:
            return 1.0 if step in self.last_right else self.slope(step) or 1.0
        start = step
        while start in self.last_right and self.last_right[start].statement == step.statement:
            start = self.last_right[start]
        return self.matched[step].factor / self.factor_before(start)

    def _slope(self, step: Step) -> float | None:
        """If a value turns one true gradient into another, as 1 − a² does: the factor by which it is too large."""
        if step.value.size < 2 or np.ptp(step.value.astype(float)) == 0:
            return None
        grads = [g for g in self.truth.grads.values() if g.shape == step.value.shape][:100]
        factors = [match.factor for g in grads for match in self.truth.matches(g * step.value)]
        return min(factors, key=lambda factor: abs(factor - 1), default=None)

    def is_unexplained(self, step: Step) -> bool:
        """Whether a value is no true gradient and no slope, and leads to none."""
        if step in self.matched or step.function is None or step in self.feeds_right:
            return False
        if step.function is put:
            return step not in self.cleared and (
                type(x := step.args[-1]) is not Step or self.is_unexplained(x)
            )
        if step.function is np.add and len(step.parents) == 2 and step.parents[0].site == step.site:
            return self.is_unexplained(step.parents[1])  # a running total is as good as its terms
        if is_float(step.value) and not step.value.any() and step.statement and _is_blank(step):
            return False
        if self.truth.original(step):  # a copy may be made to be edited, as in dscores = probs.copy()
            return step in self.misnamed and not any(
                step.name in x.names for x in self.steps if x.order > step.order
            )
        if step in self.cleared:  # it may yet be right only by chance
            return self._stays_misnamed(step)
        if step in self.last_right or step in self.misnamed:
            return True
        if len(step.parents) == 1 and np.isin(step.value, step.parents[0].value).all():  # only rearranged
            return self.is_unexplained(step.parents[0])
        return bool(step.parents) and not self.slope(step)

    def _stays_misnamed(self, step: Step) -> bool:
        """Whether it is called dz, though neither it nor any later dz is the gradient of z."""
        return step in self.misnamed and not any(
            x.name == step.name for x in self.matched if x.order > step.order
        )

    def oddness(self, step: Step) -> float:
        """How little a statement's result looks like a step of a right backward pass."""
        if step not in self.matched and (step in self.last_right or self.is_unexplained(step)):
            return 2
        jump = self.jump(step) if step.function is not alias else 1.0
        is_size = any(_near(jump, n) or _near(1 / jump, n) for n in self.truth.sizes)
        return (step in self.misnamed) + (0 if _near(jump, 1) else 0.5 if is_size else 1 + (jump < 0) / 2)

    def total_oddness(self) -> float:
        """The sum over all lines, of the oddness of the results of their first few passes."""
        total = 0.0
        for steps in self.by_line.values():
            passes = list(dict.fromkeys(step.statement for step in steps))[:3]
            total += max(
                (self.oddness(x) for x in steps if x.statement in passes and x in self.outputs), default=0
            )
        return total

    def ranked(self) -> dict[Place, Step]:
        """The lines, the likeliest first, each with the value that puts it under suspicion."""
        keys = {place: key for place, steps in self.by_line.items() if (key := self._rank(steps))}
        return {place: keys[place][-1] for place in sorted(keys, key=lambda place: keys[place][:-1])}

    def _rank(self, steps: list[Step]) -> tuple[Any, ...]:
        """Best is a line that reaches every wrong result and no right one, and is the first to go unexplained."""
        feeding = [step for step in steps if self.feeds[step]]
        if not feeding:
            return ()
        alone = [step for step in feeding if step not in self.feeds_right]
        reach = len(set().union(*(self.feeds[step] for step in alone)))
        outputs = [step for step in alone or feeding if step in self.outputs] or feeding
        for step in outputs:
            strays = step in self.last_right and (step not in self.exact or self._stays_misnamed(step))
            if self.is_unexplained(step) or (strays and step in self.matched and self.oddness(step) >= 1):
                passes_it_on = step.function is alias and self.is_unexplained(step.parents[0])
                return -reach, 2 * passes_it_on, step.order, step
        # The line may be right as far as it goes, and stop short. Then it is the last one that is right.
        if gradients := [step for step in outputs if step in self.matched or step in self.last_right]:
            last = ([step for step in gradients if step in self.matched] or gradients)[-1]
            return -reach, 1, -last.order, last
        return (0 if _is_blank(outputs[-1]) else -reach), 3, -outputs[0].order, outputs[0]


def _near(a: float, b: float) -> bool:
    return abs(a - b) < 1e-3 * abs(b)


def _is_blank(step: Step) -> bool:
    """Whether it is a new array, made to be filled."""
    if step.function is alias and step.places[0] in step.parents[0].places:
        return _is_blank(step.parents[0])
    return getattr(step.function, "__name__", "") in ("zeros", "zeros_like", "empty", "empty_like")


def _contributors(steps: Iterable[Step], past_reads: bool = True) -> set[Step]:
    """The ancestors of these steps, but for terms of a sum that are zero: nothing shows that those are right.

    Nor does one right entry of an array show that all the writes to it were right, so `past_reads` can stop there.
    """
    found, pending = set(), list(steps)
    while pending:
        if (step := pending.pop()) not in found:
            found.add(step)
            parents = step.parents
            if step.function is np.add:
                parents = [x for x in parents if largest(x.value) > 1e-9 * largest(step.value)]
            elif not past_reads and step.function in (operator.getitem, take):
                parents = [x for x in parents if x.function is not put]
            pending += parents
    return found
