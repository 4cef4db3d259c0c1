"""What the engine is doing at the moment. Each thread has a mode of its own."""

import functools
import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Mode(NamedTuple):
    recording: bool = True  # ops add themselves to the graph
    differentiating: bool = False  # inside a function given to `grad` or one of its relatives
    strict: bool = False  # inside `fit`, where every loss is on its way to a backward pass
    tracing: bool = False  # inside a function that `jit` is tracing
    watching: bool = False  # inside `detect_anomaly`
    level: int = 0  # of the tensors that are made now: each `vmap` around this code adds 2
    grad_level: int = 0  # what `level` was in the innermost `grad`
    predicting: bool = False  # inside `Module.predict`, where every module is in evaluation mode


_mode = ContextVar("mode", default=Mode())  # noqa: B039  (a Mode is immutable)
current = _mode.get
_changed = functools.cache(Mode._replace)


@contextmanager
def switched(**changes: int) -> Iterator[None]:
    """Change the mode for the length of a `with` block."""
    token = _mode.set(_changed(current(), **changes))
    try:
        yield
    finally:
        _mode.reset(token)


_for_predicting = functools.cache(lambda mode: mode._replace(recording=False, predicting=True))


def call_predicting(function: Any, args: Any) -> Any:
    """`function(*args)`, unrecorded and in evaluation mode. It costs less than a `with` block, for small models."""
    token = _mode.set(_for_predicting(current()))
    try:
        return function(*args)
    finally:
        _mode.reset(token)


class _NoGrad:
    def __init__(self) -> None:
        self._blocks = threading.local()  # one object may serve several blocks, nested or in other threads

    def __enter__(self) -> None:
        vars(self._blocks).setdefault("tokens", []).append(_mode.set(current()._replace(recording=False)))

    def __exit__(self, *error: object) -> None:
        _mode.reset(self._blocks.tokens.pop())

    def __call__(self, function: Any) -> Any:
        if not inspect.isgeneratorfunction(function):
            return switched(recording=False)(function)

        @functools.wraps(function)
        def generator(*args: Any, **kwargs: Any) -> Any:
            # A generator's body runs between its caller's lines, so recording stops anew for each stretch.
            send, reply = self(function(*args, **kwargs).send), None
            try:
                while True:
                    reply = yield send(reply)
            except StopIteration as end:
                return end.value

        return generator


def no_grad(function: Any = None) -> Any:
    """Stop recording in this thread: `with no_grad():`, or `@no_grad()` above a function."""
    return _NoGrad() if function is None else _NoGrad()(function)
