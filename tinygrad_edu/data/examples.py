"""The examples that `fit` is given, checked before any weight changes."""

from collections.abc import Sequence
from typing import Any

from ..ops import Array
from .names import check_same_rows
from .rows import Intake, Rows


def input_names(count: int, name: str = "x") -> list[str]:
    """What errors call a model's inputs: "x", or "x[0]", "x[1]"… if there are several."""
    return [name] if count == 1 else [f"{name}[{i}]" for i in range(count)]


def check_same_length(parts: Sequence[Rows]) -> None:
    """Raise an error unless the rows of all `parts` pair up."""
    first = parts[0]
    for part in parts[1:]:
        if len(part) != len(first):
            raise ValueError(
                f"{first.what} has {len(first)} rows, but {part.what} has {len(part)}; "
                "each needs one row for each example"
            )
    check_same_rows({part.what: part.source for part in parts})


class Examples:
    """Inputs and targets with one example per row. `names` are theirs in errors."""

    def __init__(self, inputs: Sequence[Any], y: Any, intake: Intake, names: tuple[str, str]) -> None:
        self.names, self.device = names, intake.device
        self.targets = Rows(y, names[1], Intake(intake.dtype, intake.device))
        if len(inputs) == 1:
            _check_single(inputs[0], len(self.targets), names[0])
        self.inputs = [Rows(x, what, intake) for x, what in zip(inputs, input_names(len(inputs), names[0]))]
        self.parts = [*self.inputs, self.targets]
        for part in self.parts:
            _check_not_empty(part)
        check_same_length(self.parts)
        if intake.features is not None:
            _check_features(self.inputs[0], intake.features)
            self.inputs[0].as_column()
        self.peak = max(part.peak for part in self.parts)
        self.row_bytes = sum(part.row_bytes for part in self.parts)

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: Array | slice) -> list[Array]:
        """Some rows of each input, and then of the targets."""
        return [part.take(rows) for part in self.parts]

    def largest_column(self) -> str:
        """In words, the column that holds the largest number, and that number."""
        part = max(self.parts, key=lambda part: part.peak)
        return f"{part.name_of(int(part.column_sizes()[1].argmax()))} reaches {part.peak:.3g}"


def _check_not_empty(part: Rows) -> None:
    if part.array.size == 0:
        lacking = "columns" if len(part) else "rows"
        raise ValueError(
            f"{part.what} has no {lacking}: its shape is {part.array.shape}. Give one example per row"
        )


def _check_single(x: Any, rows: int, what: str) -> None:
    """Refuse several inputs that were not given in the way that `fit` takes them."""
    parts = list(x.values()) if isinstance(x, dict) else x if isinstance(x, tuple | list) else []
    if 1 < len(parts) != rows and all(getattr(part, "shape", ())[:1] == (rows,) for part in parts):
        raise ValueError(
            f"{what} is {len(parts)} arrays of {rows} rows. Several inputs go in a tuple, and the model's forward "
            "must take one argument for each. For a model with one input, join them with np.column_stack"
        )


def _check_features(x: Rows, features: int) -> None:
    shape = x.array.shape
    if (found := shape[-1] if len(shape) > 1 else 1) != features:
        raise ValueError(
            f"the model takes {features} features, but {x.what} has {found} columns: its shape is {shape}. "
            f"Give one example per row: shape (examples, {features})"
        )
