"""Put a fault into words: where it is, the numbers, the likely cause, and an example to paste."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..engine.custom import NoHigherDerivative
from ..ops import Function
from .causes import likely_cause
from .compare import Fault, Finding
from .nesting import Flattened
from .parts import InParts
from .point import CACHE_HINT, BadGradients, Inputs, Subject
from .report import GradientError, Inconclusive, assignments, indented, name_of
from .subjects import required_names


def title_of(order: int) -> str:
    """What messages call a derivative."""
    return "gradient" if order == 1 else f"derivative of order {order}"


def with_upstream_names(subject: Subject, inputs: Inputs) -> Subject:
    """A higher derivative has upstream gradients as inputs, after the function's own."""
    return replace(subject, names=[*map(subject.name, range(len(inputs))), *["the upstream gradient g"] * 9])


def engine_error(fault: Fault, f: Function, order: int, parts: InParts, printable: bool = True) -> Exception:
    """The error for a fault in the engine's derivative of `f`, with a call to `gradcheck` as its example."""
    point = fault.point
    inputs = point.inputs[: len(point.inputs) + 1 - order]
    point.subject = with_upstream_names(point.subject, inputs)
    if isinstance(fault.evidence, NoHigherDerivative):
        return Inconclusive(f"No {title_of(order)} could be compared: {fault.evidence}")
    names = [
        name.removesuffix(".real")
        for name in point.subject.names[: len(inputs)]
        if not name.endswith(".imag")
    ]
    inputs = parts.joined(inputs)
    given, option = ([point.g], "upstream=g") if order == 1 else ([], f"order={order}")
    example = assignments([*names, "g"], [*inputs, *given]) if printable else []
    call = f"verify.gradcheck({name_of(f, 'f')}, {', '.join(names)}, {option})"
    return _error(fault, title_of(order), example and [*example, call], inputs)


def numpy_error(fault: Fault, backward: Function, any_shapes: bool, flat: Flattened) -> Exception:
    """The error for a fault in plain NumPy code, with a call to `backward` as its example."""
    point, evidence = fault.point, fault.evidence
    names = [point.subject.name(i) for i in range(len(point.inputs))]
    if point.several and (not isinstance(evidence, Finding) or "cache" in required_names(backward)):
        problem = (
            "Wrong gradient." if isinstance(evidence, Finding) else f"The backward pass failed: {evidence}"
        )
        call = f"backward(g, {', '.join(names)})"
        error = GradientError(
            f"{CACHE_HINT}\nHere it returns {len(point.shapes)} outputs, so check_vjp calls {call} with a tuple as g."
            f"\n{problem}",
            point.inputs,
        )
        error.__cause__ = evidence if isinstance(evidence, Exception) else None
        return error
    if flat.nested:
        return _error(fault, "gradient", [], flat.joined(point.inputs))
    example = assignments([*names, "g"], [*point.inputs, point.g])
    call = f"{name_of(backward, 'backward')}(g, {', '.join(names)})"
    if isinstance(evidence, Finding) and (found := _entry(evidence)):
        (i, index), (expected, margin, _) = found, evidence.numerical
        call += f"[{point.floats.index(i)}]" if len(point.floats) > 1 else ""
        tolerance = abs(evidence.claimed - expected) / 10 if np.isfinite(evidence.claimed) else margin
        expected = expected if abs(expected) > margin else 0
        call = f"assert abs({call}{_subscript(index)} - {expected:.10g}) <= {tolerance:.0e}".replace(
            " - -", " + "
        )
    hints = list(_calling_hints(fault, names, required_names(backward), any_shapes))
    return _error(fault, "gradient", example and [*example, call], point.inputs, hints)


def _calling_hints(fault: Fault, names: list[str], takes: list[str], any_shapes: bool) -> Iterator[str]:
    """Ways in which right code may have been handed to `check_vjp` wrongly."""
    evidence = fault.evidence
    crashed = not isinstance(evidence, Finding | BadGradients)
    if takes[:1] == names[:1] or (crashed and takes and len(takes) != 1 + len(names)):
        yield f"The call is backward(g, {', '.join(names)}): the gradient at the output comes first."
    elif any_shapes and (crashed or (isinstance(evidence, BadGradients) and evidence.position is not None)):
        yield 'If your code is meant for certain shapes only, give a signature, such as "(m,k),(k,n)".'


def _error(
    fault: Fault, title: str, example: list[str], inputs: Inputs, hints: Sequence[str] = ()
) -> GradientError:
    error = GradientError(_describe(fault, title, example, hints), inputs)
    error.__cause__ = fault.evidence if isinstance(fault.evidence, Exception) else None
    return error


def _describe(fault: Fault, title: str, example: Sequence[str], hints: Sequence[str]) -> str:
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
    lines += hints
    if example:
        return "\n".join([*lines, "", "To reproduce:", "", indented(example)])
    return "\n".join([*lines, "The inputs are in this error's .inputs."])


def _entry(finding: Finding) -> tuple[int, tuple[int, ...]] | None:
    """The position of the input and the index in it, if a finding is about one entry."""
    moving = [(i, index) for i, v in finding.direction.items() for index in np.argwhere(v)[:2].tolist()]
    if len(moving) != 1 or finding.direction[moving[0][0]].sum() != 1:
        return None
    return moving[0][0], tuple(moving[0][1])


def _subscript(index: tuple[int, ...]) -> str:
    """An index as it is written after a name; nothing for a scalar."""
    return str(list(index)) if index else ""


def _place(fault: Fault, finding: Finding) -> str:
    name = fault.point.subject.name
    if found := _entry(finding):
        i, index = found
        return f"for input {i}, {name(i)}{_subscript(index)} = {fault.point.inputs[i][index]:.10g}"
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
