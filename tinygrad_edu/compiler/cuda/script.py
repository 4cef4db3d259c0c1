"""Writes a GPU program out as a Python function, a line for each step. Small steps wait for Python, not for the GPU,
and this is the least Python that can start them."""

from typing import Any

import numpy as np

from ...engine.containers import leaves, map_leaves
from ...ops.devices import load_cupy, move
from ..ir.nodes import BAD_VALUE, DONE, WRONG_ASSUMPTION
from ..ir.primitives import ASSUME
from ..ir.trace import Call, Var


class Script:
    """`fits(*inputs)` says whether the inputs are like the trace's; `run(*inputs)` gives a status and the outputs."""

    def __init__(self, inputs: list[Var], calls: list[Call], outputs: list[Var]) -> None:
        self.needed = set(outputs)  # what the steps written so far read; they are written from last to first
        self._constants: list[Any] = []
        self._names: dict[Var, str] = {}
        blocks = [self._call(call) for call in reversed(calls)]
        lines = [line for block in reversed(blocks) for line in block]
        lines.append(f"return {DONE}, [{self._listed(outputs)}]")
        self.source = (
            f"def fits({self._listed(inputs)}):\n    return {' and '.join(map(self._fits, inputs)) or True}\n"
            f"def run({self._listed(inputs)}):\n    " + "\n    ".join(lines)
        )
        scope: dict[str, Any] = {f"c{i}": x for i, x in enumerate(self._constants)}
        scope |= {"leaves": leaves, "move": move}
        exec(compile(self.source, "<te.jit on a GPU>", "exec"), scope)
        self.fits, self.run = scope.pop("fits"), scope.pop("run")

    def _name(self, x: Any) -> str:
        if isinstance(x, Var):
            return self._names.setdefault(x, f"v{len(self._names)}")
        self._constants.append(x)
        return f"c{len(self._constants) - 1}"

    def _listed(self, values: Any) -> str:
        return ", ".join(map(self._name, values))

    def _fits(self, var: Var) -> str:
        x = self._name(var)
        if var.form == "python":  # the guards check a number's type
            return "True"
        if var.form == "generator":
            return f"type({x}) is {self._name(np.random.Generator)}"
        kind = load_cupy().ndarray if var.on_device else np.ndarray | np.generic
        return f"isinstance({x}, {self._name(kind)}) and ({x}.shape, {x}.dtype) == {self._name((var.shape, var.dtype))}"

    def _freeing(self, touched: list[Var]) -> list[str]:
        """The line that lets go of what a step touches and no later one does."""
        last = [x for x in dict.fromkeys(touched) if x not in self.needed]
        self.needed.update(last)
        return [f"del {self._listed(last)}"] if last else []

    def _call(self, call: Call) -> list[str]:
        """If a call fails, so will the plain one that follows, and from where the function can catch the error."""
        reads = call.reads
        if call.primitive is ASSUME:
            fetched = ", ".join(f"move({self._name(x)}, 'cpu')" for x in call.args)
            return [
                f"if not {self._name(call.function)}({fetched}): return {WRONG_ASSUMPTION}, None",
                *self._freeing(reads),
            ]
        if len(reads) == sum(isinstance(x, Var) for x in call.args):
            given = [*map(self._name, call.args), *(f"{k}={self._name(x)}" for k, x in call.kwargs.items())]
            expression = f"{self._name(call.function)}({', '.join(given)})"
        else:
            expression = f"{self._name(_nested)}({self._name(call)}, [{self._listed(reads)}])"
        arrays = [x for x in call.results if x.form == "array"]
        return [
            f"try: [{self._listed(call.results)}] = leaves({expression})",
            f"except Exception: return {BAD_VALUE}, None",
            *(f"if {self._name(x)}.shape != {x.shape}: return {BAD_VALUE}, None" for x in arrays),
            *self._freeing([*reads, *call.results]),
        ]


def _nested(call: Call, values: list[Any]) -> Any:
    """Make a call that has values inside its lists, or as its keywords."""
    remaining = iter(values)
    args, kwargs = map_leaves(
        lambda x: next(remaining) if isinstance(x, Var) else x, (call.args, call.kwargs)
    )
    return call.function(*args, **kwargs)
