"""`jit`: keeps a function's compiled traces, and decides for each call whether to use one, make one, or run plain."""

import functools
import sys
import types
import warnings
from typing import Any

import numpy as np

from ..data.tables import is_table
from ..engine import Tensor
from ..engine.containers import leaves
from ..engine.mode import current
from ..engine.state import needs_graph
from ..ops import Array, Function
from . import locks
from .cpu.program import evaluate
from .entry import MISS, PLAIN, Entry
from .errors import NoCompiler, NotYet, RunPlain, TraceError, Unroll, WrongGuess
from .state.attributes import OWN_TRACES
from .state.guards import Guards
from .state.walk import Walk
from .trace import errstate
from .trace.capture import Capture
from .trace.recording import ScanChoices

MAX_TRACES = 8
MAX_POSTPONEMENTS = 3  # calls that may run plain while the function sets itself up
_said: set[str] = set()  # why there is no compiler, once a warning has said so


def _require_lenient(guards: Guards) -> None:
    """Guard `np.errstate`. Nearly always, the settings are the very ones that the trace was made under."""
    settings, now, is_lenient = map(
        guards.bind, (errstate.settings, errstate.settings(), errstate.is_lenient)
    )
    guards.add(f"({settings}() is {now} or {is_lenient}())", "np.errstate")


class Compiled:
    """What `jit` returns. Call it like the function."""

    def __init__(self, function: Function) -> None:
        if not callable(function):
            raise TypeError(f"te.jit compiles a function, not {function!r:.100}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._entries: list[Entry] = []  # the newest first
        self._latest: Function = lambda args, kwargs: MISS  # the `call` of the one used last
        self._reasons: list[str] = []  # why each was made, the oldest first
        self._varying: set[str] = set()  # the names of what has been seen to change
        self._postponements = self._plain_calls = 0
        self._given_up = False
        self._plain_because: list[str] = []
        self._lock = locks.call_lock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._latest(args, kwargs)
        if result is MISS:
            return self._call_otherwise(args, kwargs)
        if result is PLAIN:
            self._plain_calls += 1
            return self._function(*args, **kwargs)
        return result

    def _call_otherwise(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result, obstacle = PLAIN, None
        if self._can_compile(leaves((args, kwargs))):
            try:
                result = self._find_or_trace(args, kwargs)
            except RunPlain as error:
                obstacle = error.with_traceback(None)
        if result is PLAIN:
            self._plain_calls += not current().tracing
            result = self._function(*args, **kwargs)
        if obstacle:  # had the plain call raised an error, that would have been the likely cause
            self._note(obstacle)
        return result

    def _can_compile(self, arguments: list[Any]) -> bool:
        mode = current()
        if (
            mode.tracing or mode.differentiating or mode.watching or mode.level
        ):  # the caller needs to see each op
            return False
        if not errstate.is_lenient():
            return False
        if any(map(is_table, arguments)):
            self._warn("it is given a DataFrame or a Series; pass .to_numpy() instead")
            return False
        return not any(map(needs_graph, arguments))

    def _find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for entry in self._entries:
            if (result := entry.call(args, kwargs)) is not MISS:
                self._latest = entry.call
                return result
        return MISS

    def _find_or_trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self._find(args, kwargs)
        if result is MISS and not self._given_up:
            with locks.tracing:
                # Another thread may have just made the trace, or have had the state swapped out.
                if (result := self._find(args, kwargs)) is MISS:
                    result = self._trace(args, kwargs).call(args, kwargs)
        return PLAIN if result is MISS else result

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Entry:
        reason = "the first call"
        if self._entries:
            changes = min((entry.changes(args, kwargs) for entry in self._entries), key=len)
            reason = f"a change in {', '.join(changes[:5]) or 'a value that it branches on'}"
            self._varying.update(changes)
        if len(self._entries) == MAX_TRACES:
            raise RunPlain(f"it has been traced {MAX_TRACES} times, and now there is {reason}")
        with self._lock:
            try:
                capture = self._capture(args, kwargs, assume_unused=True)
            except (TraceError, RunPlain):
                if not self._varying:
                    raise
                capture = self._capture(args, kwargs, assume_unused=False)
        _require_lenient(capture.guards)
        entry = Entry(capture, self._lock)
        self._entries, self._latest, self._postponements = [entry, *self._entries], entry.call, 0
        self._reasons.append(reason)
        return entry

    def _capture(self, args: tuple[Any, ...], kwargs: dict[str, Any], assume_unused: bool) -> Capture:
        """Trace twice. If the traces differ, the function reads something that the walk could not see."""
        scans = ScanChoices()

        def capture() -> Capture:
            while True:
                try:
                    return Capture(Walk(self._function, args, kwargs, self._varying, assume_unused), scans)
                except Unroll as obstacle:
                    scans.unrolled[obstacle.code] = str(obstacle)
                except WrongGuess:
                    scans.evaluate = evaluate

        try:
            first = capture()
            if written := first.rebound() - self._varying:  # such as a step count: it will differ next time
                self._varying |= written
                first = capture()
            second = Capture(first.walk, scans)
        except (TraceError, RunPlain):
            raise
        except Exception as error:
            raise RunPlain(f"tracing it raised {error!r}") from None
        if first.fingerprint() != second.fingerprint():
            raise TraceError(
                "te.jit cannot compile a function that does something different each time that it runs, as with a "
                "clock, a counter in a library, or a new unseeded generator. Pass what changes as an argument."
            )
        return second

    def _note(self, obstacle: RunPlain) -> None:
        """Stop making traces, unless the obstacle may pass."""
        self._postponements += 1
        may_pass = isinstance(obstacle, NotYet) and self._postponements < MAX_POSTPONEMENTS
        if not (may_pass or self._given_up):
            self._given_up = True
            self._warn(str(obstacle), about_all=isinstance(obstacle, NoCompiler))

    def _warn(self, reason: str, about_all: bool = False) -> None:
        """Warn once for this function, or once for the whole program if the reason is `about_all` functions."""
        if reason not in self._plain_because:
            self._plain_because.append(reason)
            if reason in _said:
                return
            frame, level = sys._getframe(), 1
            while frame.f_back and frame.f_globals is globals():  # point at the caller's line
                frame, level = frame.f_back, level + 1
            name = getattr(self, "__name__", "a function")
            if about_all:
                name = "every function, and every step of te.fit,"
                _said.add(reason)
            warnings.warn(f"te.jit will run {name} uncompiled, because {reason}", stacklevel=level)

    def each(self, *stacks: Array) -> Array:
        """`np.array([f(*row) for row in zip(*stacks)])`, for a function that returns one number or one array.

        Where the whole function is machine code, so is the loop. `fit` trains this way, many batches at a time.
        """
        lengths = list(map(len, stacks))
        if len(set(lengths)) != 1 or not lengths[0]:
            raise ValueError(f"each needs arrays of one length, at least 1, not lengths {lengths}")
        parts, done, failures = [], 0, 0
        while done < lengths[0]:
            parts.append(_as_row(self(*(stack[done] for stack in stacks))))
            done += 1
            if done < lengths[0] and failures < 3:  # the first calls may still be settling in
                entry = next((entry for entry in self._entries if entry.call is self._latest), None)
                rows = entry.repeat([stack[done:] for stack in stacks], parts[-1][0]) if entry else None
                if rows is None:
                    failures += 1
                else:
                    parts.append(rows)
                    done += len(rows)
        return np.concatenate(parts)

    def explain(self) -> str:
        """Why each trace was made, what it runs as machine code, and what it leaves to NumPy."""
        lines = []
        for number, (reason, entry) in enumerate(zip(self._reasons, reversed(self._entries)), 1):
            lines.append(f"trace {number}, for {reason}")
            lines += [f"  {line}" for line in entry.program.describe().splitlines()]
        if self._plain_calls:
            reasons = "".join(f"\n  because {reason}" for reason in self._plain_because)
            lines.append(f"calls that ran uncompiled: {self._plain_calls}{reasons}")
        return "\n".join(lines) or "not traced yet: that happens on the first call"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, each object gets traces of its own."""
        if instance is None or not isinstance(self._function, types.FunctionType | Compiled):
            return self
        if current().tracing or not isinstance(attributes := getattr(instance, "__dict__", None), dict):
            return types.MethodType(self, instance)
        methods = attributes.get(OWN_TRACES)
        if methods is None or methods.owner is not instance:  # a shallow copy starts with the original's
            methods = attributes[OWN_TRACES] = _Methods(instance)
        if self not in methods.compiled:
            methods.compiled.setdefault(self, Compiled(types.MethodType(self._function, instance)))
        return methods.compiled[self]

    def __reduce__(self) -> Any:
        """A copy compiles afresh. What `@jit` has given a name is pickled as a plain function of that name would be."""
        if _found_by_name(self) is self:
            if self.__module__ != "__main__":
                return self._function.__qualname__
            return object.__new__, (Compiled,), self._carrier
        function = self._function
        method = _found_by_name(function)
        if isinstance(function, types.MethodType) and isinstance(method, Compiled):
            return _compiled_method, (method, function.__self__)
        return Compiled, (function,)

    @functools.cached_property
    def _carrier(self) -> Function:
        """A plain function that returns ours, and can be found by its name.

        `pickle` sends that name. joblib's and Dask's workers do not import the script, so cloudpickle sends the code.
        """
        function = self._function

        def carrier() -> Function:
            return function

        carrier.__module__, carrier.__qualname__ = self.__module__, f"{function.__qualname__}._carrier"
        return carrier

    def __setstate__(self, carrier: Function) -> None:
        original = _found_by_name(carrier())
        if isinstance(original, Compiled) and original._function is carrier():
            self.__dict__ = original.__dict__  # it came by name, so it shares this process's traces
        else:
            Compiled.__init__(self, carrier())


class _Methods:
    """An object's compiled methods. A copy of the object has none."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.compiled: dict[Compiled, Compiled] = {}

    def __reduce__(self) -> Any:
        return _Methods, (None,)


def _found_by_name(x: Any) -> Any:
    found = sys.modules.get(getattr(x, "__module__", ""))
    for name in getattr(x, "__qualname__", "?").split("."):
        found = getattr(found, name, None)
    return found


def _compiled_method(method: Compiled, instance: Any) -> Compiled:
    return Compiled(types.MethodType(method._function, instance))


def _as_row(result: Any) -> Array:
    """One call's result, as an array of one row. It is a copy, since the next call may write into the result."""
    result = result.value if isinstance(result, Tensor) else result
    if not (hasattr(result, "dtype") or isinstance(result, int | float)):
        raise TypeError(f"each needs a function that returns one number or one array, not {result!r:.80}")
    return np.array([result]) if isinstance(result, int | float | np.generic) else result[None].copy()


def jit(function: Function) -> Compiled:
    """Compile `function`, such as a whole training step, to machine code.

    A compiled call gives what the plain call would, or raises `TraceError` and changes nothing. It follows changes
    to the globals, attributes and arrays that the function uses. Its results have no graph.
    """
    return Compiled(function)
