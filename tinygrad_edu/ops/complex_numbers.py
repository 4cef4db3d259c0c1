"""Complex numbers: their parts, and which ops may be differentiated on them.

The gradient of a real loss at z = x + iy is ∂loss/∂x + i ∂loss/∂y, which points uphill. For a function with a complex
derivative, such as exp or a matrix product, the chain rule is then g · conj(f'(z)). Those ops keep the rules that they
have for real numbers, and the engine conjugates around them.
"""

import math
from typing import Any

import numpy as np

from ..core.op import Array, Op
from .registry import NUMPY, as_array, implements, is_complex, primitive, ufunc
from .selection import keep

# The ops that have a complex derivative.
HOLOMORPHIC = {
    "multiply", "divide", "power", "reciprocal", "square", "sqrt", "exp", "exp2", "expm1", "log", "log2", "log10",
    "log1p", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh",
    "arctanh", "prod", "cumprod", "matmul", "linear", "einsum", "convolve",
    "erf", "erfc", "ndtr", "solve", "inv", "det", "cofactors",
}  # fmt: skip
# The ops whose rules are right as they stand: their slopes are real, or they conjugate for themselves. So are all
# that only move entries. Any other op is refused.
NEED_NO_CONJUGATION = {
    "add", "subtract", "negative", "positive", "sum", "mean", "where", "keep", "astype", "broadcast_to", "conjugate",
    "fft", "ifft", "rfft", "cholesky", "det_phase", "eigh", "svd", "qr", "pinv", "lstsq", "mark",
}  # fmt: skip

conjugate: Op = ufunc(np.conjugate, lambda g, out, z: np.conj(g))


def real_only(name: str) -> TypeError:
    """The error for a function that has no meaning, or no rule, for complex numbers."""
    return TypeError(f"{name} takes real numbers, not complex ones. Apply it to z.real, z.imag or abs(z)")


def conj(x: Array) -> Array:
    """np.conj, with no copy and no op for real numbers."""
    return conjugate(x) if is_complex(x) else x


def _part(name: str, rule: Any, write_back: Any) -> Op:
    """As in NumPy, a part is a view: writing to it changes the complex array."""
    return primitive(
        name, getattr(np, name), rule, kind="elementwise", is_view=lambda out, z: True, write_back=write_back
    )


real_part = _part("real", lambda g, out, z: g, lambda new, z: (new + np.imag(z) * 1j).astype(z.dtype))
imaginary_part = _part(
    "imag", lambda g, out, z: g * 1j, lambda new, z: (np.real(z) + new * 1j).astype(z.dtype)
)

NUMPY[np.real] = lambda val: real_part(val) if is_complex(val) else val
NUMPY[np.imag] = lambda val: imaginary_part(val) if is_complex(val) else np.zeros_like(val)
NUMPY[np.iscomplexobj] = lambda x: is_complex(x)
NUMPY[np.isrealobj] = lambda x: not is_complex(x)
NUMPY[np.iscomplex] = lambda x: np.imag(x) != 0
NUMPY[np.isreal] = lambda x: np.imag(x) == 0


def squared_magnitude(x: Array) -> Array:
    """|x|², which unlike abs(x)**2 has no kink inside it."""
    return np.square(np.real(x)) + np.square(np.imag(x)) if is_complex(x) else np.square(x)


@implements(np.angle)
def angle(z: Array, deg: bool = False) -> Array:
    z = keep(z, z != 0)  # like abs, the angle takes slope 0 at the origin
    radians = np.arctan2(np.imag(z), np.real(z) + (z == 0))
    return radians * (180 / math.pi) if deg else radians


real_sign = ufunc(np.sign)


@implements(np.sign)
def sign(x: Array) -> Array:
    """The sign of a real number is flat, but that of a complex number, z / |z|, turns with it."""
    x = as_array(x)
    return keep(x / (abs(x) + (x == 0)), x != 0) if is_complex(x) else real_sign(x)


@implements(np.real_if_close)
def real_if_close(a: Array, tol: float = 100) -> Array:
    if not is_complex(a):
        return a
    return a.real if (abs(a.imag) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol)).all() else a
