"""What the engine is doing at the moment. Each thread has a mode of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Mode(NamedTuple):
    recording: bool = True  # ops add themselves to the graph
    differentiating: bool = False  # inside a function given to `grad` or one of its relatives
    tracing: bool = False  # inside a function that `jit` is tracing
    watching: bool = False  # inside `detect_anomaly`


_mode = ContextVar("mode", default=Mode())  # noqa: B039  (a Mode is immutable)
current = _mode.get


@contextmanager
def switched(**changes: bool) -> Iterator[None]:
    """Change the mode for the length of a `with` block."""
    token = _mode.set(current()._replace(**changes))
    try:
        yield
    finally:
        _mode.reset(token)


def no_grad(function: Any = None) -> Any:
    """Stop recording in this thread: `with no_grad():`, or `@no_grad()` above a function."""
    context = switched(recording=False)
    return context if function is None else context(function)
