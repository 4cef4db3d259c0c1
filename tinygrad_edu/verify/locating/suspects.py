"""Rank the lines of a backward pass by how likely each is to be the wrong one."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

import numpy as np

from ..point import largest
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
        self._last_well_named = {_variable(x): x.order for x in self.matched if x not in self.misnamed}
        self._last_called = {name: step.order for step in self.steps for name in step.names}
        self._nearly: dict[Step, bool] = {}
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
        # Arrays that were filled or added up, as they are when the rest of the code first takes them whole.
        self.totals = {
            x
            for step in self.steps
            if not (_is_partial(step) or step.function in (operator.getitem, take, alias))
            for x in step.parents
            if _is_partial(x) and x.statement != step.statement and x.site != step.site
        }
        self.forward_sites = {
            x.site for x in [*truth.forward, *filter(truth.original, self.steps)] if x.function is not alias
        }
        self.by_line: dict[Place, list[Step]] = defaultdict(list)
        for step in self.steps:
            if step.places and step not in truth.forward:
                self.by_line[step.places[0]].append(step)

    def _match(self, step: Step) -> None:
        if step in self.truth.forward:
            # Of these, only dout and an error such as ŷ − y are meant as gradients.
            if step.function not in (None, np.subtract):
                return
        elif known := [y for x in step.parents if (y := x if x in self.matched else self.last_right.get(x))]:
            self.last_right[step] = max(known, key=lambda x: x.order)
        factor = self.factor_before(step)
        found = self.truth.matches(step.value, factor)
        if step.function is alias and step.parents[0] not in self.matched and step not in self.last_right:
            found = []  # data that is only passed on, and is like a gradient by chance
        elif step.function is None:
            found = [match for match in found if _near(match.factor, 1)]
        elif not found and step.function is not put:
            found = self.truth.piece(step.value, factor) if step in self.last_right else []
        meant = (name := _GRADIENT.fullmatch(_variable(step))) and (name[1] or name[2])

        def fit(m: Match) -> tuple[bool, ...]:
            return (
                meant in m.step.names,
                _near(m.factor, 1),
                m.step is not step,
                m.is_whole,
                bool(m.step.name),
            )

        if found:
            self.matched[step] = max(found, key=fit)
        if meant in self.truth.names and not any(self.truth.is_called(match.step, meant) for match in found):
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
        if step in self.totals and step not in self.cleared:
            return True
        if step.function is put:
            return step not in self.cleared and (
                type(x := step.args[-1]) is not Step or self.is_unexplained(x)
            )
        if _is_running_total(step):
            return self.is_unexplained(step.parents[1])  # a running total is as good as its terms
        if _is_blank(step) or self._is_nearly(step) or self.truth.may_be_zero(step.value):
            return False
        if self.truth.original(step):  # a copy may be made to be edited, as in dscores = probs.copy()
            return step in self.misnamed and self._last_called.get(step.name, -1) <= step.order
        if step in self.cleared:  # it may yet be right only by chance
            return self._stays_misnamed(step)
        if step in self.last_right or step in self.misnamed:
            return True
        is_flipped = step.function is operator.getitem and step.value.shape == step.parents[0].value.shape
        if len(step.parents) == 1 and not is_flipped and np.isin(step.value, step.parents[0].value).all():
            return self.is_unexplained(step.parents[0])  # it is only rearranged
        return bool(step.parents) and not self.slope(step)

    def _is_nearly(self, step: Step) -> bool:
        """Whether it lacks only a factor for each row, such as 1/σ, that a short formula applies at the end."""
        if step not in self._nearly:
            self._nearly[step] = step in self.last_right and self.truth.matches_by_rows(step.value)
        return self._nearly[step]

    def _stays_misnamed(self, step: Step) -> bool:
        """Whether it is called dz, though neither it nor any later dz is the gradient of z."""
        return step in self.misnamed and self._last_well_named.get(_variable(step), -1) <= step.order

    def oddness(self, step: Step) -> float:
        """How little a statement's result looks like a step of a right backward pass."""
        if step not in self.matched and step.function is put and type(step.args[-1]) is Step:
            return self.oddness(step.args[-1])
        if step not in self.matched and _is_running_total(step):
            return self.oddness(step.parents[1])
        if step not in self.matched and (step in self.last_right or self.is_unexplained(step)):
            return 2 if not self._is_nearly(step) else 0.75
        jump = self.jump(step) if step in self.matched or step.function is not alias else 1.0
        is_size = any(_near(jump, n) or _near(1 / jump, n) for n in self.truth.sizes)
        return self._stays_misnamed(step) + (0 if _near(jump, 1) else 0.5 if is_size else 1 + (jump < 0) / 2)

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
        """Best is a line that reaches every wrong result and no right one, and is the first to go unexplained.

        The key is (−reach, tier, order). The tiers are: 0, at fault; 1, right so far; 2, carries no gradient;
        3, only passes a fault on; 4, a helper that is right elsewhere.
        """
        feeding = [step for step in steps if self.feeds[step]]
        if not feeding:
            return ()
        alone = [step for step in feeding if step not in self.feeds_right]
        outputs = [step for step in alone or feeding if step in self.outputs] or feeding

        def reach(some: list[Step]) -> int:
            return len(set().union(*(self.feeds[step] for step in some if step not in self.feeds_right)))

        odd = [step for step in outputs if self._is_at_fault(step)]
        # A helper such as sigmoid that also serves the forward pass is right, and was given the wrong argument.
        if odd and odd[0] not in self.last_right and odd[0].site in self.forward_sites:
            return -reach(outputs), 4, 0, odd[0]
        if odd:
            sites = {step.site for step in odd}
            return -reach([step for step in outputs if step.site in sites]), 0, odd[0].order, odd[0]
        # The line may be right as far as it goes, and stop short. Then it is the last one that is right.
        if gradients := [step for step in outputs if step in self.last_right or step in self.matched]:
            sound = [step for step in gradients if not self.is_unexplained(step)]
            last = (sound or gradients)[-1]
            return -reach(gradients), 1 if sound else 3, -last.order, last
        return (0 if _is_blank(outputs[-1]) else -reach(outputs)), 2, -outputs[0].order, outputs[0]

    @cached_property
    def _forgetful(self) -> set[Step]:
        """The results of helpers that were handed a true gradient, and made no use of it."""
        used, found = set(self.steps), set()
        for step in self.steps:
            is_returned = step.function is alias and len(step.parents[0].places) > len(step.places)
            if is_returned and not (step in self.last_right or step in self.matched or step in self.cleared):
                unused = [x for x in self.truth.passed_on[step.statement] if x not in used]
                if any(self.truth.matches(x.value) for x in unused):
                    found.add(step.parents[0])
        return found

    def _is_at_fault(self, step: Step) -> bool:
        if step in self._forgetful:
            return True
        if (
            step.function is alias
            and step not in self.last_right
            and step not in self.matched
            and step not in self.cleared
        ):
            names = [name[1] or name[2] for name in map(_GRADIENT.fullmatch, step.names) if name]
            if not step.name and step.value.any() and not self.truth.names.isdisjoint(names):
                return True  # a helper wants a gradient as this argument, and is given something else
        if step.function is alias and self.is_unexplained(step.parents[0]):
            # It counts only if its own line made the value. Otherwise it passes on another line's fault.
            return step.parents[0].statement == step.statement
        if step in self.matched and step in self.last_right:  # a true gradient, but perhaps the wrong one
            return (step not in self.exact or self._stays_misnamed(step)) and self.oddness(step) >= 1
        return self.is_unexplained(step)


def _variable(step: Step) -> str:
    return step.name.split("[")[0]


def _near(a: float, b: float) -> bool:
    return abs(a - b) < 1e-3 * abs(b)


def _is_running_total(step: Step) -> bool:
    if step.function is not np.add or len(step.parents) != 2:
        return False
    total = step.parents[0]
    total = total.parents[0] if total.function in (operator.getitem, take) else total
    return total.site == step.site or total.function is put or _is_blank(total)


def _is_partial(step: Step) -> bool:
    return step.function is put or _is_running_total(step)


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
