"""Runs the step on each batch of a chunk, plain or compiled."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..engine import Tensor
from ..ops import Array, Function
from .safety import Interrupts
from .step import Step

PLAIN_STEPS = 64  # in a chunk
_WORK = 2e9  # multiply-adds in the forward passes of a compiled chunk: a few tenths of a second at most


class Runner:
    """Trains in this process alone. `distributed.Team` does the same across ranks."""

    leads = True  # whether this process shows progress

    def __init__(self, step: Step, must_compile: bool) -> None:
        self.step: Step
        self.functions: dict[str, Any]
        earlier = step.optimizer._compiled
        self.step, self.functions = earlier if earlier and earlier[0] == step else (step, {})
        self.must_compile, self.refused = must_compile, False
        self.interrupts = Interrupts()
        self.capacity = 0  # steps in a compiled chunk; it is measured after the first

    def running(self) -> AbstractContextManager[None]:
        """The context of the whole run."""
        return self.interrupts.handled()

    def most_steps(self, compiled: bool) -> int:
        """How many batches a chunk may have, for Ctrl-C to be answered promptly."""
        return max(1, self.capacity) if compiled and not self.refused else PLAIN_STEPS

    def run(self, xs: Array, ys: Array, compiled: bool) -> Array:
        """Take a step for each batch, and return the losses."""
        return self.attempt(compiled, lambda: self._compiled(xs, ys), lambda: self._plain(xs, ys))

    def attempt(self, compiled: bool, fast: Function, plain: Function) -> Any:
        """Call `fast` if compiling is wanted and tracing has not been refused, and otherwise `plain`."""
        if compiled and not self.refused:
            from ..compiler import TraceError

            try:
                return fast()
            except TraceError:  # raised before anything has changed
                if self.must_compile:
                    raise
                self.refused = True
        return plain()

    def _plain(self, xs: Array, ys: Array) -> Array:
        losses = []
        for i in range(len(xs)):
            with self.interrupts:
                losses.append(self.step.take(xs[i], ys[i])._array)
        return np.array(losses) if isinstance(losses[0], np.generic) else np.stack(losses)

    def _compiled(self, xs: Array, ys: Array) -> Array:
        if self.capacity:
            with self.interrupts:
                return self.jitted("take").each(xs, ys)
        losses = self.jitted("take").each(xs, ys)  # Ctrl-C does not wait for the compiler
        with self.interrupts, self.step.rehearsing():
            self.capacity = max(1, int(_WORK / _work(self.step.loss(xs[0], ys[0]))))
        return losses

    def jitted(self, name: str) -> Any:
        """One of the step's methods, compiled. The optimizer keeps it, so that a later `fit` need not compile."""
        if name not in self.functions:
            from ..compiler import jit

            self.functions[name] = jit(getattr(self.step, name))
            self.step.optimizer._compiled = self.step, self.functions
        return self.functions[name]

    def agree(self, wish: bool) -> bool:
        """Whether any process has this wish, such as to stop."""
        return wish

    def align(self) -> None:
        """Make the model the same in every process, before it is looked at."""


def _work(loss: Tensor) -> float:
    """Roughly what a step costs, in multiply-adds of its forward pass."""
    work, seen, pending = 0.0, {loss}, [loss]
    while pending:
        node = pending.pop()
        sizes = [np.size(x) for x in node.inputs]
        work += 15_000 + 30 * node.size
        if node.op is not None and node.op.kind == "other" and len(sizes) > 1:
            work += math.sqrt(sizes[0] * sizes[1] * node.size)  # m·k·n, for a product of (m, k) and (k, n)
        fresh = {x for x in node.inputs if isinstance(x, Tensor)} - seen
        seen |= fresh
        pending += fresh
    return work
