"""`te.grad` of ordinary NumPy code, against autograd and PyTorch."""

from contextlib import ExitStack

import numpy as np

from .engines import THREADS
from .processes import interleave, seconds, typical, worker
from .report import duration, number

# A problem takes the engine's NumPy, a function that makes a constant for it, a generator and a size.
# It returns a function, and the point at which to differentiate it.


def rosenbrock(xp, constant, rng, n):
    return lambda x: xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2), rng.standard_normal(n)


def recurrent(xp, constant, rng, n, steps=200):
    inputs = [constant(rng.standard_normal((max(1, n // 16), n))) for _ in range(steps)]

    def f(W):
        h = inputs[0]
        for x in inputs:
            h = xp.tanh(h @ W + x)
        return xp.sum(h**2)

    return f, rng.standard_normal((n, n)) / n**0.5


def gaussian_process(xp, constant, rng, n):
    t = rng.uniform(0, 10, n)
    distances, identity, y = map(constant, ((t[:, None] - t) ** 2, np.eye(n), np.sin(t)))

    def f(p):
        K = xp.exp(p[0] - distances * xp.exp(p[1])) + xp.exp(p[2]) * identity
        return 0.5 * (y @ xp.linalg.solve(K, y) + xp.linalg.slogdet(K)[1])

    return f, np.array([0.1, -0.5, -2.0])


def element_reads(xp, constant, rng, n):
    return lambda x: sum(x[i] * x[i + 1] for i in range(n - 1)), rng.standard_normal(n)


SIZES = {
    rosenbrock: (100, 10**6),
    recurrent: (16, 256),
    gaussian_process: (20, 500),
    element_reads: (100, 5000),
}
TARGETS = (2, 1)  # times faster than autograd, at the small size and the large


def ours():
    import tinygrad_edu as te

    return np, np.asarray, te.grad


def hips_autograd():
    import autograd
    import autograd.numpy

    return autograd.numpy, np.asarray, autograd.grad


def pytorch():
    import torch

    def grad(f):
        def gradient(x):
            x = torch.from_numpy(x).requires_grad_()
            return torch.autograd.grad(f(x), x)[0].numpy()

        return gradient

    return torch, torch.from_numpy, grad


class Gradients:
    """One engine's side of the comparison."""

    def __init__(self, engine, threads=None):
        self.xp, self.constant, self.grad = engine()
        if threads:
            self.xp.set_num_threads(threads)

    def pose(self, problem, *size) -> list[float]:
        """Set the problem. Returns a few random projections of its gradient, to compare."""
        rng = np.random.default_rng(0)
        f, self.x = problem(self.xp, self.constant, rng, *size)
        self.gradient = self.grad(f)
        return (rng.standard_normal((3, self.x.size)) @ self.gradient(self.x).ravel()).tolist()

    def turn(self) -> dict:
        return {"time": typical(seconds, self.gradient, self.x)}


def run(report, args) -> None:
    """Four functions, each at two sizes."""
    rows = {}
    with ExitStack() as stack:
        calls = {
            ("te.grad", 0): worker(stack, Gradients, ours),
            ("autograd", 0): worker(stack, Gradients, hips_autograd),
            **{("PyTorch", n): worker(stack, Gradients, pytorch, n) for n in THREADS},
        }
        for problem, sizes in SIZES.items():
            for n, target in zip(sizes, TARGETS):
                name = f"{problem.__name__.replace('_', ' ')}, n = {n:,}"
                report.agree(
                    f"the gradients of {name}", {k: c("pose", problem, n) for k, c in calls.items()}, 1e-8
                )
                timed = interleave(calls, args.rounds)
                best = {e: min(t["time"] for key, t in timed.items() if key[0] == e) for e, _ in timed}
                rows[name] = {engine: duration(time) for engine, time in best.items()} | {
                    "over autograd": report.score(
                        f"te.grad over autograd, {name}", best["autograd"] / best["te.grad"], target
                    ),
                    "over PyTorch": f"{number(best['PyTorch'] / best['te.grad'])}×",
                }
    note = (
        "One gradient in float64, from the same source in each engine; the gradients must agree. The recurrent loop "
        "takes 200 steps with an n × n matrix. PyTorch has its best number of threads."
    )
    report.table("Gradients of general code", note, rows)
