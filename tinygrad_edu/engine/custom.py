"""Runs the ops that users define, and checks what their functions do and return."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ..ops import Array, Op
from .arrays import real_array, snapshot
from .containers import leaves, map_leaves
from .storage import Storage

if TYPE_CHECKING:
    from .tensor import Tensor


class NoHigherDerivative(TypeError):
    """A rule gives first derivatives, but the engine cannot differentiate the rule itself."""


def _protected(x: Any) -> Any:
    """`x` in a form that cannot be used to write into the graph."""
    if type(x) is not np.ndarray:
        return x if isinstance(x, Storage) else snapshot(x)
    view = x.view()
    view.flags.writeable = False
    return view


def _own(result: Any, what: str) -> Array:
    """A copy of what a user's function returned: it may be a buffer that the function will fill again."""
    if result is None or isinstance(result, tuple):
        raise TypeError(
            f"{what} must return one array, and returned {'None' if result is None else 'a tuple'}"
        )
    if isinstance(result, Storage) and result.tracked:
        raise TypeError(f"{what} used a tensor that is not among the op's inputs; pass it as an input")
    result = real_array(result).copy()
    return result if result.ndim else result[()]


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    """Name the op in any error from a user's function."""
    try:
        yield
    except Exception as error:
        hint = ", which must not write into its arguments" if "read-only" in str(error) else ""
        error.add_note(f"This came from {what}{hint}.")
        raise


def run_forward(op: Op, arrays: Sequence[Array], options: dict[str, Any]) -> Array:
    if op.builtin:
        return op(*arrays, **options)
    if any(isinstance(option, Storage) and option.tracked for option in leaves(options)):
        raise TypeError(
            f"op {op.name!r} was given a tensor as a keyword; only positional inputs get gradients"
        )
    what = f"the forward function of op {op.name!r}"
    with _blaming(what):
        out = op(*map(_protected, arrays), **options)
    options.update(map_leaves(lambda x: snapshot(x) if type(x) is np.ndarray else x, options))
    return _own(out, what)


def run_rule(node: "Tensor", i: int, g: Array, out: Array, inputs: Sequence[Array]) -> Array:
    op: Any = node.op
    if len(op.rules) <= (0 if op.variadic else i):
        raise TypeError(
            f"op {op.name!r} has no rule for input {i}; give a rule, or None, for each of its inputs"
        )
    rule = op.rules[0 if op.variadic else i]
    if rule is None:
        return None
    what = f"the rule for input {i} of op {op.name!r}"

    def call(g: Array, out: Array, *inputs: Array) -> Array:
        return rule(g, out, *((inputs, i) if op.variadic else inputs), **node.options)

    arguments = [_protected(x) for x in (g, out, *inputs)]
    if not any(isinstance(x, Storage) for x in arguments):
        with _blaming(what):  # as an op, a rule that the compiler cannot trace is replayed whole
            part = call(*arguments) if op.variadic else Op(what, rule)(*arguments, **node.options)
        part = _own(part, what)
    else:
        try:
            part = call(*arguments)
        except Exception as error:  # one that has nothing to do with tensors is raised again on arrays
            part = _first_order_only(call, what, str(error))(*arguments)
        part = part if isinstance(part, Storage) else _own(part, what)
    if not _is_gradient_shape(part.shape, inputs[i].shape, out.shape):
        raise ValueError(
            f"{what} returned shape {part.shape}, but that input has shape {inputs[i].shape} and the output has "
            f"shape {out.shape}. Return the input's shape, or the shape that the input was broadcast to"
        )
    return part


def _first_order_only(call: Any, what: str, reason: str) -> Op:
    """A rule that tensors cannot pass through, as an op that objects only if it is differentiated in turn."""

    def refuse(*_: Any) -> None:
        raise NoHigherDerivative(
            f"{what} gives first derivatives only, since it fails on tensors ({reason}). "
            "For higher derivatives or jvp, write it with supported NumPy functions and other ops"
        )

    return Op(what, call, refuse, variadic=True)


def _is_gradient_shape(shape: tuple[int, ...], of_input: tuple[int, ...], of_output: tuple[int, ...]) -> bool:
    """Whether `shape` is the input's own, or what broadcasting it for the output would have made of it."""
    if len(shape) < len(of_input) or of_input == of_output:
        return shape == of_input
    padded = (1,) * (len(shape) - len(of_input)) + of_input
    stretched = [axis for axis, n in enumerate(padded) if n != shape[axis]]
    if any(padded[axis] != 1 for axis in stretched):
        return False
    # Entry by entry, an input is stretched to the output. In a stack of matrices, only the leading axes are.
    leading = max([len(shape) - len(of_input), *(axis + 1 for axis in stretched)])
    return shape == of_output or (
        shape[:leading] == of_output[:leading] and (leading < len(shape) or not leading)
    )
