"""The ops behind + - * /. In every rule, `g` is the gradient at the output, and `out` is the output."""

import operator

from .op import Array, Op, Wrapper

add = Op(
    "add",
    operator.add,
    lambda g, out, x, y: g,  # ∂(x + y)/∂x = 1
    lambda g, out, x, y: g,  # ∂(x + y)/∂y = 1
    kind="elementwise",
    formula="{0} + {1}",
)
subtract = Op(
    "subtract",
    operator.sub,
    lambda g, out, x, y: g,  # ∂(x - y)/∂x = 1
    lambda g, out, x, y: -g,  # ∂(x - y)/∂y = -1
    kind="elementwise",
    formula="{0} − {1}",
)
multiply = Op(
    "multiply",
    operator.mul,
    lambda g, out, x, y: g * y,  # ∂(x y)/∂x = y
    lambda g, out, x, y: g * x,  # ∂(x y)/∂y = x
    kind="elementwise",
    formula="{0} × {1}",
    slopes=("{1}", "{0}"),
)
divide = Op(
    "divide",
    operator.truediv,
    lambda g, out, x, y: g / y,  # ∂(x / y)/∂x = 1 / y
    lambda g, out, x, y: -g * out / y,  # ∂(x / y)/∂y = -x / y², which is -out / y
    kind="elementwise",
    formula="{0} / {1}",
    slopes=("1 / {1}", "−{out} / {1}"),
)
negative = Op("negative", operator.neg, lambda g, out, x: -g, kind="elementwise", formula="−{0}")


class Arithmetic(Wrapper):
    """Makes the operators apply those ops. Python runs `t + 2` as `t.__add__(2)`, and `2 + t` as `t.__radd__(2)`."""

    __slots__ = ()

    def __add__(self, other: Array) -> Array:
        return add.apply((self, other), {})

    def __radd__(self, other: Array) -> Array:
        return add.apply((other, self), {})

    def __sub__(self, other: Array) -> Array:
        return subtract.apply((self, other), {})

    def __rsub__(self, other: Array) -> Array:
        return subtract.apply((other, self), {})

    def __mul__(self, other: Array) -> Array:
        return multiply.apply((self, other), {})

    def __rmul__(self, other: Array) -> Array:
        return multiply.apply((other, self), {})

    def __truediv__(self, other: Array) -> Array:
        return divide.apply((self, other), {})

    def __rtruediv__(self, other: Array) -> Array:
        return divide.apply((other, self), {})

    def __neg__(self) -> Array:
        return negative.apply((self,), {})
