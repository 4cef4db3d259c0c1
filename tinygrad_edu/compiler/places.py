"""A place is somewhere that a function's state is kept: an argument, a global, an attribute, an item."""

from dataclasses import dataclass
from typing import Any

from ..engine import Tensor

MISSING: Any = type("Missing", (), {"__repr__": lambda self: "nothing"})()


@dataclass(eq=False)
class Place:
    owner: Any
    key: Any
    source: str  # the Python expression that reads it on a later call
    name: str  # what the user would call it
    argument: bool = False  # it is an argument, or lies in an argument's lists, tuples and dicts
    parent: "Place | None" = None  # where the owner is kept, if later calls may bring another owner like it
    swappable: bool = True

    @property
    def in_tensor(self) -> bool:
        """Whether this is a tensor's value or its gradient."""
        return isinstance(self.owner, Tensor) and self.key in ("_array", "_grad")

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, value: Any) -> None:
        raise NotImplementedError


class Attribute(Place):
    def get(self) -> Any:
        try:
            return (
                vars(self.owner)[self.key] if isinstance(self.owner, type) else getattr(self.owner, self.key)
            )
        except (AttributeError, KeyError, ValueError):  # an empty closure cell raises ValueError
            return MISSING

    def set(self, value: Any) -> None:
        base: Any = type if isinstance(self.owner, type) else object  # these get past a frozen dataclass too
        if value is MISSING:
            base.__delattr__(self.owner, self.key)
        else:
            base.__setattr__(self.owner, self.key, value)


class Item(Place):
    def _container(self) -> Any:
        return self.parent.get() if isinstance(self.owner, tuple) and self.parent else self.owner

    def get(self) -> Any:
        container = self._container()
        if isinstance(container, dict):
            return container.get(self.key, MISSING)
        return container[self.key] if self.key < len(container) else MISSING

    def set(self, value: Any) -> None:
        container = self._container()
        if isinstance(container, tuple) and self.parent:  # a tuple cannot change, so it is replaced
            items = [value if i == self.key else item for i, item in enumerate(container)]
            self.parent.set(type(container)(*items) if hasattr(container, "_fields") else tuple(items))
        elif value is MISSING:
            del container[self.key]
        else:
            container[self.key] = value
