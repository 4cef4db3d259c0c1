"""Runs a plan: stretches of machine code, with calls to NumPy between them."""

import collections
import ctypes
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine.containers import leaves, map_leaves
from ...ops import Array
from ..ir.fuse import Task
from ..ir.graph import Operand, Replay
from ..ir.lower import lower
from ..ir.memory import Output, Plan
from ..ir.nodes import BAD_VALUE, DONE, MISFIT, WRONG_ASSUMPTION, IRNode
from ..ir.primitives import ASSUME
from ..ir.slots import Slot
from ..ir.trace import Call
from . import emit, tiles
from .runtime import CONTIGUOUS, OWNS_DATA, SLOT_SHIFT, WRITEABLE, Expected, Instruction, Job, runtime

_WORTH_SHARING = 12_000  # cycles in one kernel
_WORTH_WAKING = 400_000  # cycles in all such kernels of a program
_BRIEF = 300_000  # cycles for which a program may keep the GIL
_NUMERIC = (Operand, np.ndarray, np.generic, int, float, complex)


class Program:
    """`run(arrays)` takes one array for each slot, and returns a status."""

    def __init__(self, slots: list[Slot], calls: list[Call]) -> None:
        self.slots, self.runtime = slots, runtime()
        graph = lower([slot.given for slot in slots if slot.given], calls, tiles.product)
        inputs = {i: graph.views[slot.given].node for i, slot in enumerate(slots) if slot.given}
        outputs = [
            Output(i, graph.views[s.result], s.source is not None) for i, s in enumerate(slots) if s.result
        ]
        self.plan = Plan(graph, inputs, outputs)
        self._mutated = [i for i, slot in enumerate(slots) if slot.mutated]
        self._generators = [i for i, slot in enumerate(slots) if slot.var.form == "generator"]
        self._tables: list[Array] = []  # whatever the machine code has the address of

        kernels = [[] if step.root.kind == "replay" else emit.kernels_for(step) for step in self.plan.steps]
        self.kernels = list(itertools.chain(*kernels))
        self._functions = emit.compile_kernels(self.kernels)
        shared = [
            kernel.cycles > _WORTH_SHARING and kernel.pieces > 1 and not step.can_fail
            for step, group in zip(self.plan.steps, kernels)
            for kernel in group
        ]
        long_work = sum(kernel.cycles for kernel in itertools.compress(self.kernels, shared))
        self._threaded = self.runtime.pool.size > 1 and long_work > _WORTH_WAKING
        self._stages, n_first = self._stages_after_first(kernels, shared)
        self._job = self._describe(shared, n_first, inputs)

        brief = sum(kernel.cycles for kernel in self.kernels) < _BRIEF and not self._threaded
        self._begin = functools.partial(
            self.runtime.begin_briefly if brief else self.runtime.begin, self._job
        )
        self._wakes_first = self._threaded and any(shared[:n_first])
        self.run: Callable[[list[Any]], int] = self._run if self._stages or self._threaded else self._begin

    def _table(self, rows: Any) -> int:
        self._tables.append(np.array(rows, np.int64))
        return int(self._tables[-1].ctypes.data)

    def _describe(self, shared: list[bool], n_first: int, inputs: dict[int, IRNode]) -> ctypes.c_void_p:
        """Write the tables that tell the runtime about this program."""
        n = len(self.slots)

        def operand(node: IRNode, offset: int) -> tuple[int, int]:
            """A base and a distance from it. The last base is 0, for memory whose address never changes."""
            buffer = self.plan.buffer(node)
            return (self.plan.slots[node], offset) if buffer is None else (n, buffer.ctypes.data + offset)

        instructions = [
            Instruction(
                function.address,
                self._table([operand(*x) for x in k.operands]),
                k.pieces,
                share and self._threaded,
            )
            for k, function, share in zip(self.kernels, self._functions, shared)
        ]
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
        expected = self._table([self._expected(*pair) for pair in zip(self.slots, used)])
        pool = self.runtime.pool.table.ctypes.data
        job = Job(
            self._table([0] * (n + 1)),
            expected,
            n,
            self._table(pairs),
            len(pairs),
            self._table(instructions),
            n_first,
            pool,
        )
        return ctypes.c_void_p(self._table(job))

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
            self._table(var.shape),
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

    def _stages_after_first(self, kernels: list[list[Any]], shared: list[bool]) -> tuple[list[Any], int]:
        """What follows the first stretch of machine code, as functions of the arrays, and that stretch's length."""
        stages, done, n_first = [], 0, 0
        for is_native, group in itertools.groupby(zip(self.plan.steps, kernels), lambda pair: bool(pair[1])):
            if not is_native:
                stages += [self._replayer(step) for step, _ in group]
                continue
            start, done = done, done + sum(len(step_kernels) for _, step_kernels in group)
            if stages:
                stages.append(
                    functools.partial(self._stretch, start, done, self._threaded and any(shared[start:done]))
                )
            else:
                n_first = done
        return stages, n_first

    def _stretch(self, start: int, stop: int, shared: bool, arrays: list[Any]) -> int:
        if shared:
            self.runtime.pool.wake()
        return self.runtime.run(self._job, start, stop)  # type: ignore[no-any-return]

    def _run(self, arrays: list[Any]) -> int:
        if self._wakes_first:
            self.runtime.pool.wake()
        if (status := self._begin(arrays)) or not self._stages:
            return status  # type: ignore[no-any-return]
        states = [(arrays[i].bit_generator, arrays[i].bit_generator.state) for i in self._generators]
        with np.errstate(all="ignore"):
            for stage in self._stages:
                if status := stage(arrays):
                    # The plain call that follows has to draw the same numbers.
                    for generator, state in states:
                        generator.state = state
                    break
        return status  # type: ignore[no-any-return]

    def _fetcher(self, x: Any, writing: bool = False) -> Callable[[list[Any]], Any]:
        """A function that gives one of a replayed call's arguments."""
        if not isinstance(x, Operand):
            return lambda arrays: x
        view, buffer, slot = x.view, self.plan.buffer(x.view.node), self.plan.slots.get(x.view.node, 0)
        if x.form == "generator":
            return lambda arrays: arrays[slot]
        if buffer is not None:
            fixed = view.of(buffer)
            fixed.flags.writeable = writing

        def fetch(arrays: list[Any]) -> Any:
            array = view.of(np.asarray(arrays[slot])) if buffer is None else fixed
            return array if x.form == "array" else array[()] if x.form == "scalar" else array.item()

        return fetch

    def _replayer(self, step: Task) -> Callable[[list[Any]], int]:
        call: Replay = step.root.info
        targets = [self._fetcher(Operand(node.view, "array"), writing=True) for node in call.results]
        function, ufunc = call.function, call.primitive.ufunc
        flat = not call.kwargs and all(isinstance(x, _NUMERIC) for x in call.args)
        fetchers = map_leaves(self._fetcher, (call.args, call.kwargs))
        if flat and ufunc and len(targets) == 1 and not call.can_fail:

            def in_place(arrays: list[Any]) -> int:
                ufunc(*[fetch(arrays) for fetch in fetchers[0]], out=targets[0](arrays))
                return DONE

            return in_place

        expected = [(node.shape, node.dtype) for node in call.results]

        def replay(arrays: list[Any]) -> int:
            args, kwargs = map_leaves(lambda fetch: fetch(arrays), fetchers)
            try:
                results = leaves(function(*args, **kwargs))
            except Exception:
                return BAD_VALUE
            if [(np.shape(x), np.asarray(x).dtype) for x in results] != expected:
                return BAD_VALUE
            for target, result in zip(targets, results):
                target(arrays)[...] = result
            return WRONG_ASSUMPTION if call.primitive is ASSUME and not results[0] else DONE

        return replay

    @property
    def can_repeat(self) -> bool:
        return not self._stages

    def repeat(self, strides: list[int], times: int) -> int:
        """Straight after `run`, run again `times` times, with each array moved on by its stride each time."""
        table = np.array(strides, np.int64)
        return self.runtime.repeat(self._job, table.ctypes.data, times)  # type: ignore[no-any-return]

    def describe(self) -> str:
        def listed(names: Any) -> str:
            return ", ".join(
                name if n == 1 else f"{name} ×{n}" for name, n in collections.Counter(names).items()
            )

        native = [step for step in self.plan.steps if step.root.kind != "replay"]
        replayed = listed(step.root.op for step in self.plan.steps if step.root.kind == "replay")
        threads = f" on {self.runtime.pool.size} threads" if self._threaded else ""
        return (
            f"native: {len(self.kernels)} loops{threads}: {listed(node.op for step in native for node in step.nodes)}\n"
            f"through NumPy: {replayed or 'nothing'}"
        )


def _standard(dtype: Any) -> Any:
    """NumPy's one shared object for a dtype. An unpickled array has an equal dtype that is another object."""
    return np.dtype(dtype.str) if dtype.isnative else dtype
