"""A verdict for each parameter, from numerical derivatives. Hand-written loops are slow, so it takes few of them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from .compare import Comparison, element
from .point import Array, Direction, Point, Subject, largest
from .report import Inconclusive

RTOL = 1e-4  # of a gradient's length. It leaves room for the 1e-8 that people add inside a logarithm
DIRECTIONS = 3  # for each parameter. Each moves all of its entries
SMALL = 1e-2  # entries below this share of the largest are checked again by themselves, to this share of their size
FLOOR = 1e-8  # of a gradient's length. No error below this counts

Evaluate: TypeAlias = Callable[
    [Sequence[Array]], tuple[Array, list[Array]]
]  # gives the loss and the gradients


@dataclass
class Verdict:
    """How one parameter's gradient fared."""

    compared: int = 0
    skipped: int = 0
    flat: bool = False  # whether its slope was zero, or too small to measure
    evidence: str = ""
    misshapen: bool = False

    @property
    def wrong(self) -> bool:
        return bool(self.evidence)


def nearby(evaluate: Evaluate, params: list[Array], rng: np.random.Generator) -> list[Array]:
    """Parameters with the same signs, but no zeros, ties or tiny scales, at which the loss is of the same size."""
    before = abs(float(evaluate(params)[0]))
    noise = [np.where(x < 0, -1, 1) * rng.uniform(0, 1, x.shape) for x in params]
    noise = [n * np.where(x == 0, rng.choice([-1, 1], x.shape), 1) for n, x in zip(noise, params)]
    for size in (0.3, 0.1, 0.01, 0.001):
        moved = [
            np.asarray(x + n * size * (1 if largest(x) < 0.2 else 0.1 * np.abs(x) + 0.01))
            for x, n in zip(params, noise)
        ]
        with suppress(Exception):
            if abs(float(evaluate(moved)[0])) <= 1.5 * before + 0.1:
                return moved
    return params


def judge(evaluate: Evaluate, params: list[Array], rng: np.random.Generator) -> list[Verdict]:
    """Compare each gradient with numerical derivatives, along a few random directions."""
    loss, grads = evaluate(params)
    if not np.isfinite(loss):
        raise Inconclusive(
            f"The loss is {loss}, so it has no gradient. Check the forward pass, or use smaller inputs."
        )
    point = Point(Subject(lambda *xs: evaluate(xs)[0], partial(_gradients, evaluate)), tuple(params), np.ones)
    point.require_repeatable()
    point = point.in_float32() or point
    moved = point.at(tuple(np.asarray(x + rng.uniform(0, 1e-2, x.shape)) for x in params))
    if _is_rounded(point, moved, rng):
        raise Inconclusive(
            f"The loss is rounded, to {loss} here, so it moves in jumps and has no slope. Return it without round()."
        )
    if (
        moved.out == point.out
        and all(map(np.array_equal, grads, evaluate(moved.inputs)[1]))
        and any(map(np.any, grads))
    ):
        raise Inconclusive(
            "Neither the loss nor the gradients change with the parameters that the function is given. It must use "
            "its argument: for a class, set the object's weights from it first."
        )
    verdicts = [Verdict() for _ in params]
    for i, (x, grad, verdict) in enumerate(zip(params, grads, verdicts)):
        if grad.shape != x.shape:
            verdict.misshapen, verdict.evidence = (
                True,
                f"the gradient has shape {grad.shape}, and should have {x.shape}",
            )
        elif not np.isfinite(grad).all():
            verdict.evidence = "the gradient holds NaN or inf"
        elif x.size:
            _judge_one(point, i, verdict, rng)
    return verdicts


def _is_rounded(point: Point, moved: Point, rng: np.random.Generator) -> bool:
    """At random parameters, a loss that varies has all 16 digits unless the code rounds it."""
    losses = [float(point.out[0]), float(moved.out[0])]
    for size in (0.03, 0.3):
        if any(float(f"{loss:.11g}") != loss for loss in losses):
            return False
        with suppress(Exception):  # raised outside the function's domain
            xs = tuple(np.asarray(x + rng.uniform(0, size, x.shape)) for x in point.inputs)
            losses.append(float(point.at(xs).out[0]))
    return len(set(losses)) > 1 and all(float(f"{loss:.11g}") == loss for loss in losses)


def _gradients(evaluate: Evaluate, _: Array, *params: Array) -> tuple[Array, ...]:
    """Those of the wrong shape have their verdict already, and must not stop the others from getting theirs."""
    return tuple(g if g.shape == x.shape else np.zeros(x.shape) for g, x in zip(evaluate(params)[1], params))


def _judge_one(point: Point, i: int, verdict: Verdict, rng: np.random.Generator) -> None:
    shape = point.inputs[i].shape
    for entries in [np.ones(shape, bool)] * DIRECTIONS + _small_entries(point.claimed[i]):
        direction = {i: np.asarray(rng.uniform(0.5, 1, shape) * rng.choice([-1, 1], shape) * entries)}
        outcome = _compare(point, direction, rng)
        if outcome == "wrong" and not _is_tie(point, direction, rng):
            verdict.evidence = _example(point, direction, rng)
            return
        if entries.all():
            verdict.compared += outcome == "right"
            verdict.flat |= outcome == "flat"
        verdict.skipped += outcome != "right"


def _small_entries(grad: Array) -> list[Array]:
    """Masks of ever smaller entries. Along a direction that moves them all, the large ones would hide their errors."""
    masks, sizes = [], np.abs(grad)
    top = largest(grad)
    while top > FLOOR * largest(grad) and (mask := sizes < SMALL * top).any():
        masks.append(mask)
        top = largest(sizes[mask])
    return masks


def _is_tie(point: Point, direction: Direction, rng: np.random.Generator) -> bool:
    """At a tie, as in max(1, 1), the kinks of several terms can cancel. A real fault also shows just beside it."""
    xs = [np.asarray(x + 1e-3 * (np.abs(x) + 1e-2) * rng.uniform(0, 1, x.shape)) for x in point.inputs]
    with suppress(Exception):  # raised outside the function's domain
        return _compare(point.at(tuple(xs)), direction, rng) in ("right", "flat")
    return False


def _compare(
    point: Point, direction: Direction, rng: np.random.Generator
) -> Literal["right", "wrong", "flat", "unknown"]:
    """Whether the claimed slope is the numerical one. It is "flat" if neither can be told from zero."""
    ((i, v),), line, claimed = direction.items(), point.line(direction), point.claimed_along(direction)
    length, moving = (float(np.linalg.norm(x)) for x in (point.claimed[i], point.claimed[i][v != 0]))
    tolerance = min(max(RTOL, 1e4 * point.eps) * length, max(SMALL * moving, FLOOR * length))
    rounding = 30 * point.eps * max(point.size, 1) / line.step
    slopes = [line.change(step) / step for step in (line.step, -line.step)]
    miss = abs(np.mean(slopes) - claimed)
    if miss < tolerance:
        return "right"
    if miss <= tolerance + rounding and not v.all():
        return "flat"
    slopes += [line.change(step) / step for step in (line.step / 7, -line.step / 7)]
    # Slopes that agree on both sides, and at two steps, show that there is no kink and little rounding.
    if all(slopes) and abs(np.mean(slopes) - claimed) > tolerance + 10 * (np.ptp(slopes) + rounding):
        return "wrong"
    finding = Comparison(rng).judge(point, direction)
    value, error, is_kink = finding.numerical
    if finding.verdict == "wrong" and abs(claimed - value) > tolerance + error:
        return "wrong"
    if finding.verdict != "unknown" and not is_kink and max(error, abs(claimed - value)) < 0.1 * moving:
        return "right"
    if is_kink or miss > tolerance + rounding:
        return "unknown"
    return "right" if miss < 0.05 * moving else "flat"  # as close as float32, or a tiny slope, allows


def _example(point: Point, direction: Direction, rng: np.random.Generator) -> str:
    """The numbers for one wrong entry, found by following the worse half of a wrong direction."""
    ((i, v),) = direction.items()
    index = Comparison(rng).worst_entry(point, i, v)
    place = f"entry {[int(k) for k in np.unravel_index(index, v.shape)]}" if v.ndim else "the gradient"
    expected = point.line(element(point, i, index)).central()
    return f"{place} is {point.claimed[i].flat[index] + 0:.6g}, and should be {expected:.6g}"
