"""The arguments and results of a transform: lists, tuples, dicts and dataclasses, nested to any depth."""

import copy
import dataclasses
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
        x = getattr(record, field.name)
        return isinstance(x, str | bool) or callable(x) or (type(x) is int and field.type in (int, "int"))

    return [field.name for field in dataclasses.fields(record) if not is_setting(field)]


def map_leaves(function: Function, tree: Any) -> Any:
    """`tree` with `function` applied to each leaf. None counts as an empty container."""

    def visit(x: Any) -> Any:
        if not _is_record(x):
            return function(x)
        twin = copy.copy(x)  # not through __init__, whose checks may not suit a gradient
        for name in _numeric_fields(x):
            object.__setattr__(twin, name, map_leaves(function, getattr(x, name)))
        return twin

    return function(tree) if type(tree) in _ARRAYS else containers.map_leaves(visit, tree)


def leaves(tree: Any) -> list[Any]:
    """What is in `tree`, as a flat list."""
    if type(tree) in _ARRAYS:
        return [tree]
    found = []
    for x in containers.leaves(tree):
        found += leaves([getattr(x, name) for name in _numeric_fields(x)]) if _is_record(x) else [x]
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
