"""Training steps of convolutional, attention and recurrent networks, against PyTorch and JAX."""

from contextlib import ExitStack

import numpy as np

from .architectures import NAMED, draw
from .engines import THREADS
from .processes import fresh, interleave, peak_memory, seconds, typical, worker
from .report import duration, number
from .steps import chosen

# For each named network, the targets: compiled over the quicker peer, and plain over PyTorch.
TARGETS = {"lenet": (3, 0.35), "convnet": (1.5, 0.3), "gpt": (2, 0.7), "lstm": (2, 0.4)}
BATCHES = 4


def training_step(model, optimizer, cross_entropy):
    def step(x, y):
        optimizer.zero_grad()
        loss = cross_entropy(model(x).reshape(len(y), -1), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


# An engine takes a network, its weights and a setting. It returns a step, and a function that converts an array.


def ours(network, weights, compiled):
    import tinygrad_edu as te

    model = network.build(te.nn)
    model.load_state_dict(weights)
    step = training_step(model, te.optim.Adam(model.parameters()), te.nn.cross_entropy)
    return te.jit(step) if compiled else step, np.asarray


def pytorch(network, weights, threads):
    import torch

    torch.set_num_threads(threads)
    model = network.build(torch.nn, torch.from_numpy)
    model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    return training_step(model, optimizer, torch.nn.functional.cross_entropy), torch.from_numpy


def jax_jit(network, weights, donate):
    from .engines import jax_networks

    return jax_networks.training_step(network, weights, donate)


ENGINES = {
    "plain step": (ours, [False]),
    "te.jit step": (ours, [True]),
    "PyTorch": (pytorch, THREADS),
    "JAX jit": (jax_jit, [True, False]),
}


def starting_weights(network) -> dict:
    from tinygrad_edu import nn

    return network.build(nn, rng=np.random.default_rng(0)).state_dict()


class Trainer:
    """One engine's side of the comparison."""

    def __init__(self, engine, network, weights, setting):
        self.step, convert = engine(network, weights, setting)
        rng = np.random.default_rng(0)
        self.batches = [tuple(map(convert, network.batch_of(rng))) for _ in range(BATCHES)]
        self.losses = []
        self.first = seconds(self.train, self.batches[:1])
        self.train(self.batches[1:])
        self.peak = peak_memory()

    def train(self, batches) -> None:
        self.losses += [self.step(*batch).item() for batch in batches]

    def startup(self) -> dict:
        return {"first": self.first, "peak": self.peak, "losses": self.losses[:BATCHES]}

    def turn(self) -> dict:
        return {"step": typical(seconds, self.train, self.batches) / BATCHES}


def compare(report, network, rounds: int) -> dict:
    """The figures of each engine at its quickest setting."""
    weights = fresh(starting_weights, network)
    with ExitStack() as stack:
        calls = {
            (name, setting): worker(stack, Trainer, engine, network, weights, setting)
            for name, (engine, settings) in ENGINES.items()
            for setting in settings
        }
        timed = {key: figures | calls[key]("startup") for key, figures in interleave(calls, rounds).items()}
    report.agree(f"the losses on {network.name}", {key: t["losses"] for key, t in timed.items()}, 1e-3)
    return {
        name: min((t for key, t in timed.items() if key[0] == name), key=lambda t: t["step"])
        for name in ENGINES
    }


def run(report, args) -> None:
    """The four named networks, and one drawn network of each kind."""
    networks = chosen([*NAMED, *draw(np.random.default_rng(args.random or 0))], args.workloads)
    rows = {}
    for network in networks:
        plain, compiled, torch, jax = (results := compare(report, network, args.rounds)).values()
        cells = {name: duration(figures["step"]) for name, figures in results.items()}
        speeds = {
            "te.jit step: speed over the quicker peer": min(torch["step"], jax["step"]) / compiled["step"],
            "plain step: speed over PyTorch": torch["step"] / plain["step"],
        }
        costs = {
            "first te.jit step: time over JAX's": (compiled["first"] / jax["first"], 0.5),
            "our peak memory over PyTorch's": (max(plain["peak"], compiled["peak"]) / torch["peak"], 1),
        }
        cells |= {
            label: f"{number(ratio)}×" for label, ratio in speeds.items()
        }  # a drawn network has no targets
        for (label, ratio), target in zip(speeds.items(), TARGETS.get(network.name, ())):
            cells[label] = report.score(f"{label}, {network.name}", ratio, target)
        for label, (ratio, target) in costs.items():
            cells[label] = report.score(f"{label}, {network.name}", ratio, target, at_most=True)
        for label, cell in cells.items():
            rows.setdefault(label, {})[network.name] = cell
    note = (
        "One step with Adam and the cross-entropy, in float32. The engines start from the same weights and batches, "
        "and their first losses must agree. Each peer has its quickest setting."
    )
    report.table("Convolutional, attention and recurrent networks", note, rows)
    report.say("\n".join(f"- {network}" for network in networks))
