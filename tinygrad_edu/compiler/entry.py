"""One compiled trace, behind a small generated Python function that checks the guards, hands the program its
arrays, and commits what the traced function wrote. `Entry.source` is that function's text."""

import threading
from typing import Any

import numpy as np

from ..engine.containers import leaves
from ..engine.mode import current
from ..engine.state import is_seen_elsewhere
from ..ops import Array, Function
from .cpu.program import Program
from .cuda.program import DeviceProgram
from .ir.nodes import BAD_VALUE, DONE, OVERLAP
from .ir.slots import Slot
from .ir.trace import Var
from .state.places import Place
from .trace.capture import Capture
from .trace.outgoing import Computed, Existing, Recipe

MISS, PLAIN = object(), object()  # the trace does not hold for this call; this call has to run uncompiled

_TEMPLATE = """\
def call(args, kwargs, run=run):
    if current() is not mode and current() != mode:
        return MISS
    with lock:
        try:
            if not (
                {guards}
            ):
                return MISS
            if {seen_elsewhere}:
                return PLAIN
            arrays = [{arrays}]
        except (AttributeError, LookupError, ValueError):
            return MISS
        if (status := run(arrays)) and (status := refit(arrays, status)):
            return PLAIN if status in {plain_statuses} else MISS
        {statements}
        return {result}
"""


class _Writer:
    """Writes the source of an entry's function, and lists the slots of its program."""

    def __init__(self, capture: Capture, on_device: bool) -> None:
        self.guards, self.on_device = capture.guards, on_device
        self.slots: list[Slot] = []
        self.statements: list[str] = []
        self._variables: dict[Recipe, str] = {}
        self._reusable: dict[Place, int] = {}  # the slots whose arrays may take their places' new values
        self._add_inputs(capture)

        reused = {place: self._reuse(place, recipe) for place, recipe in capture.writes.items()}
        # Every value is made before any is stored, as `a, b = b, a` needs.
        commits = [place.assignment(self._make(recipe)) for place, recipe in capture.writes.items()]
        result = self._make(capture.result)
        self.source = _TEMPLATE.format(
            guards="\n                and ".join(self.guards.conditions),
            seen_elsewhere=" or ".join(f"is_seen_elsewhere({x}, {how!r})" for x, how in capture.edits)
            or False,
            arrays=", ".join(map(self._fetch, self.slots)),
            plain_statuses=(BAD_VALUE, OVERLAP),
            statements="\n        ".join([*self.statements, *commits]),
            result=result,
        )
        self.repeatable = all(_is_repeatable(capture, place, reused[place]) for place in capture.writes)

    def _add_inputs(self, capture: Capture) -> None:
        used = {x for call in capture.calls for x in leaves((call.args, call.kwargs)) if isinstance(x, Var)}
        used |= capture.outgoing_vars
        for given in capture.inputs:
            place = given.place
            if place.source in self.guards.namespace and not (given.var in used or given.mutated):
                continue  # it is always the same array, and its contents do not matter
            self.slots.append(
                Slot(place.name, place.source, given.var, given.mutated, in_tensor=place.in_tensor)
            )
            if given.var.form in ("scalar", "python") and not place.in_tensor:
                self.guards.add(f"type({place.source}) is {self.guards.bind(given.kind)}", place.name)
            elif not (given.aliases or given.mutated or place in capture.passed_on):
                self._reusable[place] = len(self.slots) - 1

    def _reuse(self, place: Place, recipe: Recipe) -> bool:
        """Have the program put the new value of `place` into the old array, if it can. That saves allocating."""
        if not isinstance(recipe, Computed) or recipe in self._variables:
            return False
        var, i = recipe.var, self._reusable.get(place)
        if i is None and place.in_tensor and place.key == "grad_value":
            i = len(self.slots)
            self.slots.append(Slot(place.name, place.source, None, var))
        if i is None or not (place.in_tensor or var.form == "array"):
            return False
        if (self.slots[i].var.shape, self.slots[i].var.dtype) != (var.shape, var.dtype):
            return False
        self.slots[i].result, self.slots[i].replaced = var, True
        self._variables[recipe] = f"arrays[{i}]"
        return True

    def _make(self, recipe: Recipe) -> str:
        """The expression for something that leaves the function."""
        if recipe in self._variables:
            return self._variables[recipe]
        if isinstance(recipe, Computed):
            self.slots.append(Slot("a result", None, result=recipe.var))
            expression = f"arrays[{len(self.slots) - 1}]"
            if not (self.on_device or recipe.in_tensor):
                expression += {"scalar": "[()]", "python": ".item()"}.get(recipe.var.form, "")
            self._variables[recipe] = expression
            return expression
        if isinstance(recipe, Existing):
            expression = recipe.source
        else:
            expression = f"{self.guards.bind(recipe.function)}({', '.join(map(self._make, recipe.parts))})"
        if not expression.isidentifier():
            variable = f"r{len(self.statements)}"
            self.statements.append(f"{variable} = {expression}")
            expression = variable
        self._variables[recipe] = expression
        return expression

    def _fetch(self, slot: Slot) -> str:
        """The expression for the array that a call hands to the program."""
        var = slot.var
        if slot.source is None:
            dtype = self.guards.bind(np.dtype(var.dtype.str))
            return "None" if self.on_device else f"empty({var.shape}, {dtype})"
        if self.on_device or not slot.given or var.form == "generator":
            return slot.source
        if slot.in_tensor:  # with no axes, it may hold one of NumPy's scalars
            return slot.source if var.shape else f"asarray({slot.source})"
        as_it_is = var.form == "array" or (var.form == "python" and var.dtype == float)
        return slot.source if as_it_is else f"asarray({slot.source})"


def _is_repeatable(capture: Capture, place: Place, reused: bool) -> bool:
    """Whether a native loop can do without this commit: it stores nothing new, and leaves the guards true."""
    had_gradient = capture.gradients_found.get(place)  # None if the function did not look
    if isinstance(capture.writes[place], Computed):
        return reused and had_gradient is not False
    return place.in_tensor and not had_gradient  # it clears a gradient


class Entry:
    """`call(args, kwargs)` gives the function's result, or MISS, or PLAIN."""

    def __init__(self, capture: Capture, lock: threading.Lock) -> None:
        made = [var for call in capture.calls for var in call.results]
        on_device = any(var.on_device for var in (*made, *(given.var for given in capture.inputs)))
        writer = _Writer(capture, on_device)
        self.source, self.slots = writer.source, writer.slots
        self.program: Any = (DeviceProgram if on_device else Program)(self.slots, capture.calls)
        self._conditions = {"current() == mode": "no_grad", **capture.guards.conditions}
        self._globals: dict[str, Any] = capture.guards.namespace | {
            "run": self.program.run, "refit": self.program.refit, "MISS": MISS, "PLAIN": PLAIN, "lock": lock,
            "current": current, "mode": current(), "empty": np.empty, "asarray": np.asarray,
            "is_seen_elsewhere": is_seen_elsewhere,
        }  # fmt: skip
        exec(compile(self.source, "<te.jit>", "exec"), self._globals)
        self.call: Function = self._globals.pop("call")
        one_result = capture.returns_one_array and sum(slot.source is None for slot in self.slots) == 1
        self._can_repeat = one_result and writer.repeatable and self.program.can_repeat

    def changes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
        """The names of whatever keeps this trace from holding for a call."""
        scope, conditions = self._globals | {"args": args, "kwargs": kwargs}, dict(self._conditions)
        for slot in self.slots:
            if slot.given and slot.var.form == "array":
                kind = f"({slot.source}.shape, {slot.source}.dtype) == {slot.var.shape, slot.var.dtype.name}"
                conditions[kind] = f"the shape or dtype of {slot.name}"
        return list(dict.fromkeys(name for condition, name in conditions.items() if _fails(condition, scope)))

    def repeat(self, stacks: list[Array], like: Array) -> Array | None:
        """Run on the rows of `stacks` in one native loop, until one fails. Each result has to be like `like`."""
        if not (self._can_repeat and all(type(stack) is np.ndarray and stack.ndim > 1 for stack in stacks)):
            return None
        rows = {f"args[{i}]": stack for i, stack in enumerate(stacks)}
        out = np.empty((len(stacks[0]), *np.shape(like)), np.result_type(like))
        moving = [out if slot.source is None else rows.get(slot.source) for slot in self.slots]
        last = self.slots[-1].var
        alike = (last.shape, last.dtype) == (out.shape[1:], out.dtype)
        if not (alike and sum(x is not None for x in moving) == len(stacks) + 1):
            return None
        done = 0

        def run(arrays: list[Any]) -> int:
            nonlocal done
            written = [array for slot, array in zip(self.slots, arrays) if slot.mutated]
            if not any(np.may_share_memory(array, stack) for array in written for stack in stacks):
                arrays[-1] = out[0, ...]
                if self.program.run(arrays) == DONE:
                    strides = [0 if stack is None else stack.strides[0] for stack in moving]
                    done = 1 + self.program.repeat(strides, len(out) - 1)
            return DONE if done else OVERLAP

        self.call(tuple(stack[0] for stack in stacks), {}, run)
        return out[:done] if done else None


def _fails(condition: str, scope: dict[str, Any]) -> bool:
    try:
        return not eval(condition, scope)
    except Exception:  # it lies inside something that has changed, and that is named already
        return False
