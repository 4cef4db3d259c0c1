"""Drawn compositions of grad, vmap, scan and jit, against JAX."""

import types

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as te

OURS = types.SimpleNamespace(np=np, grad=te.grad, vmap=te.vmap, scan=te.scan, jit=te.jit)
THEIRS = types.SimpleNamespace(np=jax.numpy, grad=jax.grad, vmap=jax.vmap, scan=jax.lax.scan, jit=jax.jit)
ROWS = np.array([[0.3, -0.8, 0.5], [1.0, 0.2, -0.4], [-0.6, 0.7, 0.9], [0.1, 0.4, -0.2]])

# A function takes a vector x and a matrix w to a vector. Each transform makes one such function from another.
BASES = [
    lambda lib: lambda x, w: lib.np.tanh(w @ x),
    lambda lib: lambda x, w: lib.np.stack([x[1] * w[0, 0], lib.np.sin(x[0]), x[2] * x[0] / (2 + x[1] ** 2)]),
    lambda lib: lambda x, w: lib.np.where(x > 0.123, lib.np.cos(x * w[1]), lib.np.roll(x, 1) * w.mean()),
]


def grad_by_x(lib, f):
    return lib.grad(lambda x, w: lib.np.sin(f(x, w)).sum())


def grad_by_w(lib, f):
    return lambda x, w: lib.grad(lambda w: (f(x, w) ** 2).sum())(w).mean(axis=0)


def vmap_over_x(lib, f):
    return lambda x, w: lib.vmap(f, (0, None))(x * ROWS[:2], w).mean(axis=0)


def vmap_over_w(lib, f):
    return lambda x, w: lib.vmap(lambda row: f(x, w * row), 1, 1)(w[:, :2]).mean(axis=1)


def scan_of_the_carry(lib, f):
    return lambda x, w: lib.scan(lambda c, _: (f(c, w) / 2 + c / 2, None), x, length=3)[0]


def scan_of_rows(lib, f):
    def scanned(x, w):
        def step(carry, row):
            y = f(carry["h"] + row, w)
            return {"h": y / 2, "t": carry["t"] + 0.5}, y * carry["t"]

        last, ys = lib.scan(step, {"h": np.zeros(3), "t": 0.0}, x * ROWS[:2], reverse=True)
        return last["h"] + ys[0]

    return scanned


def jitted(lib, f):
    return lib.jit(f)


TRANSFORMS = [grad_by_x, grad_by_w, vmap_over_x, vmap_over_w, scan_of_the_carry, scan_of_rows, jitted]


@pytest.mark.parametrize("seed", range(40))
def test_a_drawn_composition_gives_what_jax_does(seed):
    rng = np.random.default_rng(seed)
    base, transforms = rng.choice(BASES), list(rng.choice(TRANSFORMS, rng.integers(1, 4)))
    transforms.insert(rng.integers(len(transforms) + 1), rng.choice([scan_of_the_carry, scan_of_rows]))
    x, w = rng.normal(size=3), rng.normal(size=(3, 3)) / 2

    def composed(lib):
        f = base(lib)
        for transform in transforms:
            f = transform(lib, f)
        return f

    with jax.enable_x64():
        expected = jax.jit(composed(THEIRS))(x, w)
    compiled = te.jit(composed(OURS))
    for f in (composed(OURS), compiled):
        assert_allclose(f(x, w), expected, rtol=1e-9, atol=1e-12, err_msg=str(transforms))
    assert "uncompiled" not in compiled.explain()
