"""A function under test, and its forward and backward passes at one point."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .numeric import Line
from .report import Inconclusive

Array: TypeAlias = NDArray[Any]
Inputs: TypeAlias = tuple[Any, ...]
Direction: TypeAlias = dict[int, Array]  # how far each input moves, by position

CACHE_HINT = "If forward returns (out, cache), use verify.check_layer(forward, backward, *inputs)."


@dataclass(frozen=True)
class Subject:
    """A function and its claimed derivative, both on plain arrays. Neither may write to its arguments."""

    forward: Callable[..., Any]
    """`forward(*inputs)` gives an array or a tuple of arrays."""
    backward: Callable[..., Any]
    """`backward(g, *inputs)` gives one gradient per float input, in a tuple if there are several."""
    names: Sequence[str] = ()
    composed: Callable[[Inputs], bool] = lambda inputs: False
    """Whether the derivative is the chain rule over built-in ops, which need not hold at a hidden kink."""
    peak: Callable[[Inputs], float] = lambda inputs: 0.0
    """The largest term that the backward pass adds up, for an upstream gradient of ones; 0 if it is not known."""

    def name(self, position: int) -> str:
        """What messages call an input."""
        return self.names[position] if position < len(self.names) else f"x{position}"


class BadGradients(Exception):
    """The backward pass gave the wrong number of gradients, or one of the wrong shape."""

    def __init__(self, message: str, position: int | None = None, shape: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.position, self.shape = position, shape


class NotNumbers(TypeError):
    """The forward pass returned something that cannot be differentiated."""


def is_float(x: Any) -> bool:
    """Whether an input is differentiated."""
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


def as_inputs(arguments: Sequence[Any]) -> Inputs:
    """Turn floats of any kind and precision into float64 arrays, and leave other arguments as they are."""

    def convert(x: Any) -> Any:
        if not isinstance(x, float | list) and not hasattr(x, "__array__"):
            return x
        array = np.asarray(x).copy()
        if array.dtype.kind == "c":
            raise TypeError(f"only gradcheck and check take complex inputs, and one has dtype {array.dtype}")
        return array.astype(np.float64) if is_float(array) else array if hasattr(x, "shape") else x

    return tuple(map(convert, arguments))


def largest(x: Array) -> float:
    """The largest finite magnitude in an array."""
    most = float(np.abs(x).max(initial=0))
    return most if math.isfinite(most) else largest(x[np.isfinite(x)])


def _parts(out: Any) -> list[Array]:
    several = isinstance(out, tuple | list)
    with suppress(ValueError):  # raised for a tuple of arrays of different shapes
        parts = [np.asarray(part) for part in (out if several else [out])]
        if all(part.dtype.kind in "fiub" for part in parts):
            return parts
    raise NotNumbers(
        f"The function must return real numbers or arrays, but it returned {out!r:.80}"
        + f"\n{CACHE_HINT}" * several
    )


def _flat(parts: list[Array]) -> Array:
    return np.concatenate(parts, axis=None, dtype=np.float64)


def epsilon(arrays: Sequence[Array]) -> float:
    return max([math.ulp(1.0), *(float(np.finfo(a.dtype).eps) for a in arrays if is_float(a))])


class Point:
    """One forward pass, and a weight for each entry of its output: the upstream gradient.

    The backward pass claims to give the gradient of Σ weights · output, a single number that is easy to
    differentiate numerically. Outputs that are NaN or infinite get no weight.
    """

    def __init__(self, subject: Subject, inputs: Inputs, weights: Callable[[int], Array]) -> None:
        self.subject, self.inputs = subject, inputs
        self.floats = [i for i, x in enumerate(inputs) if is_float(x)]
        self.out_of_range = False  # whether either pass overflowed or underflowed, or the first met a pole
        with np.errstate(over="call", under="call", divide="call", call=self._note_range):
            out = subject.forward(*inputs)
        parts = _parts(out)
        self.several = isinstance(out, tuple | list)
        self.shapes = [part.shape for part in parts]
        self.eps = epsilon(parts)
        self.out = _flat(parts)
        self.finite = np.isfinite(self.out)
        self.weights = np.where(self.finite, weights(self.out.size), 0.0)
        self.weight = float(np.abs(self.weights).sum())
        self.size = float(np.abs(self.weights[self.finite] * self.out[self.finite]).sum())
        magnitudes = np.abs(_flat([np.zeros(1), *(inputs[i] for i in self.floats)]))
        self.extent = largest(magnitudes)
        self.least = float(magnitudes[magnitudes > 0].min(initial=1))

    def _note_range(self, kind: str, flag: int) -> None:
        self.out_of_range = True

    @property
    def g(self) -> Any:
        """The weights, shaped like the output."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes])
        parts = [part.reshape(shape) for part, shape in zip(np.split(self.weights, ends), self.shapes)]
        return tuple(parts) if self.several else parts[0]

    @cached_property
    def claimed(self) -> dict[int, Array]:
        """The gradients from the backward pass, by the position of their input."""
        return self.backward(self.g, self.inputs)

    @cached_property
    def steepest(self) -> dict[int, float]:
        """The largest finite magnitude in each claimed gradient."""
        return {i: largest(grad) for i, grad in self.claimed.items()}

    def backward(self, g: Any, inputs: Inputs) -> dict[int, Array]:
        """Run the backward pass, and insist on one gradient of the right shape per float input."""
        with np.errstate(over="call", under="call", call=self._note_range):
            result = self.subject.backward(g, *inputs)
        listed = isinstance(result, tuple) or (isinstance(result, list) and len(self.floats) > 1)
        grads = list(result) if listed else [result]
        if len(grads) == len(inputs):  # as in PyTorch and JAX, with placeholders for the other inputs
            grads = [grads[i] for i in self.floats]
        if len(grads) != len(self.floats):
            raise BadGradients(
                f"The backward pass returned {len(grads)} gradient(s) for {len(self.floats)} float input(s). "
                "Return one for each, in a tuple if there are several. An input that needs none, such as "
                "the targets, can be a constant inside both functions."
            )
        claimed = {}
        for i, grad in zip(self.floats, grads):
            claimed[i] = np.zeros_like(inputs[i]) if grad is None else np.asarray(grad)
            if claimed[i].shape != inputs[i].shape:
                raise BadGradients(
                    f"The gradient of {self.subject.name(i)} has the wrong shape.\n"
                    f"  expected {inputs[i].shape}\n  actual   {claimed[i].shape}",
                    i,
                    claimed[i].shape,
                )
        self.eps = max(self.eps, epsilon(list(claimed.values())))
        return {i: grad.astype(np.float64) for i, grad in claimed.items()}

    def claimed_along(self, direction: Direction) -> float:
        """The claimed slope in a direction. A NaN in an entry that stays still does not count."""
        return sum(float(self.claimed[i][v != 0] @ v[v != 0]) for i, v in direction.items())

    def shifted(self, direction: Direction, t: float) -> Inputs:
        """The inputs, moved by t · direction."""
        return tuple(
            np.asarray(x + t * direction[i]) if i in direction else x for i, x in enumerate(self.inputs)
        )

    def at(self, inputs: Inputs, weights: Array | None = None) -> "Point":
        """The same function at other inputs, with the same weights unless others are given."""
        return Point(self.subject, inputs, partial(np.resize, self.weights if weights is None else weights))

    def in_float32(self) -> "Point | None":
        """This point at float32's precision, if the function works in that and casts its result to float64."""
        rng, forward = np.random.default_rng(0), self.subject.forward

        def probe() -> Array:
            return self.at(
                tuple(rng.uniform(0.1, 0.9, x.shape) if is_float(x) else x for x in self.inputs)
            ).out

        try:
            first, second = probe(), probe()
            varying = first[np.isfinite(first) & (first != second)]
        except Exception:  # outside the domain
            return None
        # Of the results of float64 arithmetic on random numbers, only round ones fit in float32.
        fits = np.array_equal(varying, varying.astype(np.float32))
        if self.eps > math.ulp(1.0) or not fits or np.array_equal(varying, varying.round(4)):
            return None

        def rounded(*inputs: Any) -> Any:
            parts = tuple(part.astype(np.float32) for part in _parts(forward(*inputs)))
            return parts if self.several else parts[0]

        return Point(replace(self.subject, forward=rounded), self.inputs, lambda size: self.weights)

    def require_repeatable(self) -> None:
        """Refuse a function that gives a new result each time: its differences would measure only that."""
        again = self.at(self.inputs).out
        if again.shape != self.out.shape or largest(again - self.out) > self.eps**0.75 * largest(again):
            raise Inconclusive(
                "The function gave two different results for the same inputs, so it has no numerical derivative. "
                "Fix its random draws, for instance with a seed inside it or model.eval()."
            )

    def line(self, direction: Direction) -> Line:
        """Σ weights · output, as a function of the distance moved in a direction."""
        weights, before = self.weights[self.finite], self.out[self.finite]
        terms, moved = np.abs(weights * before), np.zeros(len(before), bool)

        def change(t: float) -> float:
            try:
                after = _flat(_parts(self.subject.forward(*self.shifted(direction, t))))
                changes = after[self.finite] - before
            except Exception:
                return math.nan  # some functions raise outside their domain
            np.logical_or(moved, changes, out=moved)
            # Subtracting before summing keeps a large output from swamping the change in a small one.
            return float(weights @ changes)

        def size() -> float:
            return float(terms @ moved)

        longest = max(largest(v) for v in direction.values())
        x = max(largest(self.inputs[i][v != 0]) for i, v in direction.items())
        scale = max(1.0, self.extent)
        finest, reach = max(1e-13 * (x or self.least), 1e-300), scale / 4
        return Line(
            change,
            x / longest,
            finest / longest,
            reach / longest,
            size,
            self.size,
            self.weight * scale,
            self.eps,
        )
