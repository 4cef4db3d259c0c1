"""The vocabulary of a trace. Each primitive lists the functions, operators and methods that mean it.

A call is recognised by the identity of its function. SciPy has a `log1p` too, and `np.emath` a `sqrt`: those, and
whatever else is not declared here, are OPAQUE, and NumPy makes the same call again each time.
"""

import operator
from typing import Any

import numpy as np

from ...ops import Function, einsum, indexing, losses, windows, writing
from .replays import as_array_of, assigned, assume, method, no_nan
from .trace import Primitive

DECLARED: dict[int, Primitive] = {}  # by the id of each function
OPAQUE = Primitive("opaque")
# Ops that could not be traced into. Most of them branch on values, as a check does.
BUILT_IN_OP = Primitive("built-in op", is_check=True)
USER_OP = Primitive("user's op", is_check=True, runs_user_code=True)


def declare(name: str, *functions: Any, **facts: Any) -> Primitive:
    """Make the primitive that a call of any of `functions` is recorded as."""
    primitive = Primitive(name, functions, **facts)
    DECLARED.update(dict.fromkeys(map(id, functions), primitive))
    return primitive


def primitive_of(function: Function, default: Primitive = OPAQUE) -> Primitive:
    """What a call of `function` means."""
    return DECLARED.get(id(function), default)


# Element-wise functions: a primitive for each of NumPy's ufuncs, which its operator shares.
_OPERATORS: dict[np.ufunc, Function] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul, np.divide: operator.truediv,
    np.power: operator.pow, np.negative: operator.neg, np.positive: operator.pos, np.absolute: operator.abs,
    np.floor_divide: operator.floordiv, np.remainder: operator.mod,
    np.bitwise_and: operator.and_, np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor,
    np.invert: operator.invert, np.equal: operator.eq, np.not_equal: operator.ne, np.less: operator.lt,
    np.less_equal: operator.le, np.greater: operator.gt, np.greater_equal: operator.ge,
}  # fmt: skip
UFUNCS = {
    ufunc: declare(ufunc.__name__, ufunc, _OPERATORS.get(ufunc, ufunc), ufunc=ufunc)
    for ufunc in vars(np).values()
    if isinstance(ufunc, np.ufunc) and not ufunc.signature
}
WHERE = declare("where", np.where)
CLIP = declare("clip", np.clip, method("clip"))

# Copies, and new arrays.
COPY = declare("copy", np.copy, can_fail=False)
CAST = declare("cast", np.astype, method("astype"), as_array_of, np.array, np.asarray)
ITEM = declare("item", method("item"))
ZEROS_LIKE = declare("zeros_like", np.zeros_like, np.empty_like, is_like=True, shaped_by_numbers=True)
ONES_LIKE = declare("ones_like", np.ones_like, is_like=True, shaped_by_numbers=True)
declare("full_like", np.full_like, is_like=True)

# Views, and moving entries about.
RESHAPE = declare("reshape", np.reshape, method("reshape"), shaped_by_numbers=True, takes_order=True)
FLATTEN = declare("flatten", np.ravel, method("ravel"), method("flatten"), takes_order=True)
VIEW = declare(  # these change only the strides and the offset
    "view",
    *(np.transpose, np.swapaxes, np.moveaxis, np.squeeze, np.expand_dims, np.broadcast_to, np.flip),
    *(np.matrix_transpose, np.linalg.matrix_transpose, *map(method, ("transpose", "swapaxes", "squeeze"))),
    *(np.diagonal, method("diagonal"), np.atleast_1d, np.atleast_2d),
    shaped_by_numbers=True,
)
INDEX = declare("index", operator.getitem)
ASSIGN = declare("assign", assigned)
CONCATENATE = declare("concatenate", np.concatenate, shaped_by_numbers=True)
STACK = declare("stack", np.stack, shaped_by_numbers=True)
declare("spread", np.repeat, method("repeat"), np.split, np.array_split, shaped_by_numbers=True)
declare(  # `ops` builds these from the other primitives, for tensors, and a trace can use that too
    "composite",
    *(np.roll, np.hstack, np.vstack, np.column_stack, np.append, np.tile, np.pad, np.tril, np.triu, np.diff),
    *(np.outer, np.inner, np.cross, np.trace, np.diag, np.var, np.std, np.linalg.norm),
    shaped_by_numbers=True,
    is_composite=True,
)
SCATTER_ADD = declare("scatter_add", indexing.scatter_add.forward, is_whole_op=True)
ASSIGN_OP = declare("assign in a tensor", writing.assign.forward, is_whole_op=True)
ADD_PARTS = declare("add_parts", indexing.add_parts.forward, is_whole_op=True)
WINDOWS = declare("windows", windows.windows.forward, is_whole_op=True)
OVERLAP_ADD = declare("overlap_add", windows.overlap_add.forward, is_whole_op=True)

# Reductions and products.
SUM = declare("sum", np.sum, method("sum"), shaped_by_numbers=True)
MEAN = declare("mean", np.mean, method("mean"), shaped_by_numbers=True)
MAX = declare("max", np.max, np.amax, method("max"), shaped_by_numbers=True)
MIN = declare("min", np.min, np.amin, method("min"), shaped_by_numbers=True)
ANY = declare("any", np.any, method("any"), shaped_by_numbers=True)
ALL = declare("all", np.all, method("all"), shaped_by_numbers=True)
MATMUL = declare("matmul", np.matmul, np.linalg.matmul, operator.matmul, ufunc=np.matmul, can_fail=False)
DOT = declare("dot", np.dot, method("dot"))
EINSUM = declare("einsum", einsum.contraction.forward, is_whole_op=True)

# Linear algebra.
SOLVE = declare("solve", np.linalg.solve)
INV = declare("inv", np.linalg.inv)
DET = declare("det", np.linalg.det)
SLOGDET = declare("slogdet", np.linalg.slogdet)
CHOLESKY = declare("cholesky", np.linalg.cholesky)

# Checks.
ASSUME = declare("assume", assume, is_check=True)
CHECKED = declare("checked", losses.checked.forward, is_check=True, is_whole_op=True)
NO_NAN = declare("no NaN", no_nan, is_check=True)

LOOP = Primitive("loop")

# Calls that the tracer has to treat with care.
declare("draw", *map(method, ("random", "standard_normal", "permutation")), shaped_by_numbers=True)
declare(
    "type query",
    *(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj),
    about_types=True,
)
declare(
    "selection",
    *(np.nonzero, np.flatnonzero, np.argwhere, np.trim_zeros),
    *(np.unique, np.setdiff1d, np.intersect1d, np.union1d, method("nonzero")),
    shaped_by_data=True,
)
declare("masking", np.compress, np.extract, mask=0)
declare("masking by a method", method("compress"), mask=1)
declare(
    "write",
    *(np.copyto, np.put, np.place, np.putmask, np.fill_diagonal, np.put_along_axis),
    *map(method, ("put", "sort", "partition")),
    writes=0,
)
declare("write to second", np.ufunc.at, method("shuffle"), writes=1)  # after the ufunc, or the generator
declare("nan_to_num", np.nan_to_num, writes_unless_copying=True)
declare("side effect", *map(method, ("resize", "setflags", "dump", "tofile")), runs_plain=True)
