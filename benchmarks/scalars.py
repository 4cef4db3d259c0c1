"""A network of scalar `Value`s: micrograd's own layers, on its engine and on ours."""

import random
from contextlib import ExitStack

from .processes import interleave, seconds, worker
from .report import duration
from .workloads import STANDARD


class Network:
    """The `moons` network, trained on 100 points with the hinge loss, as micrograd's users write it."""

    def __init__(self, engine: str):
        from micrograd import nn

        if engine == "te.Value":
            import tinygrad_edu as te

            nn.Value = te.Value  # the one import that a user would change
        random.seed(0)  # micrograd draws its weights from the global generator
        self.model, self.Value = nn.MLP(2, [16, 16, 1]), nn.Value
        x, y = STANDARD[1].data()
        self.examples = list(zip(x[:100].tolist(), (2 * y[:100, 0] - 1).tolist()))
        self.losses = []

    def step(self) -> None:
        hinges = [(1 - y * self.model([self.Value(v) for v in x])).relu() for x, y in self.examples]
        loss = sum(hinges) / len(hinges)
        self.model.zero_grad()
        loss.backward()
        for p in self.model.parameters():
            p.data -= 0.05 * p.grad
        self.losses.append(float(loss.data))

    def turn(self) -> dict:
        return {"time": seconds(self.step)}

    def history(self) -> list[float]:
        return self.losses


def run(report, args) -> None:
    """One training step of each."""
    with ExitStack() as stack:
        calls = {engine: worker(stack, Network, engine) for engine in ("te.Value", "micrograd")}
        r = interleave(calls, args.rounds)
        report.agree("the scalar networks' losses", {e: call("history") for e, call in calls.items()}, 1e-9)
    speed = report.score("Values: speed over micrograd", r["micrograd"]["time"] / r["te.Value"]["time"], 3)
    row = {engine: duration(figures["time"]) for engine, figures in r.items()} | {"speed": speed}
    note = "`micrograd.nn.MLP` with only `Value` swapped. The losses must agree."
    report.table("Scalar graphs", note, {"a step of 2-16-16-1 on 100 points": row})
