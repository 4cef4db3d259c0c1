"""The compiler behind `jit`. It knows arrays, not derivatives. A function goes through these stages:

state/    find the state that the function can reach
trace/    run it on tracers, which record a trace
ir/       lower the trace's primitives to a few kinds of node, fuse those into loops, and give each array a place
cpu/      write each loop as vector code, compile it, and run it, with NumPy for what was not lowered
cuda/     or run the trace on a GPU
entry     check that the trace still holds, run the program, and commit its writes
compiled  keep a function's entries, and choose among them
"""

from .compiled import Compiled, jit
from .errors import TraceError

__all__ = ["Compiled", "TraceError", "jit"]
