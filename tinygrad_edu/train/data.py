"""The examples that `fit` is given, checked before any weight changes."""

import math
from operator import length_hint
from typing import Any

import numpy as np

from ..data.tables import check_finite, plain
from ..nn import MLP, Linear, Module, Sequential
from ..nn.labels import class_numbers
from ..ops import Array
from ..ops.devices import device_of, move

_SMALL = 1 << 22  # entries


class SparseRows:
    """A SciPy sparse matrix that is made dense only a few rows at a time."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.dtype = matrix.tocsr(), matrix.dtype
        self.shape, self.ndim, self.size = matrix.shape, 2, math.prod(matrix.shape)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: Array | slice) -> Array:
        if isinstance(rows, slice):
            return self.matrix[rows].toarray()
        return self.matrix[rows.ravel()].toarray().reshape(*rows.shape, -1)


class Examples:
    """Inputs and targets with one example per row, ready for `model`. `names` are theirs in errors.

    `own_loss` says that the model's own loss will read the targets.
    """

    def __init__(
        self, model: Module, x: Any, y: Any, names: tuple[str, str] = ("x", "y"), own_loss: bool = False
    ) -> None:
        params = model.parameters()
        dtype, self.device = np.result_type(*(p.dtype for p in params)), params[0].device
        self.names, self.columns = names, list(x.columns) if hasattr(x, "columns") else None
        _check_single(x, length_hint(y), names[0])
        inputs, targets = _rows(x, names[0]), _rows(y, names[1])
        if len(inputs) != len(targets):
            raise ValueError(
                f"{names[0]} has {len(inputs)} rows, but {names[1]} has {len(targets)}; "
                "give one target for each example, with one example per row"
            )
        self.peak = max(check_finite(*args, dtype) for args in zip((inputs, targets), (x, y), names))
        if own_loss and self.device != "cpu" == device_of(targets):
            _check_labels(model, targets, names[1])
        first = _first_linear(model)
        inputs = inputs if first is None else _fitted(first, inputs, names[0])
        # Whole numbers may be indices, so they stay whole, though widened, so that arithmetic does not wrap around.
        self.dtypes = [np.int64 if a.dtype.kind in "iu" else dtype for a in (inputs, targets)]
        if first is not None:
            self.dtypes[0] = dtype
        self.arrays = list(map(self._prepared, (inputs, targets), (x, y), self.dtypes))
        self.row_bytes = sum(  # as stored or as cast, whichever is more
            row.size * max(row.dtype.itemsize, a.dtype.itemsize)
            for row, a in zip(self.take(slice(1)), self.arrays)
        )

    def _prepared(self, array: Array, source: Any, dtype: Any) -> Array:
        """A memory map or a large array is left where it is, and cast batch by batch."""
        by_columns = isinstance(array, np.ndarray) and array.flags.fnc  # its rows are slow to gather
        worthwhile = (array.size <= _SMALL or by_columns) and not isinstance(source, np.memmap)
        if worthwhile or self.device != "cpu":
            return move(_cast(array[:], dtype), self.device)
        return array if isinstance(array, SparseRows) else move(array, "cpu")

    def __len__(self) -> int:
        return len(self.arrays[0])

    def take(self, rows: Array | slice) -> list[Array]:
        """The inputs and the targets of some rows. They are copies, so a model may do as it likes with them."""
        return [_cast(_gathered(a, rows), dtype) for a, dtype in zip(self.arrays, self.dtypes)]


def _cast(array: Array, dtype: Any) -> Array:
    return array.astype(dtype, order="C", copy=False)


def _gathered(array: Array, rows: Array | slice) -> Array:
    if isinstance(rows, slice):
        return array[rows].copy()
    # np.take is the quicker, but would first copy the whole of an array that is not in C order.
    in_order = not isinstance(array, SparseRows) and array.flags.c_contiguous
    return np.take(array, rows, axis=0) if in_order else array[rows]


def _rows(data: Any, what: str) -> Array:
    array: Array = SparseRows(data) if hasattr(data, "tocsr") and data.ndim == 2 else plain(data, what)
    if array.ndim == 0 or array.size == 0:
        lacking = "columns" if array.ndim and len(array) else "rows"
        raise ValueError(f"{what} has no {lacking}: its shape is {array.shape}. Give one example per row")
    return array


def _check_single(x: Any, rows: int, what: str) -> None:
    """Refuse several inputs side by side, such as (categories, numbers)."""
    parts = list(x.values()) if isinstance(x, dict) else x if isinstance(x, tuple | list) else []
    if 1 < len(parts) != rows and all(getattr(part, "shape", ())[:1] == (rows,) for part in parts):
        raise ValueError(
            f"{what} is {len(parts)} arrays of {rows} rows, but fit takes one, with one example per row. "
            "Join them with np.column_stack, and slice them apart in forward: x[:, 0], x[:, 1:]"
        )


def _check_labels(model: Module, y: Array, what: str) -> None:
    """Refuse a bad label before the data goes to a GPU, if the classes are known without running the model."""
    if type(model) is MLP and model.task == "multiclass" and y.size == len(y) and model.sizes[-1] > 1:
        try:
            class_numbers(y, model.sizes[-1])
        except ValueError as error:
            row = np.isin(y, np.arange(model.sizes[-1])).argmin()
            raise ValueError(f"in row {row} of {what}: {error}") from None


def _first_linear(model: Any) -> Linear | None:
    """The linear layer that the inputs go straight into, if there is known to be one."""
    while type(model) in (Sequential, MLP) and len(model):
        model = model[0]
    return model if type(model) is Linear else None


def _fitted(first: Linear, x: Array, what: str) -> Array:
    """`x`, checked against the model's first layer. One feature may come as a vector."""
    features, found = first.weight.shape[1], x.shape[-1] if x.ndim > 1 else 1
    if found != features:
        raise ValueError(
            f"the model takes {features} features, but {what} has {found} columns: its shape is {x.shape}. "
            f"Give one example per row: shape (examples, {features})"
        )
    return x if x.ndim > 1 else x[:, None]


def validation_examples(model: Module, data: Any, training: Examples) -> Examples:
    """The pair `data` as examples, with the same columns as the training examples."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise TypeError(f"validation_data must be a pair (x, y), not a {type(data).__name__}")
    examples = Examples(model, data[0], data[1], ("the validation x", "the validation y"))
    if training.columns and examples.columns and training.columns != examples.columns:
        raise ValueError(
            f"x has the columns {training.columns}, but the validation x has {examples.columns}. "
            "Give the same columns in the same order"
        )
    return examples
