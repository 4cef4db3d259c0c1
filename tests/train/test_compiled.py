"""When `fit` compiles, and that the result is the plain one."""

import itertools
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_edu as te
from tests.train.models import Tagger, assert_same_state, blobs, mlp, noisy_network, tokens
from tinygrad_edu import nn, optim
from tinygrad_edu.engine.mode import current

X, Y = blobs()


def with_layer_norm():
    first, last = nn.Linear(4, 8, dtype=float, rng=0), nn.Linear(8, 3, dtype=float, rng=1)
    return nn.Sequential(first, nn.LayerNorm(8, dtype=float), nn.GELU(), last)


@pytest.mark.parametrize(
    ("build", "data", "optimizer"),
    [
        (Tagger, tokens(), lambda params: optim.Adam(params, 0.01)),
        (noisy_network, (X, Y), lambda params: optim.SGD(params, 0.1, 0.9, nesterov=True, weight_decay=0.01)),
        (with_layer_norm, (X, Y), lambda params: optim.AdamW(params, 0.01)),
        (mlp, (X, Y), lambda params: optim.RMSprop(params, momentum=0.5)),
    ],
)
def test_compiled_training_follows_plain_training(build, data, optimizer):
    def run(compile):
        model = build()
        history = te.fit(
            model, *data, epochs=6, batch_size=16, loss=nn.cross_entropy, rng=0, l1=1e-4, l2=1e-3, clip_norm=0.5,
            schedule=optim.CosineAnnealingLR(optimizer(model.parameters()), 6), validation_data=data, compile=compile,
        )  # fmt: skip
        return model.state_dict() | {"losses": history.loss + history.val_loss}

    assert_same_state(run(True), run(False), atol=1e-9)


def test_a_module_that_always_draws_noise_gets_the_same_stream_compiled():
    class Noisy(nn.Module):
        def __init__(self):
            self.inner, self.rng = mlp(), np.random.default_rng(0)

        def loss(self, x, y):
            return self.inner.loss(x + self.rng.normal(size=x.shape), y)

    models = Noisy(), Noisy()
    for model, compile in zip(models, (True, False)):
        te.fit(model, X, Y, epochs=3, batch_size=10, rng=0, compile=compile)
    assert_same_state(*models, atol=1e-12)


def test_a_hand_written_module_learns_compiled():
    model, (x, y) = Tagger(np.float32), tokens()
    optimizer = optim.Adam(model.parameters(), 0.02)
    te.fit(model, x, y, epochs=60, optimizer=optimizer, loss=nn.cross_entropy, rng=0, compile=True)
    assert np.mean(model.eval()(x).data.argmax(axis=1) == y) > 0.95


@pytest.fixture
def plain_steps(monkeypatch):
    """A list that gets an entry for each step that runs plain."""
    from tinygrad_edu.train.runner import Runner

    steps, original = [], Runner._plain
    monkeypatch.setattr(Runner, "_plain", lambda self, xs, ys: steps.extend(xs) or original(self, xs, ys))
    return steps


@pytest.mark.parametrize(
    ("epochs", "batch_size", "compile", "expected"),
    [(30, 10, None, 150), (300, 10, None, 255), (60, 10, False, 300), (3, 10, True, 0), (300, 16, True, 256)],
)
def test_short_runs_are_plain_and_long_ones_compiled(epochs, batch_size, compile, expected, plain_steps):
    te.fit(mlp(), X, Y, epochs=epochs, batch_size=batch_size, compile=compile)
    assert len(plain_steps) == expected


@pytest.mark.parametrize("batch_size", [10, 16, None])
def test_resuming_is_exact_on_both_sides_of_the_switch_to_compiled_code(batch_size, tmp_path):
    def run(calls):
        rng, losses = np.random.default_rng(0), []
        for i, epochs in enumerate(calls):
            model = mlp(np.float32)
            optimizer = optim.Adam(model.parameters())
            if i:
                te.load(tmp_path / "run", model, optimizer)
            losses += te.fit(
                model, X, Y, epochs=epochs, batch_size=batch_size, optimizer=optimizer, rng=rng
            ).loss
            te.save(tmp_path / "run", model, optimizer)
        return model.state_dict() | {"losses": losses}

    assert_same_state(run([280]), run([30, 240, 10]))


def test_a_later_call_reuses_the_compiled_step_unless_the_settings_differ(monkeypatch):
    from tinygrad_edu import compiler

    made, jit = [], compiler.jit
    monkeypatch.setattr(compiler, "jit", lambda function: made.append(function) or jit(function))
    states = []
    for compile in (True, False):
        model = mlp()
        optimizer = optim.Adam(model.parameters())
        for l2 in (0, 0, 0.1):
            te.fit(model, X, Y, epochs=2, batch_size=10, optimizer=optimizer, l2=l2, rng=0, compile=compile)
        states.append(model.state_dict() | pickle.loads(pickle.dumps(optimizer)).state_dict())
    assert len(made) == 2
    assert_same_state(*states, atol=1e-12)


def branching_loss(z, y):
    loss = nn.cross_entropy(z, y)
    return loss if loss > 0.5 else 2 * loss


def test_a_step_that_cannot_be_traced_runs_plain_unless_compiling_is_demanded():
    automatic, plain = mlp(), mlp()
    with pytest.raises(te.TraceError):
        te.fit(automatic, X, Y, epochs=1, loss=branching_loss, compile=True)
    te.fit(automatic, X, Y, epochs=60, batch_size=10, loss=branching_loss, rng=0)
    te.fit(plain, X, Y, epochs=60, batch_size=10, loss=branching_loss, rng=0, compile=False)
    assert_same_state(automatic, plain)
    assert not current().tracing


def test_a_bad_label_is_named_in_a_compiled_run():
    model = mlp()
    with pytest.raises(ValueError, match=r"row 49 .*label 5"):
        te.fit(model, X, [*Y[:49], 5], epochs=9, batch_size=10, shuffle=False, compile=True)
    assert_same_state(model, mlp())


@pytest.mark.parametrize("batch_size", [10, 16, None])
def test_the_result_does_not_depend_on_how_steps_are_grouped(batch_size, monkeypatch):
    def run(seconds, callback):
        monkeypatch.setattr("tinygrad_edu.train.runner._SECONDS", seconds)
        model = mlp(np.float32)
        history = te.fit(
            model, X, Y, epochs=20, batch_size=batch_size, rng=0, compile=True, callback=callback
        )
        return model.state_dict() | {"losses": history.loss}

    assert_same_state(run(1e3, None), run(0, lambda history: False))


def test_slow_compiled_steps_are_taken_one_at_a_time_so_that_ctrl_c_is_heard(monkeypatch):
    from tinygrad_edu.train import runner

    sizes, original = [], runner.Runner._compiled
    monkeypatch.setattr(runner, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
    monkeypatch.setattr(
        runner.Runner, "_compiled", lambda *args: sizes.append(len(args[1])) or original(*args)
    )
    te.fit(mlp(), X, Y, epochs=2, batch_size=10, compile=True)
    assert sizes == [1] * 10


def test_a_stream_of_uneven_calls_compiles_only_a_few_of_their_shapes(plain_steps, monkeypatch):
    monkeypatch.setattr("tinygrad_edu.train.loop._STEPS_BEFORE_COMPILING", 1)
    model = nn.MLP([4, 3], rng=0)
    optimizer = optim.SGD(model.parameters(), 0.1)
    for rows in (2, 3, 4, 5, 6, 7, 2):
        te.fit(model, X[:rows], Y[:rows], epochs=1, optimizer=optimizer)
    assert list(map(len, plain_steps)) == [6, 7]
