"""`save` and `load`: what goes into a checkpoint, and what is checked before anything is taken from one.

The weights go under PyTorch's names, and the optimizer's state under "optimizer/". Everything that is not an array
goes into a note.
"""

import copy
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ..engine import Tensor
from ..nn import Module
from ..ops import Array
from ..optim import Optimizer
from . import contents
from .layers import check_layers, check_same, describe
from .replacing import replace_file
from .unsaved import check_complete

_OPTIMIZER = "optimizer/"
_OUTSIDE = "optimizer/parameters/"


def save(path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None) -> None:
    """Write the model's weights, running statistics, random generators and column names, and the optimizer's state.

    If saving fails or is interrupted, a file that was at `path` is left whole.
    """
    _check_arguments(path, model, optimizer)
    check_complete(model)
    arrays = model.state_dict()
    kinds, weightless = describe(model)
    if optimizer is not None:
        arrays |= {_OPTIMIZER + name: array for name, array in optimizer.state_dict().items()}
        arrays |= {name: p.numpy() for name, p in _outside_parameters(model, optimizer).items()}
        kinds |= _describe_optimizer(model, optimizer)
    generators = _generators(model)
    note = {
        "kinds": kinds,
        "weightless": weightless,
        "generators": {name: rng.bit_generator.state for name, rng in generators.items()},
        "sharing": _sharing(generators),
        "feature_names": {
            name: m.feature_names for name, m in model.find(Module) if m.feature_names is not None
        },
    }
    replace_file(Path(path), contents.encode(arrays, note))


def load(path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None) -> None:
    """Fill `model`, and `optimizer` if given, from a checkpoint or from a safetensors file of PyTorch's weights.

    A file that is damaged, or does not fit them, raises ValueError and changes nothing.
    """
    _check_arguments(path, model, optimizer)
    try:
        _fill(model, optimizer, *contents.read(Path(path)))
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error


def _check_arguments(path: Any, model: Any, optimizer: Any) -> None:
    kinds = ((path, str | os.PathLike), (model, Module), (optimizer, Optimizer | None))
    if not all(isinstance(value, kind) for value, kind in kinds):
        found = ", ".join(type(value).__name__ for value, _ in kinds)
        raise TypeError(f"give a path, then an nn.Module, then an optimizer if there is one; not ({found})")


def _fill(model: Module, optimizer: Optimizer | None, arrays: dict[str, Array], note: dict[str, Any]) -> None:
    """Check everything first, and only then change the model and the optimizer."""
    weights = {name: a for name, a in arrays.items() if not name.startswith(_OPTIMIZER)}
    state = {
        name.removeprefix(_OPTIMIZER): a
        for name, a in arrays.items()
        if name not in weights and not name.startswith(_OUTSIDE)
    }
    if optimizer is not None and not state:
        raise ValueError("it was saved without an optimizer; load the model alone")
    if note["version"] is None:
        weights = _with_tied_names(weights, note["aliases"], model)
    model.check_state_dict(weights)
    _check_arrays(weights, model.named_state())
    if note["version"] is not None:
        check_layers(model, note)
    generators = _generators_to_restore(model, note, resuming=optimizer is not None)

    if optimizer is not None:
        check_same(note.get("kinds", {}), _describe_optimizer(model, optimizer))
        outside = _outside_parameters(model, optimizer)
        if outside and note["version"] == "1":
            warnings.warn(
                "some of the optimizer's parameters are not in the model. A file of format version 1 does not hold "
                "their values, so they are left as they are",
                stacklevel=3,
            )
            outside = {}
        _check_arrays(arrays, outside)
        optimizer.load_state_dict(state)  # the last thing that can fail, and if it does it changes nothing
        for name, p in outside.items():
            p.set_value(p.fitted(arrays[name], name))
    model.load_state_dict(weights)
    for name, rng in generators.items():
        rng.bit_generator.state = note["generators"][name]
    if "feature_names" in note:
        for name, module in model.find(Module):
            if module.feature_names is not None or name in note["feature_names"]:
                module.feature_names = note["feature_names"].get(name)


def _with_tied_names(weights: dict[str, Array], aliases: dict[str, str], model: Module) -> dict[str, Array]:
    """Other programs store tied weights under one of their names. Add the other names that the model has."""
    own = model.named_state()
    weights = {name: weights[stored] for name, stored in aliases.items() if name in own} | weights
    values = {held: weights[name] for name, held in own.items() if name in weights}
    return {name: values[held] for name, held in own.items() if held in values} | weights


def _check_arrays(arrays: dict[str, Array], tensors: dict[str, Tensor]) -> None:
    for name, held in tensors.items():
        if name not in arrays or arrays[name].shape != held.shape:
            found = f"shape {arrays[name].shape}" if name in arrays else "no value"
            raise ValueError(f"{name} has shape {held.shape} here, but {found} in the file")
        if not np.can_cast(dtype := arrays[name].dtype, held.dtype):
            raise ValueError(
                f"{name} is {dtype} in the file, which the {held.dtype} here cannot hold exactly. "
                f"Build it with dtype=np.{dtype}"
            )


def _outside_parameters(model: Module, optimizer: Optimizer) -> dict[str, Tensor]:
    """The parameters that the optimizer trains and the model does not hold, under their names in a file."""
    inside = set(model.named_state().values())
    return {f"{_OUTSIDE}{i}": p for i, p in enumerate(optimizer.params) if p not in inside}


def _describe_optimizer(model: Module, optimizer: Optimizer) -> dict[str, Any]:
    names: dict[Any, str] = {p: name for name, p in model.named_parameters()}
    return {
        "the optimizer": type(optimizer).__name__,
        "the order of the optimizer's parameters": [names.get(p) for p in optimizer.params],
    }


def _generators(model: Module) -> dict[str, np.random.Generator]:
    return dict(model.find(np.random.Generator, repeats=True))


def _sharing(generators: dict[str, np.random.Generator]) -> dict[str, str]:
    """For each generator, whether an earlier name leads to the same one."""
    first_names: dict[Any, str] = {}
    sharing = {}
    for name, rng in generators.items():
        first = first_names.setdefault(rng.bit_generator, name)
        sharing[f"the generator {name}"] = "separate" if first == name else f"shared with {first}"
    return sharing


def _generators_to_restore(
    model: Module, note: dict[str, Any], resuming: bool
) -> dict[str, np.random.Generator]:
    """The model's generators that can take the saved states. Resuming a run needs all of them to."""
    generators = {name: rng for name, rng in _generators(model).items() if name in note.get("generators", ())}
    here = _sharing(generators)
    saved = here | note.get("sharing", {})
    if resuming:
        check_same(saved, here)
    # One shared state, copied into two separate generators, would make two dropout layers draw the same masks.
    generators = {name: rng for (name, rng), k in zip(generators.items(), here) if saved[k] == here[k]}
    for name, rng in generators.items():
        copy.deepcopy(rng).bit_generator.state = note["generators"][name]  # a trial, on a copy
    return generators
