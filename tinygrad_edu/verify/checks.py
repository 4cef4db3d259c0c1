"""The gradient checks: `gradcheck` at one point, `check` and `check_vjp` on drawn inputs."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Complex, Integral
from typing import Any

import numpy as np
from hypothesis.strategies import SearchStrategy

from ..engine.containers import leaves
from ..ops import Function
from . import strategies
from .compare import Comparison, Fault
from .explain import engine_error, numpy_error, title_of, with_upstream_names
from .nesting import Flattened
from .parts import InParts, as_pairs, made_complex
from .point import Array, NotNumbers, Point, as_inputs, is_float
from .report import Inconclusive, Report
from .search import Search
from .strategies import Domain
from .subjects import Unpacked, argument_names, from_engine, from_numpy, required_names

_WHY_SKIPPED = "outside the domain, at a kink, or lost in rounding"


@np.errstate(all="ignore")
def gradcheck(f: Function, *arrays: Any, order: int = 1, upstream: Any = None, rng: Any = None) -> Report:
    """Check the engine's derivatives of `f` at one point, up to `order`, against numerical ones.

    Arguments may be numbers, arrays, tensors, lists and dicts of arrays, or models:
    `gradcheck(lambda model: model.loss(x, y), model)`. `f` gets float64 copies. Integer NumPy arrays
    beside them are not differentiated. `upstream` is the gradient at the output; by default it is random.
    """
    rng, call = np.random.default_rng(rng), _unpack(f, arrays)
    inputs, compared, skipped = as_inputs(call.inputs), 0, 0
    if not any(map(is_float, inputs)):
        raise Inconclusive(
            "There is nothing to differentiate. After the function, give its arguments: numbers, arrays, tensors, "
            "lists or dicts of those, or an nn.Module. Other objects are passed on as they are."
        )
    call.require_use_of_copies(inputs)
    for n in _orders(order):
        subject, extend = from_engine(call, call.names, n)
        weights = partial(_weights, upstream if n == 1 else None, rng)
        point = Point(with_upstream_names(subject, inputs), extend(inputs), weights)
        point.require_repeatable()
        comparison = Comparison(rng)
        if fault := comparison.fault(point):
            raise engine_error(fault, f, n, call.parts, printable=call.is_flat)
        if not comparison.compared:
            reason = "no output is a finite number" if not point.finite.any() else f"each is {_WHY_SKIPPED}"
            raise Inconclusive(f"No {title_of(n)} could be compared: {reason}. Try another point.")
        compared, skipped = compared + comparison.compared, skipped + comparison.skipped
    return _passed(compared, skipped, 1, point.eps)


@np.errstate(all="ignore")
def check(
    f: Function,
    signature: str | None = None,
    *,
    inputs: SearchStrategy[Any] | None = None,
    domain: Domain | None = None,
    dtype: Any = float,
    order: int = 1,
    max_examples: int = 100,
    rng: Any = None,
) -> Report:
    """Search for inputs at which the engine's derivatives of `f`, up to `order`, are wrong.

    With no `signature` the inputs broadcast against each other; "(m,k),(k,n)" ties their shapes.
    `domain=(low, high)` bounds their values, and `dtype=complex` gives them imaginary parts. Or give `inputs`, a
    Hypothesis strategy of argument tuples, whose integer arrays are not differentiated.
    """
    strategy, seed = _strategy(f, signature, inputs, domain), _seed(rng)
    if np.dtype(dtype).kind == "c" and inputs is None:
        strategy = made_complex(strategy, domain)
    searches, parts = [], InParts(f, argument_names(f))
    for n in _orders(order):
        searches.append(Search(*from_engine(parts, parts.names, n)))
        error = partial(engine_error, f=f, order=n, parts=parts)
        _run(searches[-1], strategy.map(parts.split), max_examples, seed, error)
    return _total(searches)


@np.errstate(all="ignore")
def check_vjp(
    forward: Function,
    backward: Function,
    signature: str | None = None,
    *,
    inputs: SearchStrategy[Any] | None = None,
    domain: Domain | None = None,
    max_examples: int = 100,
    rng: Any = None,
) -> Report:
    """Like `check`, for NumPy code that uses no engine.

    `backward(g, *inputs)` is given the gradient at the output of `forward(*inputs)`, and returns one gradient
    per float input, in a tuple if there are several. An input may be a dict of arrays, and so is its gradient.
    """
    flat = Flattened(from_numpy(forward, backward))
    search, strategy = Search(flat.subject), _strategy(forward, signature, inputs, domain)
    error = partial(
        numpy_error, backward=backward, any_shapes=signature is None and inputs is None, flat=flat
    )
    _run(search, strategy.map(flat.split), max_examples, _seed(rng), error)
    return _total([search])


def _unpack(f: Function, args: Sequence[Any]) -> Unpacked:
    """Lists of numbers become arrays. Whole numbers become floats, unless `f` needs them as indices or sizes."""
    lists = [isinstance(x, list) and all(isinstance(leaf, Complex) for leaf in leaves(x)) for x in args]
    given = [np.array(x) if is_list else x for x, is_list in zip(args, lists)]
    any_floats = any(map(is_float, as_inputs(Unpacked(f, given).inputs)))
    for i, x in enumerate(given):
        whole_array = isinstance(x, np.ndarray) and x.dtype.kind in "iu" and (lists[i] or not any_floats)
        if whole_array or type(x) is int:
            given[i] = np.array(x, float)
            if not Unpacked(f, given).runs():
                given[i] = x
    return Unpacked(f, given)


def _orders(order: int) -> range:
    if not isinstance(order, Integral) or order < 1:
        raise ValueError(
            f"order must be 1 for gradients, 2 for second derivatives too, and so on; got {order!r}"
        )
    return range(1, order + 1)


def _weights(upstream: Any, rng: np.random.Generator, size: int) -> Array:
    if upstream is None:
        return strategies.upstream(10 * int(rng.integers(1, 2**32)), size)
    given = upstream if isinstance(upstream, tuple) else [upstream]
    weights: Array = np.concatenate([as_pairs(np.asarray(g)) for g in given], axis=None, dtype=float)
    if weights.size != size:
        raise ValueError(f"upstream has {weights.size} entries, but the output has {size}; give one for each")
    return weights


def _seed(rng: Any) -> int:
    return int(rng if isinstance(rng, Integral) else np.random.default_rng(rng).integers(10**6))


def _strategy(f: Function, signature: str | None, inputs: Any, domain: Domain | None) -> SearchStrategy[Any]:
    if inputs is None:
        if signature is None and not required_names(f):
            raise TypeError(
                "cannot tell how many inputs the function takes; give a signature, such as '(n),(n)'"
            )
        return strategies.arguments(len(required_names(f)) if signature is None else signature, domain)
    if signature is not None or domain is not None:
        raise ValueError("inputs= sets the shapes and the values itself; leave out signature and domain")
    if not isinstance(inputs, SearchStrategy):
        raise TypeError(f"inputs must be a Hypothesis strategy, such as st.just((x, y)); got {inputs!r:.80}")
    return inputs


def _run(
    search: Search,
    strategy: SearchStrategy[Any],
    max_examples: int,
    seed: int,
    error: Callable[[Fault], Exception],
) -> None:
    if not isinstance(max_examples, Integral) or max_examples < 1:
        raise ValueError(f"max_examples must be a whole number of at least 1; got {max_examples!r}")
    search.run(strategy, max_examples, seed)
    if search.fault:
        raise error(search.fault)
    if search.compared:
        return
    if isinstance(search.refusal, NotNumbers):
        raise Inconclusive(str(search.refusal))
    if search.refusal and search.refused == search.examples:
        raise Inconclusive(
            f"The function raised on all {search.examples} examples, the last time {search.refusal!r}. "
            "If it needs certain shapes or values, give a signature, domain= or inputs=."
        ) from search.refusal
    raise Inconclusive(
        f"Nothing could be compared in {search.examples} examples: every derivative was {_WHY_SKIPPED}. "
        "Use domain= or inputs= to say where the function is smooth."
    )


def _total(searches: list[Search]) -> Report:
    return _passed(
        sum(search.compared for search in searches),
        sum(search.skipped for search in searches),
        sum(search.examples - search.refused for search in searches),
        max(search.eps for search in searches),
        sum(search.refused for search in searches),
    )


def _passed(compared: int, skipped: int, examples: int, eps: float, refused: int = 0) -> Report:
    lines = [f"Passed: {compared} derivatives agree with numerical ones, at {examples} point(s)."]
    if skipped:
        lines.append(f"{skipped} were skipped: {_WHY_SKIPPED}.")
    if refused:
        lines.append(f"The function raised at {refused} other point(s).")
    if eps > np.finfo(np.float64).eps:
        lines.append("It works in less than float64, so faults under about 0.1% can go unseen.")
    return Report(" ".join(lines), compared, skipped, examples)
