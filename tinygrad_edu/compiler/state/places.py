"""A place is somewhere that a function's state is kept: an argument, a global, an attribute, an item."""

from dataclasses import dataclass
from typing import Any

from ...engine import Tensor

MISSING: Any = type("Missing", (), {"__repr__": lambda self: "nothing"})()


@dataclass(eq=False)
class Place:
    """A place that always holds its `owner`, as a method always has one `self`. Subclasses can be written."""

    owner: Any
    key: Any
    source: str  # the Python expression that reads it on a later call
    name: str  # what the user would call it
    parent: "Place | None" = None  # where the object that it belongs to is kept
    holder: str = ""  # the Python expression for that object
    argument: bool = False  # it is an argument, or lies in an argument's lists, tuples and dicts

    @property
    def in_tensor(self) -> bool:
        """Whether this is a tensor's value or its gradient."""
        return isinstance(self.owner, Tensor) and self.key in ("value", "grad_value")

    @property
    def writable(self) -> bool:
        """Whether something else can be put here for the length of a trace."""
        return type(self) is not Place

    def get(self) -> Any:
        """What is here now, or MISSING."""
        return self.owner

    def set(self, value: Any) -> None:
        """Put `value` here. MISSING deletes what there is."""
        raise NotImplementedError

    def assignment(self, value: str) -> str:
        """The Python statement that stores the expression `value` here on a later call."""
        return f"{self.source} = {value}"


class Item(Place):
    """An entry of a list or a dict. Globals, and most attributes, are entries of dicts."""

    def get(self) -> Any:
        if isinstance(self.owner, dict):
            return dict.get(self.owner, self.key, MISSING)
        return self.owner[self.key] if self.key < len(self.owner) else MISSING

    def set(self, value: Any) -> None:
        if value is MISSING:
            del self.owner[self.key]
        elif isinstance(self.owner, dict) and self.key in self.owner:
            dict.__setitem__(self.owner, self.key, value)
        else:
            self.owner[self.key] = value


class TupleItem(Place):
    """An entry of a tuple. A tuple cannot change, so to write here is to replace it."""

    parent: Place

    @property
    def writable(self) -> bool:
        return self.parent.writable

    def get(self) -> Any:
        return self.owner[self.key]

    def set(self, value: Any) -> None:
        items = list(_present(self.parent))
        items[self.key] = value
        self.parent.set(tuple.__new__(type(self.owner), items))


def _present(place: Place) -> Any:
    return _present(place.parent)[place.key] if isinstance(place, TupleItem) else place.get()


def set_attribute(owner: Any, key: str, value: Any) -> None:
    """`setattr`, getting past a frozen dataclass or any other `__setattr__`."""
    base: Any = type if isinstance(owner, type) else object
    if value is MISSING:
        base.__delattr__(owner, key)
    else:
        base.__setattr__(owner, key, value)


class Attribute(Place):
    """An attribute of a class, a slot, or the content of a closure's cell."""

    def get(self) -> Any:
        if isinstance(self.owner, type):
            return vars(self.owner).get(self.key, MISSING)
        try:
            return object.__getattribute__(self.owner, self.key)
        except (AttributeError, ValueError):  # an empty cell raises ValueError
            return MISSING

    def set(self, value: Any) -> None:
        set_attribute(self.owner, self.key, value)

    def assignment(self, value: str) -> str:
        if isinstance(self.owner, Tensor):
            return super().assignment(value)
        return f"set_attribute({self.holder}, {self.key!r}, {value})"


class PartialArguments(Attribute):
    """The `args` of a `functools.partial`, which only unpickling can write."""

    def set(self, value: Any) -> None:
        partial = self.owner
        partial.__setstate__((partial.func, value, partial.keywords, vars(partial)))
