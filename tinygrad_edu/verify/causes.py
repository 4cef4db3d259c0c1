"""Suggest why a gradient is wrong, by small experiments on the failing example."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from .compare import MAX_ELEMENTS, Comparison, Fault, Finding, element
from .point import Array, BadGradients, Point, is_float, largest
from .strategies import upstream

SAMPLE = 24  # entries of the wrong gradient that an experiment looks at


def likely_cause(fault: Fault) -> str | None:
    """One sentence, if the numbers show a known pattern."""
    point, evidence = fault.point, fault.evidence
    if isinstance(evidence, BadGradients) and evidence.position is not None:
        return _shape_cause(point.inputs[evidence.position].shape, evidence.shape)
    if not isinstance(evidence, Finding):
        return None
    if fault.tied:
        return "tied entries are miscounted. Their gradients must add up to that of one untied entry."
    if point.out_of_range and not np.isfinite(evidence.claimed):
        return "a step overflows, or divides by zero. Rearrange the formula so that it stays in range."
    if fault.isolated:
        return (
            "the formula breaks down at exactly this point (0/0, or a special case), and is right around it."
        )
    if not np.isfinite(evidence.claimed):
        return "0 · inf or 0/0 in the backward pass, although the function is smooth here."
    experiment = _Experiment(point, evidence)
    for test in (_swallowed, _upstream, _broadcasting, _transpose, _repeats, _diagonal, _region, _factor):
        with suppress(Exception):  # the function may refuse the altered inputs
            if cause := test(experiment):
                return cause
    return None


def _shape_cause(expected: tuple[int, ...], actual: tuple[int, ...]) -> str | None:
    with suppress(ValueError):
        if np.broadcast_shapes(expected, actual) == actual:
            return "broadcasting was not undone. Sum over the axes that were added, or stretched from 1."
    if len(actual) > 1 and actual == (*expected[:-2], *expected[:-3:-1]):
        return "a missing or extra transpose."
    if np.prod(actual) == np.prod(expected):
        return "an axis of length 1 was lost or added. Use keepdims=True, or reshape to the input's shape."
    return None


class _Experiment:
    """The true gradient of the wrong input, on a sample of its entries, at the failing point and at others."""

    def __init__(self, point: Point, finding: Finding) -> None:
        self.point = point
        ((self.i, direction),) = finding.direction.items()
        self.x: Array = point.inputs[self.i]
        self.rng = np.random.default_rng(0)
        count = SAMPLE if sum(point.inputs[i].size for i in point.floats) <= MAX_ELEMENTS else 2
        self.sample = np.union1d(np.flatnonzero(direction)[:1], self.rng.permutation(self.x.size)[:count])
        self.findings = self.findings_at(point)

    def findings_at(self, point: Point) -> list[Finding]:
        sample = self.sample[self.sample < point.inputs[self.i].size]
        return [Comparison(self.rng).judge(point, element(point, self.i, index)) for index in sample]

    def is_right_at(self, replaced: dict[int, Array]) -> bool:
        inputs = tuple(np.array(replaced[i]) if i in replaced else x for i, x in enumerate(self.point.inputs))
        findings = self.findings_at(self.point.at(inputs))
        sharp = any(finding.numerical.error == 0 for finding in findings)  # not merely 0 against 0
        return sharp and all(finding.verdict != "wrong" for finding in findings)

    def is_fixed_by(self, grad: Array) -> bool:
        expected, actual = _pairs(self.findings)
        known = np.isfinite(expected)
        before, after = largest((actual - expected)[known]), np.abs(grad.flat[self.sample] - expected)[known]
        return bool(after.max() < 1e-2 * before)


def _pairs(findings: list[Finding]) -> tuple[Array, Array]:
    """The expected and the actual slopes. An expected one is NaN where it is not known."""
    expected = [np.nan if f.verdict == "unknown" or f.numerical.kink else f.numerical.value for f in findings]
    return np.array(expected), np.array([finding.claimed for finding in findings])


def _swallowed(e: _Experiment) -> str | None:
    point, (expected, actual) = e.point, _pairs(e.findings)
    peak = point.subject.peak(point.inputs) * largest(point.weights)
    if largest(expected - actual) > 4 * point.eps * peak or not peak:
        return None
    return (
        f"rounding swallowed the gradient. The backward pass adds it to terms as large as {peak:.1g}, which then "
        "cancel. No rule need be wrong: rearrange the function, or keep to smaller inputs with domain=."
    )


def _upstream(e: _Experiment) -> str | None:
    claimed = e.point.claimed[e.i]
    tripled = e.point.at(e.point.inputs, 3 * e.point.weights).claimed[e.i]
    if claimed.any() and np.array_equal(tripled, claimed):
        return "the upstream gradient g is ignored. The chain rule multiplies the local slope by g."
    if largest(tripled - 3 * claimed) > 1e-3 * largest(tripled):
        return "the result is not proportional to the upstream gradient g, as the chain rule requires."
    return None


def _broadcasting(e: _Experiment) -> str | None:
    shape = e.point.shapes[0]
    if e.x.shape != shape and len(e.point.floats) > 1 and e.is_right_at({e.i: np.broadcast_to(e.x, shape)}):
        return "broadcasting was not undone. An entry that was used several times needs the sum of their gradients."
    return None


def _transpose(e: _Experiment) -> str | None:
    return next((cause for cause, grad in _transposed(e) if e.is_fixed_by(grad)), None)


def _transposed(e: _Experiment) -> Iterator[tuple[str, Array]]:
    """What the backward pass gives if its result, or one of its square arguments, is transposed."""

    def square(x: object) -> bool:
        return isinstance(x, np.ndarray) and is_float(x) and x.ndim > 1 and x.shape[-1] == x.shape[-2]

    if square(e.x):
        yield "a missing or extra transpose of the result.", e.point.claimed[e.i].mT
    arguments = [e.point.g, *e.point.inputs]
    for k, argument in enumerate(arguments):
        if square(argument):
            g, *inputs = (x.mT if j == k else x for j, x in enumerate(arguments))
            name = e.point.subject.name(k - 1) if k else "g"
            yield f"a missing or extra transpose of {name}.", e.point.backward(g, tuple(inputs))[e.i]


def _repeats(e: _Experiment) -> str | None:
    """An entry that several outputs copy has got the gradient of just one of them."""
    (expected, actual), point = _pairs(e.findings), e.point
    for index, right, claimed in zip(e.sample, expected, actual):
        if abs(right - claimed) > 1e-3 * abs(right):
            moved = point.at(point.shifted(element(point, e.i, index), 1.0)).out - point.out
            copies = point.weights[np.isclose(moved, 1)]
            if len(copies) > 1 and np.isclose(copies.sum(), right) and np.isclose(copies, claimed).any():
                return "a repeated index overwrites instead of adding. Use np.add.at(grad, index, g)."
    return None


def _diagonal(e: _Experiment) -> str | None:
    """Each entry has got the gradient of its own output alone, as if softmax worked entry by entry."""
    point, actual = e.point, _pairs(e.findings)[1]
    if point.shapes != [e.x.shape] or e.x.size == 1 or not actual.any():
        return None
    for index, claimed in zip(e.sample, actual):
        direction = element(point, e.i, index)
        own = point.at(point.inputs, point.weights * direction[e.i].ravel()).line(direction).central()
        if not abs(own - claimed) <= 1e-7 * largest(actual):
            return None
    if np.isclose(*_pairs(e.findings), rtol=1e-3, atol=0).all():
        return None
    return "each entry moves several outputs, but only its own is counted. Add the paths through the others."


def _region(e: _Experiment) -> str | None:
    name = e.point.subject.name(e.i)
    if (e.x < 0).any() and e.is_right_at({e.i: np.abs(e.x)}):
        cause = f"negative inputs are mishandled: the gradient is right at abs({name})."
    elif largest(e.x) > 1 and e.is_right_at({e.i: e.x / largest(e.x) / 2}):
        cause = f"large inputs are mishandled: the gradient is right when {name} is scaled into ±1."
    else:
        return None
    return f"{cause} Here it looks like {factor}" if (factor := _factor(e)) else cause


def _factor(e: _Experiment) -> str | None:
    # One entry is always off by some factor, so a second point has to show the same one.
    stretch = {i: e.point.inputs[i] * e.rng.uniform(0, 1, e.point.inputs[i].shape) for i in e.point.floats}
    second = e.point.at(e.point.shifted(stretch, 0.1), upstream(3, e.point.out.size))
    expected, actual = _pairs(e.findings + e.findings_at(second))
    known = np.abs(expected) > 1e-6 * largest(expected)
    ratios = actual[known] / expected[known]
    if len(ratios) < 2 or np.ptp(ratios) > 0.01 * min(abs(ratios[0] - 1), abs(ratios[0]) or 1):
        return None
    ratio = float(np.median(ratios))
    if ratio == 0:
        return "no gradient arrives at all: a term is missing, or the input was detached."
    if abs(ratio + 1) < 1e-5:
        return "a flipped sign."
    return f"a constant factor: the gradient is {ratio:.6g} times what it should be."
