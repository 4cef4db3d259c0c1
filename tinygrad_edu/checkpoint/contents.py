"""The bytes of a checkpoint: named arrays, and a header with the format version, a checksum and a JSON note."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..ops import Array

VERSION = "2"
_READABLE = ("1", "2")
_KEYS = _VERSION, _CHECKSUM, _NOTE = "tinygrad_edu.version", "tinygrad_edu.checksum", "tinygrad_edu.note"
_DTYPES = {
    "BOOL": "bool", "F16": "float16", "F32": "float32", "F64": "float64", "C64": "complex64",
    "I8": "int8", "I16": "int16", "I32": "int32", "I64": "int64",
    "U8": "uint8", "U16": "uint16", "U32": "uint32", "U64": "uint64",
}  # fmt: skip


def encode(arrays: dict[str, Array], note: dict[str, Any]) -> bytes:
    """The bytes of a file that holds `arrays` and `note`."""
    for name, array in arrays.items():
        if array.dtype.name not in _DTYPES.values():
            raise ValueError(
                f"{name} is {array.dtype}, which a safetensors file cannot hold; "
                f"use one of {', '.join(_DTYPES.values())}"
            )
    # safetensors takes the bytes as they lie in memory, so they must be in C order.
    arrays = {name: np.asarray(a, a.dtype.name, order="C") for name, a in arrays.items()}
    text = json.dumps(note, default=_as_list)
    return safetensors.numpy.save(
        arrays, {_VERSION: VERSION, _NOTE: text, _CHECKSUM: _checksum(arrays, text)}
    )


def read(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """A file's arrays, and its note with the "version" added. Another program's file has the version None."""
    open(path, "rb").close()  # Python's errors name the file
    try:
        with safetensors.safe_open(path, framework="np"):
            pass  # this reads only the header, so a large file of another kind is refused quickly
        content = path.read_bytes()  # in one go, since a save may replace the file at any moment
        entries = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is damaged, cut short, or not a safetensors file ({error})") from error
    arrays = {name: _array(name, **entry) for name, entry in entries}
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    metadata = header.get("__metadata__") or {}

    if not any(key in metadata for key in _KEYS):
        # safetensors.torch.save_model stores tied weights once, and lists each other name in the metadata.
        return arrays, {"version": None, "aliases": {k: v for k, v in metadata.items() if v in arrays}}
    if metadata.get(_VERSION, VERSION) not in _READABLE:
        raise ValueError(
            f"its format version is {metadata[_VERSION]!r}, and this release reads versions up to {VERSION}; "
            "upgrade tinygrad_edu"
        )
    if not all(key in metadata for key in _KEYS) or metadata[_CHECKSUM] != _checksum(
        arrays, metadata[_NOTE], metadata[_VERSION]
    ):
        raise ValueError("it is damaged: its contents do not match its checksum")
    return arrays, {**json.loads(metadata[_NOTE]), "version": metadata[_VERSION]}


def _as_list(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise ValueError(f"a checkpoint cannot hold {value!r:.80}; use lists, strings and numbers")
    return value.tolist()


def _array(name: str, dtype: str, shape: list[int], data: bytes) -> Array:
    if dtype == "BF16":  # NumPy has no bfloat16, but a bfloat16 is just the upper half of a float32
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shape)
    if dtype not in _DTYPES:
        raise ValueError(
            f"{name} has the dtype {dtype}, which NumPy lacks; convert the weights to float32 before saving them"
        )
    return np.frombuffer(data, _DTYPES[dtype]).reshape(shape)


def _checksum(arrays: dict[str, Array], note: str, version: str = VERSION) -> str:
    """From version 2 on it covers the version too, so that damage cannot turn one known version into another."""
    digest = hashlib.sha256((note if version == "1" else version + note).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8))
    return digest.hexdigest()
