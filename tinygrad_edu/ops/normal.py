"""Φ, the standard normal distribution function, which NumPy lacks. The exact GELU is x * Φ(x).

The tail Φ(-a) is exp(-a²/2) times a smooth function of u = (a - 4) / (a + 4), which runs from -1 to 1 as a runs from
0 to infinity. A polynomial in u, fitted to Python's `math.erfc`, gives that function to the last digit or two.
"""

import functools
import math

import numpy as np

from ..core.op import Array
from .reductions import widened
from .registry import as_floats, primitive

_FAR = 9.0  # beyond this the tail is under 1e-18


@functools.cache
def _coefficients(degree: int) -> tuple[float, ...]:
    """The polynomial's, from the highest power down."""

    def smooth(u: float) -> float:
        a = 4 * (1 + u) / (1 - u)
        return math.erfc(a / math.sqrt(2)) / 2 * math.exp(a * a / 2)

    fitted = np.polynomial.Chebyshev.interpolate(np.vectorize(smooth), degree, (-1, (_FAR - 4) / (_FAR + 4)))
    return tuple(fitted.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


def _bell(x: Array) -> Array:
    x = np.clip(x, -40, 40)  # the result is 0 from here on, and the square cannot overflow
    return np.exp(-0.5 * x * x)


def _normal_cdf(x: Array) -> Array:
    x = as_floats(x)
    a = np.minimum(np.abs(widened(x)), _FAR)
    u = (a - 4) / (a + 4)
    smooth = functools.reduce(lambda total, c: total * u + c, _coefficients(8 if x.itemsize <= 4 else 17))
    tail = smooth * _bell(x)
    return (tail + (x > 0) * (1 - 2 * tail)).astype(x.dtype)


normal_cdf = primitive(
    "normal_cdf", _normal_cdf, lambda g, out, x: g * _bell(x) / math.sqrt(2 * math.pi), kind="elementwise"
)
