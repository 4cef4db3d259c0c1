"""Compare a backward pass with numerical derivatives at one point."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .numeric import UNKNOWN, Slope, slope
from .point import Array, Direction, Point, largest

MAX_ELEMENTS = 1000  # with more than this in all, large arrays are checked along directions
SAMPLES = 8  # entries of such an array that are checked singly as well


class Finding(NamedTuple):
    """The claimed slope in one direction, against the numerical one."""

    verdict: Literal["right", "wrong", "unknown"]
    direction: Direction
    claimed: float
    numerical: Slope


@dataclass
class Fault:
    """A wrong gradient: the finding that shows it, or the error that the backward pass ended in."""

    point: Point
    evidence: Finding | Exception
    isolated: bool = False
    """Wrong at exactly this point, though right all around it."""
    tied: bool = False
    """Wrong only when equal entries move together."""


def element(point: Point, position: int, index: int) -> Direction:
    """The direction in which one entry moves, given by its flat index."""
    v = np.zeros(point.inputs[position].shape)
    v.flat[index] = 1
    return {position: v}


def _gradients(points: list[Point]) -> Array:
    return np.array([np.concatenate(list(point.claimed.values()), axis=None) for point in points])


class Comparison:
    """Judges the gradients at one point, and counts how many agreed and how many could not be judged.

    `typical` is given when a search drew the point: the usual size of this function's gradients. A search
    visits extremes that nobody asked about, where a right formula may overflow or round badly, so that is
    excused. At a point that the user chose, it is reported.
    """

    def __init__(self, rng: np.random.Generator, typical: float | None = None) -> None:
        self.rng, self.typical = rng, typical
        self.compared = self.skipped = self.kinks = 0

    def fault(self, point: Point) -> Fault | None:
        """The first fault at a point, if it has one."""
        fault = self._first_fault(point)
        if fault and isinstance(fault.evidence, Finding) and (coarser := point.in_float32()):
            point.eps = coarser.eps
            return self._first_fault(coarser)
        return fault

    def _first_fault(self, point: Point) -> Fault | None:
        if not point.weight:
            self.skipped += sum(point.inputs[i].size for i in point.floats)
            return None
        try:
            point.claimed  # noqa: B018 (runs the backward pass)
        except Exception as error:
            # A singular matrix or an overflow says that the point is outside the rule's domain.
            if self.typical is None or not isinstance(error, np.linalg.LinAlgError | ArithmeticError):
                return Fault(point, error)
            self.skipped += sum(point.inputs[i].size for i in point.floats)
            return None
        for direction in self._directions(point):
            finding = self.judge(point, direction)
            if finding.verdict == "wrong" and (fault := self._confirm(point, self._narrow(point, finding))):
                return fault
            self.compared += finding.verdict == "right"
            self.skipped += finding.verdict != "right"
            self.kinks += finding.numerical.kink
        return self._fault_at_ties(point) if self.kinks else None

    def judge(self, point: Point, direction: Direction) -> Finding:
        """Compare the claimed and the numerical slope in one direction."""
        claimed, line = point.claimed_along(direction), point.line(direction)
        defined = bool(point.finite.all())
        if not defined and not 0 < abs(claimed) < math.inf:  # it may feed only the undefined outputs
            return Finding("unknown", direction, claimed, UNKNOWN)
        slack = self._slack(point, direction, line.x)
        zero = point.eps**0.6 * point.weight  # a smaller slope counts as compared, whatever its digits
        found = slope(line, claimed, min(slack, zero))
        gap = abs(claimed - found.value)
        verdict: Literal["right", "wrong", "unknown"]
        if found.kink:  # any slope between those of the two sides will do, and others are conventions
            verdict = "right" if gap <= found.error else "unknown"
        elif not math.isfinite(claimed):
            verdict = "wrong" if found.error <= max(1e-3 * abs(found.value), zero) else "unknown"
        elif gap > found.error + line.rtol * abs(found.value) + slack:
            verdict = "wrong"
        else:
            verdict = "right" if max(found.error, gap) <= max(1e-3 * abs(found.value), zero) else "unknown"
        return Finding(verdict, direction, claimed, found)

    def _slack(self, point: Point, direction: Direction, x: float) -> float:
        """The rounding error that a right backward pass may itself have."""
        length = sum(float(np.linalg.norm(v)) for v in direction.values())
        slack = 100 * point.eps * length * max(point.steepest[i] for i in direction)
        if self.typical is not None:
            slack += point.eps ** (2 / 3) * length * self.typical * largest(point.weights)
            slack += 10 * point.eps * point.size / max(x, 1e-9) if x else 0  # rules often divide by x
        return float(slack)

    def _directions(self, point: Point) -> Iterator[Direction]:
        few = sum(point.inputs[i].size for i in point.floats) <= MAX_ELEMENTS
        for i in point.floats:
            x = point.inputs[i]
            indices = np.flatnonzero(np.isfinite(x))
            if not few and indices.size > 2 * SAMPLES:
                steepest = indices[np.argmax(np.abs(point.claimed[i].flat[indices]))]  # or the first NaN
                sample = [steepest, *self.rng.choice(indices, SAMPLES, replace=False)]
                yield from (element(point, i, index) for index in sample)
                yield from self._random_directions(point, i)
            else:
                yield from (element(point, i, index) for index in indices.tolist())

    def _random_directions(self, point: Point, i: int) -> Iterator[Direction]:
        x, grad = point.inputs[i], point.claimed[i]
        usable = np.isfinite(x) & np.isfinite(grad)
        # Steps in proportion to x leave zeros, where kinks are, alone. Dividing by the claimed gradient
        # gives its small entries as much say as its large ones.
        for scale in (1.0, x, x / np.maximum(np.abs(grad), 1e-3 * largest(grad) or 1)):
            v = np.where(usable, self._random(x.shape) * scale, 0.0)
            if v.any():
                yield {i: v / largest(v)}

    def _random(self, shape: tuple[int, ...]) -> Array:
        return np.asarray(self.rng.uniform(0.5, 1, shape) * self.rng.choice([-1, 1], shape))

    def _narrow(self, point: Point, finding: Finding) -> Finding:
        """Narrow a wrong direction down to one entry, and keep that if it is wrong too."""
        ((i, v),) = finding.direction.items()
        if np.count_nonzero(v) == 1 and v.sum() == 1:
            return finding
        single = self.judge(point, element(point, i, self.worst_entry(point, i, v)))
        return single if single.verdict == "wrong" else finding

    def worst_entry(self, point: Point, i: int, v: Array) -> int:
        """Follow the worse half of the direction `v`, in input `i`, down to one flat index."""

        def gap(part: Array) -> float:
            direction = {i: np.zeros(v.shape)}
            direction[i].flat[part] = v.flat[part]
            return abs(point.line(direction).central() - point.claimed_along(direction))

        moving = np.flatnonzero(v)
        while moving.size > 1:
            moving = max(np.array_split(moving, 2), key=gap)
        return int(moving.item())

    def _confirm(self, point: Point, finding: Finding) -> Fault | None:
        """Look close by, to tell a fault from rounding, or from a hidden kink as in relu(x) − relu(−x) at 0."""
        if self.typical is not None and point.out_of_range:
            return None
        if self.typical is not None and not math.isfinite(finding.claimed) and point.extent > 300:
            return None  # exp(x)² overflows, in a library that doesn't tell NumPy
        with suppress(Exception):  # raised if the point is on the edge of the domain
            if all(self._persists(point, finding) for _ in range(2)) and self._shows_apart(point, finding):
                return Fault(point, finding)
            if not point.subject.composed(point.inputs) and self._smooth_around(point, finding):
                return Fault(point, finding, isolated=True)
        return None

    def _persists(self, point: Point, finding: Finding) -> bool:
        """Whether the gradient is wrong in the same way close by. A rule's own rounding error is erratic."""
        near = self.judge(self._nearby(point), finding.direction)
        if near.verdict != "wrong":
            return False
        if point.at(point.inputs).claimed_along(finding.direction) != finding.claimed:
            return True  # a NaN, or a backward pass that never gives the same twice
        gaps = np.array([each.claimed - each.numerical.value for each in (finding, near)])
        shares = gaps / [finding.numerical.value, near.numerical.value]
        return (
            any(np.ptp(x) < 0.02 * abs(x[0]) for x in (gaps, shares))
            or np.ptp(gaps) < finding.numerical.error
        )

    def _shows_apart(self, point: Point, finding: Finding) -> bool:
        """The rounding of large outputs can hide the steps of tiny ones. A fault shows in one group alone."""
        tiny = np.abs(point.out) < 1e-6 * largest(point.out)
        if not (point.out * point.weights)[tiny].any():
            return True
        groups = (point.at(point.inputs, point.weights * group) for group in (tiny, ~tiny))
        return any(self.judge(group, finding.direction).verdict == "wrong" for group in groups)

    def _nearby(self, point: Point, further: float = 1) -> Point:
        xs = {i: np.nan_to_num(point.inputs[i], posinf=0, neginf=0) for i in point.floats}
        jitter = {i: self._random(x.shape) * np.where(x == 0, 1, x) for i, x in xs.items()}
        return point.at(point.shifted(jitter, further * point.eps**0.4))

    def _smooth_around(self, point: Point, finding: Finding) -> bool:
        """Whether the gradient is the same on every side of the point, and is the numerical one."""
        around = [self._nearby(point) for _ in range(16)]
        grads = _gradients(around)
        if not math.isfinite(finding.claimed):  # the gradient may be 0 here, and then only closes in on it
            wider = _gradients([self._nearby(point, 100) for _ in range(16)])
            if np.ptp(grads, axis=0).max() < 0.05 * np.ptp(wider, axis=0).max() < math.inf:
                return True
        gap = np.fmin(abs(finding.claimed - finding.numerical.value), largest(grads))
        return bool(
            np.ptp(grads, axis=0).max() <= 1e-3 * largest(grads)
            and all(
                abs(p.claimed_along(finding.direction) - finding.numerical.value) < gap / 10 for p in around
            )
        )

    def _fault_at_ties(self, point: Point) -> Fault | None:
        """Where max has a tie it is still smooth if the tied entries move together: count them once."""
        direction = self._keeping_ties(point)
        if point.out_of_range or not any(v.any() for v in direction.values()):
            return None
        finding = self.judge(point, direction)
        if finding.verdict != "wrong" or not math.isfinite(finding.claimed):
            return None
        with suppress(Exception):  # raised if the point is on the edge of the domain
            further = point.at(point.shifted(self._keeping_ties(point), point.eps**0.4))
            if self.judge(further, direction).verdict == "wrong":
                return Fault(point, finding, tied=True)
        return None

    def _keeping_ties(self, point: Point) -> Direction:
        xs = {i: np.nan_to_num(point.inputs[i], posinf=0, neginf=0) for i in point.floats}
        values = np.unique(np.concatenate(list(xs.values()), axis=None))
        speeds = values * self._random(values.shape)
        return {i: np.asarray(speeds[np.searchsorted(values, x)]) for i, x in xs.items()}
