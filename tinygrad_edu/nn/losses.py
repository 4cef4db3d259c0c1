"""Losses. Each takes (prediction, target, reduction), where reduction is "mean", "sum" or "none"."""

from typing import Any

import numpy as np

from ..data.tables import plain
from ..engine import Tensor
from ..engine.squashing import squashed
from ..engine.tensor import as_tensor
from ..ops import Array, as_array
from ..ops.activations import log_softmax_op
from ..ops.devices import nan_where_invalid, transfer
from ..ops.losses import log_loss, logistic_loss
from ..ops.reductions import average, in_dtype, total, widened
from ..ops.selection import keep
from .labels import cannot_wait, checked, class_numbers, probabilities


def _prediction(x: Any) -> Tensor:
    x = x if isinstance(x, Tensor) else as_tensor(x)
    return x if x.value.dtype.kind == "f" else _real(x).astype(float)  # type: ignore[no-any-return]


def _real(x: Array) -> Array:
    if x.dtype.kind == "c":
        raise TypeError(
            "a loss takes real numbers, not complex ones; write it out, as in (abs(z - y) ** 2).mean()"
        )
    return x


def _like(target: Array, prediction: Tensor) -> Array:
    """`target`, with the prediction's dtype and on its device."""
    if target.dtype != prediction.dtype:
        target = _real(target).astype(prediction.dtype)
    return (
        target
        if type(prediction.value) is np.ndarray is type(target)
        else transfer(target, device=prediction.device)
    )


def _target(target: Any) -> Array:
    return target if isinstance(target, Tensor) and target.tracked else plain(target, "the target")


def _paired(prediction: Tensor, target: Array) -> Array:
    """`target`, entry for entry beside the prediction. Shapes (n,) and (n, 1) pair up; nothing is broadcast."""
    if target.shape != prediction.shape:
        if (*target.shape, 1) != prediction.shape and target.shape != (*prediction.shape, 1):
            raise ValueError(
                f"the prediction has shape {prediction.shape}, but the target has shape {target.shape}. "
                "Give one target for each predicted number"
            )
        target = target.reshape(prediction.shape)
    return _like(target, prediction)


def _reduce(losses: Array, reduction: str) -> Any:
    if not isinstance(reduction, str) or reduction not in ("mean", "sum", "none"):
        raise ValueError(
            f"unknown reduction {reduction!r}; use 'mean', 'sum' or 'none', and give other options by name"
        )
    if reduction != "mean":
        return losses if reduction == "none" else total(losses, axis=None, keepdims=False)
    if not losses.value.size:
        raise ValueError(f"there is no mean loss over no examples: the prediction has shape {losses.shape}")
    return average.apply((losses,), {"axis": None, "keepdims": False})


def mse_loss(prediction: Any, target: Any, reduction: str = "mean") -> Tensor:
    """(prediction - target)², with no ½."""
    prediction = _prediction(prediction)
    return _reduce(np.square(prediction - _paired(prediction, _target(target))), reduction)  # type: ignore[no-any-return]


def _binary_target(prediction: Tensor, target: Any) -> Array:
    z = prediction.value
    alike = type(target) is type(z) is np.ndarray and target.shape == z.shape and target.dtype.kind in "fiub"
    if alike and not np.count_nonzero(target != target.astype(bool)):  # as usual, each is 0 or 1
        return target.astype(z.dtype, copy=False)
    return _paired(prediction, probabilities(_target(target), "target", "label the two classes 0 and 1"))


def _logistic(z: Tensor, target: Any, reduction: str) -> Tensor:
    return _reduce(logistic_loss.apply((z, _binary_target(z, target)), {}), reduction)  # type: ignore[no-any-return]


def binary_cross_entropy_with_logits(prediction: Any, target: Any, reduction: str = "mean") -> Tensor:
    """The cross-entropy between `sigmoid(prediction)` and targets from 0 to 1."""
    z = _prediction(prediction)
    if note := squashed(z):
        raise ValueError(
            "binary_cross_entropy_with_logits takes logits, and applies the sigmoid itself: pass z, not "
            f"{note.op.name}(z), or use binary_cross_entropy"
        )
    return _logistic(z, target, reduction)


def binary_cross_entropy(prediction: Any, target: Any, reduction: str = "mean") -> Tensor:
    """-y log p - (1 - y) log(1 - p), for predicted probabilities p and targets y.

    If p is `sigmoid(z)`, even reshaped, indexed or joined, the loss is computed from z, and stays exact where p
    rounds to 0 or 1. Otherwise each log is held at or above -100.
    """
    p = _prediction(prediction)
    if (note := squashed(p)) and note.logits is not None:
        z = _prediction(note.logits)
        return _logistic(z if p.tracked else z.detach(), target, reduction)
    p = checked(
        p,
        p.value,
        ~((p.value < 0) | (p.value > 1)),
        message="prediction {} is not a probability; for logits, use binary_cross_entropy_with_logits",
    )
    y = _binary_target(p, target)
    with np.errstate(divide="ignore"):
        log_p, log_not_p = np.maximum(np.log(p), -100), np.maximum(np.log1p(-p), -100)
    return _reduce(-(y * log_p + (1 - y) * log_not_p), reduction)  # type: ignore[no-any-return]


def class_probabilities(z: Tensor, target: Any) -> Array:
    """A row of probabilities for each row of logits, from class numbers or from such rows."""
    logits = z.value
    if (
        type(target) is type(logits) is np.ndarray
        and target.shape == logits.shape[:-1]
        and target.dtype.kind == "i"
    ):
        rows = target[..., None] == np.arange(logits.shape[-1])
        if np.count_nonzero(rows) == target.size:  # as usual, each is the number of a class
            return rows.astype(logits.dtype)
    target, classes = _target(target), z.shape[-1]
    if target.shape == z.shape and classes > 1:
        target = probabilities(
            target, "target", "give class numbers, or a row of probabilities for each example"
        )
        sums = plain(target).sum(axis=-1, keepdims=True)
        target = checked(
            target,
            sums,
            abs(sums - 1.0) < 0.02,
            message="a row of targets sums to {}, not 1; for several labels at once, use a binary loss",
        )
        return _like(target, z)
    if target.shape not in (z.shape[:-1], (*z.shape[:-1], 1)):
        raise ValueError(
            f"the logits have shape {z.shape}, but the target has shape {target.shape}. Give class numbers "
            f"of shape {z.shape[:-1]}, or probabilities of shape {z.shape}"
            + (". Classes go last: if they are second, pass np.moveaxis(z, 1, -1)" if z.ndim > 2 else "")
        )
    labels = as_array(class_numbers(target, classes)).reshape((*z.shape[:-1], 1))
    rows = _like(labels == np.arange(classes, like=labels), z)
    return nan_where_invalid(rows, labels < classes) if cannot_wait(labels) else rows


def one_hot(labels: Any, num_classes: int = -1, dtype: Any = np.int64) -> Tensor:
    """For each class number, a row with 1 in that place and 0 elsewhere. By default, the largest is the last class."""
    labels = as_array(plain(labels, "the labels"))
    classes = max(int(labels.max()), 0) + 1 if num_classes == -1 and labels.size else num_classes
    if not isinstance(classes, int | np.integer) or classes < 1:
        raise ValueError(f"one_hot needs num_classes as a whole number of at least 1, not {num_classes}")
    numbers = as_array(class_numbers(labels, classes))
    return Tensor(numbers[..., None] == np.arange(classes, like=numbers), dtype=dtype)


def _adjusted_cross_entropy(
    z: Tensor, target: Any, reduction: str, weight: Any, ignore_index: int | None, smoothing: float
) -> Any:
    """Each option only changes the target's row, y, in -Σ y log p."""
    target, classes = _target(target), z.shape[-1]
    has_rows = target.shape == z.shape and classes > 1
    if not 0 <= smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {smoothing}")
    if has_rows and ignore_index is not None:
        raise ValueError("ignore_index needs class numbers as the target, not rows of probabilities")
    weight = 1 if weight is None else _like(_target(weight), z)
    if type(weight) is not int and weight.shape != (classes,):
        raise ValueError(f"weight needs one number for each class: shape ({classes},), not {weight.shape}")

    labels = target if ignore_index is None else np.where(target == ignore_index, 0, target)
    y = class_probabilities(z, labels)
    losses = log_loss(log_softmax_op(z, axis=-1), (y * (1 - smoothing) + smoothing / classes) * weight)
    if has_rows or losses.size == 0:
        return _reduce(losses, reduction)
    counts = (y * weight).sum(axis=-1)  # how much each example counts in the mean: the weight of its class
    if ignore_index is not None:
        counted = transfer(as_array(target != ignore_index).reshape(losses.shape), device=z.device)
        losses, counts = keep(losses, counted), keep(counts, counted)
    if reduction != "mean":
        return _reduce(losses, reduction)
    count = widened(counts).sum()
    return in_dtype(widened(losses).sum() / (count + (count == 0)), z.dtype)


def cross_entropy(
    prediction: Any,
    target: Any,
    reduction: str = "mean",
    *,
    weight: Any = None,
    ignore_index: int | None = None,
    label_smoothing: float = 0,
) -> Tensor:
    """The cross-entropy between `softmax(prediction)`, over the last axis, and the target.

    `prediction` holds logits. `target` holds class numbers, or a row of probabilities for each example.

    `weight` has a factor for each class; with class numbers, the mean is then a weighted mean. Examples whose label is
    `ignore_index` are left out, and if all are, the loss is 0. `label_smoothing` is the share of each target that is
    spread evenly over the classes.
    """
    z = _prediction(prediction)
    if (note := squashed(z)) and note.logits is None:
        raise ValueError("cross_entropy takes logits, and applies the softmax itself: pass z, not softmax(z)")
    if z.value.ndim == 0:
        raise ValueError("cross_entropy needs a logit for each class, and was given a single number")
    if weight is not None or ignore_index is not None or label_smoothing:
        return _adjusted_cross_entropy(z, target, reduction, weight, ignore_index, float(label_smoothing))  # type: ignore[no-any-return]
    y = class_probabilities(z, target)
    return _reduce(log_loss.apply((log_softmax_op.apply((z,), {"axis": -1}), y), {}), reduction)  # type: ignore[no-any-return]


def penalty(weights: Any, l1: float = 0, l2: float = 0) -> Any:
    """l1·Σ|w| + l2·Σw², over every entry of the tensors `weights`."""
    if l1 < 0 or l2 < 0:
        raise ValueError(f"penalties cannot be negative, but l1={l1} and l2={l2}")
    terms = [(strength, size) for strength, size in ((l1, np.abs), (l2, np.square)) if strength]
    parts = [strength * size(w).sum() for w in weights for strength, size in terms]
    return sum(parts[1:], parts[0]) if parts else 0.0
