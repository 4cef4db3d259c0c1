"""Refuses the set-ups that would run without an error, and yet train the wrong thing or nothing."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..data.rows import Rows, whole_numbers_to
from ..engine import Tensor
from ..nn import MLP, Module, Parameter, binary_cross_entropy
from ..nn.labels import class_numbers
from ..nn.mlp import HEADS, ONE_CLASS
from ..ops import Array, Function
from ..ops.devices import move
from ..optim import Optimizer


def check_all_are_parameters(model: Module, known: set[Tensor]) -> None:
    """Refuse a plain tensor in the model that wants a gradient, unless it is among the `known` ones."""
    for name, t in model.find(Tensor):
        if t.requires_grad and t.op is None and t not in known:
            raise ValueError(f"{name} wants a gradient, but would not be trained; make it an nn.Parameter")


def check_labels(model: Module, y: Rows) -> None:
    """Refuse a bad label before the data goes to a GPU, if the classes are known without running the model."""
    if type(model) is MLP and model.task == "multiclass" and y.array.size == len(y) and model.sizes[-1] > 1:
        labels = y.array[:]
        try:
            class_numbers(labels, model.sizes[-1])
        except ValueError as error:
            row = np.isin(labels, np.arange(model.sizes[-1])).argmin()
            raise ValueError(f"in row {row} of {y.what}: {error}") from None


def check_scales(x: Rows, weight: Parameter) -> None:
    """Refuse a column so large that the first layer's rounding loses another column, or the column's own variation."""
    reach = whole_numbers_to(weight.dtype)
    if x.peak < reach:
        return
    (low, high), strength = x.column_sizes(), abs(move(weight.value, "cpu")).max(axis=0)
    large = int((low * strength).argmax())
    lost = np.flatnonzero((high * strength > 0) & (high * strength * reach < low[large] * strength[large]))
    if len(lost) or 0 < (high[large] - low[large]) * reach < low[large]:
        what = x.name_of(lost[0]) if len(lost) else "its variation"
        raise ValueError(
            f"{x.name_of(large)} reaches {high[large]:.3g}. Beside that scale, {what} is lost in the "
            f"rounding of {weight.dtype}. Standardise the columns: (x - x.mean(axis=0)) / x.std(axis=0)"
        )


def _task_of(model: Module) -> str | None:
    """The task of an MLP whose `predict` applies that task's output activation."""
    return model.task if isinstance(model, MLP) and type(model).predict is MLP.predict else None


def _unsuited(task: str, loss: str, suited: str) -> ValueError:
    return ValueError(
        f"{loss} does not suit this MLP's task, {task!r}, so predict would not give what was trained. "
        f"Build the MLP with task={suited!r}, or leave loss= out to train with nn.{HEADS[task][1].__name__}"
    )


def check_loss_suits_task(model: Any, loss: Function) -> None:
    """Refuse one of the library's losses on an MLP that is built for another."""
    loss = loss.func if isinstance(loss, functools.partial) else loss
    if (task := _task_of(model)) is None:
        return
    if loss is binary_cross_entropy and task != "regression":
        raise ValueError(
            "binary_cross_entropy takes probabilities, and an MLP gives logits. Use task='binary', and leave loss= out"
        )
    for suited, (_, own) in HEADS.items():
        if loss is own and suited != task:
            raise _unsuited(task, f"the loss nn.{own.__name__}", suited)
    if task == "multiclass" and model.sizes[-1] == 1:
        raise ValueError(f"the loss does not suit this MLP's task, 'multiclass': {ONE_CLASS}")


def check_first_step(model: Module, optimizer: Optimizer, loss: Tensor, output: Any, y: Array) -> None:
    """Look through the graph of one batch's loss. `output` is the model's, or None if the model found its own loss."""
    _check_all_are_trained(model, optimizer, _leaves(loss))
    if output is None:  # the model's own ops may broadcast on purpose, so look only at the last ones
        last_ops = list(_graph(loss, lambda t: t.shape in ((), (len(y), len(y)))))
    else:
        last_ops = list(_graph(loss, lambda t: t is not output))
    for t in last_ops:
        _check_paired(t, y)
    task = None if output is None else _task_of(model)
    if task in ("binary", "multiclass") and any(_subtracts_targets(t, output, y) for t in last_ops):
        raise _unsuited(task, "a loss that subtracts the targets from the logits", "regression")


def _wants_gradient(x: Any) -> bool:
    return isinstance(x, Tensor) and x.tracked


def _graph(root: Tensor, wanted: Callable[[Tensor], bool] = lambda t: True) -> Iterator[Tensor]:
    """The `wanted` tensors that a gradient reaches from `root`, passing through no others."""
    seen, stack = set(), [root]
    while stack:
        t = stack.pop()
        if _wants_gradient(t) and t not in seen and wanted(t):
            seen.add(t)
            yield t
            stack += t.inputs


def _leaves(loss: Tensor) -> list[Tensor]:
    """The leaves that a gradient reaches. Going by nodes, this needs none of the values on the way."""
    seen, stack, found, shapes = set(), [loss.node] * loss.tracked, [], {loss.node: loss.shape}
    while stack:
        node = stack.pop()
        if node not in seen:
            seen.add(node)
            stack += filter(None, node.parents or ())
            if node.op is None and node.leaf_type:  # a weight that nobody kept gets a stand-in
                kept = node.tensor()
                found.append(node.leaf_type(np.zeros(shapes[node])) if kept is None else kept)
            shapes.update((parent, x.shape) for parent, x in zip(node.parents or (), node.args) if parent)
    return found


def _check_all_are_trained(model: Module, optimizer: Optimizer, used: list[Tensor]) -> None:
    """An optimizer may hold a chosen few of the parameters, but must not lack any by accident."""
    trained = set(optimizer.params)
    left_out = [p for p in used if isinstance(p, Parameter) and p not in trained]
    names: dict[Tensor, str] = {p: name for name, p in model.named_parameters()} if left_out else {}
    has_strays = not trained <= {*names, *used}  # such as the weights of a layer that has been replaced
    for p in left_out:
        if p not in names:
            raise ValueError(
                f"the loss uses a parameter of shape {p.shape} that would never be trained, since it is not in "
                "model.parameters(). Make its layer in __init__, and keep it in an attribute, a list or a dict, "
                "not in a lambda or another object. To keep it fixed, set its requires_grad to False"
            )
        if has_strays or getattr(p, "made_at", 0) > optimizer.made_at:
            raise ValueError(
                f"{names[p]} would never be trained: it joined the model after the optimizer was made. Make the "
                "optimizer again. To keep the parameter fixed, set its requires_grad to False"
            )


def _check_paired(t: Tensor, y: Array) -> None:
    """Refuse an op that broadcasts predictions of shape (n, 1) against targets of shape (n,), or the reverse."""
    for ours, theirs in itertools.permutations(t.inputs, 2):
        if _wants_gradient(ours) and not _wants_gradient(theirs) and getattr(theirs, "size", 0) == y.size > 1:
            short, long = sorted((ours.shape, theirs.shape), key=len)
            if long == (*short, 1) and t.size > y.size and ours.op is not None:
                raise ValueError(
                    f"the loss broadcasts predictions of shape {ours.shape} and targets of shape {theirs.shape} to "
                    f"{t.shape}, which compares each prediction with every target. Give the two the same shape, "
                    "as in target.reshape(prediction.shape), or use a loss from nn, which pairs them itself"
                )


def _subtracts_targets(t: Tensor, output: Tensor, y: Array) -> bool:
    if t.op is None or t.op.name != "subtract" or not t.size == output.size == y.size:
        return False
    ours, theirs = sorted(t.inputs, key=_wants_gradient, reverse=True)
    while ours is not output and ours.op is not None and ours.op.kind == "rearrangement":
        ours = ours.inputs[0]
    return ours is output and not _wants_gradient(theirs) and getattr(theirs, "size", 0) == y.size
