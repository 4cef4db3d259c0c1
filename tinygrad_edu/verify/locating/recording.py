"""Run the user's code on arrays that write every NumPy call on a tape, with its line and its variable's name."""

import linecache
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from ...engine.containers import leaves, map_leaves
from ...ops import Function
from .tape import Place, Step, Tape, alias
from .watched import Watched, WatchedFloat, active, one_of, plain, returning, stand_in

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_STANDARD = os.path.dirname(os.__file__)
_LIBRARIES = (_PACKAGE + os.sep, os.path.dirname(np.__file__) + os.sep, _STANDARD + os.sep, "<frozen")
_TARGET = re.compile(r"\s*([\w.]+(?:\[[^=]*\])?)\s*[-+*/]?=[^=]")
_STORED = re.compile(r"[^=#]*[.\[][^=#]*= *(\w+) *(?:#.*)?")  # grads["W"] = dW, or self.dW = dW


def is_users(file: str) -> bool:
    """Whether a file is the user's own, and no part of a library."""
    return not file.startswith(_LIBRARIES) and "-packages" + os.sep not in file


def source(place: Place) -> str:
    """The text of a line, in a file or a notebook cell; empty if Python did not keep it."""
    return linecache.getline(*place).strip()


class Recorder:
    """Fills a tape. It follows the code as a debugger does, to learn the lines and the names."""

    def __init__(self) -> None:
        self.tape = Tape(self._where)
        self.frames: list[FrameType] = []  # the user's functions that are running, the innermost last
        self.statements: list[int] = []  # and the number of the statement that each is in
        self.count = 0
        self.last_return: Place | None = None
        self.operands: list[Step] = []  # of the call that is under way, or that raised an error
        self.product: list[Any] = []  # see `_on_builtin`
        self.stores: dict[int, list[Place]] = {}  # the lines that put an array in a dict, a list or an object
        self.reached: dict[
            int, Any
        ] = {}  # the globals and the arguments, where the code may leave our arrays
        self._replaced: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}

    def watch(self, x: Any) -> Any:
        """A copy of an input that reports to the tape."""
        if type(x) is not np.ndarray:
            return x
        return self._result(self.tape.add(None, (), {}, x), x)

    def step_of(self, result: Any) -> Step:
        """The step of something that the code returned. The lines that only stored it may have picked the wrong one."""
        step: Step = self.tape.read(result if isinstance(result, np.ndarray) else np.array(result, float))
        for place in dict.fromkeys(self.stores.get(id(result), [])):
            step = self.tape.add(alias, (step,), {}, step.value)
            step.places, step.site, step.statement = (place,), place, -step.order
        return step

    @contextmanager
    def running(self) -> Iterator[None]:
        """Record what runs inside this block, and then put the user's global names back."""
        try:
            with self._hooked(self, self._on_call, self._on_builtin):
                yield
        finally:
            for names, originals in self._replaced.values():
                if names.get("float") is WatchedFloat:
                    del names["float"]
                names.update(originals)

    def paused(self) -> Any:
        return self._hooked(None, None, None)

    @contextmanager
    def _hooked(self, recorder: "Recorder | None", trace: Any, profile: Any) -> Iterator[None]:
        before, token = (sys.gettrace(), sys.getprofile()), active.set(recorder)
        sys.settrace(trace)
        sys.setprofile(profile)
        try:
            yield
        finally:
            sys.settrace(before[0])
            sys.setprofile(before[1])
            active.reset(token)

    def record(self, function: Function, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        tape, (out, *_) = self.tape, leaves(options.pop("out", None)) or [None]
        steps, named = map_leaves(tape.read, args), options and map_leaves(tape.read, options)
        self.operands = [x for x in leaves(steps) if type(x) is Step]
        result = function(*map_leaves(plain, args), **map_leaves(plain, options))
        self.operands = []
        if result is None and args and isinstance(args[0], np.ndarray):
            value = np.array(args[0])
            return tape.write(args[0], ..., value, tape.add(returning(function), steps, named, value))
        if out is not None and out.ndim:  # `a += b`. A number is not written to, but replaced
            tape.write(out, ..., result, tape.add(function, steps, named, result))
            return out
        if isinstance(result, list | tuple) and all(type(x) is np.ndarray for x in result):
            return type(result)(
                self._result(tape.add(one_of(function, i), steps, named, x), x) for i, x in enumerate(result)
            )
        is_number = isinstance(result, float | np.floating) and any(type(x) is Step for x in leaves(steps))
        if is_number or (type(result) is np.ndarray and result.dtype.kind in "fiub"):
            return self._result(tape.add(function, steps, named, result), np.asarray(result))
        return result

    def _result(self, step: Step, array: Any) -> Watched:
        is_view = step.function is not None and array.ndim and self.tape.owns(array)
        watched: Watched = (array if is_view else np.array(array)).view(Watched)
        self.tape.bind(watched, step)
        return watched

    def _where(self) -> tuple[tuple[Place, ...], Any, int]:
        if not self.frames:
            return (), None, 0
        places = tuple(Place(frame.f_code.co_filename, frame.f_lineno) for frame in reversed(self.frames))
        return places, (places[0], self.frames[-1].f_lasti), self.statements[-1]

    def _on_builtin(self, frame: FrameType, event: str, function: Any) -> None:
        """NumPy does not hand `A.dot(b)` over to b if A is a plain array. It does ask b to make the result."""
        if event == "c_call" and function.__name__ == "dot" and type(function.__self__) is np.ndarray:
            self.product = [function.__self__]
        elif self.product and event in ("c_return", "c_exception") and function.__name__ == "dot":
            (*factors, result), self.product = self.product, []
            if factors and event == "c_return":
                self.tape.bind(result, self.tape.add(np.dot, tuple(map(self.tape.read, factors)), {}, result))

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        if not is_users(frame.f_code.co_filename):
            return None
        if id(names := frame.f_globals) not in self._replaced:
            stand_ins = {name: new for name, x in names.items() if (new := stand_in(x)) is not x}
            self._replaced[id(names)] = names, {name: names[name] for name in stand_ins}
            self.reached[id(names)] = names
            names.update(stand_ins)
            names.setdefault("float", WatchedFloat)
        return _Call(self, frame).on_line


class _Call:
    """Follows one call of a user's function: it names values, and notes the lines that only pass a value on."""

    def __init__(self, recorder: Recorder, frame: FrameType) -> None:
        self.recorder, self.tape, variables = recorder, recorder.tape, frame.f_locals
        recorder.reached.update((id(x), x) for x in variables.values() if not isinstance(x, np.ndarray))
        # The line that calls a helper may pass it the wrong thing, so each argument is a step of that line.
        for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]:
            if recorder.frames and self.tape.known(variables.get(name)):
                variables[name] = self._pass_on(variables[name], name)
        recorder.frames.append(frame)
        recorder.statements.append(recorder.count)
        self.variables, self.line = dict(variables), frame.f_lineno
        self.start = len(self.tape.steps)

    def _pass_on(self, x: Any, name: str, place: Place | None = None) -> Any:
        """A view of x, with a step of its own."""
        step = self.tape.add(alias, (self.tape.read(x),), {}, x)
        step.places = (place, *step.places[1:]) if place else step.places
        step.site, step.names = (step.places[0], name), {name}
        self.tape.bind(view := x.view(), step)
        return view

    def on_line(self, frame: FrameType, event: str, returned: Any) -> Any:
        """Called when a line has run, and the next is about to."""
        if event != "exception":
            self._finish_line(frame, returned)
        if event == "return":
            self.recorder.last_return = Place(frame.f_code.co_filename, frame.f_lineno)
            del self.recorder.frames[-1], self.recorder.statements[-1]
        return self.on_line

    def _finish_line(self, frame: FrameType, returned: Any) -> None:
        tape, variables, place = self.tape, frame.f_locals, Place(frame.f_code.co_filename, self.line)
        made = tape.steps[self.start :]
        if not made and tape.known(returned) and any(returned is x for x in self.variables.values()):
            view = self._pass_on(returned, "", place)
            tape.bind(returned, tape.read(view))
        if made and (target := _TARGET.match(source(place))):
            made[-1].name = target[1]
            made[-1].names.add(target[1].removeprefix("self.").split("[")[0])
        if not made and (stored := _STORED.fullmatch(source(place))) and tape.known(variables.get(stored[1])):
            self.recorder.stores.setdefault(id(variables[stored[1]]), []).append(place)
        bound = {name: x for name, x in variables.items() if x is not self.variables.get(name)}
        for name, x in bound.items():
            if step := tape.known(x):
                renamed = not made and len(bound) == 1 and any(x is y for y in self.variables.values())
                from_helper = step.order >= self.start and len(step.places) > len(self.recorder.frames)
                if (renamed or from_helper) and name not in frame.f_code.co_freevars:
                    variables[name] = self._pass_on(x, name, place)
                    tape.note_renaming(x, step := tape.read(variables[name]))
                step.name = name if step.order >= self.start or not step.name else step.name
                step.names.add(name)
        self.recorder.count += 1
        self.recorder.statements[-1] = self.recorder.count
        self.variables, self.line, self.start = dict(variables), frame.f_lineno, len(tape.steps)
