"""Let Hypothesis look for a fault, and shrink the one that it finds."""

import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import hypothesis
import numpy as np
from hypothesis import configuration
from hypothesis import strategies as st

from .compare import Comparison, Fault
from .point import Inputs, Point, Subject, is_float, largest
from .report import Inconclusive
from .strategies import upstream

MAX_SHRINKS = 400  # examples tried after the first fault; Hypothesis alone may go on for minutes


class _Found(Exception):
    """Tells Hypothesis that an example fails."""


class _Enough(BaseException):
    """Ends the shrinking; Hypothesis would take an ordinary exception for one more failure."""


class Search:
    """Tries one function on drawn inputs, and keeps the totals and the latest, so smallest, fault."""

    def __init__(self, subject: Subject, extend: Callable[[Inputs], Inputs] = lambda inputs: inputs) -> None:
        self.subject, self.extend = subject, extend
        self.fault: Fault | None = None
        self.refusal: Exception | None = None  # the latest error from the forward pass
        self.examples = self.compared = self.skipped = self.refused = self.shrinks = 0
        self.eps = 0.0
        self.sizes: list[float] = []  # of the gradients so far, per unit of upstream gradient

    def run(self, inputs: st.SearchStrategy[Any], max_examples: int, seed: int) -> None:
        """Search, whatever Hypothesis profile is loaded."""

        @hypothesis.seed(seed)
        @hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            max_examples=max_examples,
            database=None,
            deadline=None,
            derandomize=False,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            report_multiple_bugs=False,
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        @hypothesis.given(inputs, st.integers(0, 99))
        def example(drawn: Any, choice: int) -> None:
            self._try(as_inputs(drawn if isinstance(drawn, tuple | list) else [drawn]), choice)

        with _no_files(), suppress(_Found, _Enough):
            example()

    def _try(self, inputs: Inputs, choice: int) -> None:
        self.shrinks += self.fault is not None
        if self.shrinks > MAX_SHRINKS:
            raise _Enough
        self.examples += 1
        try:
            point = Point(self.subject, self.extend(inputs), partial(upstream, choice))
        except Exception as error:  # these shapes or values are outside the function's domain
            self.refusal, self.refused = error, self.refused + 1
            return
        require_repeatable(point)
        comparison = Comparison(np.random.default_rng(choice), statistics.median(self.sizes or [0.0]))
        if fault := comparison.fault(point):
            self.fault = fault
            raise _Found
        self.compared += comparison.compared
        self.skipped += comparison.skipped
        self.eps = max(self.eps, point.eps)
        # Once there is a fault the tolerances stay as they are, or it might not repeat.
        if comparison.compared and not self.fault and (size := max(map(largest, point.claimed.values()))):
            self.sizes.append(size / largest(point.weights))


def as_inputs(arguments: Sequence[Any]) -> Inputs:
    """Turn floats of any kind and precision into float64 arrays, and leave other arguments as they are."""

    def convert(x: Any) -> Any:
        if not isinstance(x, float | list) and not hasattr(x, "__array__"):
            return x
        array = np.array(x)
        if array.dtype.kind == "c":
            raise TypeError(f"complex inputs cannot be checked, but one has dtype {array.dtype}")
        return array.astype(np.float64) if is_float(array) else array if hasattr(x, "shape") else x

    return tuple(map(convert, arguments))


def require_repeatable(point: Point) -> None:
    """Refuse a function that gives a new result each time: its differences would measure only that."""
    again = point.at(point.inputs).out
    if again.shape != point.out.shape or largest(again - point.out) > point.eps**0.75 * largest(again):
        raise Inconclusive(
            "The function gave two different results for the same inputs, so it has no numerical derivative. "
            "Fix its random draws, for instance with a seed inside it or model.eval()."
        )


@contextmanager
def _no_files() -> Iterator[None]:
    """Even with no example database, Hypothesis writes caches into ./.hypothesis, unless it cannot."""
    home = configuration.storage_directory(intent_to_write=False)
    configuration.set_hypothesis_home_dir(os.devnull)
    try:
        yield
    finally:
        configuration.set_hypothesis_home_dir(getattr(home, "path", home))  # type: ignore[arg-type]
