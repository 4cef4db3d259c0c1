"""Gradients through compiled loops, beside `jax.jit` on the same source: python -m benchmarks.loops [names]"""

import argparse
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

# A workload is given NumPy or JAX's NumPy, and a scan. It returns a loss, and the argument to differentiate by.
Workload = tuple[Callable[[Any], Any], Any]


def _rk4(slope: Any, u: Any, dt: float) -> Any:
    k1 = slope(u)
    k2 = slope(u + dt / 2 * k1)
    k3 = slope(u + dt / 2 * k2)
    k4 = slope(u + dt * k3)
    return u + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def ode(xp: Any, scan: Any) -> Workload:
    """1,000 RK4 steps of predators and prey, fitted to data."""
    data = np.random.default_rng(0).uniform(1, 2, (1000, 2))

    def loss(p: Any) -> Any:
        def slope(u: Any) -> Any:
            return xp.stack([p[0] * u[0] - p[1] * u[0] * u[1], p[2] * u[0] * u[1] - p[3] * u[1]])

        def step(u: Any, _: None) -> Any:
            u = _rk4(slope, u, 0.01)
            return u, u

        return ((scan(step, np.array([1.0, 1.0]), length=1000)[1] - data) ** 2).mean()

    return loss, np.array([1.5, 1.0, 1.0, 3.0])


def pendulum(xp: Any, scan: Any) -> Workload:
    """1,000 RK4 steps of a damped pendulum, by the torque at each step."""

    def step(u: Any, torque: Any) -> Any:
        u = _rk4(lambda u: xp.stack([u[1], torque - 0.1 * u[1] - xp.sin(u[0])]), u, 0.01)
        return u, xp.cos(u[0])

    return lambda torques: scan(step, np.array([1.0, 0.0]), torques)[1].sum(), np.linspace(-1, 1, 1000)


def kalman(xp: Any, scan: Any) -> Workload:
    """The log-likelihood of 500 readings of 2 numbers, from a Kalman filter on 4 states."""
    readings, seen = np.random.default_rng(0).normal(size=(500, 2)), np.eye(2, 4)

    def loss(moves: Any) -> Any:
        def step(state: Any, reading: Any) -> Any:
            mean, spread = moves @ state[0], moves @ state[1] @ moves.T + 0.1 * np.eye(4)
            error, s = reading - seen @ mean, seen @ spread @ seen.T + np.eye(2)
            gain = xp.linalg.solve(s, seen @ spread).T
            surprise = error @ xp.linalg.solve(s, error) + xp.linalg.slogdet(s)[1]
            return (mean + gain @ error, spread - gain @ seen @ spread), surprise

        return scan(step, (np.zeros(4), np.eye(4)), readings)[1].sum()

    return loss, 0.9 * np.eye(4) + 0.1 * np.eye(4, k=2)


def heat(xp: Any, scan: Any) -> Workload:
    """500 steps of diffusion on 200 points, by the conductivity at each."""

    def loss(k: Any) -> Any:
        def step(u: Any, _: None) -> Any:
            inner = u[1:-1] + k * (u[2:] - 2 * u[1:-1] + u[:-2])
            return xp.concatenate([u[:1], inner, u[-1:]]), None

        return (scan(step, np.sin(np.linspace(0, 9, 200)), length=500)[0] ** 2).sum()

    return loss, np.full(198, 0.2)


def rnn(xp: Any, scan: Any) -> Workload:
    """100 steps of 32 tanh units, on a batch of 16."""
    rng = np.random.default_rng(0)
    xs = rng.normal(size=(100, 16, 32))

    def loss(w: Any) -> Any:
        return (scan(lambda h, x: (xp.tanh(h @ w + x), h), np.zeros((16, 32)), xs)[1] ** 2).mean()

    return loss, rng.normal(size=(32, 32)) / 6


WORKLOADS = {f.__name__: f for f in (ode, pendulum, kalman, heat, rnn)}


def measure(name: str, engine: str) -> tuple[float, float, float]:
    """Seconds to compile, seconds for a call, and the gradient's norm. Each engine has compiled once before."""
    if engine == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        library, (loss, x) = jax, WORKLOADS[name](jax.numpy, jax.lax.scan)
        x = jax.numpy.asarray(x)
    else:
        import tinygrad_edu

        library, (loss, x) = tinygrad_edu, WORKLOADS[name](np, tinygrad_edu.scan)
    library.jit(lambda x: x + 1)(x)
    gradient, start = library.jit(library.grad(loss)), time.perf_counter()
    norm = float(np.linalg.norm(gradient(x)))
    compiling = time.perf_counter() - start
    return compiling, min(timeit.repeat(lambda: np.asarray(gradient(x)), number=5, repeat=30)) / 5, norm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--engine", choices=["ours", "jax"], help="time one engine, in this process")
    options = parser.parse_args()
    if options.engine:
        print(*measure(options.names[0], options.engine))
        return
    print("| Workload | Ours, µs | JAX, µs | Times faster | Ours, compiling, s | JAX, compiling, s |")
    print("| --- " * 6 + "|")
    for name in options.names:
        command = [sys.executable, "-m", "benchmarks.loops", name, "--engine"]
        ours, jax = ([*map(float, subprocess.check_output([*command, x]).split())] for x in ("ours", "jax"))
        np.testing.assert_allclose(ours[2], jax[2], rtol=1e-8, err_msg=f"the gradients of {name} differ")
        times = f"{ours[1] * 1e6:,.0f} | {jax[1] * 1e6:,.0f} | {jax[1] / ours[1]:.1f}"
        print(f"| {name} | {times} | {ours[0]:.2f} | {jax[0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
