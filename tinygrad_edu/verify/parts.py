"""A complex function is checked as a real one, of the real and imaginary parts of its inputs."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from ..engine.containers import map_leaves
from ..ops import Function
from ..ops.registry import is_complex
from .point import Inputs
from .strategies import Domain, arrays


def as_pairs(x: Any) -> Any:
    """A complex array as a real one, with the two parts along a new last axis."""
    return np.stack([np.real(x), np.imag(x)], -1) if is_complex(x) else x


def made_complex(strategy: st.SearchStrategy[Any], domain: Domain | None) -> st.SearchStrategy[Any]:
    """The real arrays that `strategy` draws, each with an imaginary part."""
    return strategy.flatmap(
        lambda xs: st.tuples(*(arrays(x.shape, domain).map(lambda y, x=x: x + 1j * y) for x in xs))  # type: ignore[misc]
    )


class InParts:
    """`f`, with two real inputs in place of each complex one, and with real outputs."""

    def __init__(self, f: Function, names: list[str]) -> None:
        self.f, self.whole_names = f, names
        self.names = [*names]
        self.is_split: list[bool] = []

    def split(self, inputs: Any) -> Inputs:
        """The inputs for this function, given those of `f`. They show which of its arguments are complex."""
        inputs = inputs if isinstance(inputs, tuple | list) else [inputs]
        self.is_split = [is_complex(x) for x in inputs]
        self.names[:], parts = [], []
        for i, x in enumerate(inputs):
            name = self.whole_names[i] if i < len(self.whole_names) else f"x{i}"
            self.names += [f"{name}.real", f"{name}.imag"] if is_complex(x) else [name]
            parts += [np.real(x), np.imag(x)] if is_complex(x) else [x]
        return tuple(parts)

    def joined(self, parts: Inputs) -> Inputs:
        """The inputs of `f` again."""
        rest = iter(parts)
        return tuple(next(rest) + 1j * next(rest) if split else next(rest) for split in self.is_split)

    def __call__(self, *parts: Any) -> Any:
        return map_leaves(as_pairs, self.f(*self.joined(parts)))
