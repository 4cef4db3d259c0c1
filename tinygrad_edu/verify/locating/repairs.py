"""Replay the tape with one small change to a suspect line, and see whether the results come out right."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...engine.containers import map_leaves
from ...ops import Function
from ..point import Array, is_float
from .suspects import Suspects
from .tape import Place, Step, alias, ancestors, put
from .truth import RTOL, Match

BUDGET = 150_000  # steps replayed in all, which takes under a second

Values: TypeAlias = Callable[[Step], Any]
Change: TypeAlias = Callable[[Step, Values], Any]  # computes a step in another way

_PRODUCTS = ("matmul", "dot")
_OPERATORS: dict[str, list[tuple[Function, str]]] = {
    "add": [(np.subtract, "a + should be a −"), (np.multiply, "a + should be a *")],
    "subtract": [(np.add, "a − should be a +")],
    "multiply": [(np.divide, "a * should be a /"), (np.matmul, "a * should be a matrix product, @")],
    "divide": [(np.multiply, "a / should be a *")],
    **{name: [(np.multiply, "a matrix product should be *, entry by entry")] for name in _PRODUCTS},
    **{name: [(np.less, "a comparison is the wrong way round")] for name in ("greater", "greater_equal")},
    **{name: [(np.greater, "a comparison is the wrong way round")] for name in ("less", "less_equal")},
}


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
                if (wrong := self.wrong_in(values)) < self.wrong:
                    # A later line can often make up for an earlier one. A missing step, though, belongs late.
                    first = repair.steps[0]
                    order = (
                        -first.order
                        if repair.mistake.startswith("missing")
                        else list(self.lines).index(repair.place)
                    )
                    key = (
                        len(wrong),
                        self._oddness_with(values),
                        order,
                    )
                    if repair.place not in found or key[:2] < found[repair.place][0][:2]:
                        found[repair.place] = key, repair
        self.rivals = [
            place for place in sorted(found, key=lambda place: found[place][0]) if not found[place][0][0]
        ]
        return min(found.values(), key=lambda pair: pair[0])[1] if found else None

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
            factor = self._factor(steps) if is_float(steps[0].value) else None
            if factor is not None and not np.isclose(factor, factors, rtol=1e-3).any():
                factors.append(factor)  # it could belong on any line of a chain
                yield from (
                    Repair(at, site, *_rescaling(factor)) for at, site in [(place, steps), *sites[:40]]
                )
            for found in (*self._completed(steps), *_edits(steps[0])):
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
                or _name(step) in _PRODUCTS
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
            value = self.replay(steps, _times(b)).get(step) if self.budget > 0 else None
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
                    others = [
                        x
                        for x in known.values()
                        if x.name
                        and x.value.shape == old.value.shape
                        and x.order < first.order
                        and x is not old
                    ]
                    for new in sorted(others, key=lambda x: (abs(x.order - old.order), x.order))[:8]:
                        cause = f"the wrong value is used. {old.name or 'One of them'} should be "
                        cause += "that of another layer or step." if new.name == old.name else f"{new.name}."
                        yield Repair(place, steps, _swapped(old, new, known), "wrong_value", cause)


def _rescaling(factor: float) -> tuple[Change, str, str]:
    if abs(factor + 1) < 1e-3:
        return _times(factor), "sign", "a sign is flipped."
    if abs(factor) < 1e-5:
        return _times(factor), "extra_term", "a term does not belong here."
    size = f"{1 / factor:.4g} times too large" if abs(factor) < 1 else f"{factor:.4g} times too small"
    return _times(factor), "constant_factor", f"a constant factor. A value here is {size}."


def _name(step: Step) -> str:
    return getattr(step.function, "__name__", "")


def _times(factor: float) -> Change:
    return lambda step, value_of: factor * step.run(value_of)


def _swapped(old: Step, new: Step, by_order: dict[int, Step]) -> Change:
    """In a loop, each pass takes the value that lies as far from its own as `new` does from `old`."""

    def other(x: Step) -> Step:
        alike = x is old or (x.site is not None and x.site == old.site)
        return by_order.get(x.order + new.order - old.order, x) if alike else x

    return lambda step, value_of: step.run(lambda x: value_of(other(x)))


def _calling(function: Callable[..., Any]) -> Change:
    """Make the step's call through `function(original, *args, **options)`."""

    def change(step: Step, value_of: Values) -> Any:
        args, options = map_leaves(lambda x: value_of(x) if type(x) is Step else x, (step.args, step.options))
        return function(step.function, *args, **options)

    return change


def _accumulate(_: Function, whole: Array, positions: Array, key: Any, value: Any) -> Array:
    flat = whole.flatten()
    np.add.at(flat, positions[key], value)
    return flat.reshape(whole.shape)


def _add_at(step: Step, value_of: Values) -> Any:
    """`x[key] += v` as np.add.at(x, key, v)."""
    return _calling(_accumulate)(replace(step, args=(*step.args[:-1], step.args[-1].args[1])), value_of)


def _edits(step: Step) -> Iterator[tuple[Change, str, str]]:
    """Slips of a character or two in one call."""
    name = _name(step)
    if step.function is put:
        if (
            type(added := step.args[-1]) is Step
            and added.function is np.add
            and added.statement == step.statement
        ):
            yield (
                _add_at,
                "missing_branch",
                "an index is repeated, and += counts it only once. Use np.add.at.",
            )
        else:
            cause = "entries are overwritten. Use +=, so that the parts add up."
            yield _calling(_accumulate), "missing_branch", cause
        return
    cause = "a transpose is missing, or is one too many."
    if step.value.ndim > 1:
        yield _calling(lambda f, *args, **options: f(*args, **options).mT), "transpose", cause
    if name in _PRODUCTS:
        for left, right in ((np.matrix_transpose, alias), (alias, np.matrix_transpose)):
            yield _calling(lambda f, a, b, left=left, right=right: f(left(a), right(b))), "transpose", cause
        cause = "the two factors of a matrix product are in the wrong order."
        yield _calling(lambda f, a, b: f(b, a)), "transpose", cause
    for function, cause in _OPERATORS.get(name, []):
        yield _calling(lambda _, a, b, function=function: function(a, b)), "operator", f"{cause}."
    if name in ("add", "subtract", "multiply", "divide") and len(step.parents) == 2:
        for i in (0, 1):
            change = _calling(lambda _, *args, i=i: args[i])
            yield change, "extra_term", "a term or a factor does not belong here."
    if name in ("sum", "mean") and step.parents:
        cause = "a sum runs over the wrong axis, or keeps the wrong axes. Check axis= and keepdims=."
        for axis, keep in ((a, k) for a in range(step.parents[0].value.ndim) for k in (False, True)):
            yield _calling(lambda f, x, *_, a=axis, k=keep, **__: f(x, a, keepdims=k)), "axis", cause
