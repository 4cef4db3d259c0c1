"""The machine code that every program shares: it checks the caller's arrays, and calls the kernels in turn.

Finding an array's address from Python takes about a microsecond, as long as a whole small training step. So this
code reads the arrays' C structures, as NumPy's own C macros do, and refuses any array that is not just as expected.
"""

import ctypes
import functools
import sys
from typing import Any, NamedTuple

import numpy as np

from ..errors import NoCompiler
from ..ir.nodes import MISFIT, OVERLAP
from . import machine, threads
from .ir import I64, Code, Register, module

# The words after the header of a NumPy array (PyArrayObject_fields), and of a list, in which ITEMS is the second.
_HEADER = object.__basicsize__ // 8
_TYPE, _ITEMS = _HEADER - 1, _HEADER + 1
_DATA, _NDIM, _SHAPE, _, _, _DTYPE, _FLAGS = range(_HEADER, _HEADER + 7)
CONTIGUOUS, OWNS_DATA, WRITEABLE = 0x1, 0x4, 0x400
_I32 = np.dtype(np.int32)
SLOT_SHIFT = 3  # a MISFIT status carries the number of the array above these bits


class Expected(NamedTuple):
    """One row of the table that arrays are checked against. With no `dtype`, the object is not an array."""

    type: int
    dtype: int = 0
    flags: int = 0
    most_references: int = 2**31
    ndim: int = 0
    shape: int = 0


class Instruction(NamedTuple):
    kernel: int
    operands: int
    pieces: int
    shared: int  # whether it is worth sharing among threads


class Job(NamedTuple):
    """What the runtime is told about a program: addresses of tables, and their lengths."""

    bases: int
    expected: int
    n_arrays: int
    pairs: int  # (array, bytes, array, bytes) for each two that must not overlap
    n_pairs: int
    instructions: int
    n_first: int  # the instructions that come before any call to NumPy
    pool: int


def _fields(code: Code, table: Register, kind: Any, row: Register | int = 0) -> Any:
    start = code.offset(table, I64, row * len(kind._fields))
    return kind(*(code.load(start, I64, i) for i in range(len(kind._fields))))


def _pointer(address: Register) -> Register:
    return address.convert("inttoptr", None)


def _begin(code: Code) -> None:
    """begin(job, arrays): check the arrays, note their addresses, and run the first instructions."""
    job, items = _fields(code, code.argument("job"), Job), code.load(code.argument("arrays"), None, _ITEMS)
    bases = _pointer(job.bases)
    with code.when(job.n_arrays > 0), code.loop(0, job.n_arrays) as i:
        array, misfit = code.load(items, None, i), (i << SLOT_SHIFT) + MISFIT
        expected = _fields(code, _pointer(job.expected), Expected, i)

        def integer(word: int) -> Register:
            return code.load(code.offset(array, I64, word), _I32).convert("zext", I64)

        code.leave_if(code.load(array, I64, _TYPE).ne(expected.type), misfit)
        code.store(code.offset(array, I64, _DATA), bases, i)  # a Python float keeps its value here
        with code.when(expected.dtype.ne(0)):
            wrong = code.load(array, I64, _DTYPE).ne(expected.dtype) | integer(_NDIM).ne(expected.ndim)
            wrong |= (integer(_FLAGS) & expected.flags).ne(expected.flags) | (
                integer(0) > expected.most_references
            )
            code.leave_if(wrong, misfit)
            with code.when(expected.ndim > 0), code.loop(0, expected.ndim) as axis:
                length = code.load(code.load(array, None, _SHAPE), I64, axis)
                code.leave_if(length.ne(code.load(_pointer(expected.shape), I64, axis)), misfit)
            code.store(code.load(array, None, _DATA), bases, i)
    with code.when(job.n_pairs > 0), code.loop(0, job.n_pairs) as i:
        first, first_bytes, second, second_bytes = (
            code.load(_pointer(job.pairs), I64, i * 4 + k) for k in range(4)
        )
        a, b = code.load(bases, I64, first), code.load(bases, I64, second)
        code.leave_if((a < b + second_bytes) & (b < a + first_bytes), OVERLAP)
    code.leave(code.emit(I64, 0, f"call i64 @run(ptr %job, i64 0, {job.n_first})"))


def _run(code: Code) -> None:
    """run(job, start, stop): run some instructions."""
    job, start, stop = (
        _fields(code, code.argument("job"), Job),
        code.argument("start", I64),
        code.argument("stop", I64),
    )
    with code.when(start < stop), code.loop(start, stop) as i:
        step = _fields(code, _pointer(job.instructions), Instruction, i)
        kernel, tables = _pointer(step.kernel), f"{_pointer(job.bases)}, {_pointer(step.operands)}"
        with code.when(step.shared.ne(0)):
            code.emit(I64, 0, f"call i64 @share({_pointer(job.pool)}, {kernel}, {tables}, {step.pieces})")
        with code.when(step.shared.eq(0)):
            status = code.emit(I64, 0, f"call i64 {kernel.name}({tables}, i64 0, {step.pieces})")
            code.leave_if(status.ne(0), status)


def _repeat(code: Code) -> None:
    """repeat(job, strides, times): move each array on by its stride and run again. Returns how often that worked."""
    job, times = _fields(code, code.argument("job"), Job), code.argument("times", I64)
    bases = _pointer(job.bases)
    with code.when(times > 0), code.loop(0, times) as done:
        with code.loop(0, job.n_arrays) as i:
            code.store(code.load(bases, I64, i) + code.load(code.argument("strides"), I64, i), bases, i)
        code.leave_if(code.emit(I64, 0, f"call i64 @run(ptr %job, i64 0, {job.n_first})").ne(0), done)
    code.leave(times)


def source() -> str:
    functions = []
    declarations: list[str] = []
    for write, parameters in [
        (_begin, "ptr %job, ptr %arrays"),
        (_run, "ptr %job, i64 %start, i64 %stop"),
        (_repeat, "ptr %job, ptr %strides, i64 %times"),
        *threads.FUNCTIONS,
    ]:
        write(code := Code())
        functions.append(code.define(write.__name__.strip("_"), parameters))
        declarations += code.declarations
    return module(functions, declarations)


def _layout_is_known() -> bool:
    array, number = np.zeros((2, 3), np.float32), 0.5
    holder = [array]

    def word(x: Any, i: int, kind: Any = ctypes.c_int64) -> Any:
        return kind.from_address(id(x) + 8 * i).value

    return (
        sys.implementation.name == "cpython"
        and (sys.maxsize, sys.byteorder) == (2**63 - 1, "little")
        # The count of references comes first, except on free-threaded builds. `getrefcount` counts its argument.
        and ctypes.c_int32.from_address(id(array)).value == sys.getrefcount(holder[0]) - 1
        and [word(array, i) for i in (_TYPE, _DATA, _DTYPE)]
        == [id(np.ndarray), array.ctypes.data, id(array.dtype)]
        and [word(array, i, ctypes.c_int32) for i in (_NDIM, _FLAGS)] == [2, array.flags.num]
        and ctypes.c_int64.from_address(word(array, _SHAPE) + 8).value == 3
        and ctypes.c_int64.from_address(word(holder, _ITEMS)).value == id(array)
        and word(number, _DATA, ctypes.c_double) == number
    )


class Runtime:
    def __init__(self) -> None:
        if not _layout_is_known():
            raise NoCompiler("the compiler needs a 64-bit CPython with the GIL")
        try:  # this is the first code to be compiled, so it shows whether llvmlite works
            self._library = library = machine.Library(source())
        except Exception as error:
            raise NoCompiler(
                f"the compiler needs llvmlite 0.44 or later, which is missing or does not work here ({error}). "
                "To get it, run: pip install --upgrade --only-binary :all: llvmlite"
            ) from None
        pointer, number = ctypes.c_void_p, ctypes.c_int64
        # Giving up the GIL lets other threads run, but costs more than a short program does.
        self.begin_briefly = ctypes.PYFUNCTYPE(number, pointer, ctypes.py_object)(library.address("begin"))
        self.begin = ctypes.CFUNCTYPE(number, pointer, ctypes.py_object)(library.address("begin"))
        self.run_address = library.address("run")
        self.run = ctypes.CFUNCTYPE(number, pointer, number, number)(self.run_address)
        self.repeat = ctypes.CFUNCTYPE(number, pointer, pointer, number)(library.address("repeat"))
        self.pool = threads.Pool(ctypes.CFUNCTYPE(number, pointer, number)(library.address("serve")), self)


runtime = functools.cache(Runtime)
