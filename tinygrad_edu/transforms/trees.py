"""The arguments and results of a transform: lists, tuples, dicts and dataclasses, nested to any depth."""

import contextlib
import copy
import dataclasses
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..engine import Tensor, containers
from ..ops import Function

_ARRAYS = (np.ndarray, Tensor)  # the usual trees, which need no search


def _is_record(x: Any) -> bool:
    return hasattr(type(x), "__dataclass_fields__")


def _numeric_fields(record: Any) -> list[str]:
    """The fields of a dataclass, but for its settings: text, flags, functions, and whole numbers declared as `int`."""

    def is_setting(field: dataclasses.Field[Any]) -> bool:
        values = containers.leaves(getattr(record, field.name))
        is_whole = re.search(r"\bint\b", str(field.type)) and "float" not in str(field.type)
        return all(isinstance(x, str | bool) or callable(x) or (is_whole and type(x) is int) for x in values)

    return [field.name for field in dataclasses.fields(record) if field.init and not is_setting(field)]


def _with_fields(record: Any, values: dict[str, Any]) -> Any:
    """A copy of a dataclass with new values. What it had worked out from the old ones is worked out again."""
    twin = copy.copy(record)  # not through __init__, whose checks may not suit a gradient
    given = {field.name for field in dataclasses.fields(record) if field.init}
    derived = {
        *getattr(record, "__dict__", ()),
        *(field.name for field in dataclasses.fields(record)),
    } - given
    for name in derived:
        with contextlib.suppress(AttributeError):
            object.__delattr__(twin, name)
    for name, value in values.items():
        object.__setattr__(twin, name, value)
    if derived and hasattr(twin, "__post_init__"):
        with contextlib.suppress(Exception):  # using such an attribute then raises
            twin.__post_init__()
        for name, value in values.items():
            object.__setattr__(twin, name, value)
    return twin


def map_leaves(function: Function, tree: Any) -> Any:
    """`tree` with `function` applied to each leaf. None counts as an empty container."""

    def visit(x: Any) -> Any:
        if not _is_record(x):
            return function(x)
        return _with_fields(x, {name: map_leaves(function, getattr(x, name)) for name in _numeric_fields(x)})

    return function(tree) if type(tree) in _ARRAYS else containers.map_leaves(visit, tree)


def leaves(tree: Any) -> list[Any]:
    """What is in `tree`, as a flat list."""
    if type(tree) in _ARRAYS:
        return [tree]
    found = []
    for x in containers.leaves(tree):
        found += leaves([getattr(x, name) for name in _numeric_fields(x)]) if _is_record(x) else [x]
    return found


def settings(tree: Any) -> list[Any]:
    """The name and value of each field that `leaves` passes over, in all the dataclasses of `tree`."""
    found: list[Any] = []
    for record in filter(_is_record, containers.leaves(tree)):
        numeric = _numeric_fields(record)
        for name in (field.name for field in dataclasses.fields(record) if field.init):
            value = getattr(record, name)
            found += settings(value) if name in numeric else [(name, value)]
    return found


def rebuild(tree: Any, values: Iterable[Any]) -> Any:
    """`tree` with `values` in place of its leaves."""
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), tree)


def leaves_matching(tree: Any, other: Any, what: str) -> list[Any]:
    """What `other` holds at the place of each leaf of `tree`."""
    found = []
    for x, y in zip(containers.leaves(tree), containers.leaves_matching(tree, other, what)):
        if not _is_record(x):
            found.append(y)
        elif type(y) is not type(x):
            raise ValueError(f"{what} must have a {type(x).__name__} where it has {y!r:.200}")
        else:
            ours, theirs = ([getattr(record, name) for name in _numeric_fields(x)] for record in (x, y))
            found += leaves_matching(ours, theirs, what)
    return found
