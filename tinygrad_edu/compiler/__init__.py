"""The compiler behind `jit`. It knows arrays, not derivatives. A function goes through these stages:

walk      find the state that the function can reach, and the conditions under which a trace of it holds
capture   run the function on tracers (tracer), which record its NumPy calls and its writes
lower     turn the calls into a few kinds of node (nodes)
fuse      group the nodes into loops
memory    give each array a place
native/   write each loop as vector code, and compile it
program   run the machine code, and NumPy for what was not lowered
entry     check the conditions, run the program, and commit its writes
"""

from .errors import TraceError
from .jit import Compiled, jit

__all__ = ["Compiled", "TraceError", "jit"]
