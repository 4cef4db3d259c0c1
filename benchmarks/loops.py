"""Gradients through loops written with `scan`, against `jax.jit` on the same source."""

import numpy as np

from . import transforms


def _scan(lib):
    return lib.scan if hasattr(lib, "scan") else lib.lax.scan


def _rk4(slope, u, dt):
    k1 = slope(u)
    k2 = slope(u + dt / 2 * k1)
    k3 = slope(u + dt / 2 * k2)
    k4 = slope(u + dt * k3)
    return u + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def ode(lib, xp, rng):
    """1,000 RK4 steps of predators and prey, fitted to data."""
    data = rng.uniform(1, 2, (1000, 2))

    def loss(p):
        def slope(u):
            return xp.stack([p[0] * u[0] - p[1] * u[0] * u[1], p[2] * u[0] * u[1] - p[3] * u[1]])

        def step(u, _):
            u = _rk4(slope, u, 0.01)
            return u, u

        return ((_scan(lib)(step, np.array([1.0, 1.0]), length=1000)[1] - data) ** 2).mean()

    return lib.grad(loss), (np.array([1.5, 1.0, 1.0, 3.0]),)


def pendulum(lib, xp, rng):
    """1,000 RK4 steps of a damped pendulum, by the torque at each step."""

    def step(u, torque):
        u = _rk4(lambda u: xp.stack([u[1], torque - 0.1 * u[1] - xp.sin(u[0])]), u, 0.01)
        return u, xp.cos(u[0])

    def loss(torques):
        return _scan(lib)(step, np.array([1.0, 0.0]), torques)[1].sum()

    return lib.grad(loss), (np.linspace(-1, 1, 1000),)


def kalman(lib, xp, rng):
    """The log-likelihood of 500 readings of 2 numbers, from a Kalman filter on 4 states."""
    readings, seen = rng.normal(size=(500, 2)), np.eye(2, 4)

    def loss(moves):
        def step(state, reading):
            mean, spread = moves @ state[0], moves @ state[1] @ moves.T + 0.1 * np.eye(4)
            error, s = reading - seen @ mean, seen @ spread @ seen.T + np.eye(2)
            gain = xp.linalg.solve(s, seen @ spread).T
            surprise = error @ xp.linalg.solve(s, error) + xp.linalg.slogdet(s)[1]
            return (mean + gain @ error, spread - gain @ seen @ spread), surprise

        return _scan(lib)(step, (np.zeros(4), np.eye(4)), readings)[1].sum()

    return lib.grad(loss), (0.9 * np.eye(4) + 0.1 * np.eye(4, k=2),)


def heat(lib, xp, rng):
    """500 steps of diffusion on 200 points, by the conductivity at each."""

    def loss(k):
        def step(u, _):
            inner = u[1:-1] + k * (u[2:] - 2 * u[1:-1] + u[:-2])
            return xp.concatenate([u[:1], inner, u[-1:]]), None

        return (_scan(lib)(step, np.sin(np.linspace(0, 9, 200)), length=500)[0] ** 2).sum()

    return lib.grad(loss), (np.full(198, 0.2),)


def rnn(lib, xp, rng):
    """100 steps of 32 tanh units, on a batch of 16."""
    xs = rng.normal(size=(100, 16, 32))

    def loss(w):
        return (_scan(lib)(lambda h, x: (xp.tanh(h @ w + x), h), np.zeros((16, 32)), xs)[1] ** 2).mean()

    return lib.grad(loss), (rng.normal(size=(32, 32)) / 6,)


PROBLEMS = (ode, pendulum, kalman, heat, rnn)


def run(report, args) -> None:
    """Each problem in each engine."""
    transforms.run(report, args, PROBLEMS, "Compiled loops")
