"""Numerical derivatives that come with an estimate of their own error.

No single step size suits every function: a large one meets curvature and kinks, a small one drowns in
rounding. So we try a ladder of steps. At each, a polynomial is fitted to nine values. Its slope estimates the
derivative, and how far it misses those values bounds the error, whichever of the three is the cause.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

SAFETY = 30  # a fit's slope is off by at most this many times misfit / step; a kink needs about 20

# Uneven offsets, so that they don't fall in step with a period or with the spacing of floats.
_OFFSETS = np.array([-1.0, 0.9731, -0.7687, 0.7309, -0.4673, 0.4337, -0.2113, 0.1709, 0.0])
_POWERS = np.vander(_OFFSETS, 5, increasing=True)
_FIT = np.linalg.pinv(_POWERS)
_MISFIT = np.eye(len(_OFFSETS)) - _POWERS @ _FIT


@dataclass(frozen=True)
class Line:
    """A function of one number, to be differentiated at t = 0."""

    change: Callable[[float], float]
    """f(x + t) − f(x); NaN outside the domain."""
    x: float
    """|x|, which is rounded when t is added to it."""
    finest: float
    """The smallest step worth taking."""
    reach: float
    """The largest step worth taking."""
    size: Callable[[], float]
    """|f(x)|, which sets the rounding error. Of a sum, only the terms that have moved so far count."""
    total: float
    """|f(x)|, counting every term."""
    unit: float = 1.0
    """How large the terms that cancel inside f may be."""
    eps: float = float(np.finfo(np.float64).eps)

    @property
    def rtol(self) -> float:
        """Slopes this close, relative to their size, are the same."""
        return max(1e-6, 100 * self.eps)

    @property
    def step(self) -> float:
        """The textbook step, which balances curvature against rounding for an ordinary function."""
        return math.cbrt(self.eps) * max(self.x, 1)

    def central(self) -> float:
        """The textbook central difference: cheap, usually right, and silent about its error."""
        return (self.change(self.step) - self.change(-self.step)) / (2 * self.step)


class Slope(NamedTuple):
    """The derivative lies within `error` of `value`. At a kink, that range joins the two one-sided slopes."""

    value: float
    error: float
    kink: bool = False


UNKNOWN = Slope(math.nan, math.inf)


class _Fit(NamedTuple):
    step: float
    slope: float
    misfit: float  # the largest gap between the polynomial and the function
    rounding: float  # the gap that storing x and f(x) as floats explains
    spread: float  # the range of the function's values

    @property
    def clean(self) -> bool:
        return self.misfit <= 10 * self.rounding

    @property
    def error(self) -> float:
        return SAFETY * (self.misfit + self.rounding) / self.step


def slope(line: Line, claimed: float = math.nan, negligible: float = 0.0) -> Slope:
    """Estimate the slope at t = 0.

    The work stops early if a precise step gives `claimed` to six digits, or to within `negligible`, since
    that does not happen by chance. Only a disagreement costs the whole ladder.
    """

    def confirms(value: float, error: float) -> bool:
        return abs(value - claimed) < line.rtol * abs(claimed) and error < 10 * line.rtol * abs(claimed)

    if claimed and confirms(value := line.central(), line.eps * line.size() / line.step):
        return Slope(value, 0.0)
    if not claimed and line.change(line.reach) == line.change(-line.reach) == line.change(line.step) == 0:
        return Slope(0.0, _hidden_slope(line))
    if corner := _corner(line):
        return corner
    fits = []
    for fit in _ladder(line):
        if confirms(fit.slope, fit.error):
            return Slope(fit.slope, 0.0)
        if abs(fit.slope - claimed) <= fit.error <= negligible:
            return Slope(fit.slope, fit.error)
        fits.append(fit)
        drowned = SAFETY * line.eps * line.size() / fit.step > np.fmax(abs(fit.slope), abs(claimed))
        if fit.spread == 0 or (fit.clean and drowned):
            break  # smaller steps would show only rounding
    return _second_opinion(fits, _best(fits[::-1], line), claimed)


def _corner(line: Line) -> Slope | None:
    """Recognise a jump at t = 0, or a kink: on each side the slope is steady, but the two sides differ."""
    step = math.cbrt(line.eps) * (line.x or 0.01)
    left, right = line.change(-step) / -step, line.change(step) / step
    gap = abs(right - left)
    if not gap > 1e-3 * max(abs(left), abs(right)) + 1e4 * line.eps * line.size() / step:
        return None
    jump = abs(line.change(-line.finest)) + abs(line.change(line.finest))
    if jump > max(1e-3 * gap * step, math.sqrt(line.eps) * line.unit):
        return UNKNOWN
    step /= 7.3
    drift = abs(line.change(-step) / -step - left) + abs(line.change(step) / step - right)
    return Slope((left + right) / 2, 0.51 * gap, kink=True) if drift < 0.01 * gap else None


def _ladder(line: Line) -> Iterator[_Fit]:
    """Fits at steps that shrink tenfold, leaving out those that reach outside the domain."""
    step = line.reach
    while step >= line.finest:
        if fit := _fit(line, step):
            yield fit
        step /= 10


def _fit(line: Line, step: float) -> _Fit | None:
    values = np.zeros(len(_OFFSETS))
    for i, offset in enumerate(_OFFSETS[:-1]):
        values[i] = line.change(step * offset)
        if not math.isfinite(values[i]):
            return None
    slope, spread = float(_FIT[1] @ values) / step, float(np.ptp(values))
    rounding = line.eps * (line.size() + spread + line.x * abs(slope)) + 1e-305
    return _Fit(step, slope, float(np.abs(_MISFIT @ values).max()), rounding, spread)


def _best(fits: list[_Fit], line: Line) -> Slope:
    """Climb from the smallest step while the estimates agree, and keep the most precise.

    The small steps have the last word: a large one can stride over a kink or a ripple and look smooth.
    """
    best, low, high = UNKNOWN, -math.inf, math.inf
    noise = _staircase(fits, line)
    jagged = max(3 * noise, math.sqrt(line.eps) * 100 * line.size())
    for fit in fits:
        if fit.misfit > max(0.01 * fit.spread, jagged):
            break  # no polynomial follows the function at this step
        noise = max(noise, fit.misfit)
        error = SAFETY * (noise + fit.rounding) / fit.step + _unmoved_slope(line)
        low, high = max(low, fit.slope - error), min(high, fit.slope + error)
        if low > high:
            break
        if error < best.error:
            best = Slope(fit.slope, error)
    return Slope(best.value, best.error + _hidden_slope(line)) if abs(best.value) <= best.error else best


def _staircase(fits: list[_Fit], line: Line) -> float:
    """The height of the stairs that cancellation leaves, as in (x + 1e8) − 1e8; 0 if there are none.

    Within one stair the function looks perfectly smooth, with the wrong slope. The sign of stairs is a misfit
    that appears abruptly and then, unlike a kink's, stops growing with the step, or that is tiny.
    """
    height = 0.0
    for i in range(1, len(fits)):
        finer, fit, coarser = fits[i - 1], fits[i], fits[i + 1 : i + 2]
        if finer.clean and not fit.clean:
            level = any(above.misfit < 4 * fit.misfit for above in coarser)
            tiny = 1e7 * finer.misfit < fit.misfit < 1e5 * line.eps * line.unit
            if level or tiny:
                height = max(height, 3 * fit.misfit)
    return height


def _unmoved_slope(line: Line) -> float:
    """The slope that the terms of a sum may have, though no step has changed them."""
    return SAFETY * line.eps * abs(line.total - line.size()) / line.reach


def _hidden_slope(line: Line) -> float:
    """The slope that a function may have, though none shows: log(1 + eˣ) rounds to 0 at x = −40."""
    return 1000 * line.eps * line.unit / line.reach + _unmoved_slope(line)


def _second_opinion(fits: list[_Fit], best: Slope, claimed: float) -> Slope:
    """Give the claim the benefit of the doubt if any step clearly sides with it against `best`."""
    if best is UNKNOWN and fits and not abs(fits[-1].slope - claimed) > fits[-1].error:
        return Slope(fits[-1].slope, fits[-1].error)  # x⁵ at 0 is no quartic at any step
    doubt = min(abs(claimed), abs(claimed - best.value)) / 2
    siding = [fit for fit in fits if abs(fit.slope - claimed) <= fit.error < doubt]
    if not siding or abs(claimed - best.value) <= best.error:
        return best
    return min((Slope(fit.slope, fit.error) for fit in siding), key=lambda slope: slope.error)
