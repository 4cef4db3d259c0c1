"""A record of what is in the lists, dicts, sets and objects that a function can reach."""

import functools
import inspect
import operator
from collections.abc import Container, Iterator
from typing import Any

from ..errors import NotYet
from ..state.attributes import attributes_of
from ..state.inspection import SCIENTIFIC, is_trusted, is_value, package_of
from ..state.places import MISSING, set_attribute
from ..state.walk import Walk
from .calls import is_traced
from .recording import Recording
from .stand_ins import StandIn, Untraceable


def _items(collection: Any) -> dict[Any, Any]:
    return dict(collection.items() if isinstance(collection, dict) else enumerate(collection))


def _same_keys(collection: Any, before: dict[Any, Any]) -> bool:
    in_order = not isinstance(collection, dict) or all(map(operator.is_, collection, before))
    return len(collection) == len(before) and in_order


class Contents:
    """Places show what was replaced. This shows what was added or taken away."""

    def __init__(self, walk: Walk) -> None:
        self._places = {(id(place.owner), place.key) for place in walk.found if place.writable}
        self._collections = [(x, name, _items(x)) for x, name in walk.collections]
        self._objects = [(h.value, h.place.name, attributes_of(h.value).keys()) for h in walk.holders]

    def _changed_collections(self) -> Iterator[tuple[Any, str, dict[Any, Any]]]:
        for x, name, before in self._collections:
            after = _items(x)
            if not _same_keys(x, before) or any(
                after[key] is not before[key] and (id(x), key) not in self._places for key in before
            ):
                yield x, name, before

    def _new_attributes(self) -> Iterator[tuple[Any, str, str]]:
        for x, name, before in self._objects:
            for key in attributes_of(x).keys() - before:
                imported = key.startswith("__") or inspect.ismodule(vars(x)[key])  # Python's own doing
                if (id(vars(x)), key) not in self._places and not imported:
                    yield x, f"{name}.{key}", key

    def changed_names(self) -> list[str]:
        """The names of whatever has changed other than through a place."""
        return [name for _, name, _ in (*self._changed_collections(), *self._new_attributes())]

    def check(self, recording: Recording) -> None:
        """A list that grows is a log, and will grow again. A new key or attribute is likely to be set up once."""
        for x, name, before in self._changed_collections():
            if not isinstance(x, dict) and len(x) != len(before):
                recording.refuse(
                    f"adds to, or takes from, the {type(x).__name__} `{name}`",
                    "Return the value, and store it outside the function.",
                )
        for name in self.changed_names():
            raise NotYet(f"it changes what `{name}` consists of")

    def restore(self) -> None:
        """Undo the changes that putting back each place would not."""
        for x, _, key in list(self._new_attributes()):
            set_attribute(x, key, MISSING)
        for x, _, before in list(self._changed_collections()):
            _refill(x, before)


def _refill(collection: Any, items: dict[Any, Any]) -> None:
    collection.clear()
    if isinstance(collection, dict):
        for key, value in items.items():
            collection[key] = value
    else:
        (collection.update if isinstance(collection, set) else collection.extend)(items.values())


def keeps_nothing(x: Any, known: Container[int]) -> bool:
    """Whether code that is given `x` can leave nothing in it, other than in the objects whose ids are `known`."""
    if id(x) in known or type(x) in (StandIn, Untraceable) or is_traced(x) or is_value(x):
        return True
    if package_of(x) in SCIENTIFIC:
        return callable(x)
    if inspect.ismethod(x):
        return keeps_nothing(x.__self__, known)
    if inspect.isfunction(x):
        held = [*(cell.cell_contents for cell in x.__closure__ or ()), *(x.__defaults__ or ())]
        return all(y is x or keeps_nothing(y, known) for y in held)
    return callable(x) and is_trusted(x) and not isinstance(x, functools.partial)
