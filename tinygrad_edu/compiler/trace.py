"""A trace: the NumPy calls that one run of a function made, in order."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

import numpy as np

from ..ops import Function
from .errors import RunPlain, TraceError

MAX_CALLS = 20_000


@dataclass(eq=False, slots=True)
class Var:
    """A value in a trace. Only its type is kept, so a trace holds no activations."""

    shape: tuple[int, ...]
    dtype: Any
    form: Literal[
        "array", "scalar", "python", "generator"
    ]  # a scalar is NumPy's; a python is Python's number
    settled: bool  # it depends on no array argument and no random draw, so a trace may assume its value
    random: bool = False  # it depends on a random draw

    @classmethod
    def of(cls, value: Any, settled: bool, random: bool = False) -> "Var":
        if isinstance(value, np.random.Generator):
            return cls((), None, "generator", False, True)
        if type(value) in (bool, int, float):
            return cls((), np.dtype(type(value)), "python", settled, random)
        return cls(
            value.shape, value.dtype, "scalar" if isinstance(value, np.generic) else "array", settled, random
        )


@dataclass(eq=False, slots=True)
class Call:
    """`results = function(*args, **kwargs)`, where a Var may stand anywhere among the arguments."""

    name: str
    function: Function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: list[Var]


@dataclass(eq=False)
class Trace:
    calls: list[Call] = field(default_factory=list)
    failure: Exception | None = None  # kept here too, in case the function swallows the exception
    thread: int | None = field(default_factory=threading.get_ident)  # None once the trace is over
    paused: bool = False

    @property
    def recording(self) -> bool:
        """To other threads, and inside a call that is replayed whole, a tracer is just its value."""
        if self.thread is None:
            raise TraceError("a value from inside a compiled function was kept outside it; return it instead")
        return self.thread == threading.get_ident() and not self.paused

    @contextmanager
    def pause(self) -> Iterator[None]:
        self.paused = True
        try:
            yield
        except Exception as error:
            self.failure = self.failure or error
            raise
        finally:
            self.paused = False

    def add(self, call: Call) -> None:
        if len(self.calls) >= MAX_CALLS:
            self.failure = RunPlain(f"it makes more than {MAX_CALLS:,} NumPy calls")
            raise self.failure
        self.calls.append(call)

    def refuse(self, what: str, remedy: str) -> NoReturn:
        self.failure = TraceError(f"te.jit cannot compile a function that {what}. {remedy}")
        raise self.failure
