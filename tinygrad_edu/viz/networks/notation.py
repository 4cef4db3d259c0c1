"""The two ways in which courses number the layers of a network and write its biases.

folded:    the input is layer 0, and the bias is column 0 of W, read by a unit fixed at 1.
separate:  the input is layer 1, and the bias is a vector b. W(l) leads from layer l to layer l + 1.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notation:
    """Throughout, `layer` counts as the code does: the input is 0, and layer 1 has the first weights."""

    folded: bool

    def number(self, layer: int) -> int:
        """What a reader calls this layer."""
        return layer if self.folded else layer + 1

    def units(self, layer: int) -> str:
        """The superscript of the layer's z, a and δ."""
        return self._bracket(self.number(layer))

    def weights(self, layer: int) -> str:
        """The superscript of the W and b that lead into the layer."""
        return self._bracket(layer)

    def _bracket(self, number: int) -> str:
        return f"[{number}]" if self.folded else f"({number})"


def notation_named(name: str) -> Notation:
    """The notation called "folded" or "separate"."""
    if name not in ("folded", "separate"):
        raise ValueError(
            f"unknown notation {name!r}; use 'folded' (the bias is column 0 of W) or 'separate' (it is a vector b)"
        )
    return Notation(name == "folded")
