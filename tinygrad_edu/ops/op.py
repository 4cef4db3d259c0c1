"""An op is a NumPy function and one derivative rule for each of its inputs."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import numpy as np

Array: TypeAlias = Any  # a NumPy array, or whatever stands in for one: a Tensor, a tracer, a CuPy array
Function: TypeAlias = Callable[..., Any]
Kind: TypeAlias = Literal["elementwise", "reduction", "rowwise", "rearrangement", "other"]
F = TypeVar("F", bound=Function)

PRIMITIVES: dict[str, "Op"] = {}  # the built-in ops, by name
NUMPY: dict[Function, Function] = {}  # what each supported NumPy function does when given a Tensor


class Wrapper:
    """An array type that takes over the ops applied to it: a Tensor, or the compiler's tracer."""

    __slots__ = ()
    _rank = 0  # among an op's inputs, the wrapper of the highest rank is in charge

    def _apply(self, op: "Op", inputs: Sequence[Array], options: dict[str, Any]) -> Array:
        raise NotImplementedError


class Op:
    """A differentiable function, made from NumPy code.

        cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)

    `forward(*inputs, **options)` computes the output. Each `rule(g, out, *inputs, **options)` turns `g`, the
    gradient at the output, into the gradient at one input; give None for an input that has none. Rules need
    not undo broadcasting. With `variadic=True` there is one `rule(g, out, inputs, position, **options)`.
    `kind="elementwise"` says that each output entry depends only on the input entries in the same place.
    """

    def __init__(
        self,
        name: str,
        forward: Function,
        *rules: Function | None,
        kind: Kind = "other",
        variadic: bool = False,
    ) -> None:
        if not (isinstance(name, str) and callable(forward) and all(r is None or callable(r) for r in rules)):
            raise TypeError(
                f"op {name!r} needs a name, a forward function, then a rule or None for each input"
            )
        if kind not in get_args(Kind):
            raise ValueError(f"op {name!r} has kind={kind!r}; use 'elementwise', or leave it out")
        self.name = name
        self.forward = forward
        self.rules = rules
        self.variadic = variadic
        self.kind: Kind = "elementwise" if isinstance(forward, np.ufunc) and not forward.signature else kind
        self.builtin = False
        self.selects: Sequence[Function | None] = ()  # for each input, which of its entries the op keeps

    def __call__(self, *inputs: Array, **options: Any) -> Array:
        owner = None
        for x in inputs:
            if isinstance(x, Wrapper) and (owner is None or x._rank > owner._rank):
                owner = x
        if owner is None:
            return self.forward(*inputs, **options)
        return owner._apply(self, inputs, options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A built-in op is pickled and copied by name."""
        if PRIMITIVES.get(self.name) is self:
            return _builtin, (self.name,)
        return super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


def _builtin(name: str) -> Op:
    return PRIMITIVES[name]


def primitive(name: str, forward: Function, *rules: Function | None, **settings: Any) -> Op:
    """Make a built-in op, and list it so that the tests cannot miss it."""
    op = PRIMITIVES[name] = Op(name, forward, *rules, **settings)
    op.builtin = True
    return op


def ufunc(function: np.ufunc, *rules: Function, forward: Function | None = None) -> Op:
    """Make the built-in op behind one of NumPy's element-wise functions."""
    op = NUMPY[function] = primitive(function.__name__, forward or function, *rules, kind="elementwise")
    return op


def implements(*functions: Function) -> Callable[[F], F]:
    """Make NumPy's `functions` call the decorated one when they are given a Tensor."""

    def register(implementation: F) -> F:
        # Python's own error for an unsupported argument then names NumPy's function.
        implementation.__qualname__ = f"on a Tensor, np.{functions[0].__name__}"
        NUMPY.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def as_array(x: Any) -> Array:
    """Leave arrays of any kind as they are, and turn numbers and lists into NumPy arrays."""
    return x if hasattr(type(x), "__array_function__") else np.asarray(x)


def as_floats(x: Any) -> Array:
    """The same, with whole numbers and booleans turned into float64."""
    x = x if hasattr(x, "dtype") else np.asarray(x)
    return x if x.dtype.kind == "f" else x.astype(float)
