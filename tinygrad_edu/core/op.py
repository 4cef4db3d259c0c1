"""An op is a NumPy function, with one derivative rule for each of its inputs."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Array: TypeAlias = Any  # a NumPy array, or a Wrapper around one
Function: TypeAlias = Callable[..., Any]
Options: TypeAlias = dict[str, Any]  # an op's settings that have no gradient, such as axis=0


class Wrapper:
    """An object that holds an array, and does something extra whenever an op is applied to it.

    A tensor is a wrapper: the extra thing it does is to record the op. In these files it is the only one, and every
    `level` is 0. The rest of the library adds other wrappers, and puts one inside another to get both effects. The
    one on the outside then has the higher `level`, and takes what is inside for an ordinary array.
    """

    __slots__ = ()  # lists the attributes that a class adds, which makes its objects small and quick
    level: int

    def handle(self, op: "Op", inputs: Sequence[Array], options: Options) -> Array:
        """Take this level's wrappers off the `inputs`, apply `op` to what is inside, and wrap the result."""
        raise NotImplementedError


class Op:
    """A function that can be differentiated. For example:

        cube = Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)

    `forward(*inputs, **options)` computes the output, `out`. A rule is one step of the chain rule for one input:
    `rule(g, out, *inputs, **options)` is given g = ∂loss/∂out, and returns ∂loss/∂input, which for
    numbers is g · ∂out/∂input. The gradient of an array is an array, with ∂loss/∂entry for each entry.

    The other arguments only describe the op, and change nothing that these files compute:
    - `kind` is "elementwise" if each entry of the output depends only on the inputs' entries in the same place.
    - `formula` and `slopes` are optional captions for pictures, of the output and of each ∂out/∂input. {0} is input 0.
    """

    def __init__(
        self,
        name: str,
        forward: Function,
        *rules: Any,
        kind: str = "other",
        formula: str = "",
        slopes: Sequence[str] = (),
    ) -> None:
        self.name, self.forward, self.rules = name, forward, rules
        self.kind, self.formula, self.slopes = kind, formula, slopes

    def __call__(self, *inputs: Array, **options: Any) -> Array:
        """Lets an op be called like any function: `cube(x)`."""
        return self.apply(inputs, options)

    def apply(self, inputs: Sequence[Array], options: Options) -> Array:
        """Hand the op to the outermost wrapper among the inputs. Once no wrapper is left, run the function."""
        outermost = None
        for x in inputs:
            if isinstance(x, Wrapper) and (outermost is None or x.level > outermost.level):
                outermost = x
        if outermost is None:
            return self.forward(*inputs, **options)
        return outermost.handle(self, inputs, options)

    def backward(self, i: int, g: Array, out: Array, args: Sequence[Array], options: Options) -> Array:
        """Run the rule for input number `i`. `args` and `out` are the values from the forward pass."""
        return self.rules[i](g, out, *args, **options)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"
