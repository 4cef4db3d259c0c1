"""The true gradient of every value in the forward pass, and a way to look a value up among them."""

from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ...transforms import vjp
from ..point import Array, is_float
from .tape import Step, alias, ancestors

RTOL = 3e-5  # leaves room for float32, and for the 1e-8 that people add before they divide
MAX_NUMERICAL = 5000  # entries, in the inputs of a call that the engine does not know


class Match(NamedTuple):
    """A value is `factor` times the gradient of `step`, or of one of its uses, perhaps transposed."""

    step: Step
    is_whole: bool
    is_transposed: bool
    factor: float = 1.0


class Truth:
    """Sweeps the tape from the loss. `wanted` are the parameters."""

    def __init__(self, tape: list[Step], loss: Step, wanted: list[Step]) -> None:
        self.passed_on: dict[int, list[Step]] = defaultdict(list)  # to and from helpers, in each statement
        for step in (x for x in tape if x.function is alias):
            self.passed_on[step.statement].append(step)
        self.forward = ancestors([loss])
        steps = sorted(self.forward, key=lambda step: step.order)
        varying = set(wanted)
        for step in steps:
            if is_float(step.value) and not varying.isdisjoint(step.parents):
                varying.add(step)
        self.sizes = {n for step in steps for n in (*step.value.shape, step.value.size) if n}
        self._originals = {_rounded(x): x for x in steps if is_float(x.value) and x.value.any()}
        for step in tape:  # the loss and the gradients may come from two forward passes, with their own names
            if (
                step.name
                and step not in self.forward
                and (original := self.original(step))
                and not original.name
            ):
                original.name, original.names = step.name, original.names | step.names
        self.inside: dict[Step, set[str]] = defaultdict(set)
        self.names = {name for step in varying for name in step.names}
        for step in steps:
            self._name_arguments(step, varying)
        self.grads: dict[Step, Array] = {loss: np.ones_like(loss.value)}
        parts = defaultdict(list)
        for step in reversed(steps):
            if step in self.grads and (parents := [x for x in dict.fromkeys(step.parents) if x in varying]):
                for parent, part in zip(parents, _pull(step, parents, self.grads[step])):
                    self.grads[parent] = self.grads.get(parent, 0) + part
                    parts[parent].append(part)

        known = [(step, True, g) for step, g in self.grads.items()]
        known += [(step, False, g) for step, some in parts.items() if len(some) > 1 for g in some]
        # Of a loop's values, the last will do: an array that is filled entry by entry ends up holding them all.
        arrays = {step.site or step: step for step in steps if step in self.grads and step.value.size > 1}
        self._sorted = [(step, np.sort(self.grads[step], axis=None)) for step in arrays.values()]
        statistics: dict[Step, Array] = {}  # sums and means along an axis, and what is made from them alone
        for step in (x for x in steps if x in varying and x.parents and x.value.size > 1):
            is_reduced = getattr(step.function, "__name__", "") in ("sum", "mean", "var", "std", "norm")
            if is_reduced or all(x in statistics for x in step.parents):
                statistics[step] = step.value
        self._statistics = [*statistics.values()][:20]
        by_size = defaultdict(list)
        for step, is_whole, g in known:
            if not _is_detail(step) and 0 < (length := float(np.linalg.norm(g))) < np.inf:
                by_size[g.size].append((Match(step, is_whole, False), length, g.ravel() / length))
                if g.ndim == 2 and min(g.shape) > 1:
                    by_size[g.size].append((Match(step, is_whole, True), length, g.T.ravel() / length))
        self._tables = {}
        for size, rows in by_size.items():
            matches, lengths, directions = zip(*rows)
            self._tables[size] = matches, np.array(lengths), np.array(directions)

    def _name_arguments(self, output: Step, varying: set[Step]) -> None:
        """In c = tanh(W @ x), W @ x has no name of its own, and people call its gradient dc."""
        step = output
        while (
            output.names and output.places and len(parents := {x for x in step.parents if x in varying}) == 1
        ):
            is_passed_on = step is output and step.function is alias  # the helper's result has the name too
            (step,) = parents
            is_inside = output.places[0] in step.places and step.value.shape == output.value.shape
            if not is_inside or not (is_passed_on or output.names.isdisjoint(step.names)):
                break
            self.inside[step] |= output.names

    def is_called(self, step: Step, name: str | None) -> bool:
        """Whether "d" and this name is a fair name for the gradient of a step."""
        return name in step.names or name in self.inside.get(step, ())

    def original(self, step: Step) -> Step | None:
        """The value of the forward pass that a step computes again, if there is one."""
        return self._originals.get(_rounded(step)) if is_float(step.value) else None

    def matches(self, value: Array, factor: float = 1.0) -> list[Match]:
        """The gradients that a value is a multiple of, those with the expected `factor` first."""
        if value.size not in self._tables or not is_float(value) or not 0 < np.linalg.norm(value) < np.inf:
            return []
        matches, lengths, directions = self._tables[value.size]
        along = directions @ value.ravel()
        factors = along / lengths
        expected = (np.abs(factors / factor - 1) < RTOL) | (np.abs(factors - 1) < RTOL)
        found = np.abs(along) > (1 - RTOL**2 / 2) * np.linalg.norm(value.astype(float))
        if np.count_nonzero(value) == 1:  # any number is a multiple of any other
            found &= expected
        rows = np.flatnonzero(found & expected if (found & expected).any() else found)[:40]
        return [matches[i]._replace(factor=float(factors[i])) for i in rows]

    def may_be_zero(self, value: Array) -> bool:
        """Whether a value is zero, as some true gradient of its shape is."""
        return not value.any() and any(g.shape == value.shape and not g.any() for g in self.grads.values())

    def matches_by_rows(self, value: Array) -> bool:
        """Whether a value is a true gradient once it is multiplied or divided by a statistic of the forward pass."""
        for scale in self._statistics:
            with suppress(ValueError):  # they do not broadcast
                if (value * scale).shape == value.shape and (
                    self.matches(value * scale) or self.matches(value / scale)
                ):
                    return True
        return False

    def piece(self, value: Array, factor: float) -> list[Match]:
        """The gradient that a value is some entries of, as when the backward pass loops over the rows."""
        entries = value[value != 0] / factor if is_float(value) else np.zeros(0)
        for step, known in self._sorted if entries.size else ():
            if known.size > value.size:
                nearest = known[np.searchsorted(known, entries - 1e-7 * np.abs(entries)) % known.size]
                if (np.abs(nearest - entries) < 1e-7 * np.abs(entries)).all():
                    return [Match(step, False, False, factor)]
        return []


def _is_detail(step: Step) -> bool:
    """Nobody writes down the gradients inside 1 + exp(−z), but a wrong slope often equals one of them."""
    return step.function in (np.negative, np.exp, np.add) and len(step.parents) == 1 and not step.names


def _rounded(step: Step) -> int:
    return hash(step.value.round(9).tobytes())


def _pull(step: Step, parents: list[Step], g: Array) -> list[Array]:
    """One step of the chain rule: by the engine if it knows the function, and otherwise numerically."""

    def function(*values: Any) -> Any:
        given = dict(zip(parents, values))
        return step.run(lambda x: given.get(x, x.value))

    values = [parent.value.astype(float) for parent in parents]
    with suppress(Exception):
        return [np.asarray(part) for part in vjp(function, *values)[1](g)]
    if sum(x.size for x in values) > MAX_NUMERICAL:
        raise NotImplementedError(f"{getattr(step.function, '__name__', 'a call')} has no derivative rule")
    parts = [np.zeros(x.shape) for x in values]
    for x, part in zip(values, parts):
        for i in np.ndindex(x.shape):
            middle = x[i]
            for h in (1e-6, -1e-6):
                x[i] = middle + h
                part[i] += np.sum(g * function(*values)) / (2 * h)
            x[i] = middle
    return parts
