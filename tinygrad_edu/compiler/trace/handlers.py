"""Notices when a traced function catches an exception that it might not have met on real arrays.

`memoryview(x)` raises a TypeError for a tracer, and none for an array. If the function caught that, its handler
would be compiled in. Such errors come from C code, so the only way to see them all is to watch, as a debugger does.
"""

import dis
import re
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..state.inspection import is_library, is_trusted, package_of
from ..state.walk import Walk
from .calls import Traced, is_traced
from .recording import Recording

_UNRELATED = (StopIteration, GeneratorExit, LookupError, ArithmeticError, NameError, ImportError)
# Python's own complaints about a real object, such as the one from `len(3)`.
_ABOUT_A_TYPE = re.compile(
    r"(object of type )?'(?!Tracer|StandIn)[\w.]+' (object is not|has no len)|len\(\) of unsized"
)


def _is_genuine(error: BaseException) -> bool:
    """Whether the plain call is sure to meet `error` too."""
    if isinstance(error, AttributeError):
        x: Any = error.obj
        if isinstance(x, type) and issubclass(x, Traced):  # NumPy 2.0 looks for `__dlpack__` on the class
            return False
        return error.name is not None and not (is_traced(x) and hasattr(x._value, error.name))
    if isinstance(error, TypeError):
        return bool(_ABOUT_A_TYPE.match(str(error)))
    return isinstance(error, _UNRELATED) or not is_trusted(type(error))


def _has_try(code: types.CodeType) -> bool:
    """Each `try` and each `with` has a handler, and a `with`'s handler has an instruction of its own."""
    opcodes = code.co_code[::2]
    return opcodes.count(dis.opmap["PUSH_EXC_INFO"]) > opcodes.count(dis.opmap["WITH_EXCEPT_START"])


def _code_that_may_catch(walk: Walk) -> set[int]:
    """The ids of the user's code objects that could catch an exception. Watching is slow, and most have none."""
    found = [holder.value for holder in walk.known.values()]
    functions = [f for f in found if type(f) is types.FunctionType and not (is_library(f) or is_trusted(f))]
    codes = [f.__code__ for f in functions]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    if not (codes := [code for code in codes if code.co_exceptiontable]):
        return set()
    # A `with` catches only if its manager does, as `contextlib.suppress` and `pytest.raises` do.
    managers_may = (
        walk.imports_libraries
        or any(f.__name__ == "__exit__" for f in functions)
        or any(package_of(x) in ("contextlib", "pytest", "_pytest") for x in found)
    )
    return {id(code) for code in codes if managers_may or _has_try(code)}


@contextmanager
def watching_handlers(walk: Walk, recording: Recording) -> Iterator[None]:
    """Make the recording fail if a doubtful exception reaches code that could catch it."""
    watched, previous = _code_that_may_catch(walk), sys.gettrace()

    def on_call(frame: types.FrameType, event: str, argument: Any) -> Any:
        if id(frame.f_code) not in watched:
            return None
        frame.f_trace_lines = False
        return on_event

    def on_event(frame: types.FrameType, event: str, argument: Any) -> Any:
        if event == "exception" and recording.active and not _is_genuine(argument[1]):
            recording.failure = recording.failure or argument[1]
        return on_event

    if watched:
        sys.settrace(on_call)
    try:
        yield
    finally:
        if watched:
            sys.settrace(previous)
