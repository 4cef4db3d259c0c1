"""Runs the steps of a plan: stretches of machine code, with calls to NumPy between them.

A compiled function is one routine, and the body of each of its scans is another.
"""

import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...engine.containers import leaves, map_leaves
from ...ops import Array
from ..ir.fuse import Task, is_small_scan
from ..ir.graph import Graph, Operand, Replay
from ..ir.loops import Scan
from ..ir.memory import Output, Plan, aligned
from ..ir.nodes import BAD_VALUE, DONE, WRONG_ASSUMPTION, IRNode, View
from ..ir.primitives import ASSUME
from . import emit
from .kernel import Kernel
from .repeats import Repeat
from .runtime import Instruction, Job, Runtime

_WORTH_SHARING = 12_000  # cycles in one kernel
_WORTH_WAKING = 400_000  # cycles in all such kernels of a program
_NUMERIC = (Operand, np.ndarray, np.generic, int, float, complex)

Stage = Callable[[list[Any]], int]  # given an array for each slot, it returns a status


class Routine:
    """The machine code finds each slot's array at the address in `bases`. It is expected to run `times` times."""

    job: ctypes.c_void_p
    threaded: bool

    def __init__(self, plan: Plan, n_slots: int, runtime: Runtime, times: int = 1) -> None:
        self.plan, self.runtime = plan, runtime
        self._tables: list[Array] = []  # whatever the machine code has the address of
        self.bases = np.zeros(n_slots + 1, np.int64)  # the last is 0, for memory whose address never changes
        loops = [
            step for step in plan.steps if step.root.kind == "loop" and not is_small_scan(step.root.info)
        ]
        self.bodies = {step: ScanBody(step.root.info, runtime, times) for step in loops}
        groups = [self._kernels_for(step) for step in plan.steps]
        self.kernels = list(itertools.chain(*groups))
        self._functions = emit.compile_kernels(self.kernels)
        shared = [
            kernel.cycles > _WORTH_SHARING and kernel.pieces > 1 and not step.can_fail
            for step, group in zip(plan.steps, groups)
            for kernel in group
        ]
        long_work = times * sum(kernel.cycles for kernel in itertools.compress(self.kernels, shared))
        if not (runtime.pool.size > 1 and long_work > _WORTH_WAKING):
            shared = [False] * len(shared)
        self._instructions = [
            Instruction(
                function.address, self.table([self._operand(*x) for x in k.operands]), k.pieces, share
            )
            for k, function, share in zip(self.kernels, self._functions, shared)
        ]
        self._wakes = [share or kernel.uses_threads for share, kernel in zip(shared, self.kernels)]
        self.threaded = any(self._wakes) or any(body.threaded for body in self.bodies.values())
        self.stages, self.n_first = self._stages_after_first(groups)
        self.wakes_first = any(self._wakes[: self.n_first])

    def _kernels_for(self, step: Task) -> list[Kernel]:
        """A step that needs Python has none."""
        if body := self.bodies.get(step):
            return [] if body.stages else [Repeat(body)]
        return [] if step.root.kind == "replay" else emit.kernels_for(step)

    def table(self, rows: Any) -> int:
        """The address of a lasting copy of `rows`."""
        self._tables.append(np.array(rows, np.int64))
        return int(self._tables[-1].ctypes.data)

    def _operand(self, node: IRNode, offset: int) -> tuple[int, int]:
        """The number of a base, and a distance from it."""
        buffer = self.plan.buffer(node)
        return (
            (self.plan.slots[node], offset)
            if buffer is None
            else (len(self.bases) - 1, buffer.ctypes.data + offset)
        )

    def write_job(self, expected: list[Any], pairs: list[Any]) -> None:
        """Tell the runtime about this routine, and about the checks on its arrays."""
        checks = self.table(expected), len(expected), self.table(pairs), len(pairs)
        pool = self.runtime.pool.table.ctypes.data
        job = Job(self.bases.ctypes.data, *checks, self.table(self._instructions), self.n_first, pool)
        self.job = ctypes.c_void_p(self.table(job))

    def _stages_after_first(self, groups: list[list[Kernel]]) -> tuple[list[Stage], int]:
        """What follows the first stretch of machine code, and that stretch's length."""
        stages: list[Stage] = []
        done = n_first = 0
        for is_native, run in itertools.groupby(zip(self.plan.steps, groups), lambda pair: bool(pair[1])):
            if not is_native:
                stages += [
                    self._looper(step) if step in self.bodies else self._replayer(step) for step, _ in run
                ]
                continue
            start, done = done, done + sum(len(kernels) for _, kernels in run)
            if stages:
                stages.append(functools.partial(self.stretch, start, done, any(self._wakes[start:done])))
            else:
                n_first = done
        return stages, n_first

    def stretch(self, start: int, stop: int, wakes: bool, arrays: list[Any]) -> int:
        """Run some of the kernels."""
        if wakes:
            self.runtime.pool.wake()
        return self.runtime.run(self.job, start, stop)  # type: ignore[no-any-return]

    def _looper(self, step: Task) -> Stage:
        """A scan whose body makes calls to NumPy, and so has to be repeated from Python."""
        body = self.bodies[step]
        scan, memories = body.scan, [view for view, _ in body.memories]
        forms = ["generator" if view.node.op == "generator" else "array" for view in memories]
        fetchers = [self._fetcher(Operand(*pair), writing=True) for pair in zip(memories, forms)]
        inits = [self._fetcher(Operand(carry.init, "array")) for carry in scan.carries]
        return lambda arrays: body.run(
            [fetch(arrays) for fetch in inits], [fetch(arrays) for fetch in fetchers]
        )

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

    def _replayer(self, step: Task) -> Stage:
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

    def every_step(self) -> Iterator[Task]:
        """The steps of the plan, with those of the scans in it."""
        for step in self.plan.steps:
            yield step
            if step in self.bodies:
                yield from self.bodies[step].every_step()
            elif step.root.kind == "loop":
                yield from (Task([node]) for node in step.root.info.nodes)


class ScanBody(Routine):
    """One step of a scan. Its slots for xs and ys move on a row at each step.

    `memories` has, for each slot, its memory outside the loop, and whether that is a stack of rows. A carry is updated
    in place if it can be. If not, the step writes it to one of the `spares`, and the two then change places.
    """

    def __init__(self, scan: Scan, runtime: Runtime, times: int) -> None:
        self.scan, outside = scan, scan.outside
        self.memories: list[tuple[View, bool]] = [
            *((carry.result.view, False) for carry in scan.carries),
            *((stacked.result.view, True) for stacked in scan.stacked),
            *((row.stack, True) for row in scan.rows),
            *((node.view, False) for node in outside),
        ]
        n_carries, n = len(scan.carries), len(self.memories)
        outputs = [Output(i, x.new, i < n_carries, spare=n + i) for i, x in enumerate(scan.outputs)]
        inputs = {i: carry.step for i, carry in enumerate(scan.carries)}
        inputs |= enumerate([*(row.step for row in scan.rows), *outside], len(outputs))
        plan = Plan(Graph(scan.nodes), inputs, outputs)
        super().__init__(plan, n + n_carries, runtime, times * scan.length)
        self.write_job([], [])
        self.spares = {
            i: (n + i, carry.result.view.of(aligned(carry.result.nbytes)))
            for i, carry in enumerate(scan.carries)
            if n + i in plan.slots.values()
        }

    def run(self, inits: list[Array], memories: list[Any]) -> int:
        """The whole loop, from Python."""
        arrays = memories + inits  # the slots after the memories are for the spares
        for i, (slot, spare) in self.spares.items():  # the last step has to write to the carry's own memory
            arrays[i], arrays[slot] = (spare, arrays[i]) if self.scan.length % 2 else (arrays[i], spare)
        for init, carry in zip(inits, arrays):
            carry[...] = init
        stacks = [i for i, (_, is_stack) in enumerate(self.memories) if is_stack]
        addresses = np.array([x.ctypes.data if isinstance(x, np.ndarray) else 0 for x in arrays])
        strides = np.array([x.strides[0] if i in stacks else 0 for i, x in enumerate(arrays)])
        stages: list[Stage] = [
            functools.partial(self.stretch, 0, self.n_first, self.wakes_first),
            *self.stages,
        ]
        steps = range(self.scan.length)
        for step in reversed(steps) if self.scan.reverse else steps:
            self.bases[:-1] = addresses + step * strides
            for i in stacks:
                arrays[i] = memories[i][step, ...]
            for stage in stages:
                if status := stage(arrays):
                    return status
            for i, (slot, _) in self.spares.items():
                arrays[i], arrays[slot] = arrays[slot], arrays[i]
                addresses[i], addresses[slot] = addresses[slot], addresses[i]
        return DONE
