"""Traces one step of a `te.scan`, and records the whole loop as one call."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...ops import Array, Function
from ...transforms.loop_tracing import Parts
from ..errors import RunPlain, TraceError, Unroll
from ..ir.primitives import LOOP, NO_NAN
from ..ir.replays import as_array_of, no_nan
from ..ir.trace import Body, Call, Var
from ..state.walk import Walk
from .calls import as_argument, is_traced, record, value_of, var_of
from .effects import Snapshot
from .recording import Recording
from .tracer import Tracer

_MOST_TRIES = 20  # to find the carry's types; each try but the last changes one at least


def code_of(f: Function) -> Any:
    """What identifies a scan's function from one trace to the next."""
    return getattr(f, "__code__", type(f))


def _value(x: Any) -> Any:
    return value_of(x) if is_traced(x) else x


def _type(x: Any) -> tuple[Any, bool]:
    """The dtype of `x`, and whether it is one of Python's numbers."""
    var = Var.of(_value(x), settled=False)
    return var.dtype, var.form == "python"


def require_cpu(recording: Recording) -> None:
    """Only the CPU has loops. If a finished trace uses a GPU anywhere, its scans have to be unrolled."""
    made = [var for call in recording.calls for var in call.results] if recording.looped else []
    if made and any(var.on_device for var in (*recording.sources, *made)):
        raise Unroll("it runs beside a GPU", recording.looped[0])


class TracedLoop:
    """The compiler's side of a scan: see `LoopMaker`.

    A tracer computes as it goes, and here only one step is computed. So the loop's results hold that step's values,
    as a guess. No trace can depend on them, since they are not `settled`, but NumPy may refuse them, as when a
    sum of matrices is singular after one term. The next try then runs each loop, to get its true results.
    """

    def __init__(self, recording: Recording, walk: Walk, f: Function, length: int, reverse: bool) -> None:
        self._recording, self._walk, self._f = recording, walk, f
        self.length, self.reverse = length, reverse
        self._start = self._sorted = len(recording.calls)
        self._varying: set[Var] = set()
        self._tries = 0

    def begin(self) -> None:
        self._take_body()
        self._tries += 1
        if self._tries > _MOST_TRIES:
            self.unroll("its carry keeps changing type")

    def _var(self, value: Any, random: bool = False) -> Var:
        var = Var.of(value, settled=False, random=random)
        if var.on_device or var.dtype is None or var.dtype.kind not in "biufc":
            self.unroll("it works on a GPU, or on something other than numbers")
        return var

    def carried(self, init: Array) -> Tracer:
        if not isinstance(init, np.ndarray | np.generic | int | float):
            self.unroll(f"it carries a {init.__class__.__name__}")
        var = self._var(value := _value(init))
        self._varying.add(var)
        self._recording.sources[var] = value
        return Tracer(self._recording, value, var)

    def row(self, xs: Array) -> Tracer:
        return self.carried(_value(xs)[-1 if self.reverse else 0])

    def call(self, step: Callable[[], Any]) -> Any:
        before = Snapshot(self._f, self._walk)
        try:
            result = step()
        except Unroll:
            raise
        except (TraceError, RunPlain) as error:
            self.unroll(str(error).removeprefix("te.jit cannot compile a function that "))
        except Exception as error:
            if self._recording.has_guesses and self._recording.failure:
                raise  # the trace will be made again without them
            self.unroll(f"tracing one step raised {error!r}")
        if change := before.change(Snapshot(self._f, self._walk)):
            self.unroll(change)
        return result

    def _sort_calls(self) -> None:
        """A call belongs in the loop if it reads something that varies, or draws random numbers."""
        for call in self._recording.calls[self._sorted :]:
            if any(x in self._varying or x.form == "generator" for x in call.reads):
                self._varying.update(call.results)
        self._sorted = len(self._recording.calls)

    def _take_body(self) -> list[Call]:
        """Take the step's calls out of the trace. Those that do the same in every step stay, and so run once."""
        self._sort_calls()
        calls = self._recording.calls
        made = calls[self._start :]
        calls[self._start :] = [call for call in made if call.out not in self._varying]
        self._start = self._sorted = len(calls)
        return [call for call in made if call.out in self._varying]

    def varies(self, x: Array) -> bool:
        var = var_of(x) if is_traced(x) else None
        self._sort_calls()
        return var in self._varying

    def widened(self, init: Array, new: Array) -> Array:
        if not isinstance(new, np.ndarray | np.generic | int | float):
            self.unroll(f"it carries a {new.__class__.__name__}")
        (before, was_python), (after, is_python) = _type(init), _type(new)
        if (before, was_python) == (after, is_python):
            return init
        if not (was_python and np.can_cast(before, after, "same_kind")):
            self.unroll("its carry keeps changing type")
        if is_python:
            return init + after.type(0).item()
        array = record(init, "astype", as_array_of, init, after) if is_traced(init) else np.array(init, after)
        return array[()]

    def close(self, parts: Parts, n_given: int) -> tuple[list[Array], list[Array]]:
        init, xs, carried, rows, new, ys = ([as_argument(x) for x in part] for part in parts)
        body = Body(self._take_body(), carried, rows, new, ys, self.length, self.reverse)
        reads = [*(x for call in body.calls for x in call.reads), *new, *ys]
        outside = list(dict.fromkeys(x for x in reads if isinstance(x, Var) and x not in self._varying))
        random = any(x.random for x in (*init, *xs, *outside) if isinstance(x, Var))
        stacks = [np.broadcast_to(_value(y), (self.length, *np.shape(y))) for y in parts.ys]
        # The caller's ys have to be laid out in memory as they would be plain. The others need no memory at all.
        given = [*map(_value, parts.new), *(x.copy() for x in stacks[:n_given])]
        results, recording = [self._var(x, random) for x in given + stacks[n_given:]], self._recording
        if results:
            recording.add(Call(LOOP, "scan", body, (init, xs, outside), {}, results))
            if evaluate := recording.scans.evaluate:
                given = evaluate(recording.calls, recording.sources, results[: len(given)]) or given
            recording.looped.append(code_of(self._f))
        tracers = [Tracer(recording, *pair) for pair in zip(given + stacks[n_given:], results)]
        return tracers[: len(new)], tracers[len(new) :]

    def unroll(self, reason: str) -> NoReturn:
        if not isinstance(self._recording.failure, Unroll):
            self._recording.failure = Unroll(reason, code_of(self._f))
        raise self._recording.failure

    def rerun_if_nan(self, x: Array) -> None:
        if is_traced(x) and not var_of(x).constant:
            self._recording.add(Call(NO_NAN, "no NaN", no_nan, (var_of(x),), {}, [Var.of(True, True)]))
