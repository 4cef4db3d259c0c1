"""What `check_backprop` says: the mistake, the right formulas in the person's layout, and a small example."""

import traceback

import numpy as np

from ..locating import Diagnosis
from ..locating.recording import is_users
from ..report import Report, assignments, indented, literal, name_of
from .layers import Layer
from .losses import Convention
from .mistakes import Mistake
from .trials import Trial

_SLOPES = {
    "identity": "1",
    "relu": "z > 0",
    "sigmoid": "a * (1 - a), where a = sigmoid(z)",
    "tanh": "1 - a**2, where a = tanh(z)",
    "softplus": "sigmoid(z)",
    "leaky_relu": "np.where(z > 0, 1, 0.01)",
    "elu": "np.where(z > 0, 1, np.exp(z))",
    "gelu": "the slope of gelu in its tanh form",
    "silu": "s * (1 + z * (1 - s)), where s = sigmoid(z)",
}
_FIXED_DEPTH = "If your code is written for one number of layers, give it as depth=."


def passed(trials: list[Trial], convention: Convention) -> Report:
    """The report of a pass, which says what the code differentiates."""
    compared = sum(W.size for trial in trials for W in trial.network.Ws)
    low, high = trials[0].depth, trials[-1].depth
    name = "your own loss function" if trials[0].exercise.loss else convention.name
    summary = (
        f"Passed: {compared} derivatives are right, on {len(trials)} networks of "
        f"{low if low == high else f'{low} to {high}'} layer(s). The loss is {name}."
    )
    if any(
        trial.numerical or (trial.objective and trial.objective.last_delta is not None) for trial in trials
    ):
        summary += " It does not match the given task and activation, so it was differentiated numerically."
    return Report(summary, compared, examples=len(trials), convention=name)


def heading(
    trial: Trial,
    convention: Convention,
    number: int,
    mistake: Mistake | None,
    reveal: bool,
    lines_found: str = "",
) -> str:
    """The layer, the mistake, the line and the right formulas."""
    rest = ", and is the nearest to the output that has" * (number < trial.depth)
    lines = [f"Layer {number} of {trial.depth} has a wrong gradient{rest}."]
    lines += (
        _verdict(trial, mistake)
        if reveal
        else [f"Mistake: {mistake.name}."]
        if mistake and mistake.name
        else []
    )
    lines += ["", lines_found] * bool(lines_found)
    if not reveal:
        return "\n".join(lines)
    if trial.numerical:
        return "\n".join([*lines, "", "Your loss does not follow the given activation; check that too."])
    if not mistake and number == trial.depth and not trial.exercise.loss:
        lines.append("\nCheck that your forward pass has the given activation= and task=.")
    notation = "Layers count from 1, a[0] is X, ŷ is the prediction, and there are m examples and k outputs."
    formulas = indented(_formulas(trial, convention, number).splitlines())
    return "\n".join([*lines, "", "The right formulas:", "", formulas, "", notation])


def _verdict(trial: Trial, mistake: Mistake | None) -> list[str]:
    """The mistake, and the setting to change if the code is meant as it is."""
    if mistake is None:
        return []
    exercise, label = trial.exercise, f"Mistake: {mistake.name}. " if mistake.name else ""
    if mistake.name == "penalty_factor" and not exercise.l2 and not exercise.loss:
        return [
            f"{label}Your gradient includes a penalty, but l2 is 0. For l2·Σw², give l2=; for another, loss=."
        ]
    lines = [label + mistake.explanation]
    if mistake.name in ("batch_mean", "penalty_factor") and not exercise.loss:
        lines.append("If your course scales its loss or its penalty in another way, give your own as loss=.")
    if mistake.name == "shape":
        lines.append(exercise.layout.shapes)
    return lines


def _formulas(trial: Trial, convention: Convention, number: int) -> str:
    layout = trial.exercise.layout
    if number < trial.depth:
        delta = f"{layout.delta}    # g′(z) is {_SLOPES[trial.network.activation_of(number)]}"
    elif trial.objective and trial.objective.last_delta is not None:
        delta = "δ[{l}] = ∂loss/∂ŷ * g′(z[{l}])    # g is the output's activation, if it has one"
    elif trial.objective:
        delta = "δ[{l}] = (ŷ - y) * c    # c is the constant factor in your loss, such as 1/m"
    else:
        delta = f"δ[{{l}}] = {convention.last_delta}    # for {convention.name}"
    l2 = trial.objective.l2 if trial.objective else trial.exercise.l2
    factor = "2 * l2" if l2 == trial.exercise.l2 else f"{2 * l2:.4g}"
    penalty = layout.penalty.format(l=number, factor=factor) if l2 else ""
    return "\n".join([delta, *layout.grads]).format(
        l=number, above=number + 1, below=number - 1, penalty=penalty
    )


def wrong_layer(
    trial: Trial,
    convention: Convention,
    number: int,
    mistake: Mistake | None,
    more: list[Mistake],
    diagnosis: Diagnosis,
    other: Trial | None,
    reveal: bool,
) -> str:
    """The message for wrong numbers. `more` are further mistakes, and `other` a network on which the code crashed."""
    notes = [f"Another mistake: {each.name}. {each.explanation * reveal}".strip() for each in more]
    notes += [diagnosis.describe(reveal, causes=mistake is None)] * bool(diagnosis.leads)
    parts = [heading(trial, convention, number, mistake, reveal, "\n\n".join(notes))]
    if reveal:
        parts.append(_example(trial, _differences(trial.layers(convention)[trial.depth - number])))
    if other:
        parts.append(f"On other shapes it crashes. {_crash(other)}")
    return "\n\n".join(parts)


def _differences(layer: Layer) -> list[str]:
    lines = []
    for name, theirs, right, same in zip(
        layer.layout.names, layer.theirs, layer.right, layer.matches(layer.right)
    ):
        if not same:
            shapes = (
                f" has shape {theirs.shape}, and should have {right.shape}"
                if theirs.shape != right.shape
                else ""
            )
            lines += [f"# d{name}s[{layer.number - 1}]{shapes}"]
            lines += [f"#   expected {_rounded(right)}", f"#   actual   {_rounded(theirs)}"]
    return lines


def _rounded(x: np.ndarray) -> str:
    return " ".join(np.array2string(x + 0.0, separator=", ", formatter={"all": "{:.7g}".format}).split())


def crashed(trial: Trial, depth_is_open: bool) -> str:
    """The message for code that raised an error."""
    lines = [_crash(trial), trial.exercise.layout.shapes]
    if trial.exercise.task == "multiclass" and isinstance(trial.crash, IndexError | TypeError):
        lines.append(
            f"Y is one-hot; the class numbers are Y.argmax(axis={trial.exercise.layout.transposed:d})."
        )
    return "\n".join([*lines, *[_FIXED_DEPTH] * depth_is_open, "", _example(trial, [])])


def _crash(trial: Trial) -> str:
    assert trial.crash is not None
    frames = [f for f in traceback.extract_tb(trial.crash.__traceback__) if is_users(f.filename)]
    place = "".join(f"\n  in {f.name}, line {f.lineno}: {f.line}".rstrip(": ") for f in frames[-1:])
    return (
        f"Your code raised {type(trial.crash).__name__}: {trial.crash}{place}\n  with shapes {_shapes(trial)}"
    )


def malformed(trial: Trial, depth_is_open: bool) -> str:
    """The message for a result that is not a gradient for each layer."""
    wanted = "(dWs, dbs), two lists" if len(trial.exercise.layout.names) == 2 else "dWs, a list"
    message = (
        f"Mistake: shape. Your code must return {wanted} with one array for each of the {trial.depth} layer(s), "
        f"first layer first. It returned {literal(trial.result):.200}\n  with shapes {_shapes(trial)}"
    )
    return "\n\n".join([message + f"\n{_FIXED_DEPTH}" * depth_is_open, _example(trial, [])])


def _names(trial: Trial) -> list[str]:
    return [*(f"{name}s" for name in trial.exercise.layout.names), "X", "Y"]


def _shapes(trial: Trial) -> str:
    shapes = [[each.shape for each in x] if isinstance(x, list) else x.shape for x in trial.arguments]
    return ", ".join(f"{name} {shape}" for name, shape in zip(_names(trial), shapes))


def _example(trial: Trial, comments: list[str]) -> str:
    (m, *widths), names = trial.network.sizes, _names(trial)
    results = ", ".join(f"d{name}" for name in names[:-2])
    call = f"{results} = {name_of(trial.exercise.fn, 'backprop')}({', '.join(names)})"
    code = indented([*assignments(names, trial.arguments), call, *comments])
    return f"The smallest failing network is {'-'.join(map(str, widths))}, with {m} example(s):\n\n{code}"
