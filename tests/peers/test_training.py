"""From the same weights, layers and optimizers follow PyTorch's trajectory, and files pass between the two."""

import numpy as np
import pytest
import safetensors.torch
import torch

import tinygrad_edu as te
from tests.train.models import assert_same_state, blobs, mlp, noisy_network, tokens
from tinygrad_edu import nn, optim

X, Y = blobs(48)
MIDDLES = [
    *((name, {}) for name in ("ReLU", "Sigmoid", "Tanh", "Softplus", "SiLU", "LeakyReLU", "ELU", "GELU")),
    ("LayerNorm", {"normalized_shape": 8, "dtype": float}),
    ("BatchNorm1d", {"num_features": 8, "dtype": float}),
    ("BatchNorm1d", {"num_features": 8, "dtype": float, "momentum": None, "affine": False}),
]
OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.05, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
    ("AdamW", {}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "momentum": 0.5, "weight_decay": 0.1}),
]


def state(module):
    return {name: value.numpy() for name, value in module.state_dict().items()}


def twins(name="Tanh", **options):
    ours = mlp()
    ours = nn.Sequential(ours[0], getattr(nn, name)(**options), ours[2])
    middle = getattr(torch.nn, name)(**options, **{"approximate": "tanh"} if name == "GELU" else {})
    return ours, torch.nn.Sequential(torch.nn.Linear(4, 8), middle, torch.nn.Linear(8, 3)).double()


def assert_same_trajectory(
    ours, theirs, compile, rule=OPTIMIZERS[1], data=(X, Y), schedule=None, clip_norm=None
):
    theirs.load_state_dict({name: torch.tensor(value) for name, value in ours.state_dict().items()})
    optimizer = getattr(optim, rule[0])(ours.parameters(), **rule[1])
    history = te.fit(
        ours, *data, epochs=8, batch_size=16, optimizer=optimizer, loss=nn.cross_entropy, shuffle=False,
        schedule=schedule and getattr(optim, schedule)(optimizer, 3), clip_norm=clip_norm, compile=compile,
    )  # fmt: skip
    optimizer, losses = getattr(torch.optim, rule[0])(theirs.parameters(), **rule[1]), []
    schedule = schedule and getattr(torch.optim.lr_scheduler, schedule)(optimizer, 3)
    for _ in range(8):
        for x, y in zip(*(torch.tensor(array).split(16) for array in data)):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(theirs(x), y)
            loss.backward()
            if clip_norm:
                torch.nn.utils.clip_grad_norm_(theirs.parameters(), clip_norm)
            optimizer.step()
            losses.append(loss.item())
        if schedule:
            schedule.step()
    np.testing.assert_allclose(history.loss, np.reshape(losses, (8, -1)).mean(axis=1), atol=1e-9)
    assert_same_state(ours, state(theirs), atol=1e-9)
    np.testing.assert_allclose(
        ours.eval()(data[0]).data, theirs.eval()(torch.tensor(data[0])).detach(), atol=1e-8
    )


@pytest.mark.parametrize("compile", [False, True])
class TestTrajectories:
    @pytest.mark.parametrize(("name", "options"), MIDDLES)
    def test_layers(self, name, options, compile):
        assert_same_trajectory(*twins(name, **options), compile)

    @pytest.mark.parametrize("rule", OPTIMIZERS)
    def test_optimizers(self, rule, compile):
        assert_same_trajectory(*twins(), compile, rule)

    @pytest.mark.parametrize("schedule", ["StepLR", "CosineAnnealingLR"])
    def test_schedules_and_clipping(self, schedule, compile):
        assert_same_trajectory(*twins(), compile, schedule=schedule, clip_norm=0.3)

    def test_an_embedding_with_batch_norm_over_three_axes(self, compile):
        ours = nn.Sequential(
            nn.Embedding(10, 4, float, rng=0), nn.BatchNorm1d(3, dtype=float), lambda h: h.sum(1)
        )
        theirs = torch.nn.Sequential(torch.nn.Embedding(10, 4), torch.nn.BatchNorm1d(3)).double()
        theirs.register_forward_hook(lambda module, x, h: h.sum(1))
        assert_same_trajectory(ours, theirs, compile, data=tokens())

    def test_dropout_given_the_same_masks(self, compile):
        (ours, theirs), rng = twins("Dropout", p=0.25), np.random.default_rng(5)
        ours[1].rng = np.random.default_rng(5)

        def drop(h):
            return h * torch.tensor(rng.random(h.shape, np.float32) >= 0.25) / 0.75 if theirs.training else h

        theirs[1].forward = drop
        assert_same_trajectory(ours, theirs, compile)


def test_weights_go_to_pytorch_and_back(tmp_path):
    layers = (
        torch.nn.Linear(4, 8),
        torch.nn.BatchNorm1d(8),
        torch.nn.ReLU(),
        torch.nn.Dropout(),
        torch.nn.Linear(8, 3),
    )
    ours, theirs = noisy_network(dtype=np.float32), torch.nn.Sequential(*layers)
    te.fit(ours, X, Y, epochs=2, loss=nn.cross_entropy)
    te.save(tmp_path / "ours", ours)
    theirs.load_state_dict(safetensors.torch.load_file(tmp_path / "ours"))
    np.testing.assert_allclose(
        theirs.eval()(torch.tensor(X).float()).detach(), ours.eval()(X).data, atol=1e-5
    )

    safetensors.torch.save_file(theirs.state_dict(), tmp_path / "theirs")
    te.load(tmp_path / "theirs", from_file := noisy_network(2, np.float32))
    (direct := noisy_network(3, np.float32)).load_state_dict(theirs.state_dict())
    assert_same_state(from_file, ours)
    assert_same_state(direct, ours)
