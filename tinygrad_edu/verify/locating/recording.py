"""Run the user's code on arrays that write every NumPy call on a tape, with its line and its variable's name."""

import linecache
import math
import operator
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from ...engine.containers import leaves, map_leaves
from ...ops import Function
from .tape import Place, Step, Tape, alias

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_STANDARD = os.path.dirname(os.__file__)
_LIBRARIES = (_PACKAGE + os.sep, os.path.dirname(np.__file__) + os.sep, _STANDARD + os.sep, "<frozen")
_TARGET = re.compile(r"\s*([\w.]+(?:\[[^=]*\])?)\s*[-+*/]?=[^=]")
_active: ContextVar["Recorder | None"] = ContextVar("recorder", default=None)


def is_users(file: str) -> bool:
    """Whether a file is the user's own, and no part of a library."""
    return not file.startswith(_LIBRARIES) and "-packages" + os.sep not in file


def source(place: Place) -> str:
    """The text of a line, in a file or a notebook cell; empty if Python did not keep it."""
    return linecache.getline(*place).strip()


def _plain(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, Watched) else x


def call(function: Function, /, *args: Any, **options: Any) -> Any:
    """Call one of NumPy's functions, and record the call if a recorder is running."""
    recorder = _active.get()
    if recorder is None:
        return function(*map_leaves(_plain, args), **map_leaves(_plain, options))
    with recorder.paused():
        return recorder.record(function, args, options)


def _method(name: str) -> Function:
    def function(x: Any, *args: Any, **options: Any) -> Any:
        return getattr(x, name)(*args, **options)

    function.__name__ = name
    return function


def _recorded(function: Function) -> Function:
    return lambda *args, **options: call(function, *args, **options)


def _after(function: Function) -> Function:
    """A function that writes to its first argument, as `np.add.at` does, turned into one that returns it."""

    def on_a_copy(x: Any, *args: Any, **options: Any) -> Any:
        function(x := x.copy(), *args, **options)
        return x

    return on_a_copy


def _item(function: Function, i: int) -> Function:
    return lambda *args, **options: function(*args, **options)[i]


class Watched(np.ndarray[Any, Any]):
    """An array that reports what is done with it. With no axes, it stands in for a number."""

    __array_priority__ = 1.0  # the product of a plain array and this one is of this class

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call(function, *args, **options)

    def __array_finalize__(self, parent: Any) -> None:
        if (recorder := _active.get()) and recorder.product:
            recorder.product[1:] = parent, self

    def __getitem__(self, key: Any) -> Any:
        return call(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if (recorder := _active.get()) is None:
            return super().__setitem__(key, value)
        with recorder.paused():
            return recorder.tape.write(self, key, value)

    def __round__(self, digits: int | None = None) -> Any:
        return round(float(self), digits)

    def item(self, *args: Any) -> Any:
        return self.reshape(()).copy() if _active.get() and not args else super().item(*args)

    T = property(lambda self: call(np.transpose, self))
    mT = property(lambda self: call(np.matrix_transpose, self))


_METHODS = "astype clip copy cumsum diagonal dot fill flatten max mean min prod ravel repeat reshape squeeze"
for _name in f"{_METHODS} std sum swapaxes take trace transpose var argmax argmin".split():
    setattr(Watched, _name, _recorded(_method(_name)))


class _LikeFloat(type):
    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, float)

    def __call__(cls, x: Any = 0.0) -> Any:
        return x.item() if isinstance(x, Watched) and x.dtype.kind == "f" else float(x)


class _Float(metaclass=_LikeFloat):
    """Stands in for `float`, so that `float(loss)` stays on the tape."""

    dtype = np.dtype(float)  # for astype(float)


class _Module:
    """Stands in for `np` or `math`, so that `np.zeros(3)` and `math.log(p)` are recorded too."""

    def __init__(self, module: ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        return _stand_in(getattr(self.__module, name))


def _stand_in(x: Any) -> Any:
    if x is np or x is math:
        return _Module(x)
    if x is np.vectorize:
        return lambda *args, **options: _recorded(np.vectorize(*args, **options))
    if type(x) is type(np.sum) or type(x) is type(np.zeros) or type(x) is type(np.ones):
        return _recorded(x) if x.__module__ in ("numpy", "math") else x
    return _recorded(x) if isinstance(x, np.vectorize) else x


class Recorder:
    """Fills a tape. It follows the code as a debugger does, to learn the lines and the names."""

    def __init__(self) -> None:
        self.tape = Tape(self._where)
        self.frames: list[FrameType] = []  # the user's functions that are running, the innermost last
        self.statements: list[int] = []  # and the number of the statement that each is in
        self.count = 0
        self.operands: list[Step] = []  # of the call that is under way, or that raised an error
        self.product: list[Any] = []  # see `_on_builtin`
        self._replaced: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}

    def watch(self, x: Any) -> Any:
        """A copy of an input that reports to the tape."""
        if type(x) is not np.ndarray:
            return x
        return self._result(self.tape.add(None, (), {}, x), x)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Record what runs inside this block, and then put the user's global names back."""
        try:
            with self._hooked(self, self._on_call, self._on_builtin):
                yield
        finally:
            for names, originals in self._replaced.values():
                if names.get("float") is _Float:
                    del names["float"]
                names.update(originals)

    def paused(self) -> Any:
        return self._hooked(None, None, None)

    @contextmanager
    def _hooked(self, recorder: "Recorder | None", trace: Any, profile: Any) -> Iterator[None]:
        before, token = (sys.gettrace(), sys.getprofile()), _active.set(recorder)
        sys.settrace(trace)
        sys.setprofile(profile)
        try:
            yield
        finally:
            sys.settrace(before[0])
            sys.setprofile(before[1])
            _active.reset(token)

    def record(self, function: Function, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        tape, (out, *_) = self.tape, leaves(options.pop("out", None)) or [None]
        steps, named = map_leaves(tape.read, args), options and map_leaves(tape.read, options)
        self.operands = [x for x in leaves(steps) if type(x) is Step]
        result = function(*map_leaves(_plain, args), **map_leaves(_plain, options))
        self.operands = []
        if result is None and args and isinstance(args[0], np.ndarray):
            value = np.array(args[0])
            return tape.write(args[0], ..., value, tape.add(_after(function), steps, named, value))
        if out is not None and out.ndim:  # `a += b`. A number is not written to, but replaced
            tape.write(out, ..., result, tape.add(function, steps, named, result))
            return out
        if isinstance(result, list | tuple) and all(type(x) is np.ndarray for x in result):
            return type(result)(
                self._result(tape.add(_item(function, i), steps, named, x), x) for i, x in enumerate(result)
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
            stand_ins = {name: new for name, x in names.items() if (new := _stand_in(x)) is not x}
            self._replaced[id(names)] = names, {name: names[name] for name in stand_ins}
            names.update(stand_ins)
            names.setdefault("float", _Float)
        return _Call(self, frame).on_line


class _Call:
    """Follows one call of a user's function: it names values, and notes the lines that only pass a value on."""

    def __init__(self, recorder: Recorder, frame: FrameType) -> None:
        self.recorder, self.tape, variables = recorder, recorder.tape, frame.f_locals
        # The line that calls a helper may pass it the wrong thing, so each argument is a step of that line.
        for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]:
            if recorder.frames and self.tape.known(variables.get(name)):
                variables[name] = self._pass_on(variables[name], name)
        recorder.frames.append(frame)
        recorder.statements.append(recorder.count)
        self.variables, self.line = dict(variables), frame.f_lineno
        self.start = self.entered = len(self.tape.steps)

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
        bound = {name: x for name, x in variables.items() if x is not self.variables.get(name)}
        for name, x in bound.items():
            if step := tape.known(x):
                renamed = not made and len(bound) == 1 and any(x is y for y in self.variables.values())
                from_helper = step.order >= self.start and len(step.places) > len(self.recorder.frames)
                if (renamed or from_helper) and name not in frame.f_code.co_freevars:
                    variables[name] = self._pass_on(x, name, place)
                    step = tape.read(variables[name])
                step.name = name if step.order >= self.start or not step.name else step.name
                step.names.add(name)
        self.recorder.count += 1
        self.recorder.statements[-1] = self.recorder.count
        self.variables, self.line, self.start = dict(variables), frame.f_lineno, len(tape.steps)
