"""Columns are matched by name, and rows by position unless their index says that this is wrong."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tinygrad_edu as te
from tests.train.models import assert_same_state, blobs, mlp
from tinygrad_edu import nn

X, Y = blobs()
TABLE = pd.DataFrame(X, columns=list("abcd"))
SHUFFLED = TABLE[list("cadb")]
KINDS = [pd.DataFrame, pl.from_pandas, pa.table, pa.record_batch]


def fitted(x=TABLE):
    model = mlp()
    te.fit(model, x, Y, epochs=1, rng=0)
    return model


@pytest.mark.parametrize("trained_on", KINDS)
@pytest.mark.parametrize("given", KINDS)
def test_columns_in_another_order_give_the_same_result(trained_on, given):
    model, x = fitted(trained_on(TABLE)), given(SHUFFLED)
    assert model.feature_names == list("abcd")
    np.testing.assert_array_equal(model.predict(x), model.predict(X))
    np.testing.assert_allclose(model(x).numpy(), model(X).numpy())
    assert model.loss(x, Y).item() == pytest.approx(model.loss(X, Y).item())


def test_the_names_survive_a_checkpoint_and_a_pickle(tmp_path):
    model, loaded = fitted(), mlp(rng=5)
    te.save(tmp_path / "model", model)
    te.load(tmp_path / "model", loaded)
    for other in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict(SHUFFLED), model.predict(X))


def test_the_names_follow_a_model_that_is_cut_or_extended():
    model = fitted()
    for other in (model[:2], nn.Sequential(model, nn.Softmax())):
        np.testing.assert_array_equal(other.predict(SHUFFLED), other.predict(X))


def test_names_can_be_assigned():
    model = mlp()
    model.feature_names = TABLE.columns
    te.fit(model, SHUFFLED, Y, epochs=1, rng=0)
    assert_same_state(model, fitted())


def test_a_row_is_matched_by_name_too():
    model = fitted()
    np.testing.assert_array_equal(model.predict(SHUFFLED.iloc[3]), model.predict(X[3]))


def test_numbered_columns_are_matched_by_number_and_otherwise_by_position():
    numbered, named = fitted(pd.DataFrame(X)), fitted()
    for model, x in (numbered, pd.DataFrame(X)[[2, 0, 3, 1]]), (numbered, TABLE), (named, pd.DataFrame(X)):
        np.testing.assert_array_equal(model.predict(x), model.predict(X))


def test_later_fits_and_validation_follow_the_first_order():
    a, b, hot = fitted(), fitted(X), pd.get_dummies(Y)
    ours = te.fit(a, SHUFFLED, hot, epochs=2, rng=0, validation_data=(pa.table(SHUFFLED), hot[[2, 0, 1]]))
    assert ours == te.fit(b, X, Y, epochs=2, rng=0, validation_data=(X, Y))
    te.fit(a, X, Y, epochs=1)
    assert a.feature_names == list("abcd") and b.feature_names is None


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (TABLE.rename(columns={"d": "e"}), r"lacks \['d'\] and has also \['e'\]"),
        (TABLE.assign(y=Y), r"x has also \['y'\]"),
        (TABLE[list("abc")], r"x lacks \['d'\]"),
    ],
)
def test_other_columns_are_refused(x, message):
    model = fitted()
    for call in (model.predict, model, lambda x: te.fit(model, x, Y, epochs=1)):
        with pytest.raises(ValueError, match=message):
            call(x)


def test_a_name_that_comes_twice_cannot_be_matched():
    model = fitted(TABLE.set_axis(list("aabc"), axis=1))
    with pytest.raises(ValueError, match="some names twice"):
        model.predict(TABLE.set_axis(list("abac"), axis=1))


def test_a_failed_fit_leaves_no_names():
    model = mlp()
    with pytest.raises(ValueError, match="label 3"):
        te.fit(model, TABLE, Y + 1, epochs=1)
    assert model.feature_names is None


def test_the_same_index_in_another_order_is_refused():
    model, y = mlp(), pd.Series(Y).sample(frac=1, random_state=0)
    for call in (
        lambda: te.fit(model, TABLE, Y, epochs=1, validation_data=(TABLE, y)),
        lambda: te.fit(model, TABLE.loc[y.index], pd.get_dummies(Y), epochs=1),
        lambda: model.loss(TABLE, y),
    ):
        with pytest.raises(ValueError, match="same index in different orders"):
            call()
    te.fit(model, TABLE, y.loc[TABLE.index], epochs=1, rng=0)
    assert_same_state(model, fitted())


def test_a_shifted_index_is_paired_by_position():
    a, b = (nn.MLP([4, 1], task="regression", rng=0) for _ in "ab")
    te.fit(a, TABLE[:-1], TABLE["a"][1:], epochs=1, rng=0)
    te.fit(b, X[:-1], X[1:, 0], epochs=1, rng=0)
    assert_same_state(a, b)
