"""Divergence, errors and Ctrl-C all leave a usable model."""

import re
import signal
import threading

import numpy as np
import pytest

import tinygrad_edu as te
from tests.train.models import assert_same_state, blobs, mlp
from tinygrad_edu import nn, optim

X, Y = blobs()


def regressor(dtype=np.float32):
    return nn.MLP([4, 8, 1], "identity", "regression", dtype, rng=0)


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("batch_size", [16, None])
def test_divergence_names_the_epoch_and_the_cause(compile, dtype, batch_size):
    model = regressor(dtype).eval()
    optimizer = optim.SGD(model.parameters(), 5, momentum=0.9)
    with pytest.raises(FloatingPointError, match=r"diverged in epoch [1-3]: .*learning rate.*lr=5"):
        te.fit(model, X, Y, epochs=10**6, batch_size=batch_size, optimizer=optimizer, compile=compile)
    assert_same_state(model, regressor(dtype))
    assert not model.training and not optimizer.state_dict()["0.momentum_buffer"].any()


def test_late_divergence_goes_back_to_a_recent_epoch():
    model, states = regressor(), []
    optimizer = optim.SGD(model.parameters(), 0.01)

    def sabotage(history):
        states.append(model.state_dict())
        optimizer.lr = 0.01 if len(states) < 45 else 100

    with pytest.raises(FloatingPointError, match="diverged in epoch 46") as caught:
        te.fit(model, X, Y, epochs=99, batch_size=10, optimizer=optimizer, callback=sabotage, compile=False)
    epoch = int(re.search(r"after epoch (\d+)", str(caught.value))[1])
    assert epoch > 20
    assert_same_state(model, states[epoch - 1])


@pytest.mark.parametrize("compile", [False, True])
def test_divergence_under_patience_keeps_the_best_epoch(compile):
    model, states, histories = regressor(), [], []
    optimizer = optim.SGD(model.parameters(), 0.01)

    def sabotage(history):
        states.append(model.state_dict())
        histories.append(history)
        optimizer.lr = 0.01 if len(states) < 4 else 100

    options = {"validation_data": (X, Y), "patience": 9, "callback": sabotage, "compile": compile, "rng": 0}
    with pytest.raises(FloatingPointError, match="after epoch 4, the best"):
        te.fit(model, X, Y, epochs=99, batch_size=10, optimizer=optimizer, **options)
    assert histories[0].best_epoch == 4
    assert_same_state(model, states[3])


def test_weights_that_the_very_last_step_ruins_are_noticed():
    model = regressor()
    with pytest.raises(FloatingPointError, match="epoch 1: some weights became NaN"):
        te.fit(model, X, Y, epochs=1, batch_size=None, loss=lambda z, y: np.sqrt(z * 0).mean())
    assert_same_state(model, regressor())


def test_a_loss_that_starts_as_nan_is_not_blamed_on_the_rate():
    with pytest.raises(FloatingPointError, match="before any update") as caught:
        te.fit(regressor(), X, Y, epochs=1, loss=lambda z, y: np.log(-1 - z**2).mean())
    assert "learning rate" not in str(caught.value)


def test_large_targets_and_infinite_masks_are_not_divergence():
    model, y = regressor(np.float64), Y * 1.0
    model.mask, y[-1] = nn.Buffer([0, -np.inf]), 1e9
    assert te.fit(model, X, y, epochs=2, batch_size=1, shuffle=False).loss[-1] > 1e16


class InterruptedSGD(optim.SGD):
    """Ctrl-C arrives in the third step, when one parameter has been updated and the other has not."""

    presses = 1

    def change(self, w, g, t, *state):
        for _ in range(self.presses * (t == 3 and w.dtype == np.float64)):
            signal.raise_signal(signal.SIGINT)
        return super().change(w, g, t, *state)


def two_dtypes():
    return nn.Sequential(nn.Linear(4, 4, rng=0), nn.Linear(4, 3, dtype=np.float64, rng=1))


@pytest.fixture
def keyboard():
    previous = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # background jobs start with it ignored
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


def test_ctrl_c_lets_the_step_finish(keyboard):
    stopped, expected = two_dtypes().eval(), two_dtypes()
    options = {"batch_size": None, "loss": nn.cross_entropy, "compile": False}
    with pytest.raises(KeyboardInterrupt):
        te.fit(stopped, X, Y, epochs=10**9, optimizer=InterruptedSGD(stopped.parameters(), 0.1), **options)
    te.fit(expected, X, Y, epochs=3, optimizer=optim.SGD(expected.parameters(), 0.1), **options)
    assert_same_state(stopped, expected)
    assert not stopped.training


def test_ctrl_c_stops_a_compiled_run_between_steps(keyboard):
    stopped, expected = mlp(), mlp()
    optimizer, options = optim.Adam(stopped.parameters()), {"batch_size": None, "compile": True}
    te.fit(stopped, X, Y, epochs=1, optimizer=optimizer, **options)
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        te.fit(stopped, X, Y, epochs=10**9, optimizer=optimizer, progress=False, **options)
    te.fit(expected, X, Y, epochs=int(optimizer.state_dict()["0.step"]), progress=False, **options)
    assert_same_state(stopped, expected)


def test_fit_runs_outside_the_main_thread():
    runs = []
    thread = threading.Thread(target=lambda: runs.append(te.fit(mlp(), X, Y, epochs=2, rng=0)))
    thread.start()
    thread.join()
    assert runs == [te.fit(mlp(), X, Y, epochs=2, rng=0)]


def test_an_error_in_a_callback_keeps_the_finished_epochs():
    stopped, expected = mlp().eval(), mlp()
    with pytest.raises(ZeroDivisionError):
        te.fit(stopped, X, Y, epochs=9, rng=0, callback=lambda history: 1 / (2 - len(history.loss)))
    te.fit(expected, X, Y, epochs=2, rng=0)
    assert_same_state(stopped, expected)
    assert not stopped.training


def test_an_error_after_the_first_epoch_leaves_the_weights_reached():
    def failing(z, y):
        calls.append(1 / (len(calls) < 4))
        return nn.cross_entropy(z, y)

    calls, model, twin = [], mlp(), mlp()
    with pytest.raises(ZeroDivisionError):
        te.fit(model, X, Y, epochs=9, batch_size=32, loss=failing, rng=0)
    te.fit(twin, X, Y, epochs=2, batch_size=32, loss=nn.cross_entropy, rng=0)
    assert_same_state(model, twin)
