import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.nn.transformer import exact_gelu

Q, K, V = np.random.default_rng(0).standard_normal((3, 2, 3, 4))
attend = nn.scaled_dot_product_attention


def test_attention_is_its_formula():
    assert_allclose(attend(Q, K, V).data, te.softmax(Q @ K.mT / 2) @ V)
    assert_allclose(attend(Q, K, V, scale=0).data, np.broadcast_to(V.mean(1, keepdims=True), V.shape))
    for t in range(3):
        expected = attend(Q[:, [t]], K[:, : t + 1], V[:, : t + 1]).data
        assert_allclose(attend(Q, K, V, is_causal=True).data[:, [t]], expected)


@pytest.mark.parametrize("wrap", [lambda f: f, te.jit], ids=["plain", "jit"])
@pytest.mark.parametrize(
    "as_mask", [np.asarray, lambda seen: np.where(seen, 0, -np.inf)], ids=["bool", "float"]
)
def test_a_row_that_is_wholly_hidden_gives_zeros_and_no_gradient(as_mask, wrap):
    @wrap
    def run(mask):  # the mask hides the first key, which is all that causality leaves the first query
        out, pullback = te.vjp(lambda *xs: attend(*xs, mask, is_causal=True), Q, K, V)
        return out, *pullback(np.ones(Q.shape))

    out, *gradients = run(as_mask([False, True, True]))
    assert_allclose(out[:, 1:], attend(Q[:, 1:], K[:, 1:], V[:, 1:], is_causal=True).data)
    assert all(np.isfinite(x).all() and not x[:, 0].any() for x in (out, *gradients))


def test_padding_changes_nothing_and_an_empty_example_has_weights_of_zero():
    layer = nn.MultiheadAttention(4, 2, batch_first=True, dtype=float, rng=0)
    out, weights = layer(Q, K, V, key_padding_mask=[[False, False, True], [True, True, True]])
    assert_allclose(out.data[0], layer(Q[0], K[0, :2], V[0, :2])[0].data)
    assert_allclose(weights.data.sum(-1), [[1, 1, 1], [0, 0, 0]])
    assert not out.data[1].any()


def test_dropout_acts_on_the_weights():
    layer = nn.MultiheadAttention(4, 1, 0.5, dtype=float, rng=0)
    ratios = layer(Q, K, V)[1].data / layer.eval()(Q, K, V)[1].data
    assert set(ratios.ravel()) == {0, 2}
    assert set(attend(Q, K[:, :1], np.ones((1, 1)), dropout_p=0.5, rng=0).data.ravel()) == {0, 2}


@pytest.mark.filterwarnings("error:te.jit will run")
def test_compiled_attention_draws_the_plain_dropout_masks():
    def dropping(rng):
        return lambda q: attend(q, K, V, dropout_p=0.5, rng=rng)

    plain, compiled = dropping(np.random.default_rng(0)), te.jit(dropping(np.random.default_rng(0)))
    for _ in range(3):
        assert_allclose(compiled(Q).data, plain(Q).data)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 1e-6)])
def test_the_exact_gelu(dtype, tolerance):
    x = np.append(np.linspace(-12, 12, 1001), [-1e30, 1e30]).astype(dtype)
    expected = [v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()]
    assert_allclose(exact_gelu(x), expected, rtol=tolerance, atol=tolerance)


HEADS = nn.MultiheadAttention(4, 2)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: attend(Q, K[..., :3], V), r"\(2, 3, 4\), \(2, 3, 3\) and"),
        (lambda: attend(Q, K, V[:, :2]), "keys, outputs"),
        (lambda: attend(Q, K, V, np.ones((2, 3), bool)), r"\(2, 3\).*\(2, 3, 3\)"),
        (lambda: attend(Q, K, V, np.tri(3, dtype=int)), "True where attention is allowed"),
        (lambda: HEADS(Q, K, V, attn_mask=np.tri(2, dtype=int)), "False where attention is allowed"),
        (lambda: HEADS(Q, K, V, np.zeros((2, 3), bool)), r"here \(3, 2\).*batch_first=False"),
        (lambda: HEADS(Q, K, V, attn_mask=np.zeros((3, 3))), r"here \(2, 2\) or \(6, 2, 2\)"),
        (lambda: HEADS(Q, K[:, :1], V[:, :1]), "same number of examples"),
        (lambda: HEADS(Q, K, V.mT), r"its value in the shape \(steps, examples, 4\)"),
        (lambda: nn.TransformerEncoderLayer(6, 2, 3, norm_first=True)(Q), r"\(steps, examples, 6\)"),
        (lambda: nn.MultiheadAttention(4, 3), "num_heads=3 must divide embed_dim=4"),
    ],
)
def test_mistakes_are_named(use, message):
    with pytest.raises((ValueError, TypeError), match=message):
        use()
