"""Derivatives for the ufuncs of `scipy.special`. SciPy computes the values: whoever calls one has imported it."""

import math
import sys
from typing import Any

import numpy as np

from ..core.op import Array, Function, Op
from .activations import sigmoid, softplus
from .flat import as_arrays
from .registry import as_floats, primitive

SPECIAL: dict[str, Function] = {}  # by the name of SciPy's ufunc
ROOT_PI, ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _scipy(name: str) -> Any:
    return getattr(sys.modules.get("scipy.special"), name, None)


def special_version(ufunc: np.ufunc) -> Function | None:
    """What to call in place of `ufunc`, if it is one of SciPy's that we can differentiate."""
    return SPECIAL.get(ufunc.__name__) if _scipy(ufunc.__name__) is ufunc else None


def _special(name: str, *rules: Function) -> Op:
    op = primitive(name, lambda *xs: _scipy(name)(*xs), *rules, kind="elementwise")
    SPECIAL[name] = lambda *xs: op(*as_arrays(*xs))  # SciPy would take a Python number as a float64
    return op


SPECIAL |= {"expit": sigmoid, "log_expit": lambda x: -softplus(-as_floats(x))}
SPECIAL |= {name: getattr(np, name) for name in ("expm1", "log1p", "exp2", "cbrt")}
_special("logit", lambda g, out, x: g / (x * (1 - x)))

_special("erf", lambda g, out, x: g * (2 / ROOT_PI) * np.exp(-(x**2)))
_special("erfc", lambda g, out, x: g * (-2 / ROOT_PI) * np.exp(-(x**2)))
_special("erfinv", lambda g, out, x: g * (ROOT_PI / 2) * np.exp(out**2))
_special("erfcinv", lambda g, out, x: g * (-ROOT_PI / 2) * np.exp(out**2))
_special("ndtr", lambda g, out, x: g / ROOT_TWO_PI * np.exp(-(x**2) / 2))
_special("ndtri", lambda g, out, x: g * ROOT_TWO_PI * np.exp(out**2 / 2))

# The normal density over ndtr. Far to the left both underflow, but erfcx(y) = exp(y²) erfc(y) does not.
hazard: Op = primitive(
    "log_ndtr_slope",
    lambda x: (2 / ROOT_TWO_PI) / _scipy("erfcx")(-x / math.sqrt(2)),
    lambda g, out, x: -g * out * (x + out),
    kind="elementwise",
)
_special("log_ndtr", lambda g, out, x: g * hazard(x))

# Σ 1 / (x + k)ˢ over k = 0, 1, 2, …. For s = 2 it is the slope of digamma, whose other name is psi.
zeta: Op = primitive(
    "zeta",
    lambda x, s: _scipy("zeta")(x.dtype.type(s), x),
    lambda g, out, x, s: -s * g * zeta(x, s=s + 1),
    kind="elementwise",
)
digamma = _special("psi", lambda g, out, x: g * zeta(x, s=2))
_special("gammaln", lambda g, out, x: g * digamma(x))
_special("gamma", lambda g, out, x: g * out * digamma(x))
_special(
    "betaln",
    lambda g, out, a, b: g * (digamma(a) - digamma(a + b)),
    lambda g, out, a, b: g * (digamma(b) - digamma(a + b)),
)
_special(
    "beta",
    lambda g, out, a, b: g * out * (digamma(a) - digamma(a + b)),
    lambda g, out, a, b: g * out * (digamma(b) - digamma(a + b)),
)


def _ratio(x: Array, y: Array) -> Array:
    """x / y, which is 0 where both are: 0 · log y is flat in y."""
    return x / (y + ((x == 0) & (y == 0)))


_special("xlogy", lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * _ratio(x, y))
_special("xlog1py", lambda g, out, x, y: g * np.log1p(y), lambda g, out, x, y: g * _ratio(x, 1 + y))


def _bessel(letter: str, sign: int) -> None:
    """The slope of a Bessel function is half the sum, or the difference, of those of the two neighbouring orders."""

    def forward(x: Array, order: int) -> Array:
        x = as_floats(x)
        if x.dtype.kind != "c" and order < 2:
            return _scipy(f"{letter}{order}")(x)
        return _scipy(f"{letter}v")(np.real(x).dtype.type(order), x)

    def rule(g: Array, out: Array, x: Array, order: int) -> Array:
        above = sign * op(x, order=order + 1)
        return g * ((op(x, order=order - 1) + above) / 2 if order else above)

    op: Op = primitive(f"bessel_{letter}", forward, rule, kind="elementwise")
    SPECIAL[f"{letter}0"], SPECIAL[f"{letter}1"] = lambda x: op(x, order=0), lambda x: op(x, order=1)


_bessel("i", 1)
_bessel("j", -1)
