"""`scan` under `te.jit`: its function runs for one step, and that step stands for all of them.

The compiler makes the loop itself, but it knows only arrays. Here the wrappers around those arrays are put on for the
step, and taken off again one level at a time, the outermost first, just as for an op.
"""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from ..core.op import Array, Function, Wrapper
from ..engine.mode import current
from ..engine.tensor import Tensor, constant
from .batched import Batched
from .loop_gradient import End, ScanOp, StepGraph, cut, entry


class Parts(NamedTuple):
    """The leaves that go into a loop, what one step is given for them, and what that step returns."""

    init: list[Array]
    xs: list[Array]
    carried: list[Array]
    rows: list[Array]
    new: list[Array]
    ys: list[Array]


class LoopMaker(Protocol):
    """What a compiler does for a scan. These methods see no wrappers but its own."""

    reverse: bool

    def begin(self) -> None:
        """Start to trace a step, and forget any earlier try."""

    def carried(self, init: Array) -> Array:
        """What stands for this part of the carry, in any step."""

    def row(self, xs: Array) -> Array:
        """What stands for any row of `xs`."""

    def call(self, step: Callable[[], Any]) -> Any:
        """Run the step, and see that it changes nothing outside itself."""

    def varies(self, x: Array) -> bool:
        """Whether `x` can differ from step to step."""

    def widened(self, init: Array, new: Array) -> Array:
        """`init` with the dtype of `new`. It is `init` itself if it has that already."""

    def close(self, parts: Parts, n_given: int) -> tuple[list[Array], list[Array]]:
        """Finish the loop, and give the last carry and the stacked ys. Those after `n_given` are for a gradient."""

    def unroll(self, reason: str) -> NoReturn:
        """Start the whole trace again, this time with the scan as a Python loop."""

    def rerun_if_nan(self, x: Array) -> None:
        """Have the compiled function run plain whenever `x` holds a NaN."""


# While it traces, the compiler puts a function here that gives a LoopMaker for (f, length, reverse), or None.
compiler: ContextVar[Function] = ContextVar("compiler", default=lambda f, length, reverse: None)


def _level(x: Any) -> int:
    """The level of the outermost wrapper. The compiler's tracers, and plain arrays, count as -1."""
    return x.level if isinstance(x, Wrapper) else -1


def _innermost(x: Any) -> Array:
    return x if _level(x) < 0 else _innermost(x.value)


def _end(x: Any, like: Any) -> End:
    """`x` without its wrapper of the level of `like`: its node, if it has one there, and its value."""
    if _level(x) != like.level:
        return End(None, x)
    return End(None, x.value) if type(x) is Batched else End(x.node if x.tracked else None, x.frozen_value())


def _wrapped(like: Any, value: Array, node: Any = None) -> Any:
    """`value` in a wrapper of the kind of `like`. A tensor is tracked if it is given a node."""
    if type(like) is Batched:
        return Batched(value, like.level)
    if node:
        return like.alias(value, node)
    return value if isinstance(value, Tensor) else constant(value)


def _swapped(x: Array) -> Array:
    """A batch keeps its examples along the first axis, and a loop its steps. This turns the one into the other."""
    return np.swapaxes(x, 0, 1)


def _for_all(like: Batched, x: Array) -> Array:
    """The same value for every example of a batch."""
    return np.broadcast_to(x, (len(like.value), *np.shape(x)))


def _step_input(loop: LoopMaker, x: Any, is_stack: bool) -> Any:
    """What a step gets for a leaf of the init or of the xs: the same wrappers, around the compiler's stand-in."""
    if _level(x) < 0:
        return loop.row(x) if is_stack else loop.carried(x)
    node, value = _end(x, x)
    value = _step_input(loop, _swapped(value) if is_stack and type(x) is Batched else value, is_stack)
    return _wrapped(x, value, node and entry(value))


def _widened(loop: LoopMaker, init: Any, new: Any) -> Any:
    """`init`, with whatever wrappers `new` has besides. It is `init` itself if there are none."""
    like = max(init, new, key=_level)
    if _level(like) < 0:
        return loop.widened(init, new)
    before, after = _end(init, like), _end(new, like)
    value = _widened(loop, before.value, after.value)
    if type(like) is Batched and like is not init:
        value = _for_all(like, value)
    node = before.node or (after.node and entry(value))
    widened = _wrapped(like, value, node)
    is_same = value is before.value and node is before.node and widened.level == _level(init)
    return init if is_same else widened


def trace_scan(
    loop: LoopMaker, step: Function, init: list[Array], xs: list[Array], scan: Function
) -> tuple[list[Array], list[Array]]:
    """The last carry and the ys, as leaves. `step(carried, rows)` gives the leaves of the new carry and of y."""
    while True:
        loop.begin()
        since = entry(None).order
        carried = [_step_input(loop, x, is_stack=False) for x in init]
        rows = [_step_input(loop, x, is_stack=True) for x in xs]
        new, ys = loop.call(functools.partial(step, carried, rows))
        # An init of plain zeros may become a tensor in the first step. Every step has to be alike, so start as one.
        widened = [_widened(loop, *pair) for pair in zip(init, new)]
        if all(a is b for a, b in zip(init, widened)):
            return _Closer(loop, since, scan).close(Parts(init, xs, carried, rows, new, ys), len(ys))
        init = widened


class _Closer(NamedTuple):
    """Turns one step into the whole loop. Only the first `n_given` of the ys go to the scan's caller."""

    loop: LoopMaker
    since: int  # the nodes of the step have a higher `order`
    scan: Function

    def close(self, parts: Parts, n_given: int) -> tuple[list[Array], list[Array]]:
        like: Any = max((x for part in parts for x in part), key=_level, default=None)
        if _level(like) < 0:
            return self.loop.close(parts, n_given)
        return (self._close_batch if type(like) is Batched else self._close_tensors)(parts, n_given, like)

    def _close_batch(self, parts: Parts, n_given: int, like: Batched) -> tuple[list[Array], list[Array]]:
        """One loop serves all the examples."""
        init, xs, _, _, new, ys = ([_level(x) == like.level for x in part] for part in parts)
        values = Parts(*([_end(x, like).value for x in part] for part in parts))
        values = values._replace(
            xs=[_swapped(x) if is_batch else x for x, is_batch in zip(values.xs, xs)],
            new=[_for_all(like, x) if was and not now else x for x, was, now in zip(values.new, init, new)],
        )
        last, stacks = self.close(values, n_given)
        return (
            [_wrapped(like, x) if now else x[0] if was else x for x, was, now in zip(last, init, new)],
            [_wrapped(like, _swapped(x)) if is_batch else x for x, is_batch in zip(stacks, ys)],
        )

    def _close_tensors(self, parts: Parts, n_given: int, like: Tensor) -> tuple[list[Array], list[Array]]:
        """Make the loop from the tensors' values, and record it as one op."""
        loop, ends = self.loop, Parts(*([_end(x, like) for x in part] for part in parts))
        carry, rows, ys = (
            [i for i, x in enumerate(part) if x.node] for part in (ends.init, ends.xs, ends.ys)
        )
        step = StepGraph(
            [ends.carried[i] for i in carry],
            [ends.rows[i] for i in rows],
            [ends.new[i] for i in carry],
            [ends.ys[i] for i in ys],
            self.since,
            lambda x: loop.varies(_innermost(x)),
        )
        if any(end.node.grad is not None for end in (*step.carried, *step.rows)):
            loop.unroll("it calls backward")
        if any(loop.varies(_innermost(end.value)) for end in step.outside):
            loop.unroll("it sets the .data of a tensor")

        values = Parts(*([end.value for end in part] for part in ends))
        kept = [*(end.value for end in step.carried), *step.saved]
        last, stacks = self.close(values._replace(ys=values.ys + kept), n_given)
        stacks, history, saved = cut(stacks, values.ys, carry, step.saved)

        inputs = [*(ends.init[i] for i in carry), *(ends.xs[i] for i in rows), *step.outside]
        nodes: list[Any] = [None] * (len(carry) + len(ys))
        if inputs and current().recording:
            inputs += [End(None, value) for value in (*saved, *step.fixed)]
            op = ScanOp(step, like, self.scan, loop.reverse, lambda g: loop.rerun_if_nan(_innermost(g)))
            outs = (*(last[i] for i in carry), *(stacks[i] for i in ys), *history)
            results = like.record(op, [end.value for end in inputs], {}, outs, [end.node for end in inputs])
            nodes = [result.node for result in results]

        def like_those(given: list[Any], values: list[Array], nodes: dict[int, Any]) -> list[Any]:
            """Each result is a tensor, and a tracked one, just where the step's was."""
            return [
                _wrapped(like, value, nodes[i] if x.tracked else None) if _level(x) == like.level else value
                for i, (x, value) in enumerate(zip(given, values))
            ]

        of_last, of_ys = dict(zip(carry, nodes)), dict(zip(ys, nodes[len(carry) :]))
        return like_those(parts.new, last, of_last), like_those(parts.ys, stacks, of_ys)
