"""Turns the `x`, `y` and `validation_data` of `fit` into examples that suit the model."""

from typing import Any

from ..data.examples import Examples, input_names
from ..data.names import column_names, in_order, in_remembered_order, names_to_remember
from ..nn import Module
from ..nn.prediction import input_weight, intake_of, remembered_names, split_inputs
from ..ops.devices import device_of
from .mistakes import check_labels, check_scales


def training_examples(model: Module, x: Any, y: Any, own_loss: bool) -> Examples:
    """The examples to train on. `own_loss` says that the model's own loss will read the targets."""
    examples = _examples(model, x, y, ("x", "y"), remembered_names(model))
    if own_loss and examples.device != "cpu" == device_of(examples.targets.array):
        check_labels(model, examples.targets)
    if (weight := input_weight(model)) is not None:
        check_scales(examples.inputs[0], weight)
    return _prepared(examples)


def validation_examples(model: Module, data: Any, training: Examples) -> Examples:
    """The pair `data` as examples, with its columns in the order of the training examples."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise TypeError(f"validation_data must be a pair (x, y), not a {type(data).__name__}")
    (x, y), names = data, ("the validation x", "the validation y")
    if len(wanted := column_names(training.targets.source) or []) > 1:
        y = in_order(y, wanted, names[1]) if column_names(y) else y
    examples = _examples(model, x, y, names, feature_names(model, training))
    if len(examples.inputs) != len(training.inputs):
        raise ValueError(
            f"x is {len(training.inputs)} inputs, but the validation x is {len(examples.inputs)}. "
            "With several, write validation_data=((x1, x2), y)"
        )
    return _prepared(examples)


def feature_names(model: Module, training: Examples) -> list[Any] | None:
    """The names that the model should remember, once it has been fitted on `training`."""
    names = remembered_names(model)
    return names_to_remember([part.source for part in training.inputs]) if names is None else names


def _examples(model: Module, x: Any, y: Any, names: tuple[str, str], features: list[Any] | None) -> Examples:
    inputs = split_inputs(model, x)
    inputs = in_remembered_order(inputs, features, input_names(len(inputs), names[0]))
    return Examples(inputs, y, intake_of(model, len(inputs)), names)


def _prepared(examples: Examples) -> Examples:
    for part in examples.parts:
        part.prepare()
    return examples
