"""How data reaches a module, in `fit` and in `predict`, and the work of `Module.predict`."""

import functools
import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.examples import check_same_length, input_names
from ..data.names import in_remembered_order
from ..data.rows import Intake, Rows, batch_dtype, whole_numbers_to
from ..data.tables import plain
from ..engine import Tensor, no_grad
from ..engine.containers import leaves, map_leaves, rebuild
from ..engine.mode import call_predicting, current
from ..engine.tensor import as_tensor
from ..ops import Array, Function
from ..ops.devices import move, transfer
from ..ops.losses import checked

if TYPE_CHECKING:
    from .module import Module, Parameter

_BLOCK_BYTES = 1 << 23  # of inputs in a block
_BLOCK_ROWS = 2048  # and no more rows than this, since a hidden layer may be far wider than the input


def split_inputs(model: "Module", x: Any) -> Sequence[Any]:
    """The model's inputs. A tuple holds several if `forward` takes that many; otherwise it holds the rows of one."""
    if type(x) is not tuple or not x or np.isscalar(x[0]) or type(x[0]) is tuple:
        return (x,)
    if len(x) == 1:
        return x if len(getattr(x[0], "shape", ())) > 1 else (x,)
    try:
        inspect.signature(model.forward).bind(*x)
    except TypeError:
        return (x,)
    return x


def input_weight(model: "Module") -> "Parameter | None":
    """The weight of the linear layer that the input goes straight into, if there is known to be one."""
    return model._input_weight()


def remembered_names(model: "Module") -> list[Any] | None:
    """The names of the columns that `model` was fitted on, or else those that its first layer was."""
    return model._remembered_names()


def intake_of(model: "Module", inputs: int) -> Intake:
    """How `model` takes its inputs, of which there are `inputs`."""
    if inputs == 1 and (weight := model._input_weight()) is not None:
        return Intake(weight.dtype, weight.device, weight.shape[1])
    weights: Sequence[Tensor] = model.parameters() or [
        t for t in model.named_state().values() if t.dtype.kind == "f"
    ]
    if not weights:
        return Intake(None, "cpu", None, inputs > 1)
    return Intake(np.result_type(*{w.dtype for w in weights}), weights[0].device, None, inputs > 1)


def evaluated(model: "Module", function: Function, args: Sequence[Any]) -> Any:
    """`function(*args)`, while this thread records nothing and sees every module in evaluation mode."""
    if not model._has_own_modes():
        return call_predicting(function, args)
    with no_grad(), model.evaluating():
        return function(*args)


def predict(model: "Module", x: Any, more: tuple[Any, ...]) -> Any:
    """See `Module.predict`."""
    if isinstance(x, Tensor) and x.tracked and current().differentiating and current().recording:
        raise TypeError(
            "predict records nothing, so it would drop the gradient of x. Call the model itself: model(x)"
        )
    if not more and (block := _as_one_block(model, x)) is not None:
        return _output(model, block)
    inputs = (x, *more) if more else split_inputs(model, x)
    intake, whats = intake_of(model, len(inputs)), input_names(len(inputs))
    inputs = in_remembered_order(inputs, model._remembered_names(), whats)
    if current().tracing:
        return _output(model, *(_traced(plain(x, what), intake) for x, what in zip(inputs, whats)))
    parts = [Rows(x, what, intake) for x, what in zip(inputs, whats)]
    if intake.features == 1 != len(parts[0]):
        parts[0].as_column()
    return _in_blocks(model, parts)


def _as_one_block(model: "Module", x: Any) -> Array:
    """`x` as `Rows` would give it, if that is quick to see: a small array of ordinary numbers. Otherwise None."""
    if type(x) is not np.ndarray or x.ndim < 2 or len(x) > _BLOCK_ROWS or x.nbytes > _BLOCK_BYTES:
        return None
    linear = model._input_weight()
    weight = model._first_parameter() if linear is None else linear
    if weight is None or x.dtype.kind not in "fi" or not isinstance(weight.value, (np.ndarray, np.generic)):
        return None
    dtype = weight.value.dtype
    if x.dtype == dtype:
        ordinary = np.isfinite(x)
    elif linear is not None:
        ordinary = abs(x) <= _largest(dtype)
    elif x.dtype.kind == "i":
        return x.astype(np.int64, order="C")
    else:
        dtype = intake_of(model, 1).dtype  # another parameter may have a wider dtype
        ordinary = abs(x) < np.float64(whole_numbers_to(dtype))
    if np.count_nonzero(ordinary) < x.size:
        return None
    return x.astype(dtype, order="C", copy=linear is None)  # a `forward` of the user's might write to it


_largest = functools.cache(lambda dtype: np.finfo(dtype).max)


def _traced(x: Array, intake: Intake) -> Array:
    """An input under `te.jit`. If a check fails in the compiled code, the call runs plain, which names the cell."""
    intake = intake.facing(x.dtype)
    limit = _largest(intake.dtype)
    if intake.features is None and x.dtype.kind != "f":
        limit = np.float64(2**63 - 1024)
    elif intake.features is None and x.dtype.itemsize > intake.dtype.itemsize:
        limit = np.float64(whole_numbers_to(intake.dtype) - 1)
    x = checked(x, abs(x) <= limit, message="x has {}").astype(batch_dtype(x.dtype, intake))
    return transfer(x[:, None] if intake.features == 1 == x.ndim != len(x) else x, device=intake.device)


def _in_blocks(model: "Module", parts: list[Rows]) -> Any:
    def output(rows: slice) -> Any:
        return _output(model, *(move(part.take(rows), part.device) for part in parts))

    check_same_length(parts)
    rows, row_bytes = len(parts[0]), sum(part.row_bytes for part in parts)
    size = max(1, min(_BLOCK_ROWS, _BLOCK_BYTES // max(row_bytes, 1)))
    one_example = len(parts) == 1 == parts[0].array.ndim and np.dtype(parts[0].dtype).kind == "f"
    if rows <= size or one_example or any(module.mixes_rows for module in model.modules()):
        return output(slice(None))
    first = output(slice(size))
    if any(np.shape(leaf)[:1] != (size,) for leaf in leaves(first)):  # not one output for each row
        return output(slice(None))
    whole = [np.empty((rows, *leaf.shape[1:]), leaf.dtype) for leaf in leaves(first)]
    for start in range(0, rows, size):
        block = output(slice(start, start + size)) if start else first
        for array, leaf in zip(whole, leaves(block)):
            array[start : start + size] = leaf
    return rebuild(first, whole)


def _output(model: "Module", *inputs: Array) -> Any:
    output = evaluated(model, model._predict_block, inputs)
    if type(output) is np.ndarray:
        return output.copy()
    return output.numpy() if isinstance(output, Tensor) else map_leaves(_on_host, output)


def _on_host(leaf: Any) -> Array:
    return as_tensor(leaf).numpy()
