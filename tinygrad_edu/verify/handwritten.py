"""Check a hand-written backward pass on the user's own parameters and data, and point at the wrong line."""

import copy
import inspect
import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ..engine.containers import leaves, rebuild
from ..ops import Function
from .locating import crash_leads, diagnose
from .nesting import ABSENT, Malformed, aligned, by_input, is_numeric, returned
from .point import Array, is_float
from .report import GradientError, Inconclusive, Report
from .subjects import named_leaves
from .verdicts import Verdict, judge, nearby


def check_gradients(fn: Function, params: Any, *args: Any, reveal: bool = True, rng: Any = 0) -> Report:
    """Check `loss, grads = fn(params, *args)`, for any network in NumPy. A `GradientError` points at the wrong line.

    `params` is an array, or lists, tuples and dicts of them. `grads` is nested alike, and a key may be "W1" or
    "dW1". With `reveal=False` the message gives the line and the kind of mistake, but no cure and no numbers.
    """

    def run(params: Any, args: Any) -> tuple[Any, list[Any]]:
        result = fn(params, *args)
        if not (isinstance(result, tuple | list) and len(result) == 2 and _is_number(result[0])):
            raise Malformed(
                f"Your function must return (loss, grads), with one number as the loss. {returned(result)}"
            )
        return result[0], list(aligned(params, result[1], "grads"))

    names = [name for name, _ in named_leaves("params", params)]
    if isinstance(params, dict):
        names = [name for key, branch in params.items() for name, _ in named_leaves(str(key), branch)]
    chosen = [isinstance(x, float) or (hasattr(x, "__array__") and is_numeric(x)) for x in leaves(params)]
    if any(type(x) is int for x in leaves(params)):  # b = 0 is a parameter if the code gives its gradient
        with (
            suppress(Exception),
            redirect_stdout(io.StringIO()),
        ):  # an error is reported when it happens again
            grads = run(*copy.deepcopy((params, args)))[1]
            chosen = [
                c or (type(x) is int and g is not ABSENT) for c, x, g in zip(chosen, leaves(params), grads)
            ]
    return Program(run, params, args, names, chosen).check(reveal, np.random.default_rng(rng))


def check_layer(
    forward: Function, backward: Function, *inputs: Any, reveal: bool = True, rng: Any = 0
) -> Report:
    """Check `out, cache = forward(*inputs)` against `backward(dout, cache)`, as `check_gradients` does.

    `backward` returns the gradients of the float arrays among the inputs: in their order, or in a dict with keys
    such as "dx". Inputs at the end that get none, such as targets, are not checked.
    """
    rng, titles = np.random.default_rng(rng), _argument_names(forward, len(inputs))
    seed = rng.integers(2**32)
    claimed: list[int] = []  # the positions of the inputs that get a gradient

    def run(inputs: Any, watch: Any) -> tuple[Any, list[Any]]:
        result, draw = forward(*inputs), np.random.default_rng(seed)
        # A layer object returns its output alone, and keeps its own cache.
        *outs, cache = result if isinstance(result, tuple) and len(result) > 1 else (result, _NO_CACHE)
        if not leaves(outs) or not all(map(is_numeric, leaves(outs))):
            raise Malformed(f"forward must return (out, cache), with an array as out. {returned(result)}")
        douts = watch(rebuild(outs, [np.array(draw.normal(size=np.shape(x))) for x in leaves(outs)]))
        loss = sum(np.sum(out * dout) for out, dout in zip(leaves(outs), leaves(douts)))
        grads = by_input(backward(*douts, *[cache] * (cache is not _NO_CACHE)), inputs, titles)
        claimed[:] = grads
        found = [
            aligned(x, grads[i], f"d{titles[i]}") if i in grads else leaves(x) for i, x in enumerate(inputs)
        ]
        return loss, [grad for some in found for grad in some]

    inputs = tuple(_as_data(x) for x in inputs)
    if not any(map(is_float, leaves(inputs))):
        inputs = tuple(np.array(x, float) if isinstance(x, np.ndarray | float) else x for x in inputs)
    names = [name for title, x in zip(titles, inputs) for name, _ in named_leaves(title, x)]
    program = Program(run, inputs, None, names, list(map(is_float, leaves(inputs))))
    program.attempt(reveal)
    chosen = [
        i in claimed and isinstance(x, float) | is_float(x) for i, y in enumerate(inputs) for x in leaves(y)
    ]
    unchecked = [titles[i] for i, x in enumerate(inputs) if is_float(x) and i not in claimed]
    report = Program(run, inputs, None, names, chosen).check(reveal, rng)
    note = f" backward returns no gradient for {', '.join(unchecked)}." * bool(unchecked)
    return replace(report, summary=report.summary + note, unchecked=tuple(unchecked))


_NO_CACHE = object()


def _is_number(x: Any) -> bool:
    return is_numeric(x) and np.size(x) == 1


def _as_data(x: Any) -> Any:
    """A list of numbers, or a table, as an array."""
    is_list = isinstance(x, list) and x and all(isinstance(leaf, Real) for leaf in leaves(x))
    return np.asarray(x) if is_list or (hasattr(x, "__array__") and np.ndim(x)) else x


def _argument_names(f: Function, count: int) -> list[str]:
    names = []
    with suppress(ValueError, TypeError):
        names = [
            p.name for p in inspect.signature(f).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
    return [*names, *(f"input{i}" for i in range(len(names), count))][:count]


class Program:
    """The user's code as a function of the `chosen` leaves of `tree`. It gets fresh copies on every call.

    `run(tree, args)` returns the loss, and a gradient for every leaf. If `args` is None, `run` gets in its place
    the function that makes arrays report to the tape.
    """

    def __init__(self, run: Function, tree: Any, args: Any, names: list[str], chosen: list[bool]) -> None:
        if any(np.iscomplexobj(x) for x in leaves(tree) if isinstance(x, np.ndarray)):
            raise TypeError("complex parameters cannot be checked here; use verify.check_vjp")
        self.run, self.tree, self.args, self.chosen = run, tree, args, chosen
        self.names = [name for name, is_chosen in zip(names, chosen) if is_chosen]
        self.params = [np.array(x, float) for x, is_chosen in zip(leaves(tree), chosen) if is_chosen]
        self.random_state = np.random.get_state()  # noqa: NPY002 (courses draw dropout masks from this)
        if not self.params:
            raise Inconclusive(
                "There is nothing to differentiate. Give arrays, or lists and dicts of arrays."
            )

    def __call__(self, watch: Callable[[Any], Any], params: list[Array]) -> tuple[Any, list[Any]]:
        remaining = iter(params)
        values = [
            next(remaining) if c else watch(copy.deepcopy(x)) for x, c in zip(leaves(self.tree), self.chosen)
        ]
        args = watch if self.args is None else watch(copy.deepcopy(self.args))
        try:
            with redirect_stdout(io.StringIO()):
                loss, grads = self.run(rebuild(self.tree, values), args)
        finally:
            np.random.set_state(self.random_state)  # noqa: NPY002
        return loss, [grad for grad, is_chosen in zip(grads, self.chosen) if is_chosen]

    def plain(self, params: Sequence[Array]) -> tuple[Array, list[Array]]:
        """The loss and the gradients, as arrays of our own."""
        loss, grads = self(lambda tree: tree, [x.copy() if x.ndim else x[()] for x in params])
        shaped = [np.reshape(g, x.shape) if np.size(g) == x.size == 1 else g for g, x in zip(grads, params)]
        return np.array(loss).reshape(()), [np.array(grad) for grad in shaped]

    @np.errstate(all="ignore")
    def attempt(self, reveal: bool) -> None:
        """Run the code once, and turn any failure into a `GradientError`."""
        try:
            self.plain(self.params)
        except Malformed as error:
            raise GradientError(str(error), (self.tree,), mistakes=["shape"]) from None
        except Exception as error:
            found = crash_leads(error, self, self.params)
            with suppress(Exception):
                self.plain(self.params)  # so that the user's objects are left holding plain arrays
            shapes = ", ".join(f"{name} {x.shape}" for name, x in zip(self.names, self.params))
            message = f"Your code raised {type(error).__name__}: {error}\nShapes: {shapes}.\n\n{found.describe(reveal)}"
            raise GradientError(message, (self.tree,), lines=found.lines) from error

    @np.errstate(all="ignore")
    def check(self, reveal: bool, rng: np.random.Generator) -> Report:
        self.attempt(reveal)
        try:
            # Zero biases and tiny weights hide mistakes, so a more ordinary point nearby is tried as well.
            points = [nearby(self.plain, self.params, rng), self.params]
            verdicts: list[Verdict] = []
            for params in points:
                found = judge(self.plain, params, rng)
                if any(verdict.wrong for verdict in found):
                    raise self._error(params, found, reveal)
                verdicts += found
        finally:
            self.plain(self.params)  # an object that kept the arguments is left with the user's own values
        compared, skipped = sum(v.compared for v in verdicts), sum(v.skipped for v in verdicts)
        for i, name in enumerate(self.names):
            if self.params[i].size and not any(
                verdict.compared for verdict in verdicts[i :: len(self.names)]
            ):
                raise Inconclusive(
                    f"The gradient of {name} could not be compared: the loss is not smooth here, or its slope is "
                    "lost in rounding. Try small random parameters, and float64."
                )
        summary = f"Passed: the gradients of {', '.join(self.names)} agree with numerical ones."
        return Report(summary, compared, skipped, len(points))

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
            return GradientError(f"{heading} In your result, every gradient is zero or None.", inputs)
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
