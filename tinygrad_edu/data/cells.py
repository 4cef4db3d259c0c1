"""Finds the cell that is no finite number, and names it by its row and column."""

import datetime
import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from ..ops import Array

_SCAN = 1 << 18  # entries checked at a time, so that a memory map is never loaded whole
TIMES = "Turn dates and durations into numbers, such as days since the first"


def column_name(source: Any, column: int) -> str:
    """A column's name if `source` is a table, and otherwise its number."""
    names = getattr(source, "column_names", getattr(source, "columns", None))  # Arrow's `columns` are data
    return str(column) if names is None else repr(str(names[column]))


def place(source: Any, index: tuple[Any, ...]) -> str:
    """Where a cell is, in words, with a table's own labels."""
    row, *column = map(int, index)
    words = f"row {row}"
    if hasattr(source, "iloc") and (label := str(source.index[row])) != str(row):
        words += f" (index {label})"
    if column:
        return f"{words}, column {', '.join([column_name(source, column[0]), *map(str, column[1:])])}"
    name = getattr(source, "name", None)  # a Series may have one
    return f"{words}, column {name!r}" if name and isinstance(name, str) else words


def missing(source: Any, index: tuple[Any, ...], what: str) -> ValueError:
    """The error for a cell with no value."""
    return ValueError(
        f"{what} has a missing value (NaN) at {place(source, index)}. Drop those rows, or fill the gaps"
    )


def not_a_number(cell: Any, source: Any, index: tuple[Any, ...], what: str) -> ValueError:
    """The error for a cell that holds something else."""
    if cell is None or type(cell).__name__ == "NAType":
        return missing(source, index, what)
    cure = "Encode text as numbers, with pandas.get_dummies or pandas.factorize, or leave it out"
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64):
        cure = TIMES
    return ValueError(
        f"{what} must hold real numbers, but has {cell!r:.80} at {place(source, index)}. {cure}"
    )


def _is_number(kind: type) -> bool:
    # NumPy counts its durations among the integers.
    return issubclass(kind, numbers.Real | Decimal | np.bool_) and not issubclass(kind, np.timedelta64)


def from_objects(cells: Array, source: Any, what: str, column: tuple[int, ...] = ()) -> Array:
    """The numbers in an array of Python objects. `column` says where they are, if they are a part of `source`."""
    if cells.ndim == 0:
        raise TypeError(f"{what} must be an array, a list or a table of numbers, not {source!r:.80}")
    if cells.ndim == 1 and not column and all(map(np.ndim, cells)):  # a Series whose cells are rows, say
        cells = np.array(cells.tolist(), dtype=object)
    if not all(map(_is_number, set(map(type, cells.flat)))):
        if cells.ndim == 1 and not column:
            _check_lengths(cells, what)
        index, cell = next(item for item in np.ndenumerate(cells) if not _is_number(type(item[1])))
        raise not_a_number(cell, source, (*index, *column), what)
    array = np.array(cells.tolist())
    array = array.astype(float) if array.dtype.kind == "O" else array
    check_exact(cells, array, source, what, column)
    return array


def _check_lengths(rows: Array, what: str) -> None:
    for i, row in enumerate(rows):
        if np.shape(row) != np.shape(rows[0]):
            raise ValueError(
                f"the rows of {what} differ in length: row 0 has shape {np.shape(rows[0])}, "
                f"but row {i} has shape {np.shape(row)}"
            )


def check_exact(cells: Array, array: Array, source: Any, what: str, column: tuple[int, ...] = ()) -> None:
    """Raise an error if an integer in `cells` became another number in `array`. It may be an id."""
    if array.dtype != np.float64 or cells.dtype.kind == "f":
        return
    for index in map(tuple, np.argwhere(abs(array) >= 2**53)):  # a float64 holds every integer below that
        if isinstance(cells[index], numbers.Integral) and int(cells[index]) != int(array[index]):
            raise ValueError(
                f"{what} has {cells[index]} at {place(source, (*index, *column))}, which would be rounded in one "
                "array with the other numbers. Give ids as an input of their own, as in fit(model, (ids, x), y), "
                "or number them from 0. Rescale a measurement"
            )


def check_finite(array: Array, source: Any, what: str, dtype: Any = np.float64) -> float:
    """Raise an error naming the first entry that is missing or too large for `dtype`. Returns the largest size."""
    peak, limit = 0.0, float(np.finfo(dtype).max)
    rows = max(1, _SCAN * len(array) // max(array.size, 1))
    for start in range(0, len(array) if array.size else 0, rows):
        block = array[start : start + rows]
        size = max(float(block.max()), -float(block.min()))
        if not size <= limit:
            index = np.unravel_index(int((abs(block.astype(float)) <= limit).argmin()), block.shape)
            value, index = block[index], (start + index[0], *index[1:])
            if np.isnan(value):
                raise missing(source, index, what)
            raise ValueError(
                f"{what} has {value} at {place(source, index)}, which is infinite in {np.dtype(dtype)}. "
                "Drop that row, or rescale the column"
            )
        peak = max(peak, size)
    return peak
