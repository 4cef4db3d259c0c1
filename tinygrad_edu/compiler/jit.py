"""`jit`: keeps a function's compiled traces, and decides for each call whether to use one, make one, or run plain."""

import functools
import threading
import types
import warnings
from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.containers import leaves
from ..engine.mode import current
from ..ops import Array, Function
from .capture import Capture
from .entry import MISS, PLAIN, Entry
from .errors import RunPlain, TraceError
from .walk import Walk

MAX_TRACES = 8
_tracing = threading.RLock()  # a trace swaps out state that other compiled functions may share


def _has_graph(x: Any) -> bool:
    """Whether gradients have to flow into `x`, or a loss may look at the op that made it."""
    return (
        isinstance(x, Tensor)
        and x.op is not None
        and (bool(x._wanted) or x.op.name in ("sigmoid", "softmax"))
    )


class Compiled:
    """What `jit` returns. Call it like the function."""

    def __init__(self, function: Function) -> None:
        if not callable(function):
            raise TypeError(f"te.jit compiles a function, not {function!r:.100}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._entries: list[Entry] = []  # the one used last comes first
        self._history: list[tuple[str, Entry]] = []  # each trace, with the reason for it
        self._varying: set[str] = set()
        self._plain_because: str | None = None
        self._lock = threading.Lock()  # a program has one set of buffers

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if current().tracing:  # inside another compiled function, this one is simply part of it
            return self._function(*args, **kwargs)
        with self._lock:
            result = self._entries[0].call(args, kwargs) if self._entries else MISS
            if result is MISS:
                result = self._find_or_trace(args, kwargs)
        if result is PLAIN:
            return self._function(*args, **kwargs)
        if type(result) is _TracingFailed:
            returned = self._function(*args, **kwargs)  # most likely this raises the same error, as it should
            self._give_up(f"tracing it raised {result.reason}")
            return returned
        return result

    def _find_or_trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        mode = current()
        if mode.differentiating or mode.watching or any(map(_has_graph, leaves((args, kwargs)))):
            return PLAIN
        with _tracing:
            for entry in self._entries:
                if (result := entry.call(args, kwargs)) is not MISS:
                    self._entries.sort(key=lambda other: other is not entry)
                    return result
            if self._plain_because:
                return PLAIN
            changes = min((entry.changes(args, kwargs) for entry in self._entries), key=len, default=None)
            reason = (
                "the first call"
                if changes is None
                else f"a change in {', '.join(changes[:5]) or 'a value that it branches on'}"
            )
            self._varying.update(changes or ())
            try:
                if len(self._history) == MAX_TRACES:
                    raise RunPlain(f"it has been traced {MAX_TRACES} times, and now there is {reason}")
                captured = self._capture(args, kwargs)
                if type(captured) is _TracingFailed:
                    return captured
                entry = Entry(captured)
            except RunPlain as why:
                self._give_up(str(why))
                return PLAIN
            del captured  # it holds the old weights, which would then have to be copied
            self._entries.insert(0, entry)
            self._history.append((reason, entry))
            result = entry.call(args, kwargs)
            return PLAIN if result is MISS else result

    def _capture(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Trace twice. If the traces differ, the function reads something that the walk could not see."""
        try:
            walk = Walk(self._function, args, kwargs, self._varying)
            first, second = Capture(self._function, walk), Capture(self._function, walk)
        except (TraceError, RunPlain):
            raise
        except Exception as error:
            return _TracingFailed(repr(error))
        if first.fingerprint() != second.fingerprint():
            raise TraceError(
                "te.jit cannot compile a function that does something different each time that it runs, as with a "
                "clock, a counter in a library, or a new unseeded generator. Pass what changes as an argument."
            )
        return second

    def _give_up(self, reason: str) -> None:
        if not self._plain_because:
            self._plain_because = reason
            name = getattr(self, "__name__", "a function")
            warnings.warn(f"te.jit will run {name} uncompiled, because {reason}", stacklevel=4)

    def each(self, *stacks: Array) -> Array:
        """`np.array([f(*row) for row in zip(*stacks)])`, for a function that returns one number or one array.

        Where the whole function is machine code, so is the loop. `fit` trains this way, many batches at a time.
        """
        if len({len(stack) for stack in stacks}) != 1 or not len(stacks[0]):
            raise ValueError(
                f"each needs arrays of one length, at least 1, not lengths {list(map(len, stacks))}"
            )
        out, done, looping = None, 0, not current().tracing
        while done < len(stacks[0]):
            result = self(*(stack[done] for stack in stacks))
            result = result._array if isinstance(result, Tensor) else result
            if out is None:
                out = np.empty_like(result, shape=(len(stacks[0]), *np.shape(result)))
            out[done] = result
            done += 1
            if looping and done < len(out):
                with self._lock:
                    rows = self._entries and self._entries[0].repeat(
                        [stack[done:] for stack in stacks], out[done:]
                    )
                done, looping = done + (rows or 0), done < 3  # the first calls may still be settling in
        return out

    def explain(self) -> str:
        """Why each trace was made, what it runs as machine code, and what it leaves to NumPy."""
        lines = []
        for number, (reason, entry) in enumerate(self._history, 1):
            lines += [
                f"trace {number}, for {reason}",
                *(f"  {line}" for line in entry.program.describe().splitlines()),
            ]
        if self._plain_because:
            lines.append(f"other calls run uncompiled, because {self._plain_because}")
        return "\n".join(lines) or "not traced yet: that happens on the first call"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, each object gets traces of its own."""
        if instance is None:
            return self
        name = next(
            key for base in type(instance).__mro__ for key, value in vars(base).items() if value is self
        )
        if getattr(type(instance), name) is not self or not hasattr(
            instance, "__dict__"
        ):  # reached through super()
            return types.MethodType(self, instance)
        return vars(instance).setdefault(name, Compiled(types.MethodType(self._function, instance)))

    def __reduce__(self) -> Any:
        """A copy compiles afresh."""
        function = self._function
        if isinstance(function, types.MethodType):
            return _compiled_method, (function.__self__, function.__name__)
        return Compiled, (function,)


def _compiled_method(instance: Any, name: str) -> Compiled:
    function = getattr(type(instance), name)
    return Compiled(
        types.MethodType(function._function if isinstance(function, Compiled) else function, instance)
    )


class _TracingFailed:
    def __init__(self, reason: str) -> None:
        self.reason = reason


def jit(function: Function) -> Compiled:
    """Compile `function`, such as a whole training step, to machine code.

    A compiled call gives what the plain call would, or raises `TraceError` and changes nothing. It follows changes
    to the globals, attributes and arrays that the function uses. Its results have no graph.
    """
    return Compiled(function)
