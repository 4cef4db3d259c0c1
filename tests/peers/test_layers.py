"""From the same state_dict, each layer gives PyTorch's outputs and gradients, plain and compiled."""

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.engine.containers import leaves, map_leaves

pytestmark = [
    pytest.mark.filterwarnings("error:te.jit will run"),
    pytest.mark.filterwarnings("ignore::UserWarning:torch"),
]
FLAG, SEED = st.booleans(), st.integers(0, 2**32).map(np.random.default_rng)


def for_layers(names):
    """Run `test(draw, rng, compiled, name)` for each name, on many drawn cases plain, and on fewer compiled."""

    def decorate(test):
        @pytest.mark.parametrize("name", names.split())
        @pytest.mark.parametrize("compiled", [False, True], ids=["plain", "jit"])
        def run(compiled, name):
            @settings(max_examples=10 if compiled else 80)
            @given(st.data(), SEED)
            def cases(data, rng):
                test(data.draw, rng, compiled, name)

            cases()

        return run

    return decorate


def sizes(dims, low, high):
    return st.integers(low, high) | st.tuples(*[st.integers(low, high)] * dims)


def twins(name, rng, *args, **options):
    """Our layer and PyTorch's, with the same random weights."""
    theirs = getattr(torch.nn, name)(*args, **options).double()
    has_weights = bool(theirs.state_dict())
    ours = getattr(nn, name)(*args, **options, **{"dtype": np.float64} if has_weights else {})
    for parameter in theirs.parameters():
        parameter.data = torch.tensor(rng.normal(0, 0.5, parameter.shape))
    ours.load_state_dict(theirs.state_dict())
    assert list(ours.state_dict()) == list(theirs.state_dict())
    return ours, theirs


def gradients(module, tensor, inputs, options):
    """The outputs, and the gradients of a sum of them in which every entry has a weight of its own."""
    inputs = map_leaves(lambda x: tensor(x, requires_grad=x.dtype.kind == "f"), inputs)
    options = {k: tensor(x) if isinstance(x, np.ndarray) else x for k, x in options.items()}
    parameters = list(module.parameters()) if hasattr(module, "parameters") else []
    for parameter in parameters:
        parameter.grad = None
    outputs = leaves(module(*inputs, **options))
    sum((y * tensor(np.cos(np.arange(np.prod(y.shape))).reshape(y.shape))).sum() for y in outputs).backward()
    return [
        *(y.detach() for y in outputs),
        *(x.grad for x in (*leaves(inputs), *parameters) if x.requires_grad),
    ]


def assert_same(ours, theirs, compiled, *inputs, their_options=None, **options):
    def run(inputs, options):
        return gradients(ours, te.tensor, inputs, options)

    run = te.jit(run) if compiled else run
    for _ in range(1 + compiled):  # the second call runs the compiled program on other numbers
        expected = gradients(theirs, torch.tensor, inputs, options | (their_options or {}))
        for a, b in zip(run(inputs, options), expected, strict=True):
            assert_allclose(te.tensor(a).numpy(), b.numpy(), rtol=1e-9, atol=1e-9, strict=True)
        inputs = map_leaves(lambda x: x * 0.75 if x.dtype.kind == "f" else x, inputs)
    if isinstance(ours, nn.Module):
        for key, value in theirs.state_dict().items():
            assert_allclose(ours.state_dict()[key], value, rtol=1e-9, atol=1e-9)


def assume_accepted(theirs, x):
    try:
        assume(theirs(torch.tensor(x)).isfinite().all())
    except RuntimeError:
        assume(False)


def images(draw, rng, channels, dims):
    """Some are large enough for einsum to take its quick way. Some have no axis of examples."""
    lengths = [draw(st.integers(1, 9) | st.just(150 if dims == 1 else 23)) for _ in range(dims)]
    return rng.standard_normal((*draw(st.sampled_from([(3,), (1,), (16,), ()])), channels, *lengths))


@for_layers("Conv1d Conv2d ConvTranspose2d")
def test_convolution(draw, rng, compiled, name):
    dims, groups = int(name[-2]), draw(st.integers(1, 3))
    channels = [groups * draw(st.integers(1, 4)) for _ in range(2)]
    options = {"stride": draw(sizes(dims, 1, 3)), "dilation": draw(sizes(dims, 1, 3)), "groups": groups}
    options |= {"padding": draw(sizes(dims, 0, 3)), "bias": draw(FLAG)}
    if "Transpose" in name:
        most = np.broadcast_to(np.maximum(options["stride"], options["dilation"]), 2)
        options["output_padding"] = tuple(int(rng.integers(n)) for n in most)
    else:
        options |= draw(st.sampled_from([{}, {"padding": "same", "stride": 1}, {"padding": "valid"}]))
        options["padding_mode"] = draw(
            st.sampled_from(["zeros", "zeros", "reflect", "replicate", "circular"])
        )
    ours, theirs = twins(name, rng, *channels, draw(sizes(dims, 1, 4)), **options)
    assume_accepted(theirs, x := images(draw, rng, channels[0], dims))
    assert_same(ours, theirs, compiled, x)


@for_layers("MaxPool1d MaxPool2d AvgPool1d AvgPool2d")
def test_pooling(draw, rng, compiled, name):
    dims = int(name[-2])
    kernel = draw(sizes(dims, 1, 4))
    padding = tuple(int(rng.integers(k // 2 + 1)) for k in np.broadcast_to(kernel, dims))
    options = {"dilation": draw(sizes(dims, 1, 2))} if "Max" in name else {"count_include_pad": draw(FLAG)}
    ours, theirs = twins(
        name, rng, kernel, draw(st.none() | sizes(dims, 1, 4)), padding, ceil_mode=draw(FLAG), **options
    )
    assume_accepted(theirs, x := images(draw, rng, 2, dims))
    assert_same(ours, theirs, compiled, x.round() if draw(FLAG) else x)  # rounding makes ties


@for_layers("AdaptiveAvgPool2d")
def test_adaptive_pooling(draw, rng, compiled, name):
    side = st.none() | st.integers(1, 7)
    assert_same(
        *twins(name, rng, draw(st.integers(1, 4) | st.tuples(side, side))), compiled, images(draw, rng, 2, 2)
    )


@for_layers("BatchNorm1d BatchNorm2d")
def test_batch_norm(draw, rng, compiled, name):
    ours, theirs = twins(name, rng, 3, momentum=draw(st.sampled_from([0.1, None])), affine=draw(FLAG))
    x = rng.normal(2, 3, (4, 3, *rng.integers(1, 5, int(name[-2]))))
    assert_same(ours, theirs, compiled, x)
    assert_same(ours.eval(), theirs.eval(), compiled, x + 1)


@for_layers("RNN GRU LSTM")
def test_recurrent_layers(draw, rng, compiled, name):
    features, hidden, layers, steps = (draw(st.integers(1, most)) for most in (3, 4, 3, 5))
    options = {key: draw(FLAG) for key in ("bias", "batch_first", "bidirectional")}
    options |= {"nonlinearity": draw(st.sampled_from(["tanh", "relu"]))} if name == "RNN" else {}
    options["dropout"] = draw(st.sampled_from([0.0, 1.0]))  # the two rates that need no shared random numbers
    ours, theirs = twins(name, rng, features, hidden, layers, **options)
    batch = draw(st.sampled_from([(2,), (1,), ()]))
    x = rng.standard_normal(
        (*batch, steps, features) if options["batch_first"] else (steps, *batch, features)
    )
    h, c = rng.standard_normal((2, layers * (1 + options["bidirectional"]), *batch, hidden))
    assert_same(ours, theirs, compiled, x, *[(h, c) if name == "LSTM" else h] * draw(FLAG))


def mask(draw, rng, shape, forbidden=True, whole_rows=False):
    """Booleans or floats. Unless `whole_rows` may be hidden, every query sees the first key."""
    hidden = rng.random(shape) < 0.5
    hidden[..., 0] &= whole_rows
    return hidden == forbidden if draw(FLAG) else np.where(hidden, -np.inf, rng.standard_normal(shape))


@for_layers("scaled_dot_product_attention")
def test_attention(draw, rng, compiled, name):
    batch, (queries, keys) = draw(st.sampled_from([(2, 3), (2,), ()])), rng.integers(1, 5, 2)
    inputs = [rng.standard_normal((*batch, *shape)) for shape in ((queries, 3), (keys, 3), (keys, 2))]
    options = {"scale": draw(st.sampled_from([None, 0.3])), "is_causal": draw(FLAG)}
    if not options["is_causal"] and draw(FLAG):
        shape = draw(st.sampled_from([(queries, keys), (*batch, 1, keys), (*batch, queries, keys)]))
        inputs.append(
            mask(draw, rng, shape, forbidden=False, whole_rows=True)
        )  # one of floats has a gradient too
    assert_same(getattr(nn, name), getattr(torch.nn.functional, name), compiled, *inputs, **options)


def masks(draw, rng, names, batch, heads, queries, keys, whole_rows):
    """Our keywords, and PyTorch's, whose `is_causal` is only a hint that has to come with the mask."""
    shapes = (
        (*batch, keys),
        draw(st.sampled_from([(queries, keys), (heads * sum(batch or (1,)), queries, keys)])),
    )
    ours = {
        name: mask(draw, rng, shape, True, whole_rows) for name, shape in zip(names, shapes) if draw(FLAG)
    }
    if names[1] in ours or draw(FLAG):
        return {"their_options": {}} | ours
    return {"their_options": {names[1]: ~np.tri(queries, keys, dtype=bool)}, "is_causal": True} | ours


def sequences(rng, batch, batch_first, steps, features):
    return rng.standard_normal((*batch, steps, features) if batch_first else (steps, *batch, features))


@for_layers("MultiheadAttention")
def test_multihead_attention(draw, rng, compiled, name):
    heads, batch, (queries, keys) = (
        draw(st.integers(1, 3)),
        draw(st.sampled_from([(2,), ()])),
        rng.integers(1, 5, 2),
    )
    width, first, need_weights = heads * draw(st.integers(1, 3)), draw(FLAG), draw(FLAG)
    kdim, vdim = draw(st.sampled_from([(width, width), (2, 5)]))
    layers = twins(name, rng, width, heads, bias=draw(FLAG), kdim=kdim, vdim=vdim, batch_first=first)
    inputs = [
        sequences(rng, batch, first, *shape) for shape in ((queries, width), (keys, kdim), (keys, vdim))
    ]
    # Asked for the weights of a row that is wholly hidden, PyTorch gives NaN.
    options = masks(
        draw, rng, ("key_padding_mask", "attn_mask"), batch, heads, queries, keys, not need_weights
    )
    assert_same(
        *layers, compiled, *inputs, need_weights=need_weights, average_attn_weights=draw(FLAG), **options
    )


@for_layers("TransformerEncoderLayer")
def test_transformer_layer(draw, rng, compiled, name):
    heads, batch, steps = draw(st.integers(1, 3)), draw(st.sampled_from([(2,), ()])), draw(st.integers(1, 5))
    options = {key: draw(FLAG) for key in ("batch_first", "norm_first", "bias")}
    layers = twins(name, rng, 6, heads, 5, 0.0, draw(st.sampled_from(["relu", "gelu"])), 1e-3, **options)
    x = sequences(rng, batch, options["batch_first"], steps, 6)
    names = "src_key_padding_mask", "src_mask"
    assert_same(*layers, compiled, x, **masks(draw, rng, names, batch, heads, steps, steps, True))


@for_layers("cross_entropy")
def test_options_of_the_cross_entropy(draw, rng, compiled, name):
    z, labels = rng.standard_normal((6, 4)), rng.integers(4, size=6)
    options = {"reduction": draw(st.sampled_from(["mean", "sum", "none"]))}
    options |= {"weight": rng.random(4)} if draw(FLAG) else {}
    options |= {"label_smoothing": draw(st.sampled_from([0.0, 0.1, 1.0]))}
    if has_rows := draw(FLAG):
        labels = rng.dirichlet(np.ones(4), 6)
    if not has_rows and draw(FLAG):
        labels[0], labels[2::3] = 0, options.setdefault("ignore_index", draw(st.sampled_from([-100, 2])))
    assert_same(nn.cross_entropy, torch.nn.functional.cross_entropy, compiled, z, target=labels, **options)


def test_a_file_of_every_layers_weights_goes_to_pytorch_and_back(tmp_path):
    def build(library):
        return library.Sequential(
            library.Conv1d(2, 4, 3), library.Conv2d(2, 4, (3, 2), groups=2), library.ConvTranspose2d(2, 3, 2),
            library.MaxPool2d(2), library.BatchNorm2d(3), library.RNN(2, 3), library.GRU(2, 3, bidirectional=True),
            library.LSTM(2, 3, 2, dropout=0.5), library.MultiheadAttention(4, 2, kdim=3),
            library.TransformerEncoderLayer(4, 2, 8),
        )  # fmt: skip

    ours, theirs, again = build(nn), build(torch.nn), build(nn)
    te.save(tmp_path / "ours", ours)
    theirs.load_state_dict(safetensors.torch.load_file(tmp_path / "ours"))
    safetensors.torch.save_file(theirs.state_dict(), tmp_path / "theirs")
    te.load(tmp_path / "theirs", again)
    np.testing.assert_equal(again.state_dict(), ours.state_dict())
