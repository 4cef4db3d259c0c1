"""After a recording, swap the watched arrays that the user's code has kept for plain ones."""

import sys
from collections import deque
from collections.abc import Iterable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .recording import is_users
from .watched import Watched


def unwatch(roots: Iterable[Any]) -> None:
    """Search the lists, dicts and objects of the user's own that can be reached from `roots`."""
    pending, seen = list(roots), {}

    def plain(x: Any) -> Any:
        if type(x) is Watched:
            return np.asarray(x) if x.ndim else np.asarray(x)[()]
        if type(x) is tuple:
            items = tuple(map(plain, x))
            return x if all(a is b for a, b in zip(items, x)) else items
        if not isinstance(x, int | float | str | np.ndarray):
            pending.append(x)
        return x

    while pending:
        if id(holder := pending.pop()) in seen:
            continue
        seen[id(holder)] = holder
        if isinstance(holder, dict | list | deque):
            for key, x in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
                if (new := plain(x)) is not x:
                    holder[key] = new
        elif isinstance(holder, tuple):
            pending += holder
        elif _is_users_object(holder):
            pending.append(getattr(holder, "__dict__", None))


def _is_users_object(x: Any) -> bool:
    file = getattr(sys.modules.get(type(x).__module__), "__file__", None) or ""
    return type(x) is SimpleNamespace or (is_users(file) and not isinstance(x, ModuleType | type))
