"""Losses, layers, optimizers, fit, checkpoints and pictures on the GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tests.gpu.models import OPTIMIZERS, Tagger, assert_same_state, cuda, mlp, points, training_step, words
from tests.train.test_several_inputs import KINDS, TABLE, Pair
from tinygrad_edu import nn, optim, verify, viz
from tinygrad_edu.nn.activations import ACTIVATIONS

pytestmark = pytest.mark.filterwarnings("error:te.jit will run")
plain_and_compiled = pytest.mark.parametrize("wrap", [lambda f: f, te.jit], ids=["plain", "jit"])

P = np.array([[0.2, 0.3, 0.5], [0.9, 0.05, 0.05]])
ROWS = np.array([[0, 1, 0], [0.5, 0.5, 0]])
# Each loss, with a good target and a bad one.
LOSSES = {
    "mse": (nn.mse_loss, ROWS, None),
    "binary": (nn.binary_cross_entropy, ROWS, ROWS * 2),
    "binary of a sigmoid": (lambda z, y: nn.binary_cross_entropy(te.sigmoid(z), y), ROWS > 0, -ROWS),
    "logits": (nn.binary_cross_entropy_with_logits, ROWS.astype(int), ROWS.astype(int) * 2),
    "classes": (nn.cross_entropy, np.array([2, 0]), np.array([3, 0])),
    "negative": (nn.cross_entropy, np.array([2, 0], np.int8), np.array([-1, 0], np.int8)),
    "floats": (nn.cross_entropy, np.array([2.0, 0]), np.array([1.5, 0])),
    "options": (
        lambda z, y: nn.cross_entropy(z, y, weight=[1, 2, 3], ignore_index=-1, label_smoothing=0.1),
        np.array([2, -1]),
        np.array([3, -1]),
    ),
    "rows": (nn.cross_entropy, ROWS, ROWS / 2),
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("place", [np.asarray, cuda], ids=["host target", "device target"])
def test_losses_match_the_cpu(gpu, name, place):
    f, target, _ = LOSSES[name]
    here, there = te.tensor(P, True, np.float32), cuda(P, requires_grad=True, dtype=np.float32)
    with gpu.traffic() as seen:
        loss = f(there, place(target))
        loss.backward()
    expected = f(here, target)
    expected.backward()
    assert seen.trips == 0
    assert_allclose(loss.numpy(), expected.numpy(), rtol=1e-5, strict=True)
    assert_allclose(there.grad.get(), here.grad, rtol=1e-5, atol=1e-7, strict=True)


@pytest.mark.parametrize("name", list(LOSSES)[1:])
def test_a_bad_target_raises_or_else_spoils_the_loss_and_the_gradient(gpu, name):
    f, _, bad = LOSSES[name]
    z = cuda(P, requires_grad=True)
    with pytest.raises(ValueError) as expected:
        f(te.tensor(P), bad)
    for mode, target in ((np.errstate(), bad), (te.no_grad(), cuda(bad)), (te.detect_anomaly(), cuda(bad))):
        with mode, pytest.raises(ValueError) as found:
            f(z, target)
        assert str(found.value) == str(expected.value)
    loss = f(z, cuda(bad))
    loss.backward()
    assert np.isnan(loss.item())
    assert np.isnan(z.grad.get()).any()


@plain_and_compiled
@pytest.mark.parametrize(("argument", "bad"), [(0, 7), (0, -1), (1, 3), (1, -1)])
def test_a_bad_index_or_label_in_a_step(gpu, wrap, argument, bad):
    model, untouched, data = Tagger().to("cuda"), Tagger(), words()
    step = wrap(training_step(model, optim.SGD(model.parameters(), 0.1)))
    step(*data), step(*map(cuda, data))
    untouched.load_state_dict(model.state_dict())
    data[argument][5] = bad
    with pytest.raises(ValueError, match=f"{bad} is not a whole number"):
        step(*data)
    for p, q in zip(model.parameters(), untouched.parameters()):
        assert_array_equal(p.numpy(), q.numpy())
    assert np.isnan(step(*map(cuda, data)).item())


@plain_and_compiled
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_steps_match_the_cpu_and_never_wait(gpu, wrap, name):
    here, there, (x, y) = Tagger(), Tagger(), words()
    optimizers = [OPTIMIZERS[name](model.parameters()) for model in (here, there)]
    reference, step = training_step(here, optimizers[0]), wrap(training_step(there, optimizers[1]))
    reference(x, y), training_step(there, optimizers[1])(x, y)
    there.to("cuda")  # the optimizer follows, with its state
    batch = cuda(x), cuda(y)
    losses = [step(*batch)]
    with gpu.traffic() as seen:
        losses += [step(*batch) for _ in range(3)]
    assert (seen.trips, seen.uploaded) == (0, 0)
    assert (losses[-1].op.name == "jit") == (wrap is te.jit)
    assert_allclose([loss.item() for loss in losses], [reference(x, y).item() for _ in losses], rtol=1e-9)
    for optimizer, model, data in zip(optimizers, (here, there), ((x, y), batch)):
        training_step(model, optimizer)(*data)  # a plain step finds the state that a compiled one left
    assert_same_state(there.to("cpu"), here)
    assert_same_state(*optimizers)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_agrees_with_the_hand_derived_formulas(gpu, activation):
    here, (x, y) = nn.MLP([2, 4, 3], activation, dtype=np.float64, rng=0), points()
    there = nn.MLP.from_matrices(here.matrices(), activation).to("cuda")
    here.loss(x, y, l1=0.1, l2=0.1).backward()
    there.loss(cuda(x), y, l1=0.1, l2=0.1).backward()
    for found, expected in zip(there.gradient_matrices(), here.gradient_matrices()):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    verify.against_delta(there, cuda(x), cuda(y))


def test_clipping_does_not_wait(gpu):
    w = cuda([3.0, 4.0], requires_grad=True)
    (w * w / 2).sum().backward()
    with gpu.traffic() as seen:
        optim.clip_grad_norm_([w], 1.0)
        optim.clip_grad_value_([w], 0.7)
    assert seen.trips == 0
    assert_allclose(w.grad.get(), [0.6, 0.7], rtol=1e-6)


@plain_and_compiled
def test_dropout_draws_on_the_gpu_and_repeats_under_its_seed(gpu, wrap):
    x = cuda(np.ones((4, 50, 300), np.float32))
    layer, twin = wrap(nn.Dropout(0.3, rng=0)), nn.Dropout(0.3, rng=0)
    with gpu.traffic() as seen:
        outputs = [layer(x), layer(x)]
    assert (seen.trips, seen.uploaded) == (0, 0)
    for out in outputs:
        assert_array_equal(out.numpy(), twin(x).numpy(), strict=True)
    assert_array_equal(np.unique(outputs[0].numpy()), np.float32([0, 1 / 0.7]))

    # Entries are kept independently of their neighbours along each axis, and of the call before.
    kept = np.stack([out.numpy() > 0 for out in outputs])
    assert abs(kept.mean() - 0.7) < 0.01
    for axis in range(4):
        assert abs((kept & np.roll(kept, 1, axis)).mean() - 0.49) < 0.01


@pytest.mark.parametrize("shape", [(), (0, 3), (5,)])
def test_dropout_on_odd_shapes(gpu, shape):
    assert_array_equal(nn.Dropout(1.0, rng=0)(cuda(np.ones(shape))).numpy(), np.zeros(shape), strict=True)


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("task", ["multiclass", "binary", "regression"])
def test_fit_and_predict_match_the_cpu(gpu, task, compile):
    here, there, (x, y) = mlp(task), mlp(task).to("cuda"), points(task)
    settings = {"epochs": 3, "batch_size": 10, "rng": 0, "l2": 0.01, "clip_norm": 0.5, "patience": 2}
    expected = te.fit(here, x, y, validation_data=(x, y), **settings)
    found = te.fit(there, x, y, validation_data=(cuda(x), cuda(y)), compile=compile, **settings)
    assert_allclose([found.loss, found.val_loss], [expected.loss, expected.val_loss], rtol=1e-9)
    for given in (x, cuda(x), cuda(x).data):
        assert_allclose(there.predict(given), here.predict(x), rtol=1e-9, strict=True)


@pytest.mark.parametrize("batch_size", [8, None])
def test_fit_takes_data_from_either_device(gpu, batch_size):
    (x, y), settings = points(), {"epochs": 2, "batch_size": batch_size, "rng": 0}
    expected = te.fit(mlp(), x, y, **settings).loss
    for device in ("cpu", "cuda"):
        assert_allclose(te.fit(mlp().to(device), cuda(x), cuda(y).data, **settings).loss, expected, rtol=1e-9)


@pytest.mark.parametrize("compile", [False, True])
def test_fit_moves_the_data_once_and_reads_once_an_epoch(gpu, compile):
    x, y = words(40)

    def traffic(epochs):
        model = Tagger(0.2).to("cuda")
        with gpu.traffic() as seen:
            te.fit(model, x, y, epochs=epochs, batch_size=8, rng=0, compile=compile, callback=lambda _: None)
        return seen

    short, long = traffic(1), traffic(3)
    assert long.trips - short.trips == 2
    assert long.uploaded - short.uploaded == 2 * np.arange(40).nbytes  # the order of the rows


def test_fit_checks_an_mlps_labels_before_it_moves_the_data(gpu):
    model, (x, y) = mlp().to("cuda"), points()
    y[17], optimizer = 3, optim.Adam(model.parameters())
    with gpu.traffic() as seen, pytest.raises(ValueError, match=r"row 17.*label 3"):
        te.fit(model, x, y, epochs=1, optimizer=optimizer)
    assert seen.uploaded == 0


@pytest.mark.parametrize("argument", [0, 1])
def test_fit_names_a_bad_row_of_any_model_before_the_first_step(gpu, argument):
    model, data = Tagger().to("cuda"), words()
    data[argument][9] = 7
    with pytest.raises(ValueError, match=r"row 9.*7 is not a whole number"):
        te.fit(model, *data, epochs=1)
    assert_same_state(model, Tagger(), 0)


def test_divergence_restores_the_weights(gpu):
    model = mlp("regression").to("cuda")
    with pytest.raises(FloatingPointError, match="diverged"):
        te.fit(model, *points("regression"), epochs=20, optimizer=optim.SGD(model.parameters(), 1e6), rng=0)
    assert_same_state(model, mlp("regression"), 0)


@pytest.mark.parametrize("compile", [False, True])
def test_a_run_with_dropout_resumes_exactly(gpu, tmp_path, compile):
    def start(device="cuda", seed=0):
        model = nn.Sequential(mlp(dtype=np.float32), nn.Dropout(0.3, rng=seed)).to(device)
        return model, optim.Adam(model.parameters())

    def train(model, optimizer, epochs):
        settings = {"batch_size": 8, "shuffle": False, "loss": nn.cross_entropy, "compile": compile}
        te.fit(model, *points(), epochs=epochs, optimizer=optimizer, **settings)

    whole, halted, resumed, on_host = start(), start(), start(seed=1), start("cpu")
    train(*whole, 4), train(*halted, 2)
    te.save(tmp_path / "run.safetensors", *halted)
    te.load(tmp_path / "run.safetensors", *resumed), te.load(tmp_path / "run.safetensors", *on_host)
    train(*resumed, 2)
    for a, b in (*zip(whole, resumed), *zip(halted, on_host)):
        assert_same_state(a, b, 0)


def test_pictures_of_the_passes_show_the_cpus_numbers(gpu, tmp_path):
    (x, y), pictures = points(n=2), []
    for device in ("cpu", "cuda"):
        model, given = mlp().to(device), (te.tensor(x).to(device).detach(), te.tensor(y).to(device))
        loss = model.loss(given[0], y)
        viz.steps(loss).save(tmp_path / "steps.html")
        texts = (
            viz.graph(loss).source,
            viz.network(model, *given).source,
            viz.explain(model, *given).markdown(),
        )
        pictures.append([*texts, (tmp_path / "steps.html").read_text("utf-8")])
    assert pictures[0] == pictures[1]


def test_plots_show_what_the_cpus_do(gpu):
    x, y = points()

    def drawn(model, x, y):
        plots = [viz.plot_boundary(m, x, y) for m in (model, nn.Sequential(model))]
        plots += [viz.plot_hidden_space(model, x, y), viz.plot_gradient_flow(model, x, y)]
        axes = [plot.figure.axes[0] for plot in plots]
        return [*(ax.images[0].get_array() for ax in axes[:2]), *(ax.dataLim.get_points() for ax in axes[2:])]

    for found, expected in zip(drawn(mlp().to("cuda"), cuda(x), cuda(y).data), drawn(mlp(), x, y)):
        assert_allclose(found, expected, atol=1e-9)


def test_several_inputs_match_the_cpu(gpu):
    here, there = Pair(), Pair().to("cuda")
    for model in (here, there):
        te.fit(model, (KINDS, TABLE), KINDS % 3, epochs=2, loss=nn.cross_entropy, rng=0)
    assert_allclose(there.predict((KINDS, TABLE)), here.predict((KINDS, TABLE)), rtol=1e-9, strict=True)
