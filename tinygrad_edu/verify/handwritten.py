"""Check a hand-written backward pass on the user's own parameters and data, and point at the wrong line."""

import inspect
from contextlib import suppress
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..engine.containers import leaves, rebuild
from ..ops import Function
from .nesting import Malformed, aligned, by_input, is_numeric, returned
from .point import is_float
from .program import Program
from .report import GradientError, Report
from .subjects import named_leaves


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
    needed = [isinstance(x, float | np.floating) or (_is_array(x) and is_numeric(x)) for x in leaves(params)]
    program = Program(run, params, args, names, needed)
    if any(
        isinstance(x, Integral) for x in leaves(params)
    ):  # b = 0 is a parameter if the code gives its gradient
        program = program.including(program.given(reveal))
    return program.check(reveal, np.random.default_rng(rng))


def check_layer(
    forward: Function, backward: Function, *inputs: Any, reveal: bool = True, rng: Any = 0
) -> Report:
    """Check `out, cache = forward(*inputs)` against `backward(dout, cache)`, as `check_gradients` does.

    `backward` returns the gradients of the inputs: in their order, or in a dict with keys such as "dx". Float arrays
    that get None, or come last and get nothing, are listed in `report.unchecked`.
    """
    rng, titles = np.random.default_rng(rng), _argument_names(forward, len(inputs))
    seed = rng.integers(2**32)

    def run(inputs: Any, watch: Any) -> tuple[Any, list[Any]]:
        result, draw = forward(*inputs), np.random.default_rng(seed)
        # A layer object returns its output alone, and keeps its own cache.
        *outs, cache = result if isinstance(result, tuple) and len(result) > 1 else (result, _NO_CACHE)
        if not leaves(outs) or not all(map(is_numeric, leaves(outs))):
            raise Malformed(f"forward must return (out, cache), with an array as out. {returned(result)}")
        douts = watch(rebuild(outs, [np.array(draw.normal(size=np.shape(x))) for x in leaves(outs)]))
        loss = sum(np.sum(np.multiply(out, dout)) for out, dout in zip(leaves(outs), leaves(douts)))
        grads = by_input(backward(*douts, *[cache] * (cache is not _NO_CACHE)), inputs, titles)
        return loss, [g for i, x in enumerate(inputs) for g in aligned(x, grads.get(i), f"d{titles[i]}")]

    inputs = tuple(_as_data(x) for x in inputs)
    if not any(map(is_float, leaves(inputs))):
        inputs = tuple(
            np.array(x, float, subok=True) if isinstance(x, np.ndarray | float) else x for x in inputs
        )
    names = [name for title, x in zip(titles, inputs) for name, _ in named_leaves(title, x)]
    program = Program(run, inputs, None, names, [False] * len(names))
    if not any(given := program.given(reveal)):
        raise GradientError("backward returns None. Is it written yet?", inputs, mistakes=["shape"])
    report = program.including(given).check(reveal, rng)
    left = [name for name, x, has in zip(names, leaves(inputs), given) if is_float(x) and not has]
    note = f" backward returns no gradient for {', '.join(left)}." * bool(left)
    return replace(report, summary=report.summary + note, unchecked=(*report.unchecked, *left))


_NO_CACHE = object()


def _is_number(x: Any) -> bool:
    return is_numeric(x) and np.size(x) == 1


def _is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray) or (hasattr(x, "__array__") and np.ndim(x) > 0)


def _as_data(x: Any) -> Any:
    """A list of numbers, or a table, as an array."""
    is_list = isinstance(x, list) and x and all(isinstance(leaf, Real) for leaf in leaves(x))
    return np.asarray(x) if is_list or (_is_array(x) and not isinstance(x, np.matrix)) else x


def _argument_names(f: Function, count: int) -> list[str]:
    names = []
    with suppress(ValueError, TypeError):
        names = [
            p.name for p in inspect.signature(f).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD
        ]
    return [*names, *(f"input{i}" for i in range(len(names), count))][:count]
