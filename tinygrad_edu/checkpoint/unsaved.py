"""Finds weights that a model holds but its `state_dict` leaves out, so that `save` can refuse to lose them."""

import dis
import gc
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from ..engine import Tensor
from ..nn import Buffer, Module, Parameter
from ..optim import Optimizer

_REACH = 5  # references to follow: enough for a list in an object, and few enough to stay near the model


def check_complete(model: Module) -> None:
    """Raise a ValueError if saving `model` would leave out one of its weights."""
    saved = set(model.named_state().values())
    members = [
        (name, member) for name, member in model.find(object) if not isinstance(member, int | float | str)
    ]
    seen = {id(member): member for _, member in members}
    for name, member in members:
        if isinstance(member, Parameter | Buffer):
            if member not in saved:
                raise ValueError(f"two tensors are named {name}, so one would not be saved; change one's key")
        elif isinstance(member, Tensor):
            if member.requires_grad and member.op is None:
                raise ValueError(f"{name} wants a gradient, but would not be saved; make it an nn.Parameter")
        elif not isinstance(member, Module | list | tuple | dict) and _hides_weights(member, seen):
            raise ValueError(
                f"{name} is a {type(member).__name__} that leads to weights which would not be saved. Keep their "
                "layer in an attribute of an nn.Module, or in a list or dict there"
            )


def _hides_weights(value: Any, seen: dict[int, Any]) -> bool:
    """Whether an object or a function refers to a trainable parameter that is not among those `seen`."""
    level = [value]
    for _ in range(_REACH):
        new = {id(x): x for holder in level for x in _referred_to(holder) if id(x) not in seen}
        seen |= new
        level = list(new.values())
        if any(isinstance(x, Parameter) and x.requires_grad for x in level):
            return True
    return False


def _referred_to(value: Any) -> Iterable[Any]:
    if isinstance(value, Tensor | Optimizer | type | ModuleType):
        return ()
    if isinstance(value, Module):
        return value.parameters()
    if isinstance(value, FunctionType):  # only the globals that it uses, and not all of its module's
        names = [step.argval for step in dis.get_instructions(value) if step.opname == "LOAD_GLOBAL"]
        return [*(value.__closure__ or ()), *(value.__defaults__ or ()), *map(value.__globals__.get, names)]
    return gc.get_referents(value)
