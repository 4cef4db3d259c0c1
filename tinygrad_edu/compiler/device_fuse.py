"""Gathers a trace's element-wise calls on a GPU into kernels. `cupy.fuse` builds each from CuPy's own ufuncs."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..engine.containers import leaves
from ..ops import Function
from ..ops.devices import device_of, load_cupy
from .lower_math import _OPERATORS
from .trace import Call, Var

_LONGEST = 48  # calls in a kernel: with three arguments each, they fit in the 4 KB that CUDA allows


class Formula(NamedTuple):
    """`result = name(*operands)`, with each operand first cast to its entry of `dtypes`."""

    name: str
    operands: tuple[Any, ...]
    dtypes: list[Any]
    result: Var


def variables(call: Call) -> list[Var]:
    """What a call reads."""
    return [x for x in leaves((call.args, call.kwargs)) if isinstance(x, Var)]


def _is_number(x: Any) -> bool:
    """Whether `x` is a scalar on the host, which a kernel takes by value."""
    return x.form in ("python", "scalar") if isinstance(x, Var) else isinstance(x, int | float | np.generic)


def _type_of(x: Any) -> Any:
    """A dtype, or for a Python int or float its type, which gives way to the other operand's dtype."""
    if isinstance(x, Var) and x.form == "python":
        return {"f": float, "i": int}.get(x.dtype.kind, x.dtype)
    return type(x) if type(x) in (int, float) else np.dtype(getattr(x, "dtype", bool))


def _casts(name: str, call: Call, types: list[Any]) -> list[Any] | None:
    """The dtypes in which NumPy would take the operands, if the call is an element-wise one."""
    ufunc, dtype = getattr(np, name, None), call.results[0].dtype
    if (name, len(types)) == ("astype", 1):
        return [dtype]
    if (name, len(types)) == ("where", 3):
        return [np.dtype(bool), dtype, dtype]
    if not isinstance(ufunc, np.ufunc) or (ufunc.nin, ufunc.nout, ufunc.signature) != (len(types), 1, None):
        return None
    if isinstance(call.function, np.ufunc) and call.function is not ufunc:  # SciPy has a log1p of its own
        return None
    if name == "lcm":  # its code and gcd's cannot share a kernel
        return None
    *dtypes, result = ufunc.resolve_dtypes((*types, None))
    return dtypes if result == dtype and len(set(dtypes)) == 1 else None


def _formula(call: Call) -> Formula | None:
    """`call` as a part of a kernel, if it can be one."""
    name = _OPERATORS.get(call.name, call.name)
    operands = call.args[:-1] if name == "astype" else call.args
    fit = (_is_number(x) or (x.on_device if isinstance(x, Var) else device_of(x) == "cuda") for x in operands)
    if call.kwargs or not call.results[0].on_device or not all(fit):
        return None
    types = list(map(_type_of, operands))
    dtypes = _casts(name, call, types)
    if dtypes is None or any(dtype.kind not in "biuf" or dtype == np.float16 for dtype in dtypes):
        return None
    if any(kind is int and dtype.kind != "f" and dtype != np.int64 for kind, dtype in zip(types, dtypes)):
        return None  # the number may not fit
    return Formula("copy" if name == "astype" else name, operands, dtypes, call.results[0])


@dataclass(eq=False)
class Kernel:
    """Element-wise calls whose results have one shape."""

    formulas: list[Formula] = field(default_factory=list)
    stores: dict[Var, Var] = field(default_factory=dict)  # arrays to overwrite, each with what goes in it

    def build(self, outputs: list[Var]) -> tuple[Function, list[tuple[Any, Any]]]:
        """The kernel that returns `outputs`, and its arguments, each number with the type to pass it as.

        Since numbers are arguments, a new learning rate compiles nothing.
        """
        cupy, inside = load_cupy(), {formula.result for formula in self.formulas}
        arguments: dict[Any, tuple[Any, Any]] = {target: (target, None) for target in self.stores}

        def key(x: Any, dtype: Any) -> Any:
            if isinstance(x, Var) and x.on_device:
                return x if x in inside else arguments.setdefault(x, (x, None))[0]
            name = (x if isinstance(x, Var) else repr(x), dtype) if _is_number(x) else id(x)
            arguments[name] = x, dtype.type if _is_number(x) else None
            return name

        keys = [list(map(key, formula.operands, formula.dtypes)) for formula in self.formulas]

        def fused(*given: Any) -> Any:
            values = dict(zip(arguments, given))
            for (name, _, dtypes, result), operands in zip(self.formulas, keys):
                xs = [values[operand] for operand in operands]
                xs = [x if x.dtype == dtype else x.astype(dtype) for x, dtype in zip(xs, dtypes)]
                values[result] = getattr(cupy, name)(*xs)
            for target, x in self.stores.items():
                values[target][...] = values[x]
            return tuple(values[x] for x in outputs) or None

        return cupy.fuse(fused), list(arguments.values())


def schedule(calls: list[Call]) -> list[Call | Kernel]:
    """The calls in an order that works. A kernel stays open to more calls until something needs its results."""
    steps: list[Call | Kernel] = []
    filling: dict[tuple[int, ...], Kernel] = {}
    homes: dict[Var, Kernel] = {}

    def close(kernel: Kernel) -> None:
        if filling.get(shape := kernel.formulas[0].result.shape) is kernel:
            steps.append(filling.pop(shape))

    for call in calls:
        formula, shape = _formula(call), call.results[0].shape
        for x in variables(call):
            if x in homes and (formula is None or x.shape != shape):
                close(homes[x])
        if formula is None:
            steps.append(call)
            continue
        kernel = homes[formula.result] = filling.setdefault(shape, Kernel())
        kernel.formulas.append(formula)
        if len(kernel.formulas) == _LONGEST:
            close(kernel)
    return [*steps, *filling.values()]
