"""The convolutional, recurrent and attention layers on the GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as te
from tests.gpu.models import assert_same_state, cuda
from tests.nn.networks import NETWORKS
from tinygrad_edu import nn, optim


def training_step(model):
    optimizer = optim.SGD(model.parameters(), 0.1)

    def step(y, *inputs):
        optimizer.zero_grad()
        nn.cross_entropy(model(*inputs), y).backward()
        optimizer.step()

    return step


@pytest.mark.filterwarnings("error:te.jit will run")
@pytest.mark.parametrize("wrap", [lambda f: f, te.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("name", NETWORKS)
def test_steps_match_the_cpu_and_never_wait(gpu, name, wrap):
    build, (inputs, y) = NETWORKS[name]
    here, there = (build(noisy=name == "vision") for _ in range(2))  # a GPU draws other dropout masks
    reference, step = training_step(here), wrap(training_step(there.to("cuda")))
    batch = [cuda(x) for x in (y, *inputs)]
    step(*batch)
    with gpu.traffic() as seen:
        step(*batch)
    assert (seen.trips, seen.uploaded) == (0, 0)
    reference(y, *inputs), reference(y, *inputs)
    assert_same_state(there, here)
    assert_allclose(there.predict(inputs), here.predict(inputs), rtol=1e-9)


def test_a_mask_may_stay_on_the_host(gpu):
    x, mask = np.random.default_rng(0).standard_normal((3, 4)), np.tri(3, dtype=bool)
    found = nn.scaled_dot_product_attention(*[cuda(x)] * 3, mask)
    assert_allclose(found.numpy(), nn.scaled_dot_product_attention(x, x, x, mask).data)
