"""`scan`: a loop that is written as a function of one step."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine.mode import current
from ..engine.tensor import Tensor
from ..ops import Array, Function, as_array
from .loop_tracing import LoopMaker, compiler, trace_scan
from .trees import leaves, leaves_matching, map_leaves, rebuild, settings


def scan(
    f: Function, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each row x of `xs`, from `carry = init`. Return the last carry and every y.

    `init`, `xs` and y may be arrays, tensors or None, or lists, tuples and dicts of them. The ys are stacked along a
    new first axis. With no `xs`, `length` gives the number of steps. With `reverse`, the last row comes first, and
    each y still goes in the place of its x. The carry must keep its shapes and dtypes.

    >>> scan(lambda total, x: (total + x, total), 0, np.array([1, 2, 3]))
    (np.int64(6), array([0, 1, 3]))
    """
    xs = map_leaves(as_array, xs)
    length = _length(xs, length)
    carry = map_leaves(_own, init)
    if length == 0:  # a step on zeros shows what the ys would have been like
        _, y = _step(f, carry, map_leaves(lambda x: x.sum(axis=0).astype(x.dtype), xs))
        return carry, map_leaves(lambda leaf: np.stack([leaf])[:0], y)
    if length > 1 and (loop := compiler.get()(f, length, reverse)):
        return _traced(loop, f, carry, xs)
    ys = []
    for i in reversed(range(length)) if reverse else range(length):
        carry, y = _step(f, carry, map_leaves(operator.itemgetter(i), xs))
        ys.append(map_leaves(_own, y))
    rows = [_matching(ys[0], y, "each step's y") for y in ys]
    return map_leaves(_own, carry), rebuild(ys[0], (_stacked(column, reverse) for column in zip(*rows)))


def _stacked(column: Sequence[Array], reverse: bool) -> Array:
    """One leaf of every y. The last step decides the precision, since the first may have had a Python number."""
    if len(shapes := {np.shape(y) for y in column}) > 1:
        raise ValueError(f"each step of a scan must give a y of one shape, but they gave {sorted(shapes)}")
    stack = np.stack(column[::-1] if reverse else column)
    dtype = getattr(column[-1], "dtype", stack.dtype)
    if dtype == stack.dtype or dtype.kind != stack.dtype.kind:
        return stack
    # A float may lose digits, but a whole number that does not fit would wrap round.
    fits = dtype.kind in "fc" or all(
        np.iinfo(dtype).min <= y <= np.iinfo(dtype).max if type(y) is int else as_array(y).dtype == dtype
        for y in column
    )
    return stack.astype(dtype) if fits else stack


def _matching(before: Any, after: Any, what: str) -> list[Any]:
    """The leaves of `after`. All else has to be as in `before`, since only leaves go from step to step."""
    found = leaves_matching(before, after, what)
    kept = settings(before)
    for (name, old), (_, new) in zip(kept, settings(after) if kept else ()):
        if type(old) is not type(new) or old != new:
            raise TypeError(
                f"{what} must keep a dataclass's settings, but {name} was {old!r}. "
                "For a field that changes, use a NumPy value, such as np.int32(0) or np.False_"
            )
    return found


def _traced(loop: LoopMaker, f: Function, init: Any, xs: Any) -> tuple[Any, Any]:
    """The scan under `te.jit`, where `f` runs for one step only."""
    y = None

    def step(carried: list[Array], rows: list[Array]) -> tuple[list[Array], list[Array]]:
        nonlocal y
        carry, y = map_leaves(_own, _step(f, rebuild(init, carried), rebuild(xs, rows)))
        return leaves(carry), leaves(y)

    last, ys = trace_scan(loop, step, leaves(init), leaves(xs), scan)
    return rebuild(init, last), rebuild(y, ys)


def _length(xs: Any, length: int | None) -> int:
    """The number of steps."""
    shapes = [x.shape for x in leaves(xs)]
    if () in shapes:
        raise ValueError(
            "scan steps along the first axis of each array in xs, and one has no axes. "
            "A list counts as a container of arrays, so pass a list of numbers as np.array(xs)"
        )
    lengths = {shape[0] for shape in shapes} | (set() if length is None else {operator.index(length)})
    if not lengths:
        raise ValueError("scan needs xs to step along, or else the number of steps as length=")
    if len(lengths) > 1 or min(lengths) < 0:
        raise ValueError(
            f"scan needs one number of steps, 0 or more, but xs has shapes {shapes} and length is {length}"
        )
    return int(lengths.pop())


def _own(x: Any) -> Any:
    """A copy of `x`. Each step gets copies, so writing into them changes neither `init`, `xs` nor an earlier y."""
    if isinstance(x, Tensor):
        is_leaf = x.op is None  # a leaf that wants a gradient cannot be written to
        return +x if x.tracked and (is_leaf or not current().recording) else x.alias()
    if type(x) is bool:  # Python's ~False is -1
        return np.bool_(x)
    return x.copy() if hasattr(x, "__array_function__") else x


def _step(f: Function, carry: Any, x: Any) -> tuple[Any, Any]:
    """One call of `f`, with a check that the new carry is like the old."""
    result = f(*map_leaves(_own, (carry, x)))
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(
            "the function given to scan must return a pair, (carry, y). If there is no y, return (carry, None)"
        )
    new = _matching(carry, result[0], "the carry that scan's function returns")
    for before, after in zip(leaves(carry), new):
        if not _is_like(before, after):
            raise TypeError(
                f"scan's carry must keep its shapes and dtypes, but it went in as {map_leaves(_describe, carry)} and "
                f"came out as {map_leaves(_describe, result[0])}. Start from an init like the second, "
                "or convert the result with .astype or .reshape"
            )
    return rebuild(carry, new), result[1]


def _is_like(before: Array, after: Array) -> bool:
    """A Python number has no dtype of its own, as in NumPy, so a sum may start from 0."""
    if after is None or isinstance(after, list | tuple | dict):
        return False
    is_python = any(x.__class__ in (bool, int, float, complex) for x in (before, after))
    before, after = as_array(before), as_array(after)
    return before.shape == after.shape and (is_python or before.dtype == after.dtype)


def _describe(x: Array) -> str:
    return f"{as_array(x).dtype} of shape {np.shape(x)}"
