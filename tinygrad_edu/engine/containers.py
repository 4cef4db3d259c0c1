"""Lists, tuples and dicts, nested to any depth, seen as a flat list of leaves."""

import copy
from collections.abc import Iterable
from typing import Any

from ..ops import Function


def map_leaves(function: Function, tree: Any) -> Any:
    """`tree` with `function` applied to each leaf. None counts as an empty container."""
    if isinstance(tree, dict):
        alike = copy.copy(tree)  # an OrderedDict or a defaultdict stays one
        alike.update({key: map_leaves(function, branch) for key, branch in tree.items()})
        return alike
    if isinstance(tree, list | tuple):
        branches = [map_leaves(function, branch) for branch in tree]
        return type(tree)(*branches) if hasattr(tree, "_fields") else type(tree)(branches)
    return None if tree is None else function(tree)


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, dict | list | tuple):
        branches = tree.values() if isinstance(tree, dict) else tree
        return [leaf for branch in branches for leaf in leaves(branch)]
    return [] if tree is None else [tree]


def rebuild(tree: Any, values: Iterable[Any]) -> Any:
    """`tree` with `values` in place of its leaves."""
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), tree)


def outline(tree: Any) -> str:
    """How `tree` is nested, for a message."""
    return repr(map_leaves(lambda _: ..., tree)).replace("Ellipsis", "_")


def leaves_matching(tree: Any, other: Any, what: str) -> list[Any]:
    """What `other` holds at the place of each leaf of `tree`."""
    if tree is None and other is not None:
        raise ValueError(
            f"{what} has a value in place of a None. If it is meant to have one, start from zeros"
        )
    if not isinstance(tree, dict | list | tuple):
        return [] if tree is None else [other]
    if isinstance(tree, dict):
        keys: Any = tree.keys()
        alike = isinstance(other, dict) and other.keys() == keys
    else:
        keys = range(len(tree))
        alike = isinstance(other, list | tuple) and len(other) == len(tree)
    if not alike:
        raise ValueError(f"{what} must be nested like {outline(tree)}, not {other!r:.200}")
    return [leaf for key in keys for leaf in leaves_matching(tree[key], other[key], what)]
