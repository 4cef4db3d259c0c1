"""Record a run, rank its lines, and try to repair them: one mistake after another."""

import re
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine.containers import map_leaves
from ..point import Array
from ..report import indented
from .leftovers import unwatch
from .recording import Recorder, is_users, source
from .repairs import BUDGET, Workshop
from .suspects import Suspects
from .tape import MAX_STEPS, Place, Step, TooLong
from .truth import RTOL, Truth

MAX_LINES = 3  # suspects that are reported, unless more mistakes than this are confirmed

# Given a function that makes copies of arrays report to the tape, this runs the user's code on such copies.
# It returns the loss, and the gradient that the code found for each parameter.
Run = Callable[[Callable[[Any], Any], list[Array]], tuple[Any, Sequence[Any]]]


class Lead(NamedTuple):
    """A line under suspicion. It has a `mistake` if a change to it was seen to make wrong results right."""

    place: Place
    mistake: str | None = None
    cause: str = ""
    last_right: str = ""


class Diagnosis(NamedTuple):
    """The lines under suspicion, the likeliest first, or the reason why there are none."""

    leads: list[Lead]
    obstacle: str = ""

    @property
    def lines(self) -> list[int]:
        return [lead.place.line for lead in self.leads]

    @property
    def mistakes(self) -> list[str]:
        return list(dict.fromkeys(lead.mistake for lead in self.leads if lead.mistake))

    def describe(self, reveal: bool = True, causes: bool = True) -> str:
        """Quote the lines. Without `reveal`, say only what kind of mistake each has."""
        if not self.leads:
            return f"No line can be named: {self.obstacle}."
        parts, shown = [], max(1, sum(bool(lead.mistake) for lead in self.leads))
        for i, lead in enumerate(self.leads[:shown]):
            opening = "There is another mistake, on" if i else "Look at"
            parts += [f"{opening} line {lead.place.line}{_file(lead.place)}:", indented([source(lead.place)])]
            notes = [lead.last_right]
            if lead.mistake and causes:
                notes.append(f"Likely cause: {lead.cause}" if reveal else f"Kind of mistake: {lead.mistake}.")
            parts.append("\n".join(filter(None, notes)))
        if others := self.leads[shown:]:
            quoted = [f"line {lead.place.line}: {source(lead.place)}".rstrip(": ") for lead in others]
            parts += ["If that is as you meant it, look at:", indented(quoted)]
        return "\n\n".join(part for part in parts if part.strip())


def _file(place: Place) -> str:
    """A notebook keeps each cell in a file with a made-up name, which would mean nothing to its user."""
    name = re.split(r"[\\/]", place.file)[-1]
    return " of its cell" if "ipykernel" in place.file or "ipython-input" in name else f" of {name}"


def recorded(
    run: Run, params: list[Array], recorder: Recorder | None = None
) -> tuple[Recorder, list[Step], list[Step]]:
    """Record one run. This gives the steps of the parameters, and those of the loss and the gradients."""
    recorder = recorder or Recorder()
    inputs = [recorder.watch(x) for x in params]
    wanted = [recorder.tape.read(x) for x in inputs]
    try:
        with recorder.running():
            loss, grads = run(lambda tree: _watching(recorder, tree), inputs)
        return recorder, wanted, [recorder.step_of(x) for x in (loss, *grads)]
    finally:
        unwatch(recorder.reached.values())


def diagnose(run: Run, params: list[Array], names: Sequence[str], is_wrong: Sequence[bool]) -> Diagnosis:
    """Find the lines behind the gradients that numerical derivatives have shown to be wrong."""
    try:
        recorder, wanted, (loss, *results) = recorded(run, params)
        for step, name in zip(wanted, names):
            step.name = step.name or name
        truth = Truth(recorder.tape.steps, loss, wanted)
        goals = [(x, truth.grads.get(p, np.zeros(p.value.shape))) for x, p in zip(results, wanted)]
        cause = _wrong_order(goals, names, is_wrong)  # first, since repairs change the values
        leads = _leads(truth, goals, is_wrong) if _is_whole(run, params, [g for _, g in goals]) else []
        if leads and recorder.last_return and cause:
            others = [Lead(x.place) for x in leads if x.place != recorder.last_return]
            leads = [Lead(recorder.last_return, "wrong_value", cause), *others][:MAX_LINES]
    except TooLong:
        return Diagnosis(
            [], f"the run is over {MAX_STEPS:,} NumPy calls or 160 MB. Try a smaller network and batch"
        )
    except Exception as error:
        return Diagnosis([], f"the code could not be followed ({type(error).__name__}: {error})")
    return Diagnosis(leads, "some of the code works outside NumPy's arrays, where it cannot be followed")


def _wrong_order(goals: list[tuple[Step, Array]], names: Sequence[str], is_wrong: Sequence[bool]) -> str:
    """The cause, if the wrong results are right gradients in one another's places."""
    wrong, owners = [i for i, x in enumerate(is_wrong) if x], []
    for value in (goals[i][0].value for i in wrong):
        owners += [
            j for j in wrong if value.shape == goals[j][1].shape and np.allclose(value, goals[j][1], RTOL, 0)
        ]
    if len(wrong) < 2 or sorted(owners) != wrong or owners == wrong:
        return ""
    return f"the gradients are in the wrong order. That of {names[owners[0]]} is in the place of {names[wrong[0]]}'s."


def _is_whole(run: Run, params: list[Array], grads: list[Array]) -> bool:
    """Whether the tape holds the whole forward pass: its gradients must give the numerical slope of the loss."""
    rng = np.random.default_rng(0)
    direction = [rng.normal(size=x.shape) for x in params]
    claimed, length = sum(map(np.vdot, grads, direction)), np.linalg.norm(np.concatenate(grads, axis=None))
    for h in (1e-6, 1e-3):  # the second is for float32
        up, down = (run(lambda x: x, [x + s * v for x, v in zip(params, direction)])[0] for s in (h, -h))
        if abs(np.sum(up - down) / (2 * h) - claimed) < 0.003 * length:
            return True
    return False


def _watching(recorder: Recorder, tree: Any) -> Any:
    with recorder.paused():
        return map_leaves(recorder.watch, tree)


def _leads(truth: Truth, goals: list[tuple[Step, Array]], is_wrong: Sequence[bool]) -> list[Lead]:
    def examine(wrong: set[int], budget: int) -> Workshop:
        groups = (
            [step for i, (step, _) in enumerate(goals) if (i in wrong) == side] for side in (True, False)
        )
        return Workshop(Suspects(truth, *groups), goals, budget)

    workshop = examine({i for i, wrong in enumerate(is_wrong) if wrong}, BUDGET)
    leads: list[Lead] = []
    while workshop.wrong and (repair := workshop.best()):
        leads.append(Lead(repair.place, repair.mistake, repair.cause, _last_right(workshop, repair.place)))
        values = workshop.replay(repair.steps, repair.change)
        if not (wrong := workshop.wrong_in(values)):
            break
        for step in repair.steps:  # keep the repair, and look for the next mistake
            step.function, step.options = _constant(values[step]), {}
        for step, value in values.items():
            step.value = value
        workshop = examine(wrong, workshop.budget)
    named = {lead.place for lead in leads}
    others = [place for place in dict.fromkeys([*workshop.rivals[:2], *workshop.lines]) if place not in named]
    return leads + [
        Lead(x, last_right=_last_right(workshop, x)) for x in others[: max(0, MAX_LINES - len(leads))]
    ]


def _constant(value: Array) -> Callable[..., Array]:
    return lambda *args: value


def _last_right(workshop: Workshop, place: Place) -> str:
    """The latest variable before a line that holds a true gradient, in the user's own names."""
    suspects, step = workshop.suspects, workshop.lines[place]
    statement = step.statement
    while step := suspects.last_right.get(step):  # type: ignore[assignment]
        match = suspects.matched[step]
        of = match.step.name
        if step.name and of and step.statement != statement and step.name != of:
            what = "the gradient" if match.is_whole else "one part of the gradient"
            scaled = ", up to a constant factor" * (abs(match.factor - 1) > 1e-3)
            where = f" (line {step.places[0].line})" if step.places else ""
            return f"The last value that is right is {step.name}{where}: it is {what} of {of}{scaled}."
    return ""


def crash_leads(error: BaseException, run: Run, params: list[Array]) -> Diagnosis:
    """The line that raised an error, and the lines that made its operands: one may have the wrong shape."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [Place(f.filename, f.lineno or 0) for f in reversed(frames) if is_users(f.filename)]
    recorder = Recorder()
    try:
        recorded(run, params, recorder)
    except (Exception, TooLong):
        pending = list(recorder.operands)
        makers: list[Place] = []
        for _ in range(50):
            if pending:
                pending.remove(step := max(pending, key=lambda x: x.order))
                makers += step.places[:1]
                pending += step.parents
        places[1:1] = [place for place in dict.fromkeys(makers) if place not in places[:1]][:2]
    return Diagnosis(
        [Lead(place) for place in dict.fromkeys(places)][:MAX_LINES], "none of your own was running"
    )
