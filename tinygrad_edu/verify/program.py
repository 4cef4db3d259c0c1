"""Run hand-written code on copies of its parameters, and turn the verdicts into a report or an error."""

import copy
import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from ..engine.containers import leaves, rebuild
from ..ops import Function
from .locating import biting_epsilon, crash_leads, diagnose
from .nesting import Malformed
from .point import Array, is_float
from .report import GradientError, Inconclusive, Report
from .verdicts import Verdict, judge, nearby


class Program:
    """The user's code as a function of the `chosen` leaves of `tree`. It gets fresh copies on every call.

    `run(tree, args)` returns the loss, and a gradient or None for every leaf. If `args` is None, `run` gets in
    its place the function that makes arrays report to the tape.
    """

    def __init__(self, run: Function, tree: Any, args: Any, names: list[str], chosen: list[bool]) -> None:
        if any(np.iscomplexobj(x) for x in leaves(tree) if isinstance(x, np.ndarray)):
            raise TypeError("complex parameters cannot be checked here; use verify.check_vjp")
        self.run, self.tree, self.args, self.chosen = run, tree, args, chosen
        self.all_names = names
        self.names = [name for name, is_chosen in zip(names, chosen) if is_chosen]
        self.params = [np.array(x, float) for x, is_chosen in zip(leaves(tree), chosen) if is_chosen]
        self.random_state = np.random.get_state()  # noqa: NPY002 (courses draw dropout masks from this)
        self.indices: list[
            str
        ] = []  # integers that get a gradient, though the code cannot take them as floats

    def given(self, reveal: bool) -> list[bool]:
        """For each leaf, whether the code gives its gradient."""
        trial = self._with([c or is_float(x) for c, x in zip(self.chosen, leaves(self.tree))])
        with suppress(Exception):
            return [grad is not None for grad in trial._run(lambda x: x, trial._copies(trial.params))[1]]
        trial.attempt(reveal)  # reports the error
        return trial.chosen

    def including(self, given: list[bool]) -> "Program":
        """This program as a function of these leaves too. Integers become floats, unless that breaks the code."""
        values = leaves(self.tree)
        whole = [
            i
            for i, x in enumerate(values)
            if given[i] and not self.chosen[i] and np.asarray(x).dtype.kind != "f"
        ]
        chosen = [c or (has and i not in whole) for i, (c, has) in enumerate(zip(self.chosen, given))]
        for i in whole:
            with suppress(Exception):
                trial = self._with([c or i == j for j, c in enumerate(chosen)])
                trial.plain(trial.params)
                chosen = trial.chosen
        program = self._with(chosen)
        program.indices = [self.all_names[i] for i in whole if not chosen[i]]
        return program

    def _with(self, chosen: list[bool]) -> "Program":
        return Program(self.run, self.tree, self.args, self.all_names, chosen)

    def _originals(self) -> list[Any]:
        return list(compress(leaves(self.tree), self.chosen))

    def _copies(self, params: Sequence[Array]) -> list[Any]:
        return [x.copy() if x.ndim else x[()] for x in params]

    @np.errstate(all="ignore")
    def _run(self, watch: Callable[[Any], Any], params: list[Any]) -> tuple[Any, list[Any]]:
        # For np.matrix, * is the matrix product, so the class must be kept.
        remaining = (
            np.asmatrix(x) if isinstance(own, np.matrix) else x for x, own in zip(params, self._originals())
        )
        values = [
            next(remaining) if c else watch(copy.deepcopy(x)) for x, c in zip(leaves(self.tree), self.chosen)
        ]
        args = watch if self.args is None else watch(copy.deepcopy(self.args))
        try:
            with redirect_stdout(io.StringIO()):
                return self.run(rebuild(self.tree, values), args)  # type: ignore[no-any-return]
        finally:
            np.random.set_state(self.random_state)  # noqa: NPY002

    def __call__(self, watch: Callable[[Any], Any], params: list[Array]) -> tuple[Any, list[Any]]:
        loss, grads = self._run(watch, params)
        grads = list(compress(grads, self.chosen))
        if lacking := [name for name, grad in zip(self.names, grads) if grad is None]:
            raise Malformed(
                f"The gradient of {', '.join(lacking)} is None. Compute it, or pass whatever needs no gradient "
                "as a further argument."
            )
        return loss, grads

    def hand_back(self) -> None:
        """Run once on the user's own arrays, so that an object that keeps its arguments is left with those."""
        pairs = list(zip(self._originals(), self.params))
        try:
            with suppress(Exception):
                self.plain(self.params)  # in case the code cannot take the user's own types
                self._run(
                    lambda x: x, [own if isinstance(own, np.ndarray | Real) else x.copy() for own, x in pairs]
                )
        finally:
            for own, x in pairs:
                if isinstance(own, np.ndarray) and own.flags.writeable:
                    own[...] = x  # the code may have written to it

    def plain(self, params: Sequence[Array]) -> tuple[Array, list[Array]]:
        """The loss and the gradients, as arrays of our own."""
        loss, grads = self(lambda tree: tree, self._copies(params))
        shaped = [np.reshape(g, x.shape) if np.size(g) == x.size == 1 else g for g, x in zip(grads, params)]
        return np.array(loss).reshape(()), [np.array(grad) for grad in shaped]

    @np.errstate(all="ignore")
    def attempt(self, reveal: bool) -> None:
        """Run the code once, and turn any failure into a `GradientError`."""
        try:
            self.plain(self.params)
        except Malformed as error:
            self.hand_back()
            raise GradientError(str(error), (self.tree,), mistakes=["shape"]) from None
        except Exception as error:
            found = crash_leads(error, self, self.params)
            self.hand_back()
            shapes = ", ".join(f"{name} {x.shape}" for name, x in zip(self.names, self.params))
            message = f"Your code raised {type(error).__name__}: {error}\nShapes: {shapes}.\n\n{found.describe(reveal)}"
            raise GradientError(message, (self.tree,), lines=found.lines) from error

    @np.errstate(all="ignore")
    def check(self, reveal: bool, rng: np.random.Generator) -> Report:
        if not self.params:
            raise Inconclusive(
                "There is nothing to differentiate. Give arrays, or lists and dicts of arrays."
            )
        self.attempt(reveal)
        rounds, note = [], ""
        try:
            # Zero biases and tiny weights hide mistakes, so a more ordinary point nearby is tried as well.
            for params in (nearby(self.plain, self.params, rng), self.params):
                found = judge(self.plain, params, rng)
                if any(verdict.wrong for verdict in found) and (epsilon := biting_epsilon(self, params)):
                    if smaller := self._clear_of_epsilon(params):
                        params, found = smaller, judge(self.plain, smaller, rng)
                    note = f" At your parameters, {epsilon} changes the slope of the loss"
                    note += ", so smaller ones were used." if smaller else ". Try without it."
                if any(verdict.wrong for verdict in found):
                    error = self._error(params, found, reveal)
                    error.args = (f"{error}\n\n{note.strip()}".strip(),)
                    raise error
                rounds.append(found)
        finally:
            self.hand_back()
        return self._report(list(zip(*rounds)), note)

    def _clear_of_epsilon(self, params: list[Array]) -> list[Array] | None:
        """The textbook's ŷ − y ignores the ε in log(ŷ + ε). Halve the parameters until ε no longer matters."""
        for _ in range(10):
            params = [np.asarray(x / 2) for x in params]
            if biting_epsilon(self, params) == "":
                return params
        return None

    def _report(self, verdicts: list[tuple[Verdict, ...]], note: str) -> Report:
        """`verdicts` holds those of each parameter, at every point."""
        right, flat = [], []
        for name, x, some in zip(self.names, self.params, verdicts):
            if not x.size or any(verdict.compared for verdict in some):
                right.append(name)
            elif any(verdict.flat for verdict in some):
                flat.append(name)
            else:
                raise Inconclusive(
                    f"The gradient of {name} could not be compared: the loss is not smooth here, or its slope is "
                    "lost in rounding. Try small random parameters, and float64."
                )
        if flat:
            note += f" Not checked: {', '.join(flat)}, whose slope is zero here, or too small to measure."
        if not right:
            raise Inconclusive(f"{note.strip()} Try parameters at which the units are not dead or saturated.")
        if self.indices:
            note += f" Not checked: {', '.join(self.indices)}, which the code needs as integers."
        summary = f"Passed: the gradients of {', '.join(right)} agree with numerical ones.{note}"
        compared = sum(verdict.compared for some in verdicts for verdict in some)
        skipped = sum(verdict.skipped for some in verdicts for verdict in some)
        return Report(summary, compared, skipped, len(verdicts[0]), unchecked=(*flat, *self.indices))

    def _error(self, params: list[Array], verdicts: list[Verdict], reveal: bool) -> GradientError:
        grads = self.plain(params)[1]
        wrong = [name for name, verdict in zip(self.names, verdicts) if verdict.wrong]
        right = [
            name for name, verdict in zip(self.names, verdicts) if verdict.compared and not verdict.wrong
        ]
        heading = f"Wrong gradient for {', '.join(wrong)}." + f" Right for {', '.join(right)}." * bool(right)
        remaining = iter(params)
        inputs = rebuild(
            self.tree, [next(remaining) if c else x for x, c in zip(leaves(self.tree), self.chosen)]
        )
        inputs = inputs if self.args is None else (inputs, *self.args)
        if not any(grad.any() for grad in grads):
            return GradientError(f"{heading} In your result, every gradient is zero.", inputs)
        found = diagnose(self, params, self.names, [verdict.wrong for verdict in verdicts])
        details = [
            f"  {name}: {verdict.evidence}"
            for name, verdict in zip(self.names, verdicts)
            if verdict.wrong and (reveal or verdict.misshapen)
        ]
        where = "your parameters" if params is self.params else "parameters near yours (they are in .inputs)"
        parts = [
            heading,
            found.describe(reveal),
            *["\n".join([f"At {where}:", *details[:6]])] * bool(details),
        ]
        mistakes = found.mistakes + ["shape"] * any(verdict.misshapen for verdict in verdicts)
        return GradientError("\n\n".join(parts), inputs, mistakes=mistakes, lines=found.lines)
