"""Describes what a model computes, where the names and shapes of its arrays do not show it.

A description maps phrases to values, as in {"layer 1": "leaky_relu", "the negative_slope of layer 1": 0.5}.
Two models are compared on the phrases that both have. A layer without weights leaves no trace among the arrays, so
its phrase is also listed as one that both must have.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Tensor
from ..nn import MLP, Activation, Module, Sequential
from ..nn.activations import ACTIVATIONS
from ..ops import Op

_ACTIVATION_NAMES = (*ACTIVATIONS, "softmax", "log_softmax")
_TRAINING_SETTINGS = ("dropout", "momentum")  # they change no prediction, so fine-tuning may change them


def describe(model: Module) -> tuple[dict[str, Any], list[str]]:
    """The description of a model, and the phrases for its layers without weights."""
    kinds: dict[str, Any] = {f"the task of {name or 'the model'}": mlp.task for name, mlp in model.find(MLP)}
    weightless = []
    found: dict[str, Any] = dict(model.find(Callable, repeats=True))  # type: ignore[arg-type]
    for name, layer in found.items():
        owner, _, key = name.rpartition(".")
        if isinstance(layer, Module):
            kind, settings = _identify_module(layer)
        else:
            kind, settings = _identify_function(layer, {})
            in_sequence = isinstance(found.get(owner), Sequential) and key.isdigit()
            if isinstance(found.get(owner), Activation) or not (
                in_sequence or isinstance(layer, Op) or kind in _ACTIVATION_NAMES
            ):
                continue  # it is described with its owner, or it may be no layer at all: a loss, or a callback
        if kind is None:
            continue
        phrase = f"layer {name}" if name else "the model"
        kinds[phrase] = kind
        kinds |= {f"the {k} of {phrase}": _as_json(v) for k, v in settings.items() if _is_plain(v)}
        if not (isinstance(layer, Module) and layer.named_state()):
            weightless.append(phrase)
    return kinds, weightless


def check_layers(model: Module, note: dict[str, Any]) -> None:
    """Raise a ValueError unless `model` is as the note of a checkpoint describes it."""
    kinds, weightless = describe(model)
    if note["version"] != "1":
        absent = dict.fromkeys(note["weightless"] + weightless, "absent")
        check_same(absent | note["kinds"], absent | kinds)
        return
    # Version 1 describes only the activation layers that have a `name`, and a shared one only once.
    layers = model.find(Activation, repeats=True)
    kinds |= {f"layer {name}": layer.name or "another activation" for name, layer in layers}
    named = {f"layer {name}": layer.name for name, layer in model.find(Activation)} | note["kinds"]
    phrases = [k for k, kind in named.items() if k.startswith("layer ") and kind not in (None, "identity")]
    absent = dict.fromkeys(phrases, "another activation or none")
    check_same(absent | note["kinds"], absent | kinds)


def check_same(saved: dict[str, Any], here: dict[str, Any]) -> None:
    """Raise a ValueError for the first phrase on which two descriptions disagree."""
    for phrase, value in here.items():
        if saved.get(phrase, value) != value:
            raise ValueError(
                f"{phrase} is {saved[phrase]} in the file, but {value} here. Build it as it was when it was saved"
            )


def _identify_module(layer: Module) -> tuple[str | None, dict[str, Any]]:
    """The kind of a module, and its settings. The kind is None where there is nothing to compare."""
    if isinstance(layer, Activation) and hasattr(layer, "function"):
        return (None, {}) if layer.name == "identity" else _identify_function(layer.function, layer.options)
    kind = type(layer)
    if layer.named_state() or len(layer.modules()) > 1 or isinstance(layer, Sequential):
        # Its arrays and its layers identify it well enough, so a user's own class is free to change its name.
        kind = next(base for base in kind.__mro__ if base.__module__.startswith("tinygrad_edu.nn."))
        if kind in (Module, Sequential, MLP):
            return None, {}
    elif any(layer.find(np.random.Generator)):  # dropout and the like, which act only in training
        return None, {}
    arguments = inspect.signature(kind.__init__).parameters.keys() - _TRAINING_SETTINGS
    return kind.__name__, {name: value for name, value in vars(layer).items() if name in arguments}


def _identify_function(function: Any, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name of a function, and the options that it is called with, defaults included."""
    function = inspect.unwrap(function)  # te.jit(f) is f
    if isinstance(function, functools.partial):
        return _identify_function(function.func, function.keywords | options)
    if isinstance(function, Op):
        name, function = function.name, function.forward
    else:  # a method such as Tensor.relu goes by the name that it has in the class
        methods = (name for name in _ACTIVATION_NAMES if getattr(Tensor, name, None) is function)
        name = next(methods, getattr(function, "__name__", type(function).__name__))
    if not inspect.isfunction(function):
        return name, options
    arguments = inspect.signature(function).parameters.values()
    return name, {a.name: a.default for a in arguments if a.default is not a.empty} | options


def _is_plain(value: Any) -> bool:
    """Whether a setting comes back from JSON equal to itself."""
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return value is None or (isinstance(value, int | float | str) and value == value)


def _as_json(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_as_json(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
