"""The locks that let threads share compiled functions. A process that forks does not leave its child locked out."""

import os
import threading
import weakref

tracing = threading.RLock()  # a trace swaps out state that other compiled functions may share
_calls: "weakref.WeakSet[threading.Lock]" = weakref.WeakSet()


def call_lock() -> threading.Lock:
    """A lock for the calls of one function, whose program has one set of buffers."""
    _calls.add(lock := threading.Lock())
    return lock


def _unlock_in_child() -> None:
    """The child has none of the parent's other threads, so nobody else would release what they held."""
    tracing.release()
    for lock in _calls:
        if lock.locked():
            lock.release()


# A fork waits for a trace to end. Half-way through, the user's arrays are swapped for stand-ins, and LLVM is busy.
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=tracing.acquire, after_in_parent=tracing.release, after_in_child=_unlock_in_child
    )
