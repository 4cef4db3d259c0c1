"""The convolutional, recurrent and attention layers work with the rest of the library."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as te
from tests.nn.networks import NETWORKS
from tests.train.models import assert_same_state
from tinygrad_edu import nn, optim, verify

pytestmark = pytest.mark.filterwarnings("error:te.jit will run")
every_network = pytest.mark.parametrize(("build", "data"), NETWORKS.values(), ids=NETWORKS)
X = np.random.default_rng(0).standard_normal((2, 4, 4))
LAYERS = {
    "Conv1d": lambda **o: nn.Conv1d(4, 2, 2, 2, 1, groups=2, **o),
    "Conv2d": lambda **o: nn.Conv2d(2, 2, 2, dilation=(2, 1), padding=1, padding_mode="reflect", **o),
    "ConvTranspose2d": lambda **o: nn.ConvTranspose2d(2, 1, 2, 2, 1, 1, **o),
    "MaxPool2d": lambda **o: nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    "AvgPool2d": lambda **o: nn.AvgPool2d(3, 2, 1, ceil_mode=True),
    "AdaptiveAvgPool2d": lambda **o: nn.AdaptiveAvgPool2d((3, None)),
    "BatchNorm2d": lambda dtype, rng: lambda x: nn.BatchNorm2d(2, dtype=dtype)(x.reshape(2, 2, 4, 2)),
    "RNN": lambda **o: lambda x: nn.RNN(4, 2, 2, **o)(x)[1],
    "GRU": lambda **o: lambda x: nn.GRU(4, 2, bidirectional=True, **o)(x)[0],
    "LSTM": lambda **o: lambda x: nn.LSTM(4, 2, 2, dropout=0.5, **o)(x)[1][1],
    "attention": lambda **o: lambda x: nn.scaled_dot_product_attention(x, x, x, np.tri(4, k=-1, dtype=bool)),
    "causal": lambda **o: lambda x: nn.MultiheadAttention(4, 2, **o)(x, x, x, is_causal=True)[0],
    "transformer": lambda **o: nn.TransformerEncoderLayer(4, 2, 3, activation="gelu", **o),
}


@pytest.mark.parametrize("name", LAYERS)
def test_two_derivatives_are_right_and_the_dtype_is_kept(name):
    assert verify.gradcheck(lambda x: np.sin(LAYERS[name](dtype=np.float64, rng=0)(x)), X, order=2).compared
    for dtype in (np.float32, np.float16):
        out = LAYERS[name](dtype=dtype, rng=0)(x := te.tensor(X, requires_grad=True, dtype=dtype))
        out.sum().backward()
        assert out.dtype == x.grad.dtype == dtype


@pytest.mark.parametrize(
    "name", [name for name in LAYERS if name not in ("BatchNorm2d", "LSTM", "transformer")]
)
def test_vmap_gives_each_examples_gradient(name):
    gradient = te.grad(lambda x: np.sin(LAYERS[name](dtype=np.float64, rng=0)(x)).sum())
    each = te.vmap(gradient)(te.tensor([X, X**2]))
    assert_allclose(each.data, [gradient(X), gradient(X**2)], atol=1e-12)


@every_network
def test_fit_learns_the_same_plain_and_compiled(build, data):
    models = build(noisy=True), build(noisy=True)
    for model, compile in zip(models, (False, True)):
        optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.9)
        history = te.fit(
            model,
            *data,
            epochs=12,
            batch_size=12,
            optimizer=optimizer,
            loss=nn.cross_entropy,
            rng=0,
            compile=compile,
        )
        assert history.loss[-1] < history.loss[0] / 3
    assert_same_state(*models, atol=1e-9)
    assert (models[0].predict(data[0]).argmax(1) == data[1]).mean() > 0.9
    assert_allclose(models[0].predict(data[0]), models[0].eval()(*data[0]).data, atol=1e-12)


@every_network
def test_a_resumed_run_equals_an_unbroken_one(build, data, tmp_path):
    def train(model, optimizer):
        te.fit(
            model, *data, epochs=1, optimizer=optimizer, loss=nn.cross_entropy, shuffle=False, compile=False
        )

    runs = [(model, optim.Adam(model.parameters())) for model in (build(0, True), build(1, True))]
    train(*runs[0])
    te.save(tmp_path / "run", *runs[0])
    te.load(tmp_path / "run", *runs[1])
    train(*runs[0]), train(*runs[1])
    assert_same_state(runs[0][0], runs[1][0])


@pytest.mark.parametrize(
    ("setting", "build", "values"),
    [
        ("stride", lambda v: nn.Conv2d(1, 1, 2, v), (1, 2)),
        ("padding", lambda v: nn.Conv1d(1, 1, 2, padding=v), ("same", 0)),
        ("output_padding", lambda v: nn.ConvTranspose2d(1, 1, 2, 2, output_padding=v), (0, 1)),
        ("kernel_size", nn.MaxPool2d, (2, 3)),
        ("layer 0 is MaxPool2d", lambda kind: kind(2), (nn.MaxPool2d, nn.AvgPool2d)),
        ("output_size", nn.AdaptiveAvgPool2d, (1, (1, None))),
        ("nonlinearity", lambda v: nn.RNN(1, 1, nonlinearity=v), ("tanh", "relu")),
        ("batch_first", lambda v: nn.LSTM(1, 1, batch_first=v), (True, False)),
        ("num_heads", lambda v: nn.TransformerEncoderLayer(2, v, 2), (1, 2)),
        ("norm_first", lambda v: nn.TransformerEncoderLayer(2, 1, 2, norm_first=v), (True, False)),
        ("activation", lambda v: nn.TransformerEncoderLayer(2, 1, 2, activation=v), ("gelu", te.gelu)),
    ],
)
def test_a_checkpoint_refuses_other_settings(setting, build, values, tmp_path):
    saved, other = (nn.Sequential(build(value), nn.Linear(1, 1)) for value in values)
    te.save(tmp_path / "model", saved)
    te.load(tmp_path / "model", saved)
    with pytest.raises(ValueError, match=setting):
        te.load(tmp_path / "model", other)


def test_summary_counts_each_layers_weights():
    rows = nn.Sequential(nn.Conv2d(3, 8, 5), nn.MaxPool2d(2), nn.GRU(2, 4)).summary().splitlines()[1:]
    assert [row.split()[-1] for row in rows] == ["608", "0", "96", "704"]


@pytest.mark.parametrize("name", ["Conv2d", "MaxPool2d", "ConvTranspose2d"])
def test_a_batch_of_no_images_gives_no_images(name):
    layer = LAYERS[name](rng=0)
    assert layer(np.zeros((0, *X.shape))).shape == (0, *layer(X).shape)
