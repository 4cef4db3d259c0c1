"""Name every mistake in code that has several."""

from collections.abc import Iterator
from dataclasses import replace

from .layers import Layer
from .losses import Convention
from .mistakes import Mistake, recognise
from .trials import Trial

_WEIGHTS, _BIASES = slice(1), slice(1, None)


def mistakes_in(trials: list[Trial], convention: Convention) -> Iterator[tuple[int, Mistake]]:
    """Each layer's mistakes, from the output down, on networks of one depth.

    Once a wrong δ is explained, the layers below are judged as if it were right.
    """
    networks = [layers for trial in trials if (layers := trial.layers(convention)) and not trial.numerical]
    above: list[Layer] = []
    for true in map(list, zip(*networks)):
        carried = [_below(upper, layer) for upper, layer in zip(above, true)] or true
        # A slip such as a missing 1/m may be in the δ that goes on down, or only in one layer's gradients.
        accounts = [account for layers in (carried, true) if (account := _explained(layers))]
        if not accounts:
            return
        found, above = min(accounts, key=lambda account: len(account[0]))
        yield from ((true[0].number, mistake) for mistake in found)


def _below(upper: Layer, layer: Layer) -> Layer:
    return replace(layer, above=upper, assumed=upper.W.T @ upper.delta * layer.slope)


def _explained(layers: list[Layer]) -> tuple[list[Mistake], list[Layer]] | None:
    """The mistakes that account for these layers, and the layers with the δ that the code used; None if none do."""
    wrong = [x for x in layers if x.is_wrong]
    if not wrong:
        return [], layers
    if all(all(x.matches(x.given(0 * x.delta))) for x in wrong):
        return None  # their δ has all but vanished, so any formula that makes it small would fit
    whole = first = recognise(wrong)
    if whole is None and (wrong := [x for x in layers if not x.matches(x.right)[0]]):
        first = recognise(wrong, _WEIGHTS)
    if first is None:
        return None
    used = {id(x): x.guessed for x in wrong if x.guessed.shape == x.delta.shape}
    layers = [replace(x, assumed=used.get(id(x), x.delta)) for x in layers]
    rest = [x for x in layers if not all(x.matches(x.right)[_BIASES])]
    second = recognise(rest, _BIASES) if rest and not whole else None
    return [first, second] if second else [first], layers
