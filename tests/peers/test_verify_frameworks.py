"""check_vjp on PyTorch's and JAX's custom derivatives, right and wrong."""

import jax
import pytest
import torch

from tinygrad_edu import verify


def torch_pair(factor):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, g):
            return factor * g * ctx.saved_tensors[0] ** 2

    def backward(g, x):
        x = torch.tensor(x, requires_grad=True)
        return torch.autograd.grad(Cube.apply(x), x, torch.tensor(g))

    return lambda x: Cube.apply(torch.tensor(x)), backward


def jax_pair(factor):
    cube = jax.custom_vjp(lambda x: jax.numpy.asarray(x) ** 3)
    cube.defvjp(lambda x: (cube(x), x), lambda x, g: (factor * g * x**2,))
    return cube, lambda g, x: jax.vjp(cube, x)[1](jax.numpy.asarray(g))


@pytest.mark.parametrize("pair", [torch_pair, jax_pair])
def test_a_custom_derivative_is_judged(pair):
    with jax.enable_x64():
        assert verify.check_vjp(*pair(3), "(3)", max_examples=30, rng=0).compared > 50
        with pytest.raises(verify.GradientError, match=r"1\.0001 times"):
            verify.check_vjp(*pair(3.0003), "(3)", rng=0)


def test_jax_in_float32_raises_no_alarm():
    inputs = verify.strategies.arrays((3,))
    with jax.enable_x64(False):
        assert "less than float64" in str(
            verify.check_vjp(*jax_pair(3), inputs=inputs, max_examples=30, rng=0)
        )
        with pytest.raises(verify.GradientError):
            verify.check_vjp(*jax_pair(3.03), inputs=inputs, rng=0)
