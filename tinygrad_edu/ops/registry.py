"""How the built-in ops are declared, and the tables in which they are found."""

import copyreg
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..core.op import Array, Function, Op, Options, Wrapper

F = TypeVar("F", bound=Function)

# How an op's output entries depend on its inputs. Masks of discarded entries, and pictures, go by this.
KINDS = (
    "elementwise",  # each on the entries in the same place
    "reduction",  # each on a stretch along the option `axis`, or by default along the last axis
    "rowwise",  # each on its whole row along the option `axis`, as in a softmax
    "rearrangement",  # the op only moves entries and adds them up
    "other",
)
PRIMITIVES: dict[str, Op] = {}  # the built-in ops, by name
NUMPY: dict[Function, Function] = {}  # what each supported NumPy function does when given a Tensor
BATCHING: dict[Op, Function] = {}  # how `vmap` applies each op whose kind does not say
ACTIVATIONS: dict[str, Function] = {}  # the functions that `MLP(activation=...)` knows by name
RECTIFIERS: set[str] = set()  # those of them that silence about half their inputs, as relu does


class SpecialOp(Op):
    """An op that the engine has to know more about than its rules.

    - `variadic`: it takes any number of inputs, and has one `rule(g, out, inputs, position, **options)`.
    - `selects`: it discards entries. For each input, a function of the inputs gives the mask of those that it keeps.
    - `copies`: each entry of its output is a copy of an input's entry.
    - `is_view(out, x)`: given one array and the result, whether NumPy's result shares that array's memory.
    - `write_back(new, x, **options)`: what that input becomes when the view is set to `new`.
    - `squashes`: it turns logits into probabilities, and a loss may need to know that. With "invertibly", the loss
      can have the logits back.
    """

    def __init__(
        self,
        name: str,
        forward: Function,
        *rules: Function | None,
        variadic: bool = False,
        selects: Sequence[Function | None] = (),
        copies: bool = False,
        is_view: Function | None = None,
        write_back: Function | None = None,
        squashes: str = "",
        **description: Any,
    ) -> None:
        super().__init__(name, forward, *rules, **description)
        self.variadic, self.selects, self.copies = variadic, selects, copies
        self.is_view, self.write_back, self.squashes = is_view, write_back, squashes

    def backward(self, i: int, g: Array, out: Array, args: Sequence[Array], options: Options) -> Array:
        if self.variadic:
            return self.rules[0](g, out, args, i, **options)
        return Op.backward(self, i, g, out, args, options)

    def has_rule(self, i: int) -> bool:
        """Whether a gradient goes back to input `i`."""
        rules = self.rules[:1] if self.variadic else self.rules[i : i + 1]
        return None not in rules


def register(op: Op) -> Op:
    """List a built-in op, so that the tests cannot miss it."""
    PRIMITIVES[op.name] = op
    return op


def is_builtin(op: Op) -> bool:
    """Whether `op` is one of the library's own, or stands for one."""
    return PRIMITIVES.get(op.name) is getattr(op, "original", op)


def primitive(
    name: str, forward: Function, *rules: Function | None, batch: Function | None = None, **facts: Any
) -> Op:
    """Make a built-in op. `batch` is its rule for `vmap`, and `facts` are the keywords of `Op` and of `SpecialOp`."""
    special = facts.keys() - {"kind", "formula", "slopes"}
    op = register((SpecialOp if special else Op)(name, forward, *rules, **facts))
    if batch:
        BATCHING[op] = batch
    return op


def ufunc(function: np.ufunc, *rules: Function, forward: Function | None = None, **facts: Any) -> Op:
    """Make the built-in op behind one of NumPy's element-wise functions."""
    op = NUMPY[function] = primitive(
        function.__name__, forward or function, *rules, kind="elementwise", **facts
    )
    return op


def implements(*functions: Function) -> Callable[[F], F]:
    """Make NumPy's `functions` call the decorated one when they are given a Tensor."""

    def add_to_table(implementation: F) -> F:
        # Python's own error for an unsupported argument then names NumPy's function.
        implementation.__qualname__ = f"on a Tensor, np.{functions[0].__name__}"
        NUMPY.update(dict.fromkeys(functions, implementation))
        return implementation

    return add_to_table


def _by_name(name: str) -> Op:
    return PRIMITIVES[name]


for _kind in (Op, SpecialOp):  # a built-in op is pickled and copied by its name
    copyreg.pickle(_kind, lambda op: (_by_name, (op.name,)))


def innermost(x: Array) -> Array:
    """The array inside all of the wrappers around `x`."""
    while isinstance(x, Wrapper):
        x = x.unwrapped()  # type: ignore[attr-defined]
    return x


def as_array(x: Any) -> Array:
    """Leave arrays of any kind as they are, and turn numbers and lists into NumPy arrays."""
    return x if hasattr(type(x), "__array_function__") else np.asarray(x)


def has_gradients(dtype: np.dtype[Any]) -> bool:
    """Whether numbers of this type can have gradients. Real and complex floats can; whole numbers cannot."""
    return dtype.kind in "fc"


def is_complex(x: Any) -> bool:
    """Whether `x` is a complex number, or an array of them."""
    return type(x) is complex or getattr(getattr(x, "dtype", None), "kind", "") == "c"


def as_floats(x: Any) -> Array:
    """`x` as an array, with whole numbers and booleans turned into float64."""
    x = x if hasattr(x, "dtype") else np.asarray(x)
    return x if has_gradients(x.dtype) else x.astype(float)
