"""The table of ops. This package is NumPy alone: it knows nothing of graphs or of compiling."""

# Importing a topic adds its ops to the tables.
from ..core.op import Array, Function, Op
from . import (  # noqa: F401
    activations,
    along_axis,
    arithmetic,
    complex_numbers,
    decompositions,
    devices,
    einsum,
    elementary,
    everyday,
    fft,
    flat,
    gates,
    index_batching,
    indexing,
    joining,
    linalg,
    losses,
    normal,
    padding,
    products,
    rearranging,
    reductions,
    sampled,
    selection,
    shape,
    special,
    statistics,
    windows,
    writing,
)
from .registry import NUMPY, PRIMITIVES, as_array, is_builtin

__all__ = ["NUMPY", "PRIMITIVES", "Array", "Function", "Op", "as_array", "is_builtin"]
