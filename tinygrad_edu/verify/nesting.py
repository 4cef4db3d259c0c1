"""Pair the gradients that hand-written code returns with its inputs, however they are nested and named."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..engine.containers import leaves, rebuild
from .point import BadGradients, Inputs, Subject, is_float
from .subjects import named_leaves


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


def _keys_for(names: Collection[Any], grads: dict[Any, Any]) -> dict[Any, Any]:
    """The key in `grads` for each name that has one: "dw" or "w", and failing those "dW"."""
    if set(names) == set(grads):
        return {name: name for name in names}
    spellings = {name: (f"d{name}", f"d_{name}", f"grad_{name}", name) for name in names}
    found = {name: key for name in names for key in spellings[name][::-1] if key in grads}
    for name in names:
        lower = [str(key).lower() for key in spellings[name]]
        spare = [key for key in grads if str(key).lower() in lower and key not in found.values()]
        if name not in found and len(spare) == 1:
            found[name] = spare[0]
    return found


def aligned(params: Any, grads: Any, name: str) -> Iterator[Any]:
    """What `grads` holds for each leaf of `params`; None where it holds no gradient."""
    if grads is None:
        yield from (None for _ in leaves(params))
    elif isinstance(params, dict):
        if not isinstance(grads, dict):
            raise Malformed(f"{name} must be a dict, as the parameters are. {returned(grads)}")
        keys = _keys_for(params, grads)
        for key, branch in params.items():
            if key in keys:
                yield from aligned(branch, grads[keys[key]], f"{name}[{keys[key]!r}]")
            elif any(isinstance(x, np.ndarray | float | np.floating) for x in leaves(branch)):
                raise Malformed(
                    f"{name} has no key {key!r} or 'd{key}'; it has {list(grads)}. "
                    "Pass whatever needs no gradient as a further argument."
                )
            else:
                yield from (None for _ in leaves(branch))
    elif isinstance(params, list | tuple):
        if not isinstance(grads, list | tuple | np.ndarray) or len(grads) != len(params):
            raise Malformed(
                f"{name} must be a list of {len(params)}, as the parameters are. {returned(grads)}"
            )
        for i, branch in enumerate(params):
            yield from aligned(branch, grads[i], f"{name}[{i}]")
    elif params is not None:
        if not is_numeric(grads):
            raise Malformed(f"{name} must be an array. {returned(grads)}")
        yield grads


def by_input(result: Any, inputs: Sequence[Any], names: list[str]) -> dict[int, Any]:
    """What a layer's `backward` returned, by the position of each input that it gives a gradient for."""
    floats = [
        i for i, x in enumerate(inputs) if any(isinstance(y, np.ndarray) and is_float(y) for y in leaves(x))
    ]
    arrays = [i for i, x in enumerate(inputs) if isinstance(x, np.ndarray)]
    if isinstance(result, dict):
        keys = _keys_for(names, result)
        found = {i: result[keys[name]] for i, name in enumerate(names) if name in keys}
        inner = {i: _keys_for(inputs[i], result) for i in floats if isinstance(inputs[i], dict)}
        found = {i: result for i in inner if inner[i]} | found
        is_spare = bool(set(result) - set(leaves([keys, inner])))
        # Only inputs at the end may go without, and then no key may be left over: it could be theirs.
        lacking = [
            i for i in arrays if i not in found and (is_spare or (i in floats and i < max(found, default=0)))
        ]
        if lacking or not found:
            wanted = ", ".join(f"'d{names[i]}'" for i in lacking or range(len(names)))
            raise Malformed(
                f"backward returned the keys {list(result)}, and none is {wanted}. "
                "Name each gradient after its argument, and give None for an input that needs none."
            )
        return found
    several = isinstance(result, tuple | list) and not (
        len(floats) == 1 and isinstance(inputs[floats[0]], list)
    )
    grads = list(result) if several else [result]
    if len(floats) < len(grads) == len(both := sorted({*floats, *arrays})):  # for integer arrays too
        return dict(zip(both, grads))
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
