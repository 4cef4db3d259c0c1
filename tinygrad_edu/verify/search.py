"""Let Hypothesis look for a fault, and shrink the one that it finds."""

import os
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any

import hypothesis
import numpy as np
from hypothesis import configuration
from hypothesis import strategies as st
from hypothesis.errors import Flaky

from .compare import Comparison, Fault
from .point import Inputs, Point, Subject, as_inputs, largest
from .report import Inconclusive
from .strategies import upstream

ROUND = 10  # examples
MAX_SHRINKS = 400  # examples tried after the first fault; Hypothesis alone may go on for minutes


class _Found(Exception):
    """Tells Hypothesis that an example fails."""


class _Enough(BaseException):
    """Ends the search at once; Hypothesis would take an ordinary exception for one more failure."""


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
        """Search in short rounds. In a long one, Hypothesis mostly varies earlier examples, and meets few shapes."""
        for done in range(0, max_examples, ROUND):
            if not self.fault:
                _outside_any_test(
                    partial(self._round, inputs, min(ROUND, max_examples - done), seed + 1_000_003 * done)
                )

    def _round(self, inputs: st.SearchStrategy[Any], max_examples: int, seed: int) -> None:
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

        try:
            with _no_files():
                example()
        except (_Found, _Enough, Flaky) as stop:  # Flaky, if the backward pass is wrong at random
            if not self.fault:
                raise (stop.args[0] if isinstance(stop, _Enough) else stop) from None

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
        try:
            point.require_repeatable()
        except Inconclusive as error:
            raise _Enough(error) from None
        comparison = Comparison(np.random.default_rng(choice), statistics.median(self.sizes or [0.0]))
        if fault := comparison.fault(point):
            self.fault = fault
            raise _Found
        self.compared += comparison.compared
        self.skipped += comparison.skipped
        self.eps = max(self.eps, point.eps)
        # Once there is a fault the tolerances stay as they are, or it might not repeat.
        if comparison.compared and not self.fault and (size := max(point.steepest.values())):
            self.sizes.append(size / largest(point.weights))


def _outside_any_test(search: Callable[[], None]) -> None:
    """Hypothesis refuses to search inside a user's own @given test. It keeps track of that for each thread."""
    if not hypothesis.currently_in_test_context():
        return search()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(copy_context().run, search).result()


@contextmanager
def _no_files() -> Iterator[None]:
    """Even with no example database, Hypothesis writes caches into ./.hypothesis, unless it cannot."""
    home = configuration.storage_directory(intent_to_write=False)
    configuration.set_hypothesis_home_dir(os.devnull)
    try:
        yield
    finally:
        configuration.set_hypothesis_home_dir(getattr(home, "path", home))  # type: ignore[arg-type]
