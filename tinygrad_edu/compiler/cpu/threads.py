"""Shares a long kernel among a few cores.

Handing work to a sleeping thread takes longer than most kernels, so the helpers wait in machine code, polling, for
a moment after each job. The caller does any part that no helper has claimed, so it never waits for a sleeper.
The parts are disjoint, and so the result does not depend on who did which.
"""

import ctypes
import os
import threading
from typing import Any

import numpy as np

from .ir import I64, Code, Register

_MOST_THREADS = 4
_POLLS = 2000  # before a helper goes to sleep: about a millisecond
# The words of the pool's table. Those that threads poll have a cache line each.
_THREADS, _YIELD, _KERNEL, _BASES, _OPERANDS, _PIECES = range(6)
_LINE = 16
_BUSY, _DONE, _OPEN = _LINE, 2 * _LINE, 3 * _LINE


def _atomic(code: Code, how: str, word: Register | int, value: int) -> Register:
    return code.emit(
        I64, 0, f"atomicrmw {how} {code.offset(code.argument('pool'), I64, word)}, i64 {value} acq_rel"
    )


def _peek(code: Code, word: Register | int) -> Register:
    return code.emit(
        I64, 0, f"load atomic i64, {code.offset(code.argument('pool'), I64, word)} acquire, align 8"
    )


def _yield(code: Code) -> None:
    code.lines.append(f"call i32 {code.load(code.argument('pool'), None, _YIELD).name}()")


def _claim(code: Code) -> None:
    """claim(pool, part): do this part of the job, if it is still open. Returns whether it was."""
    pool, part = code.argument("pool"), code.argument("part", I64)
    code.leave_if(_peek(code, part * _LINE + _OPEN).eq(0), 0)
    code.leave_if(_atomic(code, "xchg", part * _LINE + _OPEN, 0).eq(0), 0)
    kernel, bases, operands = (code.load(pool, None, word) for word in (_KERNEL, _BASES, _OPERANDS))
    pieces, threads = code.load(pool, I64, _PIECES), code.load(pool, I64, _THREADS)
    start, stop = pieces * part / threads, pieces * (part + 1) / threads
    with code.when(start < stop):
        code.emit(I64, 0, f"call i64 {kernel.name}({bases}, {operands}, {start}, {stop})")
    _atomic(code, "add", _DONE, 1)
    code.leave(1)


def _share(code: Code) -> None:
    """share(pool, kernel, bases, operands, pieces): run a kernel that cannot fail, with whoever will help."""
    pool = code.argument("pool")
    with code.when(_atomic(code, "xchg", _BUSY, 1).ne(0)):  # another program has the pool
        code.leave(code.emit(I64, 0, "call i64 %kernel(ptr %bases, ptr %operands, i64 0, i64 %pieces)"))
    for word, name in ((_KERNEL, "kernel"), (_BASES, "bases"), (_OPERANDS, "operands")):
        code.store(code.argument(name), pool, word)
    code.store(code.argument("pieces", I64), pool, _PIECES)
    threads = code.load(pool, I64, _THREADS)
    _atomic(code, "xchg", _DONE, 0)
    with code.loop(0, threads) as part:
        _atomic(code, "xchg", part * _LINE + _OPEN, 1)
    with code.loop(0, threads) as part:
        code.emit(I64, 0, f"call i64 @claim(ptr %pool, {part})")
    with code.loop(0, 2**62) as polls:
        with code.when(_peek(code, _DONE).eq(threads)):
            _atomic(code, "xchg", _BUSY, 0)
            code.leave(0)
        with code.when(polls > 2000):
            _yield(code)


def _serve(code: Code) -> None:
    """serve(pool, part): do this part of each job, until none has come for a while."""
    last_job = [code.constant(0)]
    with code.loop(0, 2**62, last_job) as i:
        worked = code.emit(I64, 0, "call i64 @claim(ptr %pool, i64 %part)").ne(0)
        last_job[0] = worked.select(i, last_job[0])
        code.leave_if(i - last_job[0] > _POLLS * 128, 0)
        with code.when((i & 127).eq(0)):
            _yield(code)


FUNCTIONS = [
    (_claim, "ptr %pool, i64 %part"),
    (_share, "ptr %pool, ptr %kernel, ptr %bases, ptr %operands, i64 %pieces"),
    (_serve, "ptr %pool, i64 %part"),
]


def _allowed() -> int:
    """How many threads to use. OMP_NUM_THREADS limits it, as it does BLAS; joblib and Dask set that for workers."""
    if os.name != "posix":
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, _MOST_THREADS, int(limit) if limit.isdigit() else cores))


class Pool:
    def __init__(self, serve: Any, owner: Any) -> None:
        # The helpers keep the machine code alive.
        self.size, self._serve, self._owner = (_allowed(), serve, owner)
        self.table = np.zeros(_OPEN + self.size * _LINE, np.int64)
        self.table[_THREADS] = self.size
        self._alarms: list[threading.Event] = []
        if self.size > 1:
            self.table[_YIELD] = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value or 0
            os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._alarms, self.table[_BUSY:] = [], 0

    def wake(self) -> None:
        while len(self._alarms) < self.size - 1:
            self._alarms.append(alarm := threading.Event())
            threading.Thread(
                target=self._help, args=(alarm, len(self._alarms)), name="te.jit", daemon=True
            ).start()
        for alarm in self._alarms:
            if not alarm.is_set():
                alarm.set()

    def _help(self, alarm: threading.Event, part: int) -> None:
        while alarm.wait():
            self._serve(self.table.ctypes.data, min(part, self.size - 1))
            alarm.clear()
