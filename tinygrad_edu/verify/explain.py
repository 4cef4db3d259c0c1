"""Put a fault into words: where it is, the numbers, the likely cause, and an example to paste."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .causes import likely_cause
from .compare import Fault, Finding
from .point import BadGradients
from .report import MAX_PRINTED, indented, literal


def describe(fault: Fault, title: str, example: Sequence[str]) -> str:
    """The message of a `GradientError`."""
    point, evidence = fault.point, fault.evidence
    shown = (
        evidence.direction
        if isinstance(evidence, Finding) and len(point.inputs) > 6
        else range(len(point.inputs))
    )
    shapes = ", ".join(f"{point.subject.name(i)} {getattr(point.inputs[i], 'shape', '')}" for i in shown)
    if isinstance(evidence, Finding):
        lines = [f"Wrong {title} {_place(fault, evidence)}.", *_numbers(evidence)]
    elif isinstance(evidence, BadGradients):
        lines = [str(evidence)]
    else:
        lines = [f"Computing the {title} raised {type(evidence).__name__}: {evidence}"]
    lines.append(f"Shapes: {shapes}; output {', '.join(map(str, point.shapes))}.")
    if cause := likely_cause(fault):
        lines.append(f"Likely cause: {cause}")
    if example:
        return "\n".join([*lines, "", "To reproduce:", "", indented(example)])
    return "\n".join([*lines, "The inputs are in this error's .inputs."])


def entry(finding: Finding) -> tuple[int, tuple[int, ...]] | None:
    """The position of the input and the index in it, if a finding is about one entry."""
    moving = [(i, index) for i, v in finding.direction.items() for index in np.argwhere(v)[:2].tolist()]
    if len(moving) != 1 or finding.direction[moving[0][0]].sum() != 1:
        return None
    return moving[0][0], tuple(moving[0][1])


def subscript(index: tuple[int, ...]) -> str:
    """An index as it is written after a name; nothing for a scalar."""
    return str(list(index)) if index else ""


def assignments(names: Sequence[str], values: Sequence[Any]) -> list[str]:
    """Lines that rebuild the values, or none if they are too large to read."""
    if sum(x.size for x in values if isinstance(x, np.ndarray)) > MAX_PRINTED:
        return []
    return [f"{name} = {literal(value)}" for name, value in zip(names, values)]


def _place(fault: Fault, finding: Finding) -> str:
    name = fault.point.subject.name
    if found := entry(finding):
        i, index = found
        return f"for input {i}, {name(i)}{subscript(index)} = {fault.point.inputs[i][index]:.10g}"
    inputs = " and ".join(f"input {i}, {name(i)}" for i in finding.direction)
    return f"for {inputs}, " + (
        "when equal entries move together" if fault.tied else "along a random direction"
    )


def _numbers(finding: Finding) -> list[str]:
    expected, error, _ = finding.numerical
    return [
        f"  expected {expected if abs(expected) > error else 0:.8g}  (numerically, ± {error:.0e})",
        f"  actual   {finding.claimed:.8g}",
    ]
