"""The compiler behind `jit`. It knows arrays, not derivatives. A function goes through these stages:

tracing/  find the state that the function can reach, then run it on tracers, which record a trace
lower     turn the trace's calls into a few kinds of node (nodes)
fuse      group the nodes into loops
memory    give each array a place
native/   write each loop as vector code, and compile it
program   run the machine code, and NumPy for what was not lowered
entry     check that the trace still holds, run the program, and commit its writes
jit       keep a function's entries, and choose among them
"""

from .errors import TraceError
from .jit import Compiled, jit

__all__ = ["Compiled", "TraceError", "jit"]
