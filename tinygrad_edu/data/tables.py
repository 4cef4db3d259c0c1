"""Turns lists and tables into arrays. Narwhals reads the tables, so pandas, Polars and Arrow take one path."""

from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.arrays import real_array
from ..ops import Array
from .cells import TIMES, check_exact, check_finite, from_objects, missing, not_a_number


def plain(data: Any, what: str = "the input") -> Array:
    """The array of real numbers in `data`, without a copy where possible. `what` names it in errors."""
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        return data
    if isinstance(data, Tensor):
        return real_array(data.value) if data.dtype.kind == "c" else data.value  # which refuses it
    if is_table(data):
        array = _from_table(data, what)
    elif hasattr(type(data), "tocsr"):
        return data.toarray()
    else:
        try:
            return real_array(data)
        except (TypeError, ValueError):
            array = _from_cells(data, what)
    check_finite(array, data, what)
    return array


def is_table(data: Any) -> bool:
    """Whether `data` is a data frame or a series, of any library."""
    kind = type(data)
    return hasattr(kind, "iloc") or hasattr(kind, "__arrow_c_stream__")


def _from_cells(data: Any, what: str) -> Array:
    """For what NumPy did not read as numbers."""
    if isinstance(data, np.ndarray) and data.dtype.kind in "mM":  # as objects, some would become integers
        raise ValueError(f"{what} holds times ({data.dtype}). {TIMES}") from None
    if hasattr(data, "__arrow_c_array__"):  # a bare Arrow array
        data = data.to_pylist()
    if hasattr(data, "collect"):
        raise TypeError(f"{what} is a lazy table; pass its .collect()") from None
    cells = data.tolist() if isinstance(data, np.ma.MaskedArray) else data  # what is masked becomes None
    return from_objects(np.array(cells, dtype=object), data, what)


def _from_table(source: Any, what: str) -> Array:
    import narwhals.stable.v2 as nw

    native = source
    if (
        hasattr(source, "iloc") and source.ndim == 2 and not source.columns.is_unique
    ):  # Narwhals refuses those
        native = source.set_axis(range(source.shape[1]), axis=1)
    table: Any = nw.from_native(native, pass_through=True, allow_series=True)
    if table is native:  # such as Arrow's RecordBatch
        table = nw.from_arrow(native, backend="pyarrow")
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    if isinstance(table, nw.Series):
        return _from_column(table, source, what, ())
    if not len(table) or not table.columns:
        return np.empty(table.shape)
    dtypes = set(table.schema.dtypes())
    if len(dtypes) == 1 and dtypes.pop().is_float() and (array := table.to_numpy()).dtype.kind == "f":
        return array  # often with no copy
    columns = [_from_column(column, source, what, (j,)) for j, column in enumerate(table.iter_columns())]
    return _side_by_side(columns, source, what)


def _from_column(column: Any, source: Any, what: str, position: tuple[int, ...]) -> Array:
    """The numbers in a Narwhals series, which is `source` itself or the column at `position` in it."""
    if column.null_count():
        raise missing(source, (column.is_null().to_numpy().argmax(), *position), what)
    if len(column) and (column.dtype.is_temporal() or (position and column.dtype.is_nested())):
        raise not_a_number(column[:1].to_list()[0], source, (0, *position), what)
    array = column.to_numpy()
    if array.dtype.kind in "fiub":
        return array
    return from_objects(np.fromiter(column.to_list(), object), source, what, position)


def _side_by_side(columns: list[Array], source: Any, what: str) -> Array:
    """The columns as one matrix, in a dtype that holds them all."""
    dtype = np.result_type(*{column.dtype for column in columns})
    if dtype.kind == "f" and all(
        column.dtype.kind != "f" for column in columns
    ):  # uint64 beside signed integers
        if all(column.max() < 2**63 for column in columns if column.dtype == np.uint64):
            dtype = np.dtype(np.int64)
        elif all(column.min() >= 0 for column in columns):
            dtype = np.dtype(np.uint64)
    matrix = np.empty((len(columns[0]), len(columns)), dtype, order="F")
    for j, column in enumerate(columns):
        matrix[:, j] = column
        check_exact(column, matrix[:, j], source, what, (j,))
    return matrix
