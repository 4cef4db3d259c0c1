"""The ops that users define. They are ordinary ops, with checks on what their functions do and return."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..core.op import Array, Function, Op, Options, Wrapper
from ..ops.registry import KINDS, SpecialOp
from .arrays import number_array, snapshot
from .conjugation import uphill
from .containers import leaves, map_leaves, rebuild
from .storage import Storage


class NoHigherDerivative(TypeError):
    """A rule gives first derivatives, but the engine cannot differentiate the rule itself."""


class CustomOp(SpecialOp):
    """A differentiable function, made from NumPy code.

        cube = te.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)

    `forward(*inputs, **options)` computes the output. Each `rule(g, out, *inputs, **options)` turns `g`, the
    gradient at the output, into the gradient at one input; give None for an input that has none. Rules need
    not undo broadcasting. If `forward` returns a tuple, `g` and `out` are tuples too, with zeros in `g` for the
    outputs that were not used. With `variadic=True` there is one `rule(g, out, inputs, position, **options)`.
    `kind="elementwise"` says that each output entry depends only on the input entries in the same place.
    """

    def __init__(
        self,
        name: str,
        forward: Function,
        *rules: Function | None,
        kind: str = "other",
        variadic: bool = False,
    ) -> None:
        if not (isinstance(name, str) and callable(forward) and all(r is None or callable(r) for r in rules)):
            raise TypeError(
                f"op {name!r} needs a name, a forward function, then a rule or None for each input"
            )
        if kind not in KINDS:
            raise ValueError(f"op {name!r} has kind={kind!r}; use 'elementwise', or leave it out")
        kind = "elementwise" if isinstance(forward, np.ufunc) and not forward.signature else kind
        super().__init__(name, forward, *rules, kind=kind, variadic=variadic)

    def __call__(self, *inputs: Array, **options: Any) -> Array:
        """With no tensor among the inputs there is no graph to protect, and nothing is checked."""
        return super().apply(inputs, options)

    def apply(self, inputs: Sequence[Array], options: Options) -> Array:
        """What a tensor calls, with the values inside its inputs."""
        if any(isinstance(option, Storage) and option.tracked for option in leaves(options)):
            raise TypeError(
                f"op {self.name!r} was given a tensor as a keyword; only positional inputs get gradients"
            )
        if any(map(_is_wrapped, inputs)):  # wrappers of a lower level, which will come here in turn
            return super().apply(inputs, options)
        what = f"the forward function of op {self.name!r}"
        with _blaming(what):
            out = super().apply([_protected(x) for x in inputs], options)
        options.update(map_leaves(lambda x: snapshot(x) if type(x) is np.ndarray else x, options))
        return tuple(_own(x, what) for x in out) if isinstance(out, tuple) else _own(out, what)

    def backward(self, i: int, g: Array, out: Array, args: Sequence[Array], options: Options) -> Array:
        """A user writes a rule as for real numbers, whatever the inputs turn out to be."""
        return uphill(lambda g: self._checked_rule(i, g, out, args, options), g)

    def _checked_rule(self, i: int, g: Array, out: Array, args: Sequence[Array], options: Options) -> Array:
        """Run the rule for input `i`, and check the shape of its result."""
        if len(self.rules) <= (0 if self.variadic else i):
            raise TypeError(
                f"op {self.name!r} has no rule for input {i}; give a rule, or None, for each of its inputs"
            )
        what, arguments = (
            f"the rule for input {i} of op {self.name!r}",
            map_leaves(_protected, (g, out, *args)),
        )

        def call(g: Array, out: Array, *args: Array) -> Array:
            return SpecialOp.backward(self, i, g, out, args, options)

        if not any(map(_is_wrapped, leaves(arguments))):
            with _blaming(what):  # as an op, a rule that the compiler cannot trace is replayed whole
                part = call(*arguments) if self.variadic else Op(what, self.rules[i])(*arguments, **options)
            part = _own(part, what)
        else:
            try:
                part = call(*arguments)
            except Exception as error:  # one that has nothing to do with tensors is raised again on arrays
                first_order = _first_order_only(lambda *xs: call(*rebuild(arguments, xs)), what, str(error))
                part = first_order(*leaves(arguments))
            part = part if _is_wrapped(part) else _own(part, what)
        shapes = [x.shape for x in leaves(out)]
        if not any(_is_gradient_shape(part.shape, args[i].shape, shape) for shape in shapes):
            raise ValueError(
                f"{what} returned shape {part.shape}, but that input has shape {args[i].shape} and the output has "
                f"shape {' and '.join(map(str, shapes))}. Return the input's shape, or the shape that the input was "
                "broadcast to"
            )
        return part


def _is_wrapped(x: Any) -> bool:
    """Whether `x` is a tensor or a batch. A tracer counts as an array."""
    return isinstance(x, Wrapper) and x.level >= 0


def _protected(x: Any) -> Any:
    """`x` in a form that cannot be used to write into the graph."""
    if type(x) is not np.ndarray:
        return x.alias() if isinstance(x, Storage) else snapshot(x)  # type: ignore[attr-defined]
    view = x.view()
    view.flags.writeable = False
    return view


def _own(result: Any, what: str) -> Array:
    """A copy of what a user's function returned: it may be a buffer that the function will fill again."""
    if result is None or isinstance(result, tuple):
        raise TypeError(f"{what} returned {'None' if result is None else 'a tuple'} in place of an array")
    if isinstance(result, Storage) and result.tracked:
        raise TypeError(f"{what} used a tensor that is not among the op's inputs; pass it as an input")
    result = number_array(result).copy()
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


def _first_order_only(call: Any, what: str, reason: str) -> Op:
    """A rule that tensors cannot pass through, as an op that objects only if it is differentiated in turn."""

    def refuse(*_: Any) -> None:
        raise NoHigherDerivative(
            f"{what} gives first derivatives only, since it fails on tensors ({reason}). "
            "For higher derivatives or jvp, write it with supported NumPy functions and other ops"
        )

    return CustomOp(what, call, refuse, variadic=True)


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
