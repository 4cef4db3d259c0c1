"""Runs the step on each batch of a chunk, plain or compiled."""

import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ..ops import Array, Function
from .safety import Interrupts
from .step import Step

PLAIN_STEPS = 64  # in a chunk
_SHAPES = 4  # of batch that are compiled unasked; a stream of uneven calls would compile for each in vain
_SECONDS = 0.1  # how long a compiled chunk should last, since Ctrl-C waits for it


class Runner:
    """Trains in this process alone. `distributed.Team` does the same across ranks."""

    leads = True  # whether this process shows progress

    def __init__(self, step: Step, must_compile: bool) -> None:
        self.step: Step
        self.functions: dict[str, Any]
        self.shapes: set[tuple[Any, ...]]
        earlier = step.optimizer.compiled_step
        self.step, self.functions, self.shapes = (
            earlier if earlier and earlier[0] == step else (step, {}, set())
        )
        self.must_compile, self.refused = must_compile, False
        self.interrupts = Interrupts()
        self.capacity = 0  # rows in a compiled chunk, once one has been timed

    def running(self) -> AbstractContextManager[None]:
        """The context of the whole run."""
        return self.interrupts.handled()

    def most_steps(self, compiled: bool, size: int) -> int:
        """How many batches of `size` rows a chunk may have, for Ctrl-C to be answered promptly."""
        return max(1, self.capacity // size) if compiled and not self.refused else PLAIN_STEPS

    def run(self, chunk: list[Array], compiled: bool) -> Array:
        """Take a step for each batch, and return the losses. `chunk` is each of the inputs, and then the targets."""
        shape = tuple(array.shape[1:] for array in chunk)
        if compiled and (self.must_compile or len(self.shapes) < _SHAPES):
            self.shapes.add(shape)
        compiled = compiled and shape in self.shapes
        return self.attempt(compiled, lambda: self._compiled(*chunk), lambda: self._plain(*chunk))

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

    def _plain(self, *chunk: Array) -> Array:
        losses = []
        for i in range(len(chunk[0])):
            with self.interrupts:
                losses.append(self.step.take(*[array[i] for array in chunk]).value)
        return np.array(losses) if isinstance(losses[0], np.generic) else np.stack(losses)

    def _compiled(self, *chunk: Array) -> Array:
        """The clock sizes the next chunk. That changes no result: the steps are the same however they are grouped."""
        start = time.perf_counter()
        with self.interrupts if self.capacity else nullcontext():  # Ctrl-C does not wait for the compiler
            losses = self.jitted("take").each(*chunk)
        self.capacity = max(
            1, int(len(losses) * chunk[0].shape[1] * _SECONDS / (time.perf_counter() - start))
        )
        return losses

    def jitted(self, name: str) -> Any:
        """One of the step's methods, compiled. The optimizer keeps it, so that a later `fit` need not compile."""
        if name not in self.functions:
            from ..compiler import jit

            self.functions[name] = jit(getattr(self.step, name))
            self.step.optimizer.compiled_step = self.step, self.functions, self.shapes
        return self.functions[name]

    def agree(self, wish: bool) -> bool:
        """Whether any process has this wish, such as to stop."""
        return wish

    def align(self) -> None:
        """Make the model the same in every process, before it is looked at."""
