"""Replay the tape with one small change to a suspect line, and see whether the results come out right."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..point import Array, is_float
from .changes import PRODUCTS, Change, Values, edits, name_of_call, rescaling, swapped, times, title
from .recording import source
from .suspects import Suspects
from .tape import Place, Step, alias, ancestors, put
from .truth import RTOL, Match

BUDGET = 150_000  # steps replayed in all, which takes under a second


class Repair(NamedTuple):
    """A change to every pass through one line."""

    place: Place
    steps: list[Step]
    change: Change
    mistake: str
    cause: str


class Workshop:
    """Tries repairs. `goals` pairs each result of the backward pass with the true gradient that it should be."""

    def __init__(self, suspects: Suspects, goals: list[tuple[Step, Array]], budget: int) -> None:
        self.suspects, self.truth, self.goals, self.budget = suspects, suspects.truth, goals, budget
        self.steps = [step for step in suspects.steps if step not in self.truth.forward and step.function]
        self.floor = 1e-9 * max(float(np.linalg.norm(goal)) for _, goal in goals)
        self.wrong = self.wrong_in({})
        self.lines = suspects.ranked()
        self.rivals: list[Place] = []  # the lines at which a repair makes every result right, the best first

    def best(self) -> Repair | None:
        """The repair that makes the most results right. Of several, the one that leaves the fewest lines odd."""
        found: dict[Place, tuple[Any, Repair]] = {}
        for repairs in (self._small_repairs(), self._other_values()):
            for repair in repairs:
                if self.budget < 0:
                    break
                values = self.replay(repair.steps, repair.change)
                if (wrong := self.wrong_in(values)) < self.wrong and not self._spoils(repair, values):
                    key = len(wrong), self._oddness_with(values) + _handicap(repair), self._turn(repair)
                    if repair.place not in found or key[:2] < found[repair.place][0][:2]:
                        found[repair.place] = key, repair
        self.rivals = [
            place for place in sorted(found, key=lambda place: found[place][0]) if not found[place][0][0]
        ]
        return min(found.values(), key=lambda pair: pair[0])[1] if found else None

    def _turn(self, repair: Repair) -> int:
        """Breaks ties: a missing step belongs on the last line that could take it, and all else on the best suspect."""
        is_missing = repair.mistake.startswith("missing")
        return -repair.steps[0].order if is_missing else list(self.lines).index(repair.place)

    def _spoils(self, repair: Repair, values: dict[Step, Array]) -> bool:
        """Whether it makes a right line wrong, so as to cancel a fault in another."""
        suspects = self.suspects
        results = [x for x in suspects.by_line[repair.place] if x in suspects.outputs and x in values][:3]
        return (
            bool(results)
            and all(
                self.truth.matches(x.value) and x.value.size > 1 and not self.truth.matches(values[x])
                for x in results
            )
            and not any(x in suspects.misnamed for x in results)
        )

    def _oddness_with(self, values: dict[Step, Array]) -> float:
        before = {step: step.value for step in values}
        for step, value in values.items():
            step.value = value
        oddness = Suspects(self.truth, [step for step, _ in self.goals], []).total_oddness()
        for step, value in before.items():
            step.value = value
        self.budget -= 10 * len(self.suspects.steps)
        return oddness

    def replay(self, changed: list[Step], change: Change) -> dict[Step, Array]:
        """The values that differ after a change; none if NumPy refuses it."""
        values: dict[Step, Array] = {}
        targets = set(changed)

        def value_of(step: Step) -> Array:
            return values.get(step, step.value)

        try:
            for step in self.steps:
                if step in targets:
                    values[step] = np.asarray(change(step, value_of))
                elif not values.keys().isdisjoint(step.parents):
                    values[step] = np.asarray(step.run(value_of))
        except Exception:
            return {}
        finally:
            self.budget -= len(self.steps) // 20 + sum(1 + x.size // 2000 for x in values.values())
        return values

    def wrong_in(self, values: dict[Step, Array]) -> set[int]:
        """Which of the results are wrong."""
        return {
            i
            for i, (step, goal) in enumerate(self.goals)
            if (value := values.get(step, step.value)).shape != goal.shape
            or not np.linalg.norm(value - goal) <= 3 * RTOL * np.linalg.norm(goal) + self.floor
        }

    def _sites(self, place: Place) -> list[list[Step]]:
        """The calls on a line, last first, each with all the times that it was made."""
        sites = defaultdict(list)
        for step in self.suspects.by_line[place]:
            sites[step.site, step.function if step.function in (put, alias) else len(step.parents)].append(
                step
            )
        return [steps for steps in sites.values() if any(map(self.suspects.feeds.get, steps))][::-1]

    def _small_repairs(self) -> Iterator[Repair]:
        sites = [(place, steps) for place in self.lines for steps in self._sites(place)]
        factors: list[float] = []
        for place, steps in sites:
            factor = (
                self._factor(steps)
                if is_float(steps[0].value) and name_of_call(steps[0]) != "getitem"
                else None
            )
            if factor is not None and not np.isclose(factor, factors, rtol=1e-3).any():
                factors.append(factor)  # it could belong on any line of a chain
                yield from (
                    Repair(at, site, *rescaling(factor)) for at, site in [(place, steps), *sites[:40]]
                )
            for found in (*self._completed(steps), *edits(steps[0])):
                yield Repair(place, steps, *found)

    def _completed(self, steps: list[Step]) -> Iterator[tuple[Change, str, str]]:
        """A line that gives a true gradient may stop short of the one that the later lines take it for."""
        matched = next((step for step in steps if step in self.suspects.matched), None)
        if matched is None or matched not in self.suspects.outputs:
            return
        if any(
            self.suspects.is_unexplained(x) and (x.order < matched.order or matched not in ancestors([x]))
            for x in (self.suspects.misnamed | ancestors([matched])) & self.suspects.outputs
            if self.suspects.feeds[x] and (x.order < matched.order or x in self.lines.values())
        ):
            return  # a part is lacking because another line is wrong
        factor = self.suspects.matched[matched].factor

        def towards(goal: Callable[[list[Match]], tuple[Match, Step] | None]) -> Change:
            def change(step: Step, value_of: Values) -> Any:
                value = np.asarray(step.run(value_of))
                if found := goal(self.truth.matches(value, factor)):
                    g = found[0].factor * self.truth.grads[found[1]]
                    return (g.T if found[0].is_transposed else g).reshape(value.shape)
                return value

            return change

        def whole(matches: list[Match]) -> tuple[Match, Step] | None:
            return next(((match, match.step) for match in matches if not match.is_whole), None)

        def further(matches: list[Match]) -> tuple[Match, Step] | None:
            pairs = ((match, self._input_of(match.step)) for match in matches)
            return next(((match, x) for match, x in pairs if x), None)

        match = self.suspects.matched[matched]
        is_done = (
            match.is_whole
            and len(steps) == 1
            and any(matched.name.endswith(x) for x in match.step.names if x)
        )
        if not is_done and any(whole(self.truth.matches(step.value, factor)) for step in steps[:20]):
            cause = "a value is used several times, and this is the gradient through only one use. Add up the parts"
            if len(steps) > 1:
                yield towards(whole), "missing_branch", f"{cause}: is there an = where += belongs?"
            yield towards(whole), "missing_branch", f"{cause}: is a term missing, or is there an = for a +=?"
        if found := further(self.truth.matches(matched.value, factor)):
            a, z = found[0].step.name or "a function's output", found[1].name or "its input"
            cause = f"a slope is missing. This is the gradient of {a}, and is then used as that of {z}."
            yield towards(further), "missing_slope", cause

    def _input_of(self, output: Step) -> Step | None:
        """For a = g(z), entry by entry, find z: the first value behind a through which all of its gradient passes."""
        grads, pending, z = self.truth.grads, {output}, None
        for _ in range(12):
            step = max(pending, key=lambda x: x.order)
            parents = [x for x in step.parents if x in grads]
            if (
                not parents
                or name_of_call(step) in PRODUCTS
                or any(x.value.shape != step.value.shape for x in parents)
            ):
                break
            pending = (pending - {step}) | set(parents)
            if len(pending) == 1 and not np.allclose(grads[parents[0]], grads[output], atol=0):
                z = parents[0]
                if z.statement < output.statement and z.name:
                    break
        return z

    def _factor(self, steps: list[Step]) -> float | None:
        """The secant method, on the earliest wrong result. A loop may apply the factor more than once."""
        step, goal = min((self.goals[i] for i in self.wrong), key=lambda pair: pair[0].order)
        a, b, miss_a = 1.0, -1.0, step.value - goal if step.value.shape == goal.shape else None
        for _ in range(8):
            value = self.replay(steps, times(b)).get(step) if self.budget > 0 else None
            if miss_a is None or value is None or value.shape != goal.shape:
                break
            miss_b = value - goal
            if np.linalg.norm(miss_b) <= RTOL * np.linalg.norm(goal) + self.floor:
                return b
            if b == -1:  # no flipped sign, so start again from closer by
                b = 0.5
                continue
            slope = (miss_b - miss_a) / (b - a)
            shift = float(np.sum(miss_b * slope) / np.sum(slope * slope))
            if not np.linalg.norm(miss_b - shift * slope) < 0.5 * np.linalg.norm(miss_b):
                break
            a, b, miss_a = b, b - shift, miss_b
        return None

    def _other_values(self) -> Iterator[Repair]:
        """Put another variable in place of one that a line uses."""
        known = {x.order: x for x in {*self.truth.forward, *self.suspects.steps}}
        for place, first in list(self.lines.items())[:5]:
            line = self.suspects.by_line[place]
            for steps in [line, *self._sites(place)]:
                now = [step for step in steps if step.statement == first.statement]
                for old in dict.fromkeys(
                    x
                    for step in now
                    for x in step.parents
                    if x.places[:1] != (place,) or x.statement != first.statement
                ):
                    if self.suspects.is_unexplained(old):
                        continue  # that would only step round the line that made it
                    others = [
                        x
                        for x in known.values()
                        if title(x)
                        and x.value.shape == old.value.shape
                        and x.order < first.order
                        and x is not old
                    ]
                    for new in sorted(others, key=lambda x: (abs(x.order - old.order), x.order))[:8]:
                        cause = f"the wrong value is used. {_should_be(old, new, first)}"
                        yield Repair(place, steps, swapped(old, new, known), "wrong_value", cause)


def _should_be(old: Step, new: Step, user: Step) -> str:
    """Say which value belongs where `user` takes `old`, in names that make sense on that line."""
    words = re.findall(r"\w+", source(user.places[0]))
    this = next((name for name in (title(old), *sorted(old.names)) if name.split("[")[0] in words), "")
    while new.function is alias and not new.name and title(new.parents[0]):
        new = new.parents[0]  # the caller's name for it, and not a helper's
    if title(old) == title(new):
        return f"{this or 'One argument'} should be that of another layer or step."
    where = f" (line {new.places[0].line})" if new.places else ""
    return f"{this or 'One argument'} should be {title(new)}{where}."


def _handicap(repair: Repair) -> float:
    """A wrong value is likelier to come from the caller than from a helper, and a factor from a line that computes."""
    step = repair.steps[0]
    if repair.mistake == "wrong_value":
        return 0.1 * (len(step.places) - 1)
    if step.function is alias and step.site[1] == "" and step.parents[0].function is not alias:
        return 0.25  # `return dx`, where a line above has computed dx
    return 0.25 * (step.function is alias and repair.mistake in ("sign", "constant_factor"))
