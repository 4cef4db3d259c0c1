"""A compiled function's routine, with the checks on the arrays that each call hands it."""

import collections
import copy
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir.lower import lower
from ..ir.memory import Output, Plan
from ..ir.nodes import BAD_VALUE, MISFIT, IRNode
from ..ir.slots import Slot
from ..ir.trace import Call, Var
from . import schedules
from .routine import Routine
from .runtime import CONTIGUOUS, OWNS_DATA, SLOT_SHIFT, WRITEABLE, Expected, runtime

_BRIEF = 300_000  # cycles for which a program may keep the GIL


class Program(Routine):
    """`run(arrays)` takes one array for each slot, and returns a status."""

    def __init__(self, slots: list[Slot], calls: list[Call]) -> None:
        self.slots, self.runtime = slots, runtime()
        graph = lower([slot.given for slot in slots if slot.given], calls, schedules.contraction)
        inputs = {i: graph.views[slot.given].node for i, slot in enumerate(slots) if slot.given}
        outputs = [
            Output(i, graph.views[s.result], s.source is not None) for i, s in enumerate(slots) if s.result
        ]
        super().__init__(Plan(graph, inputs, outputs), len(slots), self.runtime)
        self._mutated = [i for i, slot in enumerate(slots) if slot.mutated]
        self._generators = [i for i, slot in enumerate(slots) if slot.var.form == "generator"]
        self.write_job(*self._checks(inputs))

        brief = sum(kernel.cycles for kernel in self.kernels) < _BRIEF and not self.threaded
        self._begin = functools.partial(self.runtime.begin_briefly if brief else self.runtime.begin, self.job)
        self.run: Callable[[list[Any]], int] = self._run if self.stages or self.threaded else self._begin

    def _checks(self, inputs: dict[int, IRNode]) -> tuple[list[Expected], list[Any]]:
        """What each array has to be like, and the pairs of arrays that must not overlap."""
        read = {view.node for step in self.plan.steps for view in step.reads}
        used = [bool(slot.result) or inputs[i] in read for i, slot in enumerate(self.slots)]
        sizes = {
            i: int(np.prod(slot.var.shape)) * slot.var.dtype.itemsize
            for i, slot in enumerate(self.slots)
            if used[i] and slot.source and not slot.replaced and slot.var.form == "array"
        }
        pairs = [
            (i, sizes[i], j, sizes[j])
            for i, j in itertools.combinations(sizes, 2)
            if self.slots[i].mutated or self.slots[j].mutated
        ]
        return [self._expected(*pair) for pair in zip(self.slots, used)], pairs

    def _expected(self, slot: Slot, used: bool) -> Expected:
        var = slot.var
        if var.form == "generator" or (slot.given and var.form == "python" and var.dtype == float):
            return Expected(id(np.random.Generator if var.form == "generator" else float))
        flags = (
            (CONTIGUOUS if used else 0)
            | (WRITEABLE if slot.result else 0)
            | (OWNS_DATA if slot.replaced else 0)
        )
        references = 2 if slot.replaced else 2**31  # its place, and the list of arrays
        return Expected(
            id(np.ndarray),
            id(_standard(var.dtype)),
            flags,
            references,
            len(var.shape),
            self.table(var.shape),
        )

    def refit(self, arrays: list[Any], status: int) -> int:
        """Run again, with copies of the arrays that the machine code could not take as they were."""
        originals = {}
        while status & (2**SLOT_SHIFT - 1) == MISFIT:
            i = status >> SLOT_SHIFT
            slot, x, dtype = self.slots[i], arrays[i], _standard(self.slots[i].var.dtype)
            is_array = type(x) in (np.ndarray, np.memmap) or (
                slot.in_tensor and issubclass(type(x), np.generic)
            )
            if i in originals or (
                slot.given and not (is_array and x.shape == slot.var.shape and x.dtype == dtype)
            ):
                return MISFIT
            if slot.mutated and not (x.flags.writeable and x.flags.c_contiguous):
                return BAD_VALUE
            if slot.given and any(np.may_share_memory(x, arrays[j]) for j in self._mutated if j != i):
                return BAD_VALUE  # a copy would not see the writes
            originals[i] = x
            if slot.replaced:
                arrays[i] = np.empty(slot.var.shape, dtype)
                if slot.given:
                    arrays[i][...] = x
            else:
                arrays[i] = np.asarray(x, order="C").view(dtype)
            status = self.run(arrays)
        return status

    def _run(self, arrays: list[Any]) -> int:
        if self.wakes_first:
            self.runtime.pool.wake()
        if (status := self._begin(arrays)) or not self.stages:
            return status  # type: ignore[no-any-return]
        states = [(arrays[i].bit_generator, arrays[i].bit_generator.state) for i in self._generators]
        with np.errstate(all="ignore"):
            for stage in self.stages:
                if status := stage(arrays):
                    # The plain call that follows has to draw the same numbers.
                    for generator, state in states:
                        generator.state = state
                    break
        return status  # type: ignore[no-any-return]

    @property
    def can_repeat(self) -> bool:
        return not self.stages

    def repeat(self, strides: list[int], times: int) -> int:
        """Straight after `run`, run again `times` times, with each array moved on by its stride each time."""
        table = np.array(strides, np.int64)
        return self.runtime.repeat(self.job, table.ctypes.data, times)  # type: ignore[no-any-return]

    def describe(self) -> str:
        def listed(names: Any) -> str:
            return ", ".join(
                name if n == 1 else f"{name} ×{n}" for name, n in collections.Counter(names).items()
            )

        native = [step for step in self.every_step() if step.root.kind != "replay"]
        replayed = listed(step.root.op for step in self.every_step() if step.root.kind == "replay")
        threads = f" on {self.runtime.pool.size} threads" if self.threaded else ""
        return (
            f"native: {len(self.kernels)} loops{threads}: {listed(node.op for step in native for node in step.nodes)}\n"
            f"through NumPy: {replayed or 'nothing'}"
        )


def evaluate(calls: list[Call], sources: dict[Var, Any], wanted: list[Var]) -> list[Any] | None:
    """Compile `calls` and run them once, for the values of `wanted`. None if one of them fails."""
    read = {var for call in calls for var in call.reads}
    given = {var: copy.deepcopy(value) for var, value in sources.items() if var in read}
    slots = [Slot("a source", "a copy", var) for var in given]
    program = Program(slots + [Slot("a result", None, result=var) for var in wanted], calls)
    results = [np.empty(var.shape, var.dtype) for var in wanted]
    arrays = [
        x if type(x) in (float, np.random.Generator) else np.asarray(x) for x in given.values()
    ] + results
    if program.refit(arrays, program.run(arrays)):
        return None
    return [
        x if var.form == "array" else x[()] if var.form == "scalar" else x.item()
        for var, x in zip(wanted, results)
    ]


def _standard(dtype: Any) -> Any:
    """NumPy's one shared object for a dtype. An unpickled array has an equal dtype that is another object."""
    return np.dtype(dtype.str) if dtype.isnative else dtype
