"""Modules: objects that hold weights, and compute with them."""

import inspect
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import numpy as np

from ..data.examples import input_names
from ..data.names import in_remembered_order
from ..engine import Tensor
from ..engine.mode import current
from ..ops import Array
from ..ops.devices import move
from . import prediction, shortcuts

T = TypeVar("T")


class Parameter(Tensor):
    """A tensor that a module trains. Set `requires_grad` to False to freeze it."""

    is_state = True

    def __init__(
        self, data: Any, requires_grad: bool = True, dtype: Any = None, name: str | None = None
    ) -> None:
        if isinstance(data, Tensor) and data.tracked and current().differentiating and current().recording:
            raise TypeError(
                "Parameter(t) would drop t's gradient; put t itself in the weight's place: layer.weight = t"
            )
        super().__init__(data.value if isinstance(data, Tensor) else data, requires_grad, dtype, name)
        self.made_at = time.time()  # so that `fit` can tell that it is newer than the optimizer


class Buffer(Tensor):
    """A tensor that a module saves and moves with its parameters, but does not train: a running mean, say."""

    is_state = True


class Module:
    """The base of every layer and model. Hold weights in `Parameter`s, and write `forward`.

    Parameters and layers are found in attributes, and in lists, tuples and dicts of them, nested to any depth.
    """

    # The names of the table's columns that `fit` was given, or None. With several inputs, one such entry for each.
    feature_names: list[Any] | None = None
    # The fewest rows that this layer can train on. `fit` joins a smaller last batch to the one before.
    smallest_batch = 1
    # Whether a row's output depends on other rows even in evaluation mode. `predict` then makes no blocks.
    mixes_rows = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        module.__dict__["training"] = True  # here, so that a subclass need not call super().__init__()
        return module

    def __setattr__(self, name: str, value: Any) -> None:
        """New values for a buffer go into it. Taking its place, they would silently leave the `state_dict`."""
        held = self.__dict__.get(name)
        if isinstance(held, Parameter) and isinstance(value, np.ndarray):
            raise TypeError(
                f"{name} is a Parameter, and an array would not be trained; write .{name}.data = array"
            )
        is_values = isinstance(value, Tensor | np.ndarray | np.generic | float | int | list)
        if isinstance(held, Buffer) and is_values and not isinstance(value, Buffer | Parameter):
            if np.shape(value) == held.shape:
                held.check_writable(value, "=")
                held.data = value
                return
            value = Buffer(value)
        super().__setattr__(name, value)

    @property
    def training(self) -> bool:
        """Whether this module is in training mode. Inside `predict` none is, and the mode cannot be set."""
        return not current().predicting and self.__dict__["training"]

    @training.setter
    def training(self, mode: bool) -> None:
        if not current().predicting:
            self.__dict__["training"] = mode

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module itself, `model(x)`, to run this."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.feature_names is not None and args and type(args[0]) is not Tensor:
            args = tuple(in_remembered_order(args, self.feature_names, input_names(len(args))))
        return self.forward(*args, **kwargs)

    _usual_call = __call__  # shows whether a subclass has replaced it

    def predict(self, x: Any, *more: Any) -> Any:
        """The output for the examples in the rows of `x`, as a NumPy array. Several inputs go in a tuple, as in `fit`.

        It is computed in evaluation mode, with no graph, a block of rows at a time. The model is left as it is, so
        several threads can predict at once.
        """
        return prediction.predict(self, x, more)

    def _predict_block(self, *inputs: Array) -> Any:
        """What `predict` computes for one block of rows."""
        out = shortcuts.forward_on_array(self, inputs[0]) if len(inputs) == 1 else None
        return self(*inputs) if out is None else out

    def _input_weight(self) -> Parameter | None:
        """The weight of the linear layer that the input goes straight into, if there is known to be one."""
        return None

    def _remembered_names(self) -> list[Any] | None:
        return self.feature_names

    def _first_parameter(self) -> Parameter | None:
        """The first parameter, if it is quick to find."""
        for member in self.module_members().values():
            member = member[0] if type(member) is list and member else member
            if isinstance(member, Parameter):
                return member
            if isinstance(member, Module):
                return next((p for p in vars(member).values() if isinstance(p, Parameter)), None)
        return None

    def module_members(self) -> Mapping[Any, Any]:
        """What this module holds, by name. `te.jit` knows a module by this method."""
        return vars(self)

    def find(self, kind: type[T], repeats: bool = False) -> Iterator[tuple[str, T]]:
        """Everything of type `kind` in this module, with its dotted name. A shared one comes once, unless `repeats`."""
        found = _search(self, kind, repeats)
        return ((".".join(map(str, path)), value) for path, value in found)

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """Each parameter once, with its name, in the order that they were assigned."""
        return list(self.find(Parameter))

    def parameters(self) -> list[Parameter]:
        """Each parameter once, in the order that they were assigned."""
        return [parameter for _, parameter in _search(self, Parameter)]

    def modules(self) -> list["Module"]:
        """This module and every module inside it."""
        return [module for _, module in _search(self, Module)]

    def zero_grad(self) -> None:
        """Forget every parameter's gradient."""
        for parameter in self.parameters():
            parameter.grad = None

    def train(self, mode: bool = True) -> Self:
        """Switch to training mode, in which dropout drops and batch normalisation uses the batch."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Switch to evaluation mode."""
        return self.train(False)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Evaluation mode for the length of a `with` block. Then each module is back in the mode that it was in."""
        modes, was_training = Modes(self), self.training
        try:
            self.eval()
            yield
        finally:
            if self._has_own_modes():  # they may do more than set `training`, which has to be undone too
                self.train(was_training)
            modes.restore()

    def _has_own_modes(self) -> bool:
        """Whether the class has its own way to switch modes. A method such as `train(x, y)` is no such thing."""
        if type(self).train is Module.train:
            return type(self).eval is not Module.eval
        arguments = inspect.signature(self.train).parameters.values()
        return any(argument.name in ("mode", "args") or argument.default is True for argument in arguments)

    def to(self, device: str) -> Self:
        """Move every parameter and buffer to "cpu" or "cuda". Optimizers follow."""
        move(np.empty(0), device)  # an unknown or missing device is refused before anything moves
        for _, held in self.find(Tensor):
            if held.op is None:
                held.set_value(move(held.frozen_value(), device))
                held.grad_value = None if held.grad_value is None else move(held.grad_value, device)
        return self

    def named_state(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves, under their names in `state_dict`."""
        return {
            name: held
            for name, held in self.find(Tensor, repeats=True)
            if isinstance(held, Parameter | Buffer)
        }

    def state_dict(self) -> dict[str, Array]:
        """A NumPy copy of every parameter and buffer, under the name that PyTorch would give it."""
        return {name: held.numpy() for name, held in self.named_state().items()}

    def check_state_dict(self, state: Mapping[str, Any]) -> None:
        """Raise a ValueError unless `state` has just this module's names and shapes, and one value for tied weights."""
        own = self.named_state()
        if own.keys() != state.keys():
            missing, unexpected = [k for k in own if k not in state], [k for k in state if k not in own]
            raise ValueError(f"the state does not fit this model: missing {missing}, unexpected {unexpected}")
        first_names: dict[Tensor, str] = {}
        for name, held in own.items():
            if tuple(np.shape(state[name])) != held.shape:
                raise ValueError(
                    f"{name} has shape {held.shape} in this model, but {np.shape(state[name])} in the state"
                )
            if (first := first_names.setdefault(held, name)) != name:
                a, b = (move(held.fitted(state[key], f"{key!r}, the data"), "cpu") for key in (first, name))
                if not np.array_equal(a, b, equal_nan=True):
                    raise ValueError(
                        f"{first} and {name} are tied in this model, but differ in the state, so one would be "
                        "lost. Build the model without tying them"
                    )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copy values from a `state_dict`. If any name or shape does not match, nothing changes."""
        self.check_state_dict(state)
        own = self.named_state()
        arrays = [held.fitted(state[name], f"{name!r}, the data") for name, held in own.items()]
        for held, array in zip(own.values(), arrays):
            held.set_value(array)

    def summary(self) -> str:
        """A table of the layers, with the shapes and the number of their parameters."""
        rows = [("name", "layer", "shapes", "parameters")]
        for name, module in self.find(Module):
            inner = {p for child in module.modules()[1:] for p in child.parameters()}
            own = [p for p in module.parameters() if p not in inner]
            if own or len(module.modules()) == 1:
                shapes = ", ".join(str(p.shape) for p in own)
                rows.append((name, type(module).__name__, shapes, f"{sum(p.size for p in own):,}"))
        rows.append(("total", "", "", f"{sum(p.size for p in self.parameters()):,}"))
        w = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join(f"{a:{w[0]}}  {b:{w[1]}}  {c:{w[2]}}  {d:>{w[3]}}" for a, b, c, d in rows)

    def __repr__(self) -> str:
        return f"{type(self).__name__} with {sum(p.size for p in self.parameters()):,} parameters"


def _search(root: Module, kind: type[T], repeats: bool = False) -> list[tuple[tuple[Any, ...], T]]:
    """Everything of type `kind` in `root`, depth first, each with the keys that lead to it."""
    found: list[Any] = [((), root)] if isinstance(root, kind) else []
    seen = {id(root)}
    stack: list[Any] = [(root, (), iter(root.module_members().items()))]
    while stack:
        owner, path, members = stack[-1]
        for key, value in members:
            if not isinstance(value, (kind, Module, list, tuple, dict)) or id(value) in seen:
                continue
            if isinstance(value, kind):
                found.append(((*path, key), value))
            inner: Any = value.module_members() if isinstance(value, Module) else value
            if isinstance(inner, (dict, list, tuple)):
                seen.add(id(value))
                stack.append(
                    (
                        value,
                        (*path, key),
                        iter(inner.items()) if isinstance(inner, dict) else enumerate(inner),
                    )
                )
                break
            if not repeats:
                seen.add(id(value))
        else:
            stack.pop()
            if repeats:  # then only a cycle is cut short
                seen.remove(id(owner))
    return found


class Modes:
    """Which of a model's modules are in training mode, noted so that it can be put back."""

    def __init__(self, model: Module) -> None:
        self.modes = [(module, module.training) for module in model.modules()]

    def restore(self) -> None:
        """Put each module back in the mode that it was in."""
        for module, mode in self.modes:
            module.training = mode
