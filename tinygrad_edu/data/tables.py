"""Turns data as people hold it (lists, DataFrames, Series) into arrays, or names the cell that is in the way."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.arrays import real_array
from ..ops import Array

_FILL = "Drop those rows, or fill the gaps"
_SCAN = 1 << 18  # entries checked at a time, so that a memory map is never loaded whole


def plain(data: Any, what: str = "the input") -> Array:
    """The array of real numbers in `data`, without a copy where possible. `what` names it in errors."""
    if isinstance(data, Tensor):
        return data.value
    if hasattr(data, "iloc"):
        return _from_pandas(data, what)
    if hasattr(data, "tocsr"):
        return data.toarray()
    try:
        return real_array(data)
    except (TypeError, ValueError):
        if isinstance(data, np.ndarray) and data.dtype.kind in "mM":  # as objects, some would become integers
            raise ValueError(
                f"{what} holds times ({data.dtype}); turn them into numbers, such as days"
            ) from None
        cells = data.tolist() if isinstance(data, np.ma.MaskedArray) else data  # what is masked becomes None
        return _from_objects(np.array(cells, dtype=object), data, what)


def _from_pandas(table: Any, what: str) -> Array:
    kinds = {dtype.kind for dtype in (table.dtypes if table.ndim == 2 else [table.dtype])}
    if not kinds <= set("fiub"):  # text or dates, or numbers that are held as objects or categories
        return _from_objects(table.astype(object).to_numpy(), table, what)
    gaps = table.isna().to_numpy()
    if gaps.any():
        raise _missing(table, np.unravel_index(gaps.argmax(), gaps.shape), what)
    return table.to_numpy(np.float64 if "f" in kinds else np.int64)


def _from_objects(cells: Array, source: Any, what: str) -> Array:
    if cells.ndim == 0:
        raise TypeError(f"{what} must be an array, a list or a table of numbers, not {source!r:.80}")
    if cells.ndim == 1 and all(map(np.ndim, cells)):  # a Series whose cells are rows, say
        cells = np.array(cells.tolist(), dtype=object)
    if not all(issubclass(kind, _NUMBERS) for kind in set(map(type, cells.flat))):
        _blame_cell(cells, source, what)
    array = np.array(cells.tolist())
    array = array.astype(float) if array.dtype.kind == "O" else array
    check_finite(array, source, what)
    return array


_NUMBERS = (numbers.Real, Decimal, np.bool_)


def _blame_cell(cells: Array, source: Any, what: str) -> None:
    if cells.ndim == 1 and any(np.ndim(row) for row in cells):
        for i, row in enumerate(cells):
            if np.shape(row) != np.shape(cells[0]):
                raise ValueError(
                    f"the rows of {what} differ in length: row 0 has shape {np.shape(cells[0])}, "
                    f"but row {i} has shape {np.shape(row)}"
                )
    index, cell = next(item for item in np.ndenumerate(cells) if not isinstance(item[1], _NUMBERS))
    if cell is None or type(cell).__name__ == "NAType":
        raise _missing(source, index, what)
    raise ValueError(
        f"{what} must hold real numbers, but has {cell!r:.80} at {_place(source, index)}. "
        "Encode text as numbers, with pandas.get_dummies or pandas.factorize, or leave it out"
    )


def _place(source: Any, index: tuple[Any, ...]) -> str:
    """Where a cell is, in words, with a table's own labels."""
    row, *column = map(int, index)
    words = f"row {row}"
    if hasattr(source, "iloc"):
        if (label := str(source.index[row])) != str(row):
            words += f" (index {label})"
        name = source.columns[column[0]] if column else source.name
        return words if name is None else f"{words}, column {str(name)!r}"
    return f"{words}, column {', '.join(map(str, column))}" if column else words


def _missing(source: Any, index: tuple[Any, ...], what: str) -> ValueError:
    return ValueError(f"{what} has a missing value (NaN) at {_place(source, index)}. {_FILL}")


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
                raise _missing(source, index, what)
            raise ValueError(
                f"{what} has {value} at {_place(source, index)}, which is infinite in {np.dtype(dtype)}. "
                "Drop that row, or rescale the column"
            )
        peak = max(peak, size)
    return peak
