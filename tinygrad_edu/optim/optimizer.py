"""What all optimizers share: their state, and the loop that applies an update rule to every parameter."""

import math
import time
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from ..engine import Tensor
from ..engine.mode import current
from ..ops import Array
from ..ops.devices import device_of, move
from .blocks import Block, pack


def _distinct(params: Iterable[Tensor]) -> list[Tensor]:
    """The parameters, checked. A shared one comes once, so that it is updated once."""
    if isinstance(params, Tensor | Mapping) or hasattr(params, "parameters") or callable(params):
        raise TypeError(
            f"an optimizer takes a list, such as model.parameters(), not a {type(params).__name__}"
        )
    params = list(params)
    for p in params:
        if isinstance(p, Mapping):
            raise TypeError(
                "an optimizer has no parameter groups: it takes one list, such as model.parameters(), and one "
                "rate. For several rates, make an optimizer for each group, and step them all in your own loop"
            )
        if not isinstance(p, Tensor) or p.op is not None or p.dtype.kind != "f":
            found = f"{p!r:.200}" if isinstance(p, Tensor) else f"a {type(p).__name__}"
            raise TypeError(
                f"an optimizer updates parameters and other real float leaf tensors, not {found}. "
                "Pass one flat list of them, such as model.parameters()"
            )
    if not params:
        raise ValueError("the optimizer was given no parameters; hold a module's weights in nn.Parameter")
    return list(dict.fromkeys(params))


class Optimizer:
    """The base of the update rules. A subclass names its `state` arrays and `settings`, and writes `change`."""

    state: ClassVar[tuple[str, ...]] = ()  # each parameter gets one array of zeros for each name
    settings: ClassVar[tuple[str, ...]] = ()  # attributes that `state_dict` saves, besides `lr`
    jit_inputs = ("_lr",)  # tells `jit` to read this afresh on every call, rather than build it in
    compiled_step: Any = None  # where `fit` keeps its compiled step between calls
    made_at = math.inf  # so that `fit` can tell that a parameter is newer
    _follower: Any = None  # a weak reference to the latest schedule, which is told when a state is loaded

    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        self.params = _distinct(params)
        self.lr, self.made_at = lr, time.time()
        self._schedule = np.zeros(2)  # a schedule's first rate and epoch, kept here so that they are saved
        self._follower, self._schedules_made = None, 0
        self._blocks = pack(self.params, len(self.state))

    @property
    def lr(self) -> float:
        """The learning rate. It can be assigned at any time, and compiled steps follow it."""
        return self._lr

    @lr.setter
    def lr(self, value: Any) -> None:
        # Python's floats take the weights' dtype, where NumPy's would widen it.
        value = value.item() if isinstance(value, np.generic | np.ndarray | Tensor) else value
        if not current().tracing and not 0 <= value < np.inf:
            raise ValueError(f"the learning rate must be a finite number, 0 or more, not {value}")
        self._lr: float = value * 1.0

    def change(self, w: Array, g: Array, t: float, *state: Array) -> Array:
        """What to subtract from the weights `w`, given their gradient `g`, on their step number `t` (from 1).

        It works entry by entry. It updates the `state` arrays in place, and leaves `w` and `g` alone.
        """
        raise NotImplementedError

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        tracing = current().tracing
        for block in self._blocks:
            block.update(self.change, separately=tracing)

    def zero_grad(self) -> None:
        """Forget the gradients, so that the next backward pass starts afresh."""
        for p in self.params:
            p.grad_value = None

    def steps_taken(self) -> int:
        """How often the most updated parameter has been updated."""
        return int(max(block.steps.max() for block in self._blocks))

    def state_arrays(self) -> list[Array]:
        """The live state, in as few arrays as it is kept in."""
        return [array for block in self._blocks for array in block.storage()]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"compiled_step": None, "_follower": None}

    def _arrays(self) -> dict[str, Array]:
        """The live state, named by each parameter's position."""
        where: dict[Tensor, tuple[Block, int]] = {
            p: (b, i) for b in self._blocks for i, p in enumerate(b.params)
        }
        arrays: dict[str, Array] = {"schedule": self._schedule}
        for position, p in enumerate(self.params):
            block, i = where[p]
            arrays[f"{position}.step"] = block.steps[i, ...]
            arrays |= {f"{position}.{name}": array for name, array in zip(self.state, block.states[i])}
        return arrays

    def state_dict(self) -> dict[str, Array]:
        """A NumPy copy of the settings and the state: "lr", "0.step", "0.exp_avg" and so on."""
        settings = {name: np.array(getattr(self, name)) for name in ("lr", *self.settings)}
        return settings | {name: np.array(move(array, "cpu")) for name, array in self._arrays().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take on a `state_dict`, settings included. If any name or shape does not match, nothing changes."""
        arrays, settings = self._arrays(), ("lr", *self.settings)
        shapes = {name: np.shape(getattr(self, name)) for name in settings} | {
            k: a.shape for k, a in arrays.items()
        }
        if shapes.keys() != state.keys():
            missing, unexpected = [k for k in shapes if k not in state], [k for k in state if k not in shapes]
            raise ValueError(
                f"the state does not fit this {type(self).__name__}: missing {missing}, unexpected {unexpected}"
            )
        for name, shape in shapes.items():
            if np.shape(state[name]) != shape:
                raise ValueError(
                    f"{name} has shape {shape} in this optimizer, but {np.shape(state[name])} in the state"
                )
        loaded = [move(np.asarray(state[name], a.dtype), device_of(a)) for name, a in arrays.items()]
        for name in settings:
            value = np.asarray(state[name]).tolist()
            setattr(self, name, tuple(value) if isinstance(value, list) else value)
        for array, values in zip(arrays.values(), loaded):
            array[...] = values
        schedule = self._follower and self._follower()
        self._follower = None
        if schedule is not None:
            schedule._take_over()

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in ("lr", *self.settings))
        return f"{type(self).__name__}({settings})"
