import numpy as np
import pytest

import tinygrad_edu as te
from tinygrad_edu import nn

rng = np.random.default_rng(0)
Z, LABELS = rng.normal(size=(5, 3)), np.array([0, 2, 1, 1, 0])
P, ONE_HOT = 1 / (1 + np.exp(-Z)), np.eye(3)[LABELS]
SOFTMAX = np.exp(Z) / np.exp(Z).sum(1, keepdims=True)
BINARY = -ONE_HOT * np.log(P) - (1 - ONE_HOT) * np.log(1 - P)
SMOOTH = 0.7 * ONE_HOT + 0.1


@pytest.mark.parametrize(
    ("loss", "prediction", "target", "values", "gradient"),
    [
        (nn.mse_loss, Z, ONE_HOT, (Z - ONE_HOT) ** 2, 2 * (Z - ONE_HOT)),
        (nn.binary_cross_entropy, P, ONE_HOT, BINARY, (P - ONE_HOT) / (P * (1 - P))),
        (nn.binary_cross_entropy_with_logits, Z, ONE_HOT > 0, BINARY, P - ONE_HOT),
        (nn.cross_entropy, Z, LABELS, -np.log(SOFTMAX[range(5), LABELS]), SOFTMAX - ONE_HOT),
        (nn.cross_entropy, Z, SMOOTH, -(SMOOTH * np.log(SOFTMAX)).sum(1), SOFTMAX - SMOOTH),
    ],
)
def test_values_and_gradients(loss, prediction, target, values, gradient):
    for reduction, expected in (("none", values), ("mean", values.mean()), ("sum", values.sum())):
        np.testing.assert_allclose(loss(prediction, target, reduction).data, expected)
    np.testing.assert_allclose(te.grad(lambda z: loss(z, target, "sum"))(prediction), gradient)
    assert loss(prediction.astype(np.float32), target).dtype == np.float32
    with pytest.raises(ValueError, match="unknown reduction"):
        loss(prediction, target, "average")


def test_a_saturated_sigmoid_still_gives_the_exact_loss():
    def loss(z):
        return nn.binary_cross_entropy(te.sigmoid(z), 0)

    assert te.value_and_grad(loss)(np.float32(30)) == (30, 1)
    with te.no_grad():
        assert loss(te.tensor(np.float32(30))).item() == 30


def test_other_probabilities_of_0_and_1_have_a_clamped_loss_and_a_finite_gradient():
    p = te.tensor([0.0, 1.0, 0.0, 1.0], requires_grad=True)
    losses = nn.binary_cross_entropy(p, [1, 0, 0, 1], "none")
    losses.sum().backward()
    assert losses.tolist() == [100, 100, 0, 0] and np.isfinite(p.grad).all()


def test_logits_of_0_and_of_1000():
    assert te.value_and_grad(lambda z: nn.binary_cross_entropy_with_logits(z, 0))(0.0) == (np.log(2), 0.5)
    assert nn.cross_entropy([[1000.0, -1000.0, -np.inf]], [1]).item() == 2000


@pytest.mark.parametrize("loss", [nn.mse_loss, nn.binary_cross_entropy, nn.binary_cross_entropy_with_logits])
def test_a_column_pairs_with_a_vector_and_nothing_is_broadcast(loss):
    p, y = P[:, 0], ONE_HOT[:, 0]
    assert loss(p[:, None], y).item() == loss(p, y[:, None]).item() == loss(p, y).item()
    for prediction, target in ((P, ONE_HOT[0]), (P, y[:, None]), (p[None], y[:, None])):
        with pytest.raises(ValueError, match="shape"):
            loss(prediction, target)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.cross_entropy(Z[:1], [-2]), "label -2"),
        (lambda: nn.cross_entropy(Z[:1], [3]), "label 3"),
        (lambda: nn.cross_entropy(te.softmax(te.tensor(Z)), LABELS), "takes logits"),
        (lambda: nn.cross_entropy(Z, np.ones((5, 3))), "sums to 3"),
        (lambda: nn.cross_entropy(Z[:0], LABELS[:0]), "no examples"),
        (lambda: nn.binary_cross_entropy([1.5], [1]), "1.5 is not a probability"),
        (lambda: nn.binary_cross_entropy_with_logits([0.0], [-1]), "target -1"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
