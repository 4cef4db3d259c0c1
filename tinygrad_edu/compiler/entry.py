"""One compiled trace, behind a small generated Python function that checks the guards, hands the program its
arrays, and commits what the traced function wrote. `Entry.source` is that function's text."""

import sys
from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.arrays import UNSHARED
from ..engine.containers import leaves, rebuild
from ..engine.lifetime import DROPPED
from ..engine.mode import current
from ..engine.tensor import constant
from ..ops import Array
from ..ops.devices import device_of
from .capture import EDGE, Capture, Existing, NewTensor
from .device import DeviceProgram
from .nodes import BAD_VALUE, DONE, OVERLAP
from .places import Place
from .program import Program
from .slots import Slot
from .trace import Var
from .tracer import is_array

MISS, PLAIN = object(), object()  # the trace does not hold for this call; this call has to run uncompiled

_TEMPLATE = """\
def call(args, kwargs, run=run):
    try:
        if not (
            {guards}
        ):
            return MISS
        if {lent}:
            return PLAIN
        arrays = [{arrays}]
    except (AttributeError, LookupError, ValueError):
        return MISS
    if (status := run(arrays)) and (status := refit(arrays, status)):
        return PLAIN if status in ({BAD_VALUE}, {OVERLAP}) else MISS
    {commits}
    return {result}
"""


class Result(Tensor):
    """A tensor from a compiled call that would have had a graph. It has none, and a backward pass that reaches
    it raises an error rather than drop the gradient."""

    __slots__ = ()
    requires_grad = property(lambda self: False)


def _result(array: Array, name: str | None) -> Tensor:
    tensor = object.__new__(Result)._begin(array)
    tensor._tracked, tensor.op, tensor._wanted, tensor.name = True, EDGE, DROPPED, name
    return tensor


class Entry:
    def __init__(self, capture: Capture) -> None:
        walk = capture.walk
        self._bind, self.slots = walk.bind, []
        self.on_device = any(is_array(x) and device_of(x) == "cuda" for x in walk.found.values())
        self.guards = {f"current() == {walk.bind(current())}": "no_grad"}
        self.guards |= {guard.condition: guard.place.name for guard in (*walk.guards, *capture.guards)}
        reusable = {}
        for given in capture.inputs:
            place = given.place
            self.slots.append(
                Slot(place.name, place.source, given.var, given.mutated, in_tensor=place.in_tensor)
            )
            if given.var.form in ("scalar", "python") and not place.in_tensor:
                self.guards[f"type({place.source}) is {walk.bind(given.kind)}"] = place.name
            elif not given.aliases and not given.mutated:
                reusable[place] = len(self.slots) - 1

        self.only_writes_arrays = True
        commits = [self._commit(place, value, reusable.get(place)) for place, value in capture.writes.items()]
        result = self._build(capture.result)
        self.result = capture.result
        # An array from `.data` that the caller still holds has to see the edits, so that call runs plain.
        lent = [
            f"({t}._lent and getrefcount({t}._array) > {UNSHARED})"
            for t in capture.edited
            if any(place.source == f"{t}._array" for place in capture.writes)
        ]
        self.source = _TEMPLATE.format(
            guards="\n            and ".join(self.guards),
            lent=" or ".join(lent) or False,
            arrays=", ".join(map(self._fetch, self.slots)),
            commits="\n    ".join(commits),
            result=result,
            BAD_VALUE=BAD_VALUE,
            OVERLAP=OVERLAP,
        )
        self.program = (DeviceProgram if self.on_device else Program)(self.slots, capture.calls)
        self._globals = walk.objects | {
            "run": self.program.run, "refit": self.program.refit, "MISS": MISS, "PLAIN": PLAIN, "current": current,
            "empty": np.empty, "array": np.array, "rebuild": rebuild, "getrefcount": sys.getrefcount,
        }  # fmt: skip
        del self._bind
        exec(compile(self.source, "<te.jit>", "exec"), self._globals)
        self.call = self._globals.pop("call")

    def _fetch(self, slot: Slot) -> str:
        if slot.source is None:
            return (
                "None"
                if self.on_device
                else f"empty({slot.var.shape}, {self._bind(np.dtype(slot.var.dtype.str))})"
            )
        is_number = slot.var.form == "scalar" or (slot.var.form == "python" and slot.var.dtype != float)
        return (
            f"array({slot.source})"
            if is_number and not slot.in_tensor and not self.on_device
            else slot.source
        )

    def _commit(self, place: Place, value: Any, slot: int | None) -> str:
        """The statement that stores `value` in `place`. Where it can, the program reuses the place's own array."""
        if isinstance(value, Var) and (place.in_tensor or value.form == "array"):
            if slot is None and place.key == "_grad" and place.in_tensor:
                slot = len(self.slots)
                self.slots.append(Slot(place.name, place.source, None, value))
            if slot is not None and (self.slots[slot].var.shape, self.slots[slot].var.dtype) == (
                value.shape,
                value.dtype,
            ):
                self.slots[slot].result, self.slots[slot].replaced = value, True
                return self._assign(place, f"arrays[{slot}]")
        self.only_writes_arrays &= not any(isinstance(x, Var | NewTensor) for x in leaves(value))
        return self._assign(place, self._build(value))

    def _assign(self, place: Place, value: str) -> str:
        return (
            f"{place.source} = {value}"
            if isinstance(place.owner, Tensor)
            else f"{self._bind(place.set)}({value})"
        )

    def _build(self, x: Any) -> str:
        """The expression for something that leaves the function."""
        if isinstance(x, list | tuple | dict):
            return f"rebuild({self._bind(x)}, [{', '.join(map(self._build, leaves(x)))}])"
        if isinstance(x, Existing):
            return x.source
        if not isinstance(x, Var | NewTensor):
            return self._bind(x)
        self.slots.append(Slot("a result", None, result=x if isinstance(x, Var) else x.var))
        array = f"arrays[{len(self.slots) - 1}]"
        if isinstance(x, Var):
            return array + ("" if self.on_device else {"scalar": "[()]", "python": ".item()"}.get(x.form, ""))
        if not x.tracked:
            return f"{self._bind(constant)}({array}).named({self._bind(x.name)})"
        if x.leaf:
            return f"{self._bind(Tensor)}({array}, True, name={self._bind(x.name)})"
        return f"{self._bind(_result)}({array}, {self._bind(x.name)})"

    def changes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
        """The names of whatever keeps this trace from holding for a call."""
        scope, names = self._globals | {"args": args, "kwargs": kwargs}, []
        shapes = {
            f"({slot.source}.shape, {slot.source}.dtype) == ({slot.var.shape}, {slot.var.dtype.name!r})": f"the shape or dtype of {slot.name}"
            for slot in self.slots
            if slot.given and slot.var.form == "array"
        }
        for condition, name in (self.guards | shapes).items():
            try:
                if not eval(condition, scope):
                    names.append(name)
            except Exception:  # it lies inside something that has changed, and is named already
                continue
        return list(dict.fromkeys(names))

    def repeat(self, stacks: list[Array], out: Array) -> int:
        """Run on each row of `stacks` in one native loop, filling `out`. Returns how many rows that did."""
        rows = {f"args[{i}]": stack for i, stack in enumerate(stacks)}
        moving = [out if slot.source is None else rows.get(slot.source) for slot in self.slots]
        if not (
            self.program.can_repeat
            and self.only_writes_arrays
            and isinstance(self.result, Var | NewTensor)
            and all(type(stack) is np.ndarray and stack.ndim > 1 for stack in stacks)
            and sum(stack is not None for stack in moving) == len(stacks) + 1
            and (self.slots[-1].var.shape, self.slots[-1].var.dtype) == (out.shape[1:], out.dtype)
        ):
            return 0
        done = 0

        def run(arrays: list[Any]) -> int:
            nonlocal done
            mutated = [array for slot, array in zip(self.slots, arrays) if slot.mutated]
            if not any(np.may_share_memory(array, stack) for array in mutated for stack in stacks):
                arrays[-1] = out[0, ...]
                if self.program.run(arrays) == DONE:
                    strides = [0 if stack is None else stack.strides[0] for stack in moving]
                    done = 1 + self.program.repeat(strides, len(out) - 1)
            return DONE if done else OVERLAP

        self.call(tuple(stack[0] for stack in stacks), {}, run)
        return done
