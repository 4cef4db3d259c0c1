"""A program's interface: the list of arrays that each call hands it, and what it does with each."""

from dataclasses import dataclass

from .trace import Var


@dataclass(eq=False)
class Slot:
    name: str
    source: str | None  # the expression that fetches it; None for a result, which is new on each call
    given: Var | None = None  # what it holds before the call, if the program may read that
    result: Var | None = None  # what it must hold afterwards
    replaced: bool = False  # the function rebinds it: its memory may be reused only if nobody else holds it
    in_tensor: bool = False  # a NumPy scalar will do in place of a 0-d array

    @property
    def var(self) -> Var:
        return self.given or self.result  # type: ignore[return-value]

    @property
    def mutated(self) -> bool:
        """Whether the function writes into it in place."""
        return bool(self.source and self.result and not self.replaced)
