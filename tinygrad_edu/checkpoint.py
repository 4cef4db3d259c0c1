"""Checkpoints, as safetensors files. Nothing is pickled, so loading one runs no code.

The weights go under PyTorch's names, and the optimizer's state under "optimizer/". The header's metadata holds the
format version, a checksum, and a JSON note of everything that is not an array.
"""

import copy
import hashlib
import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from .engine import Tensor
from .nn import MLP, Activation, Buffer, Module, Parameter
from .ops import Array
from .optim import Optimizer

VERSION = "1"
_KEYS = _VERSION, _CHECKSUM, _NOTE = "tinygrad_edu.version", "tinygrad_edu.checksum", "tinygrad_edu.note"
_OPTIMIZER = "optimizer/"


def save(path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None) -> None:
    """Write the model's weights, running statistics and random generators, and the optimizer's state.

    If saving fails or is interrupted, a file that was at `path` is left whole.
    """
    _check_arguments(path, model, optimizer)
    _check_complete(model)
    arrays = model.state_dict()
    if optimizer is not None:
        arrays |= {_OPTIMIZER + name: array for name, array in optimizer.state_dict().items()}
    arrays = {name: np.asarray(a, order="C") for name, a in arrays.items()}  # safetensors assumes this order
    states = {name: rng.bit_generator.state for name, rng in _generators(model).items()}
    note = json.dumps({"generators": states, "kinds": _kinds(model, optimizer)}, default=np.ndarray.tolist)
    metadata = {_VERSION: VERSION, _NOTE: note, _CHECKSUM: _checksum(arrays, note)}
    _replace_file(Path(path), safetensors.numpy.save(arrays, metadata))


def load(path: str | os.PathLike[str], model: Module, optimizer: Optimizer | None = None) -> None:
    """Fill `model`, and `optimizer` if given, from a checkpoint or from a safetensors file of PyTorch's weights.

    A file that is damaged, or does not fit them, raises ValueError and changes nothing.
    """
    _check_arguments(path, model, optimizer)
    try:
        _fill(model, optimizer, *_read(path))
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error


def _check_arguments(path: Any, model: Any, optimizer: Any) -> None:
    kinds = ((path, str | os.PathLike), (model, Module), (optimizer, Optimizer | None))
    if not all(isinstance(value, kind) for value, kind in kinds):
        found = ", ".join(type(value).__name__ for value, _ in kinds)
        raise TypeError(f"give a path, then an nn.Module, then an optimizer if there is one; not ({found})")


def _check_complete(model: Module) -> None:
    for name, t in model.find(Tensor):
        if t.requires_grad and t.op is None and not isinstance(t, Parameter | Buffer):
            raise ValueError(f"{name} wants a gradient, but would not be saved; make it an nn.Parameter")


def _generators(model: Module) -> dict[str, np.random.Generator]:
    return dict(model.find(np.random.Generator, repeats=True))


def _kinds(model: Module, optimizer: Optimizer | None) -> dict[str, Any]:
    """What the arrays mean, where their names and shapes do not show it."""
    kinds: dict[str, Any] = {f"layer {name}": f.name for name, f in model.find(Activation) if f.name}
    kinds |= {f"the task of {name or 'the model'}": mlp.task for name, mlp in model.find(MLP)}
    if optimizer is not None:
        names: dict[Any, str] = {p: name for name, p in model.named_parameters()}
        kinds["the optimizer"] = type(optimizer).__name__
        kinds["the order of the optimizer's parameters"] = [names.get(p) for p in optimizer.params]
    return kinds


def _checksum(arrays: dict[str, Array], note: str) -> str:
    digest = hashlib.sha256(note.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8))
    return digest.hexdigest()


def _replace_file(path: Path, content: bytes) -> None:
    """Write beside `path`, and rename only once every byte is on the disk."""
    path = path.resolve()  # a link stays a link
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {path.parent}")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise OSError(f"cannot save {path}: it is a folder, a device or a read-only file")
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if path.exists():
                shutil.copymode(path, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays and the note."""
    open(path, "rb").close()  # Python's errors name the file
    try:
        with safetensors.safe_open(path, framework="np") as file:
            arrays, metadata = file.get_tensors(), file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is damaged, cut short, or not a safetensors file ({error})") from error
    if not any(key in metadata for key in _KEYS):  # another program wrote it
        return arrays, {"generators": {}, "kinds": {}}
    if metadata.get(_VERSION, VERSION) != VERSION:
        raise ValueError(
            f"its format version is {metadata[_VERSION]!r}, and this release reads version {VERSION}; "
            "upgrade tinygrad_edu"
        )
    if not all(key in metadata for key in _KEYS) or _checksum(arrays, metadata[_NOTE]) != metadata[_CHECKSUM]:
        raise ValueError("it is damaged: its contents do not match its checksum")
    return arrays, json.loads(metadata[_NOTE])


def _fill(model: Module, optimizer: Optimizer | None, arrays: dict[str, Array], note: dict[str, Any]) -> None:
    weights = {name: a for name, a in arrays.items() if not name.startswith(_OPTIMIZER)}
    state = {name.removeprefix(_OPTIMIZER): a for name, a in arrays.items() if name not in weights}
    if optimizer is not None and not state:
        raise ValueError("it was saved without an optimizer; load the model alone")
    model.check_state_dict(weights)
    for name, held in model.named_state().items():
        if not np.can_cast(weights[name].dtype, held.dtype):
            raise ValueError(
                f"{name} is {weights[name].dtype} in the file, which the model's {held.dtype} cannot hold exactly. "
                f"Build the model with dtype=np.{weights[name].dtype}"
            )
    for what, kind in _kinds(model, optimizer).items():
        if note["kinds"].get(what, kind) != kind:
            raise ValueError(f"{what} is {note['kinds'][what]} in the file, but {kind} here")
    generators = {name: rng for name, rng in _generators(model).items() if name in note["generators"]}
    for name, rng in generators.items():
        copy.deepcopy(rng).bit_generator.state = note["generators"][name]  # a trial, on a copy

    if optimizer is not None:
        optimizer.load_state_dict(state)  # the last thing that can fail, and if it does it changes nothing
    model.load_state_dict(weights)
    for name, rng in generators.items():
        rng.bit_generator.state = note["generators"][name]
