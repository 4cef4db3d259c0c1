"""Pair the gradients that hand-written code returns with its inputs, however they are nested and named."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..engine.containers import leaves, rebuild
from .point import BadGradients, Inputs, Subject, is_float
from .subjects import named_leaves

ABSENT = object()  # in place of the gradient of a setting, such as a size, that has none


class Malformed(BadGradients):
    """The user's function returned something other than a gradient for each parameter."""


def is_numeric(x: Any) -> bool:
    with suppress(ValueError, TypeError):
        return np.asarray(x).dtype.kind in "fiu"
    return False


def returned(result: Any) -> str:
    """A sentence that outlines a result."""

    def outline(x: Any) -> str:
        return f"array of shape {np.shape(x)}" if hasattr(x, "shape") else type(x).__name__

    found = f"({', '.join(map(outline, result[:6]))})" if isinstance(result, tuple) else outline(result)
    return f"It returned {found if result is not None else None}."


def _key_for(name: Any, grads: dict[Any, Any]) -> Any:
    return next((key for key in (f"d{name}", f"d_{name}", f"grad_{name}", name) if key in grads), None)


def aligned(params: Any, grads: Any, name: str) -> Iterator[Any]:
    """What `grads` holds for each leaf of `params`."""
    if isinstance(params, dict):
        if not isinstance(grads, dict):
            raise Malformed(f"{name} must be a dict, as the parameters are. {returned(grads)}")
        for key, branch in params.items():
            if (found := _key_for(key, grads)) is not None:
                yield from aligned(branch, grads[found], f"{name}[{found!r}]")
            elif any(isinstance(x, np.ndarray | float) for x in leaves(branch)):
                raise Malformed(
                    f"{name} has no key {key!r} or 'd{key}'; it has {list(grads)}. "
                    "Pass whatever needs no gradient as a further argument."
                )
            else:
                yield from (ABSENT for _ in leaves(branch))
    elif isinstance(params, list | tuple):
        if not isinstance(grads, list | tuple | np.ndarray) or len(grads) != len(params):
            raise Malformed(
                f"{name} must be a list of {len(params)}, as the parameters are. {returned(grads)}"
            )
        for i, branch in enumerate(params):
            yield from aligned(branch, grads[i], f"{name}[{i}]")
    elif params is not None:
        if grads is not None and not is_numeric(grads):
            raise Malformed(f"{name} must be an array. {returned(grads)}")
        yield np.zeros(np.shape(params)) if grads is None else grads


def by_input(result: Any, inputs: Sequence[Any], names: list[str]) -> dict[int, Any]:
    """What a layer's `backward` returned, by the position of each input that it gives a gradient for."""
    floats = [
        i for i, x in enumerate(inputs) if any(isinstance(y, np.ndarray) and is_float(y) for y in leaves(x))
    ]
    if isinstance(result, dict):
        keys = {i: _key_for(name, result) for i, name in enumerate(names)}
        found = {i: result[key] for i, key in keys.items() if key is not None}
        holders = [
            i for i in floats if isinstance(inputs[i], dict) and any(_key_for(k, result) for k in inputs[i])
        ]
        if not found and not holders:
            raise Malformed(f"backward returned the keys {list(result)}. Name them d{', d'.join(names)}.")
        return dict.fromkeys(holders, result) | found
    several = isinstance(result, tuple | list) and not (
        len(floats) == 1 and isinstance(inputs[floats[0]], list)
    )
    grads = list(result) if several else [result]
    if len(floats) < len(grads) <= len(inputs):  # with gradients or placeholders for the other inputs too
        return {i: grad for i, grad in enumerate(grads) if i in floats or grad is not None}
    if not 0 < len(grads) <= len(floats):
        raise Malformed(
            f"backward must return a gradient for each of {[names[i] for i in floats]}. {returned(result)}"
        )
    return dict(zip(floats, grads))


class Flattened:
    """A subject that takes dicts, as one that takes the arrays in them. `split` tells it how they are nested."""

    def __init__(self, subject: Subject) -> None:
        self.whole, self.names = subject, [*subject.names]
        self.subject = Subject(lambda *flat: subject.forward(*self.joined(flat)), self._backward, self.names)
        self.nested: Inputs = ()

    def split(self, drawn: Any) -> Inputs:
        inputs = tuple(drawn) if isinstance(drawn, tuple | list) else (drawn,)
        if not any(isinstance(x, dict) for x in inputs):
            return inputs
        self.nested = inputs
        self.names[:] = [
            name for i, x in enumerate(inputs) for name, _ in named_leaves(self.whole.name(i), x)
        ]
        return tuple(leaves(inputs))

    def joined(self, flat: Inputs) -> Inputs:
        return tuple(rebuild(self.nested, flat) if self.nested else flat)

    def _backward(self, g: Any, *flat: Any) -> Any:
        inputs = self.joined(flat)
        result = self.whole.backward(g, *inputs)
        if not self.nested:
            return result
        names = [self.whole.name(i) for i in range(len(inputs))]
        grads = by_input(result, inputs, names)
        found: list[Any] = []
        for i, x in enumerate(inputs):
            found += aligned(x, grads[i], f"d{names[i]}") if i in grads else [None] * len(leaves(x))
        return tuple(found)
