"""The small changes that are tried on a suspect call, each with the mistake that it would undo."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from ...engine.containers import map_leaves
from ...ops import Function
from ..point import Array
from .tape import Step, alias, put

Values: TypeAlias = Callable[[Step], Any]
Change: TypeAlias = Callable[[Step, Values], Any]  # computes a step in another way

PRODUCTS = ("matmul", "dot")
_OPERATORS: dict[str, list[tuple[Function, str]]] = {
    "add": [(np.subtract, "a + should be a −"), (np.multiply, "a + should be a *")],
    "subtract": [(np.add, "a − should be a +")],
    "multiply": [(np.divide, "a * should be a /"), (np.matmul, "a * should be a matrix product, @")],
    "divide": [(np.multiply, "a / should be a *")],
    **{name: [(np.multiply, "a matrix product should be *, entry by entry")] for name in PRODUCTS},
    **{name: [(np.less, "a comparison is the wrong way round")] for name in ("greater", "greater_equal")},
    **{name: [(np.greater, "a comparison is the wrong way round")] for name in ("less", "less_equal")},
}


def rescaling(factor: float) -> tuple[Change, str, str]:
    if abs(factor + 1) < 1e-3:
        return times(factor), "sign", "a sign is flipped."
    if abs(factor) < 1e-5:
        return times(factor), "extra_term", "a term does not belong here."
    if factor < 0:
        return (
            times(factor),
            "constant_factor",
            f"a constant factor. A value here should be {factor:.4g} times what it is.",
        )
    size = f"{1 / factor:.4g} times too large" if abs(factor) < 1 else f"{factor:.4g} times too small"
    return times(factor), "constant_factor", f"a constant factor. A value here is {size}."


def name_of_call(step: Step) -> str:
    return getattr(step.function, "__name__", "")


def title(step: Step) -> str:
    """A value's variable, or else the argument that a helper took it as."""
    return step.name or min(step.names, default="")


def times(factor: float) -> Change:
    return lambda step, value_of: factor * step.run(value_of)


def swapped(old: Step, new: Step, by_order: dict[int, Step]) -> Change:
    """In a loop, each pass takes the value that lies as far from its own as `new` does from `old`."""

    def other(x: Step) -> Step:
        alike = x is old or (x.site is not None and x.site == old.site)
        return by_order.get(x.order + new.order - old.order, x) if alike else x

    return lambda step, value_of: step.run(lambda x: value_of(other(x)))


def _calling(function: Callable[..., Any]) -> Change:
    """Make the step's call through `function(original, *args, **options)`."""

    def change(step: Step, value_of: Values) -> Any:
        args, options = map_leaves(lambda x: value_of(x) if type(x) is Step else x, (step.args, step.options))
        return function(step.function, *args, **options)

    return change


def _accumulate(_: Function, whole: Array, positions: Array, key: Any, value: Any) -> Array:
    flat = whole.flatten()
    np.add.at(flat, positions[key], value)
    return flat.reshape(whole.shape)


def _add_at(step: Step, value_of: Values) -> Any:
    """`x[key] += v` as np.add.at(x, key, v)."""
    return _calling(_accumulate)(replace(step, args=(*step.args[:-1], step.args[-1].args[1])), value_of)


def _other_slices(step: Step) -> Iterator[tuple[Any, ...]]:
    """Keys that take as many entries from another place along one axis: either end, or the next block."""
    whole, key = step.args[0].value, step.args[1] if isinstance(step.args[1], tuple) else step.args[1:]
    if not all(isinstance(part, slice) and part.step is None for part in key):
        return
    for axis, (part, side, n) in enumerate(zip(key, whole.shape, step.value.shape)):
        start = part.indices(side)[0]
        for other in sorted({0, side - n, start - n, start + n} - {start}):
            if 0 <= other <= side - n:
                yield *key[:axis], slice(other, other + n), *key[axis + 1 :]


def edits(step: Step) -> Iterator[tuple[Change, str, str]]:
    """Slips of a character or two in one call."""
    name = name_of_call(step)
    if step.function is put:
        if (
            type(added := step.args[-1]) is Step
            and added.function is np.add
            and added.statement == step.statement
        ):
            yield (
                _add_at,
                "missing_branch",
                "an index is repeated, and += counts it only once. Use np.add.at.",
            )
        else:
            cause = "entries are overwritten. Use +=, so that the parts add up."
            yield _calling(_accumulate), "missing_branch", cause
        return
    if name == "getitem":
        for key in _other_slices(step):
            yield _calling(lambda _, x, __, key=key: x[key]), "wrong_value", "a slice takes the wrong part."
    cause = "a transpose is missing, or is one too many."
    if step.value.ndim > 1:
        yield _calling(lambda f, *args, **options: f(*args, **options).mT), "transpose", cause
    if name in PRODUCTS:
        for left, right in ((np.matrix_transpose, alias), (alias, np.matrix_transpose)):
            yield _calling(lambda f, a, b, left=left, right=right: f(left(a), right(b))), "transpose", cause
        cause = "the two factors of a matrix product are in the wrong order."
        yield _calling(lambda f, a, b: f(b, a)), "transpose", cause
    for function, cause in _OPERATORS.get(name, []):
        yield _calling(lambda _, a, b, function=function: function(a, b)), "operator", f"{cause}."
    if name in ("add", "subtract", "multiply", "divide") and len(step.parents) == 2:
        for i in (0, 1):
            change = _calling(lambda _, *args, i=i: args[i])
            yield change, "extra_term", "a term or a factor does not belong here."
    if name in ("sum", "mean") and step.parents:
        cause = "a sum runs over the wrong axis, or keeps the wrong axes. Check axis= and keepdims=."
        for axis, keep in ((a, k) for a in range(step.parents[0].value.ndim) for k in (False, True)):
            yield _calling(lambda f, x, *_, a=axis, k=keep, **__: f(x, a, keepdims=k)), "axis", cause
