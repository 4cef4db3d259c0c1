import threading

import numpy as np
import pytest
from scipy import sparse

import tinygrad_edu as te
from tests.train.models import Tagger, assert_same_state, blobs, mlp, noisy_network, peak_bytes, tokens
from tinygrad_edu import nn

X, Y = blobs()


class Custom(nn.Module):
    def __init__(self, function):
        self.layer, self.function = nn.Linear(4, 3, rng=0), function

    def forward(self, x):
        return self.function(self.layer, x)


@pytest.mark.parametrize("rows", [0, 1, 50, 5000])
@pytest.mark.parametrize(("build", "data"), [(noisy_network, blobs), (Tagger, tokens), (nn.Softmax, blobs)])
def test_predict_is_the_output_in_evaluation_mode_and_changes_nothing(build, data, rows):
    model, x = build(), data(rows)[0]
    found = model.predict(x)
    assert type(found) is np.ndarray and all(module.training for module in model.modules())
    assert_same_state(model, build())
    np.testing.assert_allclose(found, build().eval()(x).numpy(), rtol=1e-12)


def test_a_replaced_or_hidden_dropout_is_off_too():
    model, hidden = noisy_network(), nn.Dropout(0.5)
    expected = model.predict(X)
    model.layers[3:4] = [nn.Dropout(0.9), lambda h: hidden(h)]
    np.testing.assert_array_equal(model.predict(X), expected)


def test_another_thread_stays_in_training_mode_meanwhile():
    def forward(layer, x):
        seen.append(layer.training)
        thread = threading.Thread(target=lambda: seen.append(layer.training and layer(x).requires_grad))
        thread.start()
        thread.join()
        return layer(x)

    seen = []
    Custom(forward).predict(X)
    assert seen == [False, True]


def test_a_forward_that_switches_modes_or_fails_leaves_them_as_they_were():
    def forward(layer, x):
        with layer.evaluating():
            layer(x)
        raise KeyError

    model = Custom(forward)
    with pytest.raises(KeyError):
        model.predict(X)
    assert model.training and model.layer.training


def test_a_train_method_of_ones_own_is_called_both_ways():
    class Scaled(nn.Module):
        scale = 2

        def train(self, mode=True):
            self.scale = 2 if mode else 1
            return super().train(mode)

        def forward(self, x):
            return x * self.scale

    model = Scaled()
    np.testing.assert_array_equal(model.predict(X), X)
    assert model.scale == 2 and model.training


def test_a_method_that_trains_is_not_taken_for_one_that_switches_modes():
    class Homemade(nn.Dropout):
        def train(self, x, y, epochs=10):
            raise NotImplementedError

    np.testing.assert_array_equal(Homemade().predict(X), X)


def test_compiled_code_tells_predicting_from_training():
    model = noisy_network()
    expected, predict = model.predict(X), te.jit(model.predict)
    for _ in range(2):
        np.testing.assert_allclose(predict(X), expected, atol=1e-12)
    assert "uncompiled" not in predict.explain()

    dropout = nn.Dropout(0.5, rng=0)
    outer = nn.Sequential(te.jit(dropout))
    with te.no_grad():
        assert (outer(X).numpy() == 0).any()
    np.testing.assert_array_equal(outer.predict(X), X)


@pytest.mark.parametrize("rows", [50, 5000])
def test_several_outputs_come_as_arrays(rows):
    model, x = Custom(lambda layer, x: (layer(x), {"sum": layer(x).sum(axis=1)})), blobs(rows)[0]
    z, rest = model.predict(x)
    np.testing.assert_allclose(z, model.layer(x).numpy(), atol=1e-6)
    np.testing.assert_allclose(rest["sum"], z.sum(axis=1), atol=1e-6)


def test_rows_that_cannot_be_cut_into_blocks_go_in_whole():
    x = blobs(5000)[0].astype(np.float32)
    pooled, running = Custom(lambda f, x: f(x).mean(axis=0)), Custom(lambda f, x: f(x).cumsum(axis=0))
    running.mixes_rows = True
    for model in (pooled, running, nn.Softmax(axis=0)):
        np.testing.assert_array_equal(model.predict(x), model(x).numpy())


@pytest.mark.parametrize("dtype", [np.float32, float, int])
def test_forward_gets_a_copy_in_the_dtype_that_fit_gives(dtype):
    def forward(layer, x):
        seen.append(x.dtype)
        x *= 0
        return layer(x)

    seen, x = [], np.ones((40, 4), dtype)
    te.fit(Custom(forward), x, Y[:40], epochs=1, loss=nn.cross_entropy)
    Custom(forward).predict(x)
    assert x.all() and seen == [np.int64 if dtype is int else np.float32] * 2


@pytest.mark.parametrize("model", [mlp(np.float32), Custom(lambda layer, x: layer(x))])
@pytest.mark.parametrize(("bad", "dtype"), [(np.nan, np.float32), (-np.inf, float), (1e100, float)])
def test_a_cell_that_is_not_finite_is_named(model, bad, dtype):
    x = X.astype(dtype)
    x[7, 2] = bad
    with pytest.raises(ValueError, match="row 7, column 2"):
        model.predict(x)


def test_a_wide_sparse_matrix_is_made_dense_a_few_megabytes_at_a_time():
    x = sparse.random(600, 100_000, density=1e-4, format="csr", random_state=np.random.default_rng(0))
    model, y, found = nn.MLP([100_000, 1], task="regression", rng=0), np.zeros(600), []
    assert peak_bytes(lambda: found.append(model.predict(x))) < 30e6
    np.testing.assert_allclose(found[0], x @ model[0].weight.numpy().T, atol=1e-7)
    options = {"epochs": 1, "batch_size": 8, "validation_data": (x, y)}
    assert peak_bytes(lambda: te.fit(model, x[:16], y[:16], **options)) < 40e6


def test_a_vector_is_one_example_unless_it_can_only_be_one_feature():
    one, four = nn.MLP([1, 2], rng=0), nn.MLP([4, 2], rng=0)
    for model, x in (one, [2.0]), (one, [2.0, 3.0]), (four, X[0]):
        for predict in (model.predict, te.jit(model.predict)):
            np.testing.assert_allclose(predict(np.array(x)), te.softmax(model(x)).numpy(), 1e-5, strict=True)


def test_a_softmax_over_one_output_is_refused():
    with pytest.raises(ValueError, match="task='regression'"):
        nn.MLP([4, 1]).predict(X)
