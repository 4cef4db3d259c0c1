"""Guards: Python conditions, checked on every call, that hold for as long as a trace is still right."""

import inspect
from typing import Any

from .inspection import same
from .places import MISSING, Place, set_attribute


def _renew(latest: list[Any], value: Any) -> bool:
    """Whether `value` is just like the one in `latest`. If so it takes that place, to pass by identity next time."""
    if alike := same(value, latest[0]):
        latest[0] = value
    return alike


class Guards:
    """The source of the conditions, and the globals that this source needs."""

    def __init__(self) -> None:
        self.conditions: dict[str, str] = {}  # each with the name of what it guards
        self.namespace: dict[str, Any] = {"same": same, "renew": _renew, "set_attribute": set_attribute}
        self._bound: dict[int, str] = {}

    def bind(self, x: Any) -> str:
        """The name under which the source can refer to the object `x`."""
        name = self._bound.setdefault(id(x), f"o{len(self._bound)}")
        self.namespace[name] = x
        return name

    def add(self, condition: str, name: str) -> None:
        """Require `condition`."""
        self.conditions.setdefault(condition, name)

    def identity(self, place: Place, variable: str) -> None:
        """Require that `place` holds the very object that `variable` names."""
        if place.source != variable:
            is_method = inspect.ismethod(self.namespace.get(variable))  # each `obj.method` is a new object
            self.add(f"{place.source} {'==' if is_method else 'is'} {variable}", place.name)

    def kind(self, place: Place, kind: type) -> str:
        """Require only that `place` holds an object of type `kind`. Returns a variable that names the object."""
        variable = f"v{len(self.conditions)}"
        self.add(f"type({variable} := {place.source}) is {self.bind(kind)}", place.name)
        return variable

    def equality(self, place: Place, value: Any) -> None:
        """Require that `place` holds something just like `value`. Identity is tried first, being quicker."""
        if place.source in self.namespace:  # it cannot change
            return
        if value is None or isinstance(value, bool):
            self.identity(place, repr(value))
        else:
            latest = self.bind([value])
            self.add(f"({place.source} is {latest}[0] or renew({latest}, {place.source}))", place.name)

    def keys(self, variable: str, keys: list[Any], name: str) -> None:
        """Require that a dict or a set has just these keys, in this order."""
        if not keys:
            self.add(f"not {variable}", name)
        elif all(type(key) is str for key in keys):
            self.add(f"[*{variable}] == {self.bind(keys)}", name)
        else:
            self.add(f"same([*{variable}], {self.bind(keys)})", name)

    def absence(self, place: Place) -> None:
        """Require that `place` stays empty."""
        if isinstance(place.owner, dict):
            self.add(f"{place.key!r} not in {self.bind(place.owner)}", place.name)
        else:
            lookup = f"{self.bind(type(place))}({place.holder}, {place.key!r}, '', '').get()"
            self.add(f"{lookup} is {self.bind(MISSING)}", place.name)
