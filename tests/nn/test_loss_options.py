import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tinygrad_edu import nn

Z, Y = np.random.default_rng(0).standard_normal((4, 3)), np.array([2, 0, 1, 0])
EACH = -te.log_softmax(Z)[np.arange(4), Y]


def test_class_weights_make_a_weighted_mean():
    weight = np.array([1, 5, 0.5])
    assert_allclose(nn.cross_entropy(Z, Y, weight=weight).item(), np.average(EACH, weights=weight[Y]))
    assert_allclose(nn.cross_entropy(Z, Y, "none", weight=list(weight)).data, EACH * weight[Y])
    assert_allclose(nn.cross_entropy(Z, np.eye(3)[Y], weight=weight).item(), np.mean(EACH * weight[Y]))


def test_label_smoothing_spreads_the_target():
    expected = nn.cross_entropy(Z, 0.7 * np.eye(3)[Y] + 0.1).item()
    assert_allclose(nn.cross_entropy(Z, Y, label_smoothing=0.3).item(), expected)


@pytest.mark.parametrize("labels", [[2, -100, 1, 0], [[2.0], [-100], [1], [0]], te.tensor([2, -100, 1, 0])])
def test_an_ignored_example_is_as_if_absent_even_with_nan_logits(labels):
    options, z = {"weight": [1, 5, 0.5], "label_smoothing": 0.1}, Z * [[1], [np.nan], [1], [1]]
    loss, gradient = te.value_and_grad(lambda z: nn.cross_entropy(z, labels, ignore_index=-100, **options))(z)
    expected = te.value_and_grad(lambda z: nn.cross_entropy(z, Y[[0, 2, 3]], **options))(Z[[0, 2, 3]])
    assert_allclose(loss, expected[0])
    assert_allclose(gradient, np.insert(expected[1], 1, 0, axis=0))


def test_a_batch_that_is_all_ignored_has_no_loss_and_no_gradient():
    loss, gradient = te.value_and_grad(lambda z: nn.cross_entropy(z, [1] * 4, ignore_index=1))(Z)
    assert loss == 0 and not gradient.any()


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_options_keep_the_dtype(dtype):
    z, labels = np.zeros((700, 100, 2), dtype), np.ones((700, 100), np.uint8)
    loss = nn.cross_entropy(z, labels, weight=[1.0, 2.0], ignore_index=-100, label_smoothing=np.float64(0))
    assert loss.dtype == dtype and loss.item() == pytest.approx(np.log(2), 1e-3)


@pytest.mark.parametrize("compile", [False, True])
def test_fit_takes_ignored_labels(compile):
    models = [nn.MLP([3, 3], dtype=np.float64, rng=0) for _ in range(2)]
    loss = functools.partial(nn.cross_entropy, weight=np.ones(3), ignore_index=-1)
    te.fit(models[0], Z, [2, 0, 1, -1], epochs=3, loss=loss, compile=compile)
    te.fit(models[1], Z[:3], Y[:3], epochs=3)
    assert_allclose(models[0].predict(Z), models[1].predict(Z))


def test_one_hot():
    assert_array_equal(nn.one_hot([[2, 0]]).data, np.array([[[0, 0, 1], [1, 0, 0]]], np.int64), strict=True)
    assert_array_equal(nn.one_hot(te.tensor(1.0), 3, np.float32).data, np.float32([0, 1, 0]), strict=True)
    assert_array_equal(te.jit(lambda y: nn.one_hot(y, 3))(Y).data, np.eye(3)[Y])


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: nn.cross_entropy(Z, Y, weight=np.ones(4)), r"shape \(3,\), not \(4,\)"),
        (lambda: nn.cross_entropy(Z, Y, label_smoothing=2), "between 0 and 1"),
        (lambda: nn.cross_entropy(Z, np.eye(3)[Y], ignore_index=0), "needs class numbers"),
        (lambda: nn.cross_entropy(Z, Y - 1, ignore_index=-100), "label -1 is not"),
        (lambda: nn.cross_entropy(Z, Y, np.ones(3)), "other options by name"),
        (lambda: nn.cross_entropy(np.zeros((2, 5, 3)), np.zeros((2, 3), int)), r"np.moveaxis\(z, 1, -1\)"),
        (lambda: nn.one_hot([]), "needs num_classes"),
        (lambda: nn.one_hot([0, 3], 3), "label 3 is not"),
    ],
)
def test_mistakes_are_named(use, message):
    with pytest.raises(ValueError, match=message):
        use()
