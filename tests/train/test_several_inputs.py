import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as te
from tests.train.models import assert_same_state, blobs
from tinygrad_edu import nn

X, Y = blobs()
KINDS = np.arange(50) % 5
TABLE = pd.DataFrame(X, columns=list("abcd"))


class Pair(nn.Module):
    def __init__(self):
        self.embedding, self.head = nn.Embedding(5, 2, float, rng=0), nn.Linear(6, 3, dtype=float, rng=1)

    def forward(self, kind, x):
        return self.head(np.concatenate([self.embedding(kind), x], axis=1))


class Joined(Pair):
    def forward(self, x):
        return super().forward(x[:, 0], x[:, 1:])


class WithLoss(Pair):
    def loss(self, kind, x, y):
        return nn.cross_entropy(self(kind, x), y)


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("batch_size", [10, 16, None])
@pytest.mark.parametrize(("build", "loss"), [(Pair, nn.cross_entropy), (WithLoss, None)])
def test_several_inputs_train_as_they_would_side_by_side(build, loss, batch_size, compile):
    ours, theirs, joined = build(), Joined(), np.column_stack([KINDS, X])
    options = {"epochs": 3, "batch_size": batch_size, "rng": 0}
    x = KINDS.tolist(), TABLE
    run = te.fit(ours, x, Y, loss=loss, validation_data=(x, Y), compile=compile, **options)
    expected = te.fit(theirs, joined, Y, loss=nn.cross_entropy, validation_data=(joined, Y), **options)
    assert_same_state(ours, theirs, atol=1e-12)
    assert run.val_loss == pytest.approx(expected.val_loss)
    assert ours.feature_names == [None, list("abcd")]
    for found in ours.predict((KINDS, TABLE[list("dcba")])), ours.predict(KINDS, X):
        np.testing.assert_allclose(found, theirs.predict(joined))


def test_predict_cuts_all_inputs_into_the_same_blocks():
    model, kinds, x = Pair(), np.arange(5000) % 5, blobs(5000)[0]
    np.testing.assert_allclose(model.predict((kinds, x)), model(kinds, x).numpy())


def test_a_mask_stays_boolean():
    class Masked(Pair):
        def forward(self, x, mask):
            return self.head(np.where(~mask, 0, x))

    model, x = Masked(), np.random.default_rng(0).normal(size=(50, 6))
    te.fit(model, (x, x > 0), Y, epochs=1, loss=nn.cross_entropy)
    np.testing.assert_allclose(model.predict((x, x > 0)), model.head(np.maximum(x, 0)).numpy())


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ((KINDS, X[1:]), {}, r"x\[0\] has 50 rows, but x\[1\] has 49"),
        ((KINDS, np.full_like(X, np.nan)), {}, r"x\[1\] has a missing value"),
        ((pd.Series(KINDS)[::-1], TABLE), {}, r"x\[0\] and x\[1\] have the same index"),
        ((KINDS + 1, X), {}, "row 4 .*embedding index 5"),
        ([KINDS, X], {}, "go in a tuple"),
        ((KINDS, X), {"validation_data": (X, Y)}, r"validation_data=\(\(x1, x2\), y\)"),
    ],
)
def test_inputs_that_do_not_pair_up_are_refused(x, options, message):
    model = Pair()
    with pytest.raises(ValueError, match=message):
        te.fit(model, x, Y, epochs=1, loss=nn.cross_entropy, **options)
    assert_same_state(model, Pair())


def test_the_models_own_loss_must_take_each_input():
    model = Pair()
    model.loss = lambda x, y, l2=0: None
    with pytest.raises(TypeError, match=r"loss\(self, x1, x2, y\)"):
        te.fit(model, (KINDS, X), Y, epochs=1)
