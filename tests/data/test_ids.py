"""Large whole numbers may be ids, so they reach the model exactly or not at all."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn


class Reader(nn.Module):
    """Notes the ids in column 0."""

    def __init__(self):
        self.layer, self.seen = nn.Linear(1, 1), []

    def forward(self, x):
        self.seen.append([int(number) for number in x[:, 0]])
        return self.layer(np.ones((len(x), 1)))


def from_columns(columns):
    return np.column_stack(list(columns.values()))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, from_columns])
@pytest.mark.parametrize(
    ("first", "dtype", "beside"),
    [(2**24 + 1, np.int64, np.float32), (2**52 + 1, np.int64, float), (2**63 + 1, np.uint64, np.uint8)],
)
def test_ids_arrive_exactly(kind, first, dtype, beside):
    ids, model = [first, first + 2], Reader()
    x = kind({"id": np.array(ids, dtype), "other": np.ones(2, beside)})
    te.fit(model, x, [0, 1], epochs=1, loss=nn.mse_loss, validation_data=(x, [0, 1]))
    model.predict(x)
    assert model.seen == [ids] * 3


@pytest.mark.parametrize("ids", [[2**63 + 1, 5], [2**62 + 1, 5]])
def test_unsigned_ids_beside_signed_numbers_arrive_exactly(ids):
    model = Reader()
    model.predict(pd.DataFrame({"id": np.array(ids, np.uint64), "other": [1, -2 if ids[0] < 2**63 else 2]}))
    assert model.seen == [ids]


@pytest.mark.parametrize(
    "x",
    [
        pd.DataFrame({"id": [1, 2**53 + 1], "other": 0.5}),
        pl.DataFrame({"id": np.array([1, 2**63 + 1], np.uint64), "other": [1, -1]}),
        pd.DataFrame({"id": [1, 2**70 + 1], "other": 1}),
        [[1, 0.5], [2**53 + 1, 0.5]],
    ],
)
def test_ids_that_no_one_array_can_hold_are_refused(x):
    for call in (Reader().predict, lambda x: te.fit(Reader(), x, [0, 1], epochs=1, loss=nn.mse_loss)):
        with pytest.raises(ValueError, match=r"row 1, column ('id'|0), which would be rounded"):
            call(x)


def test_compiled_predict_does_not_round_ids_either():
    class Parity(nn.Module):
        def __init__(self):
            self.weight = nn.Parameter(np.ones(1, np.float32))

        def forward(self, x):
            return self.weight * (x % 2)

    predict = te.jit(Parity().predict)
    assert [predict(np.array([[n]], float)).item() for n in (3, 4, 2**24 + 1)] == [1, 0, 1]
