"""Checks a table's labels, which its array will not have: the names of its columns, and the index of its rows."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from .tables import is_table

Names = list[str] | None


def column_names(data: Any) -> Names:
    """The names of a data frame's columns, as text. Anything else has none."""
    if not is_table(data) or len(getattr(data, "shape", ())) != 2:
        return None
    return [str(name) for name in getattr(data, "column_names", None) or data.columns]


def names_to_remember(inputs: Sequence[Any]) -> list[Any] | None:
    """The value of `Module.feature_names` for these inputs: the names of one, or a list with the names of each."""
    names: list[Any] = [column_names(data) for data in inputs]
    return None if not any(names) else names if len(names) > 1 else names[0]


def in_remembered_order(
    inputs: Sequence[Any], remembered: list[Any] | None, whats: Sequence[str]
) -> list[Any]:
    """`inputs`, with the columns of each table in the order that `names_to_remember` noted."""
    if remembered is None or not any(map(is_table, inputs)):
        return list(inputs)
    is_several = any(isinstance(entry, list) for entry in remembered)
    each = remembered if is_several else [[str(name) for name in remembered]]
    return list(map(in_order, inputs, itertools.chain(each, itertools.repeat(None)), whats))


def in_order(data: Any, wanted: Names, what: str) -> Any:
    """`data` with its columns in the order `wanted`. Other columns than those are an error."""
    if not wanted or not is_table(data):
        return data
    is_row = hasattr(data, "iloc") and data.ndim == 1 and len(data) == len(wanted)  # such as df.iloc[0]
    found = [str(label) for label in data.index] if is_row else column_names(data)
    if found is None or found == wanted:
        return data
    position = {name: j for j, name in enumerate(found)}
    if position.keys() == set(wanted) and len(position) == len(found) == len(wanted):
        order = [position[name] for name in wanted]
        if hasattr(data, "iloc"):
            return data.take(order, axis=data.ndim - 1)
        return data.select(order) if hasattr(data, "column_names") else data[:, order]
    if (is_row and len(wanted) == 1) or _unnamed(found) or _unnamed(wanted):  # so it goes by position
        return data
    lacking, extra = [name for name in wanted if name not in position], sorted(position.keys() - set(wanted))
    faults = [f"{verb} {names!s:.200}" for verb, names in (("lacks", lacking), ("has also", extra)) if names]
    raise ValueError(
        f"the model was fitted on the columns {wanted!s:.200}, but {what} "
        f"{' and '.join(faults) or 'has some names twice, and another order'}. Give the same columns. "
        "To have them taken by position instead, pass .to_numpy(), or set model.feature_names = None"
    )


def _unnamed(names: list[str]) -> bool:
    """Whether these are the numbers 0, 1, 2…, which pandas gives to columns that have no names."""
    return all(name == str(j) for j, name in enumerate(names))


def check_same_rows(parts: Mapping[str, Any]) -> None:
    """Refuse pandas objects that have the same rows in different orders, since rows are paired by position."""
    indexes = [(what, data.index) for what, data in parts.items() if hasattr(type(data), "iloc")]
    for (first, a), (second, b) in itertools.combinations(indexes, 2):
        comparable = len(a) == len(b) and a.nlevels == b.nlevels
        if comparable and not a.equals(b) and a.isin(b).all() and b.isin(a).all():
            raise ValueError(
                f"{first} and {second} have the same index in different orders, so their rows would be paired "
                "wrongly. Put them in one order, as in y.loc[x.index]. If they are paired rightly as they stand, "
                "pass .to_numpy()"
            )
