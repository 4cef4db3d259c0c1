"""exp, log and tanh in vector arithmetic, accurate to a few units in the last place.

The C library's versions take one number at a time, which would make any loop that calls them scalar.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .ir import F32, Register

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2 = {4: (0.693359375, -2.1219444005469057e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}


def _integers(x: Register) -> Any:
    return np.dtype(f"i{x.dtype.itemsize}")


def _bits(x: Register) -> Register:
    return x.convert("bitcast", _integers(x))


def _polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    """c[0] + c[1]·x + c[2]·x² + …, as two shorter chains of multiply-adds that the processor can overlap."""
    square, halves = x * x, []
    for part in (coefficients[0::2], coefficients[1::2]):
        total = x.like(part[-1])
        for coefficient in reversed(part[:-1]):
            total = total.call("fmuladd", square, coefficient)
        halves.append(total)
    return halves[1].call("fmuladd", x, halves[0])


def _clamp(x: Register, low: float, high: float) -> Register:
    x = (x.like(low) > x).select(low, x)  # NaN fails both tests, and stays
    return (x.like(high) < x).select(high, x)


def _two_to(n: Register, like: Register) -> Register:
    info = np.finfo(like.dtype)
    return ((n + (info.maxexp - 1)) << info.nmant).convert("bitcast", like.dtype)


def _split(x: Register) -> tuple[Register, Register]:
    """The whole number n and the small p for which exp(x) = 2ⁿ (1 + p)."""
    # Adding this leaves the nearest integer in the low bits.
    rounder = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)
    shifted = x.call("fmuladd", 1 / math.log(2), rounder)
    n, (high, low) = shifted - rounder, _LN2[x.dtype.itemsize]
    r = n.call("fmuladd", -low, n.call("fmuladd", -high, x))  # |r| ≤ ln 2 / 2
    taylor = [1 / math.factorial(k) for k in range(2, 8 if x.dtype == F32 else 14)]
    return _bits(shifted) - _bits(rounder), (r * r).call("fmuladd", _polynomial(r, taylor), r)


def exp(x: Register) -> Register:
    low, high = (-104, 89) if x.dtype == F32 else (-746, 710)
    # Multiplying down to 0 is slow on most processors, and a masked softmax would do it for half of its entries.
    vanishes: Register = x < low
    n, p = _split(vanishes.select(0, (x.like(high) < x).select(high, x)))
    half = n >> 1  # 2ⁿ in two factors, so that the result can overflow, or be subnormal
    return vanishes.select(0, (p + 1) * _two_to(half, x) * _two_to(n - half, x))


def _bounded_expm1(x: Register) -> Register:
    n, p = _split(_clamp(x, -40, 40))
    scale = _two_to(n, x)
    return scale.call("fmuladd", p, scale - 1)


def expm1(x: Register) -> Register:
    return (x > 40).select(exp(x), _bounded_expm1(x).call("copysign", x))


def tanh(x: Register) -> Register:
    t = _bounded_expm1(x.call("fabs") * -2)
    return (t / (t + 2)).call("copysign", x)


def log(x: Register) -> Register:
    info = np.finfo(x.dtype)
    subnormal = x < info.smallest_normal
    bits = _bits(subnormal.select(x * 2.0**info.nmant, x))
    # x = 2ⁿ (1 + f), with 1 + f between √½ and √2
    exponent = (bits - _bits(x.like(math.sqrt(0.5)))) >> info.nmant
    f = (bits - (exponent << info.nmant)).convert("bitcast", x.dtype) - 1
    small_exponent = exponent if x.dtype == F32 else exponent.convert("trunc", np.dtype(np.int32))
    n = small_exponent.convert("sitofp", x.dtype) - subnormal.select(x.like(info.nmant), 0)
    # log(1 + f) = 2s + 2s³/3 + 2s⁵/5 + …, where s = f / (2 + f), and so 2s = f - sf
    s = f / (f + 2)
    rest = s * s * _polynomial(s * s, [2 / k for k in range(3, 11 if x.dtype == F32 else 23, 2)])
    high, low = _LN2[x.dtype.itemsize]
    result = n.call("fmuladd", high, f + n.call("fmuladd", low, s * (rest - f)))
    special = x.eq(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log1p(x: Register) -> Register:
    u = x + 1
    lost = (x - (u - 1)) / u  # what rounding took from 1 + x, times the slope of log
    return x.eq(0).select(x, log(u) + ((u > 0) & (u < math.inf)).select(lost, 0))
