import copy
import functools

import numpy as np
import pytest
from sklearn.datasets import load_digits

import tinygrad_edu as te
from tests.train.models import assert_same_state, blobs, mlp, noisy_network, peak_bytes
from tinygrad_edu import nn, optim
from tinygrad_edu.data import batches
from tinygrad_edu.train import history

X, Y = blobs()


def by_hand(model, epochs, batch_size, rng=None, **penalties):
    optimizer, means = optim.Adam(model.parameters()), []
    for _ in range(epochs):
        order, total = np.arange(len(X)) if rng is None else rng.permutation(len(X)), 0
        for rows in np.split(order, range(batch_size, len(X), batch_size)):
            optimizer.zero_grad()
            loss = model.loss(X[rows], Y[rows], **penalties)
            loss.backward()
            optimizer.step()
            total += loss.item() * len(rows)
        means.append(total / len(X))
    return means


@pytest.mark.parametrize("batch_size", [1, 10, 16, 50, 999, None])
@pytest.mark.parametrize("shuffle", [False, True])
def test_fit_is_the_loop_that_one_would_write(batch_size, shuffle):
    ours, theirs = mlp(), mlp()
    run = te.fit(ours, X, Y, epochs=3, batch_size=batch_size, join_last_batch=False, shuffle=shuffle, rng=7)
    expected = by_hand(theirs, 3, batch_size or 50, np.random.default_rng(7) if shuffle else None)
    assert_same_state(ours, theirs, atol=1e-12)
    assert run.loss == pytest.approx(expected, rel=1e-12)
    assert run.val_loss == [] and type(run.loss[0]) is float


@pytest.mark.parametrize(
    "penalties", [{"l1": 0.01}, {"l2": 0.1}, {"l1": 0.01, "l2": 0.1, "penalize_bias": True}]
)
def test_penalties_are_those_of_the_model(penalties):
    ours, theirs = mlp(), mlp()
    run = te.fit(ours, X, Y, epochs=3, batch_size=10, shuffle=False, **penalties)
    assert run.loss == pytest.approx(by_hand(theirs, 3, 10, **penalties), rel=1e-12)
    assert_same_state(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("batch_size", [10, 16])
def test_how_a_run_is_cut_up_changes_nothing(batch_size, monkeypatch):
    def run(calls, **options):
        rng = np.random.default_rng(3)
        model = noisy_network(rng)  # the generator that shuffles also drops out
        options |= {"optimizer": optim.Adam(model.parameters()), "loss": nn.cross_entropy, "rng": rng}
        for epochs in calls:
            te.fit(model, X, Y, epochs=epochs, batch_size=batch_size, **options)
        return model

    whole = run([6])
    assert_same_state(whole, run([1, 2, 3]))
    assert_same_state(whole, run([6], callback=lambda history: None))
    assert_same_state(whole, run([6], validation_data=(X, Y)))
    monkeypatch.setattr(batches, "_CHUNK", 1500)
    assert_same_state(whole, run([6]))


def test_the_models_own_loss_can_be_named():
    a, b = mlp(), mlp()
    te.fit(a, X, Y, epochs=1, rng=0, loss=a.loss)
    te.fit(b, X, Y, epochs=1, rng=0, loss=nn.cross_entropy)
    te.fit(a, X, Y, epochs=1, rng=0, loss=functools.partial(a.loss, l2=0.5))
    te.fit(b, X, Y, epochs=1, rng=0, l2=0.5)
    assert_same_state(a, b)


def test_validation_loss_is_found_in_evaluation_mode_without_the_penalty():
    model, (x, y) = noisy_network(), blobs(1100)
    run = te.fit(model, X, Y, epochs=2, loss=nn.cross_entropy, l2=1, validation_data=(x, y))
    assert len(run.val_loss) == 2
    assert run.val_loss[-1] == pytest.approx(nn.cross_entropy(model.eval()(x), y).item(), rel=1e-12)


@pytest.mark.parametrize("epochs", [5, 50])
def test_early_stopping_keeps_the_best_weights(epochs):
    model, states, wrong = noisy_network(), [], (Y + 1) % 3
    run = te.fit(
        model, X, Y, epochs=epochs, loss=nn.cross_entropy, optimizer=optim.Adam(model.parameters(), 0.05), rng=0,
        validation_data=(X, wrong), patience=6, callback=lambda history: states.append(model.state_dict()),
    )  # fmt: skip
    assert run.best_epoch == np.argmin(run.val_loss) + 1 < len(run.loss) == min(epochs, run.best_epoch + 6)
    assert_same_state(model, states[run.best_epoch - 1])
    assert model.training


def test_only_true_from_a_callback_stops_the_run():
    assert len(te.fit(mlp(), X, Y, epochs=9, callback=lambda history: len(history.loss) == 4).loss) == 4
    assert len(te.fit(mlp(), X, Y, epochs=9, callback=lambda history: np.min(history.loss) < 99).loss) == 1
    assert len(te.fit(mlp(), X, Y, epochs=9, callback=lambda history: "a figure, say").loss) == 9


def test_a_schedule_is_stepped_after_each_epoch():
    model, rates = mlp(), []
    optimizer = optim.SGD(model.parameters(), 1.0)
    schedule = optim.StepLR(optimizer, 2, 0.5)
    te.fit(model, X, Y, epochs=4, schedule=schedule, callback=lambda history: rates.append(optimizer.lr))
    assert rates == [1.0, 0.5, 0.5, 0.25]


def test_clipping_bounds_the_step():
    model, before = mlp(), mlp()
    te.fit(model, X, Y, epochs=1, batch_size=None, optimizer=optim.SGD(model.parameters(), 1), clip_norm=0.01)
    moved = sum(np.sum((a - b) ** 2) for a, b in zip(model.matrices(), before.matrices())) ** 0.5
    assert moved == pytest.approx(0.01, rel=1e-4)


def test_a_model_in_evaluation_mode_trains_in_training_mode_and_goes_back():
    a, b = noisy_network(), noisy_network().eval()
    te.fit(a, X, Y, epochs=2, loss=nn.cross_entropy, rng=0)
    with te.no_grad():
        te.fit(b, X, Y, epochs=2, loss=nn.cross_entropy, rng=0, callback=lambda history: b.eval())
    assert_same_state(a, b)
    assert not any(module.training for module in b.modules())


def test_what_is_frozen_stays_frozen():
    model = noisy_network()
    model[0].weight.requires_grad = False
    model[1].eval()
    before = model.state_dict()
    te.fit(model, X, Y, epochs=2, loss=nn.cross_entropy)
    changed = {name for name, array in model.state_dict().items() if not np.array_equal(array, before[name])}
    assert changed == {"0.bias", "1.weight", "1.bias", "4.weight", "4.bias"}


@pytest.mark.parametrize(("rows", "batches_seen"), [(33, 1), (65, 2), (66, 3)])
def test_a_last_row_on_its_own_joins_the_batch_before_for_batch_norm(rows, batches_seen):
    model = noisy_network()
    run = te.fit(model, *blobs(rows), epochs=2, loss=nn.cross_entropy, join_last_batch=False)
    assert model[1].num_batches_tracked.item() == 2 * batches_seen and np.isfinite(run.loss).all()


@pytest.mark.parametrize(
    ("rows", "size", "declared", "expected"),
    [(64, 32, 1, [32, 32]), (65, 32, 1, [32, 33]), (79, 32, 1, [32, 47]), (80, 32, 1, [32, 32, 16]),
     (33, 32, 1, [33]), (5, 32, 1, [5]), (7, 3, 1, [3, 4]), (8, 3, 1, [3, 3, 2]), (13, 5, 4, [5, 8])],
)  # fmt: skip
def test_a_last_batch_that_is_under_half_or_too_small_for_a_layer_joins_the_one_before(
    rows, size, declared, expected
):
    def loss(z, y):
        seen.append(y)
        return nn.mse_loss(z, y)

    seen, model = [], nn.Sequential(nn.Linear(1, 1), nn.Identity())
    model[1].smallest_batch = declared
    te.fit(model, np.ones(rows), np.arange(rows), epochs=1, batch_size=size, loss=loss)
    assert list(map(len, seen)) == expected and sorted(np.concatenate(seen)) == list(range(rows))


def test_one_leftover_row_does_not_undo_an_epoch():
    x, y = load_digits(return_X_y=True)

    def accuracy(rows, seed, **options):
        model = nn.MLP([64, 32, 10], rng=seed)
        options |= {"batch_size": 64, "optimizer": optim.SGD(model.parameters(), 0.5), "rng": seed}
        te.fit(model, x[:rows] / 16, y[:rows], epochs=5, **options)
        return np.mean(model.predict(x[1300:] / 16).argmax(axis=1) == y[1300:])

    assert min(accuracy(1281, seed) for seed in range(5)) > 0.8
    assert min(accuracy(1281, seed, join_last_batch=False) for seed in range(5)) < 0.5


def test_no_epochs_changes_nothing():
    model = mlp()
    assert te.fit(model, X, Y, epochs=0).loss == []
    assert_same_state(model, mlp())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": -1}, "epochs must be"),
        ({"epochs": 2.5}, "epochs must be"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"patience": 3}, "needs validation_data"),
        ({"validation_data": X}, "must be a pair"),
        ({"optimizer": "adam"}, "optimizer must be"),
        ({"optimizer": optim.SGD(mlp().parameters(), 0.1)}, "none of this model's parameters"),
        ({"loss": "mse"}, "loss must be a function"),
        ({"loss": lambda z, y: nn.cross_entropy(z, y, "none")}, "tensor of one number"),
        ({"l2": -1}, "cannot be negative"),
        ({"comm": "world"}, "communicator"),
    ],
)
def test_bad_settings_are_explained(options, message):
    model = mlp()
    with pytest.raises((ValueError, TypeError), match=message):
        te.fit(model, X, Y, **{"epochs": 1} | options)
    assert_same_state(model, mlp())


def test_a_module_without_a_loss_is_told_what_to_pass():
    with pytest.raises(TypeError, match=r"loss=nn\.cross_entropy"):
        te.fit(noisy_network(), X, Y, epochs=1)


def test_the_bar_shows_on_long_runs_or_on_request(capsys, monkeypatch):
    def shown(progress):
        te.fit(mlp(), X, Y, epochs=2, progress=progress)
        return "4/4" in capsys.readouterr().err

    assert [shown(None), shown(True), shown(False)] == [False, True, False]
    monkeypatch.setattr(history, "_LONG", 0)
    assert [shown(None), shown(False)] == [True, False]


def test_memory_is_flat_over_epochs():
    model, (x, y) = nn.MLP([4, 64, 3], rng=0), blobs(512)
    short, long = (
        peak_bytes(lambda n=n: te.fit(copy.deepcopy(model), x, y, epochs=n, batch_size=128, compile=False))
        for n in (20, 200)
    )
    assert long < 1.2 * short


@pytest.mark.parametrize("order", "CF")
def test_a_memory_map_is_not_loaded_whole(order, tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", float, (20_000, 200), fortran_order=order == "F")
    x[:] = np.random.default_rng(0).random(200)
    x, y = np.load(tmp_path / "x.npy", mmap_mode="r"), np.arange(20_000) % 2
    mapped, loaded = nn.MLP([200, 2], rng=0), nn.MLP([200, 2], rng=0)
    assert peak_bytes(lambda: te.fit(mapped, x, y, epochs=1, batch_size=256, rng=0)) < x.nbytes / 5
    te.fit(loaded, np.array(x, order="C"), y, epochs=1, batch_size=256, rng=0)
    assert_same_state(mapped, loaded)


def test_a_weight_that_is_no_parameter_is_neither_left_untrained_nor_unsaved(tmp_path):
    model = nn.MLP([1, 2])
    model.scale = te.tensor(1.0, requires_grad=True)
    with pytest.raises(ValueError, match=r"scale .*not be trained.*nn\.Parameter"):
        te.fit(model, [[0.0]], [0], epochs=1)
    with pytest.raises(ValueError, match=r"scale .*not be saved.*nn\.Parameter"):
        te.save(tmp_path / "model", model)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["schedule", "callback"])
def test_a_list_of_schedules_or_callbacks_is_refused(name):
    with pytest.raises(TypeError, match=f"{name} must be one"):
        te.fit(nn.MLP([1, 2]), [[0.0]], [0], epochs=1, **{name: [print]})


def test_an_optimizer_says_what_to_pass_in_place_of_groups_or_names():
    model = nn.MLP([1, 2])
    with pytest.raises(TypeError, match="no parameter groups"):
        optim.Adam([{"params": model.parameters(), "lr": 0.1}])
    for params in (model.named_parameters(), model.parameters, model.state_dict(), [model.parameters()]):
        with pytest.raises(TypeError, match=r"such as model\.parameters\(\)"):
            optim.Adam(params)


def test_a_new_schedule_after_one_that_reached_zero_starts_from_the_first_rate():
    model = nn.MLP([1, 2])
    optimizer = optim.SGD(model.parameters(), 0.1)
    te.fit(model, [[0.0]], [0], epochs=3, schedule=optim.CosineAnnealingLR(optimizer, 3))
    assert optimizer.lr == 0
    optim.CosineAnnealingLR(optimizer, 10)
    assert optimizer.lr == 0.1
