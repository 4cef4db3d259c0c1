"""A trace in the making: the calls so far, and the ways to give up."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from ...ops import Function
from ..errors import RunPlain, TraceError
from ..ir.trace import Call, Var

MAX_CALLS = 20_000
_USE_SCAN = """A Python loop is traced step by step, but te.scan is traced once. In place of

    for x in xs:
        state = update(state, x)

write

    state, _ = te.scan(lambda state, x: (update(state, x), None), state, xs)"""


class ScanChoices:
    """What earlier tries at a trace have shown about the function's scans."""

    def __init__(self) -> None:
        self.unrolled: dict[Any, str] = {}  # by its function's code, why a scan has to be traced step by step
        self.evaluate: Function | None = None  # finds the true results of a scan, if a guess has not done


class Recording:
    """What the tracers of one run share."""

    def __init__(self, check_callbacks: Callable[[str, list[Function]], None], scans: ScanChoices) -> None:
        self.calls: list[Call] = []
        self.scans = scans
        self.sources: dict[Var, Any] = {}  # the value of each Var that no call makes
        self.looped: list[Any] = []  # the code of each scan's function that has been traced for one step only
        self.check_callbacks = check_callbacks  # told of the user's functions that a replayed call will run
        self.failure: Exception | None = None  # kept here too, in case the function swallows the exception
        self.thread: int | None = threading.get_ident()  # None once the run is over
        self.paused = False  # inside a call that will be replayed whole
        self.touched: list[Any] = []  # the tracers that such a call used without being given them
        self.stand_ins: dict[int, Any] = {}  # one for each thing that has any, so that `is` still works
        self.attempting = False  # inside an op, which is better replayed whole than assumed about

    @property
    def in_this_thread(self) -> bool:
        """Whether the run is going on, and in the present thread."""
        return self.thread == threading.get_ident()

    @property
    def has_guesses(self) -> bool:
        """Whether some tracers hold the result of one step, in place of a whole scan's."""
        return bool(self.looped) and not self.scans.evaluate

    @property
    def active(self) -> bool:
        """Whether to record. To other threads, and inside a replayed call, a tracer is just its value."""
        return self.in_this_thread and not self.paused

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Stop recording while NumPy does the work of one call."""
        self.paused, self.touched = True, []
        try:
            yield
        except Exception as error:
            self.failure = self.failure or error
            raise
        finally:
            self.paused = False

    def attempt(self, function: Function, *args: Any, **kwargs: Any) -> Any:
        """Trace into `function`. If that fails, forget the calls that it made, and return None."""
        length, failure, attempting = len(self.calls), self.failure, self.attempting
        self.attempting = True
        try:
            result = function(*args, **kwargs)
        except Exception:
            result = None
        finally:
            self.attempting = attempting
        if result is None or self.failure is not failure:
            del self.calls[length:]
            self.failure, result = failure, None
        return result

    def add(self, call: Call) -> None:
        """Note a call."""
        if len(self.calls) >= MAX_CALLS:
            causes = [
                f"A te.scan was traced step by step, since {reason}"
                for reason in self.scans.unrolled.values()
            ]
            self.decline(f"it makes more than {MAX_CALLS:,} NumPy calls. {'. '.join(causes) or _USE_SCAN}")
        self.calls.append(call)

    def finish(self) -> list[Call]:
        """End the run, let go of all that refers back to this recording, and return the calls."""
        calls, self.calls, self.touched, self.stand_ins = self.calls, [], [], {}
        self.sources = {}
        self.thread, self.failure, self.check_callbacks = None, None, lambda *_: None
        return calls

    def decline(self, reason: str) -> NoReturn:
        """Give up on something that the compiler cannot do. The function will run plain."""
        self.failure = RunPlain(reason)
        raise self.failure

    def refuse(self, what: str, remedy: str) -> NoReturn:
        """Give up on something that no trace could repeat. The user gets an error."""
        self.failure = TraceError(f"te.jit cannot compile a function that {what}. {remedy}")
        raise self.failure
