"""Runs a trace on a GPU, by making its calls again on CuPy's arrays."""

import collections
import itertools
import operator
from typing import Any

import numpy as np

from ...engine.containers import leaves
from ...ops import Array
from ..ir.nodes import DONE, MISFIT, OVERLAP
from ..ir.slots import Slot
from ..ir.trace import Call, Var, is_array
from .script import Script


class DeviceProgram:
    """`run(arrays)` takes one array for each slot, puts the results in that list, and returns a status.

    Unless the status is DONE, nothing has changed.
    """

    can_repeat = False

    def __init__(self, slots: list[Slot], calls: list[Call]) -> None:
        self.slots = slots
        self._inputs = [(i, slot.given) for i, slot in enumerate(slots) if slot.given]
        self._outputs = [(i, slot.result) for i, slot in enumerate(slots) if slot.result]
        self._mutated = {i for i, slot in enumerate(slots) if slot.mutated}
        wanted = [var for _, var in self._outputs]
        self._calls = _live(calls, set(wanted))
        self.script = Script([var for _, var in self._inputs], self._calls, wanted)
        needed = self.script.needed

        self._arrays = [
            i for i, x in self._inputs if x.form == "array" and (x in needed or i in self._mutated)
        ]
        self._generators = [i for i, x in self._inputs if x.form == "generator" and x in needed]
        self._kept = {_owner(x) for call in calls for x in leaves((call.args, call.kwargs)) if is_array(x)}
        self._apart: list[Array] = []  # arrays that are known not to overlap

    def run(self, arrays: list[Any]) -> int:
        inputs = [arrays[i] for i, _ in self._inputs]
        if not self.script.fits(*inputs):
            return MISFIT
        if self._overlap(arrays):
            return OVERLAP
        states = [(arrays[i].bit_generator, arrays[i].bit_generator.state) for i in self._generators]
        with np.errstate(all="ignore"):
            status, results = self.script.run(*inputs)
        if status == DONE:
            self._commit(arrays, results)
        else:
            for generator, state in states:  # the call will be made again, and must draw the same numbers
                generator.state = state
        return status  # type: ignore[no-any-return]

    def refit(self, arrays: list[Any], status: int) -> int:
        """CuPy takes arrays in any layout, so there is nothing to try again."""
        return status

    def _overlap(self, arrays: list[Any]) -> bool:
        """Whether an array that is written to shares memory with another input, which the trace did not see."""
        owners = {_owner(arrays[i]) for i in self._mutated}
        suspects = {i: arrays[i] for i in self._arrays if _owner(arrays[i]) in owners}
        if len(suspects) == len(self._apart) and all(map(operator.is_, suspects.values(), self._apart)):
            return False
        if any(isinstance(arrays[i], np.ndarray) and not arrays[i].flags.writeable for i in self._mutated):
            return True  # the plain call raises the error
        groups = collections.defaultdict(list)
        for i, x in suspects.items():
            groups[_owner(x)].append(i)
        for i, j in itertools.chain(*(itertools.combinations(group, 2) for group in groups.values())):
            if not self._mutated.isdisjoint((i, j)) and np.may_share_memory(arrays[i], arrays[j]):
                return True
        self._apart = list(suspects.values())
        return False

    def _commit(self, arrays: list[Any], results: list[Any]) -> None:
        """Give each result memory of its own, and only then write into the arrays that the function edits."""
        taken = self._kept | {_owner(arrays[i]) for i in self._arrays}
        edits = []
        for (i, var), x in zip(self._outputs, results):
            if i in self._mutated and x is arrays[i]:
                continue
            if var.form == "array":
                if _owner(x) in taken or (x.base is not None and getattr(x.base, "size", 0) != x.size):
                    x = x.copy()
                taken.add(_owner(x))
            if i in self._mutated:
                edits.append((arrays[i], x))
            else:
                arrays[i] = x
        for target, x in edits:
            target[...] = x

    def describe(self) -> str:
        def listed(names: list[str]) -> str:
            counts = collections.Counter(names).items()
            return ", ".join(name if n == 1 else f"{name} ×{n}" for name, n in counts) or "nothing"

        return (
            f"through CuPy: {listed([call.label for call in self._calls if call.out.on_device])}\n"
            f"on the host: {listed([call.label for call in self._calls if not call.out.on_device])}"
        )


def _owner(x: Array) -> int:
    """What identifies the block of memory that an array lies in."""
    return id(x if x.base is None else x.base)


def _live(calls: list[Call], needed: set[Var]) -> list[Call]:
    """The calls that lead to something `needed`, that check something, or that move a random generator on."""
    live = []
    for call in reversed(calls):
        reads = call.reads
        draws = any(x.form == "generator" for x in reads)
        if draws or call.primitive.is_check or not needed.isdisjoint(call.results):
            live.append(call)
            needed.update(reads)
    return live[::-1]
