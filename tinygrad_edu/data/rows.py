"""One input or target with an example in each row: checked whole, and then read a few rows at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..ops import Array
from ..ops.devices import move
from .cells import check_exact, check_finite, column_name
from .tables import plain

_SMALL = 1 << 22  # entries


class Intake(NamedTuple):
    """How a model takes an array."""

    dtype: Any  # of its weights, or None if it has none
    device: str
    # If the array is known to go straight into a linear layer, that layer's width.
    features: int | None = None
    masks: bool = False  # Booleans may be a mask, and so stay Booleans

    def facing(self, stored: np.dtype[Any]) -> "Intake":
        """This intake, for an array of the dtype `stored`. A model with no weights takes floats as they are."""
        return self if self.dtype is not None else self._replace(dtype=np.result_type(stored, 1.0))


def whole_numbers_to(dtype: Any) -> float:
    """The size up to which the float type `dtype` holds every whole number: 2²⁴ for float32."""
    return 2.0 ** (np.finfo(dtype).nmant + 1)


def batch_dtype(stored: np.dtype[Any], intake: Intake, peak: float = 0) -> Any:
    """The dtype in which the model is given numbers of the dtype `stored`, whose largest size is `peak`."""
    if intake.features is not None:
        return intake.dtype
    if stored.kind == "b":
        return stored if intake.masks else intake.dtype
    if (
        stored.kind in "iu"
    ):  # they may be indices, so they stay whole, and are widened so as not to wrap around
        return np.uint64 if stored.kind == "u" and peak >= 2**63 else np.int64
    # Large floats may be ids, which the model's dtype would round to other ids.
    is_large = peak and peak >= whole_numbers_to(intake.dtype)
    return np.promote_types(stored, intake.dtype) if is_large else intake.dtype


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


class Rows:
    """The numbers in `source`, which are all finite. `what` names them in errors."""

    def __init__(self, source: Any, what: str, intake: Intake) -> None:
        self.source, self.what, self.device = source, what, intake.device
        is_sparse = hasattr(type(source), "tocsr") and source.ndim == 2
        self.array: Array = SparseRows(source) if is_sparse else plain(source, what)
        if self.array.ndim == 0:
            raise ValueError(f"{what} has no rows: its shape is (). Give one example per row")
        intake = intake.facing(self.array.dtype)
        stays_whole = self.array.dtype.kind in "iu" and intake.features is None
        self.peak = self._largest(np.float64 if stays_whole else intake.dtype)
        if self.peak >= 2**53 and isinstance(source, list | tuple):
            check_exact(np.array(source, dtype=object), self.array, source, what)
        self.dtype = batch_dtype(self.array.dtype, intake, self.peak)
        # As stored or as cast, whichever is more.
        itemsize = max(self.array.dtype.itemsize, np.dtype(self.dtype).itemsize)
        self.row_bytes = math.prod(self.array.shape[1:]) * itemsize

    def _largest(self, dtype: Any) -> float:
        if isinstance(self.array, SparseRows) and self.array.dtype.kind in "fiub":
            stored = self.array.matrix.data
            peak = max(float(stored.max(initial=0)), -float(stored.min(initial=0)))
            if peak <= float(np.finfo(dtype).max):  # otherwise the slow way finds the cell
                return peak
        return check_finite(self.array, self.source, self.what, dtype)

    def __len__(self) -> int:
        return len(self.array)

    def as_column(self) -> None:
        """Take a vector as the values of one feature."""
        self.array = self.array[:, None] if self.array.ndim == 1 else self.array

    def prepare(self) -> None:
        """Get ready to be read many times. A memory map or a large array stays as it is, to be cast batch by batch."""
        array = self.array
        by_columns = isinstance(array, np.ndarray) and array.flags.fnc  # its rows are slow to gather
        worthwhile = (array.size <= _SMALL or by_columns) and not isinstance(self.source, np.memmap)
        if worthwhile or self.device != "cpu":
            self.array = move(self._cast(array[:]), self.device)
        elif not isinstance(array, SparseRows):
            self.array = move(array, "cpu")

    def take(self, rows: Array | slice) -> Array:
        """A copy of some rows, so a model may do as it likes with it."""
        array = self.array
        if isinstance(rows, slice):
            return array[rows].astype(self.dtype, order="C")
        # np.take is the quicker, but would first copy the whole of an array that is not in C order.
        in_order = not isinstance(array, SparseRows) and array.flags.c_contiguous
        return self._cast(np.take(array, rows, axis=0) if in_order else array[rows])

    def _cast(self, array: Array) -> Array:
        return array.astype(self.dtype, order="C", copy=False)

    def column_sizes(self) -> tuple[Array, Array]:
        """The smallest and the largest absolute value in each column, which is a place along the last axis."""
        columns = self.array.shape[-1] if self.array.ndim > 1 else 1
        low, high, step = np.full(columns, np.inf), np.zeros(columns), max(1, _SMALL // self.row_bytes)
        for start in range(0, len(self), step):
            sizes = abs(move(self.array[start : start + step], "cpu").astype(float)).reshape(-1, columns)
            low, high = np.minimum(low, sizes.min(axis=0)), np.maximum(high, sizes.max(axis=0))
        return low, high

    def name_of(self, column: int) -> str:
        """A column in words, such as "column 'time' of x"."""
        return (
            f"column {column_name(self.source, column)} of {self.what}" if self.array.ndim > 1 else self.what
        )
