"""Compiled derivatives of general code: `vmap`, nested `grad` and `hessian`, against `jax.jit` on the same source."""

import itertools
import time
from contextlib import ExitStack

import numpy as np

from .processes import interleave, seconds, typical, worker
from .report import duration

# A problem takes the library, its NumPy and a generator. It returns a function, and the arguments to call it with.


def weights(rng, sizes):
    return [
        (rng.standard_normal((a, b)) / a**0.5, rng.standard_normal(b) / 10)
        for a, b in itertools.pairwise(sizes)
    ]


def network(xp, layers, x):
    for w, b in layers[:-1]:
        x = xp.tanh(x @ w + b)
    return x @ layers[-1][0] + layers[-1][1]


def pinn(lib, xp, rng, width=32, points=256):
    def u(layers, t):
        return network(xp, layers, t[None])[0]

    def loss(layers, ts):
        curvatures = lib.vmap(lib.grad(lib.grad(u, 1), 1), (None, 0))(layers, ts)
        return xp.mean((curvatures + ts) ** 2)

    return lib.grad(loss), (weights(rng, (1, width, width, 1)), np.linspace(0, 1, points))


def per_example(lib, xp, rng, sizes=(16, 32, 4), examples=128):
    def loss(layers, x, y):
        return xp.sum((network(xp, layers, x) - y) ** 2)

    data = [rng.standard_normal((examples, n)) for n in (sizes[0], sizes[-1])]
    return lib.vmap(lib.grad(loss), (None, 0, 0)), (weights(rng, sizes), *data)


def hessian(lib, xp, rng, n=200):
    def rosenbrock(x):
        return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return lib.hessian(rosenbrock), (rng.standard_normal(n),)


def likelihood(lib, xp, rng, n=500, k=12):
    """The Hessian of a logistic regression's log-likelihood."""

    def log_likelihood(w, x, y):
        z = x @ w
        return xp.sum(y * z - xp.logaddexp(0, z))

    return lib.hessian(log_likelihood), (
        rng.standard_normal(k),
        rng.standard_normal((n, k)),
        rng.random(n).round(),
    )


PROBLEMS = (pinn, per_example, hessian, likelihood)


class Compiled:
    """One engine's side of one problem."""

    def __init__(self, engine, problem):
        if engine == "JAX":
            import jax as lib
            import jax.numpy as xp

            lib.config.update("jax_enable_x64", True)
            place, self.wait, self.leaves = lib.device_put, lib.block_until_ready, lib.tree.leaves
        else:
            import tinygrad_edu as lib
            from tinygrad_edu.engine.containers import leaves

            xp, place, self.wait, self.leaves = np, lambda x: x, lambda x: x, leaves
        lib.jit(lambda x: x + 1)(np.ones(1))  # starting the compiler is not counted
        f, args = problem(lib, xp, np.random.default_rng(0))
        self.function, self.args, start = lib.jit(f), place(args), time.perf_counter()
        self.result = self.call()
        self.compiling = time.perf_counter() - start

    def call(self):
        return self.wait(self.function(*self.args))

    def summary(self) -> list[float]:
        return [float(np.sin(np.asarray(x)).sum()) for x in self.leaves(self.result)]

    def turn(self) -> dict:
        return {"time": typical(seconds, self.call), "compiling": self.compiling}


def run(report, args, problems=PROBLEMS, title="Compiled derivatives") -> None:
    """Each problem in each engine."""
    rows = {}
    for problem in problems:
        name = problem.__name__
        with ExitStack() as stack:
            calls = {engine: worker(stack, Compiled, engine, problem) for engine in ("te.jit", "JAX")}
            report.agree(f"the results of {name}", {e: call("summary") for e, call in calls.items()}, 1e-7)
            ours, theirs = interleave(calls, args.rounds).values()
        compiling = ours["compiling"] / theirs["compiling"]
        rows[name] = {
            "te.jit": duration(ours["time"]),
            "JAX jit": duration(theirs["time"]),
            "speed": report.score(f"te.jit over JAX, {name}", theirs["time"] / ours["time"], 2),
            "compiling": duration(ours["compiling"]),
            "over JAX's": report.score(f"compiling over JAX's, {name}", compiling, 0.5, at_most=True),
        }
    report.table(title, "Float64, from the same source in each engine. The results must agree.", rows)
