import numpy as np
import pytest

from tinygrad_edu import nn, optim


def rates(schedule, epochs):
    seen = []
    for _ in range(epochs):
        seen.append(schedule.optimizer.lr)
        schedule.step()
    return seen


def test_one_schedule_after_another_starts_from_the_present_rate():
    optimizer = optim.SGD([nn.Parameter(0.0)], 8)
    assert rates(optim.StepLR(optimizer, 2, 0.5), 5) == [8, 8, 4, 4, 2]
    assert rates(optim.CosineAnnealingLR(optimizer, 3, eta_min=1), 4) == pytest.approx([2, 1.75, 1.25, 1])
    with pytest.raises(ValueError, match="at least 1"):
        optim.StepLR(optimizer, 0)


@pytest.mark.parametrize(("scale", "expected"), [(1, 1), (1e30, 2), (0, 0)])
def test_clipping_by_norm_scales_all_gradients_together(scale, expected):
    a, b, unused = (nn.Parameter([0], dtype=np.float32) for _ in range(3))
    a.grad, b.grad = 3 * scale, -4 * scale
    assert optim.clip_grad_norm_([a, b, unused], 10) == pytest.approx(5 * scale)
    assert [*a.grad, *b.grad] == pytest.approx([3 * expected, -4 * expected])
    assert a.grad.dtype == np.float32 and unused.grad is None


def test_clipping_by_value():
    p = nn.Parameter(np.zeros(3))
    p.grad = [-5, 0.5, 5]
    optim.clip_grad_value_(p, 1)
    assert p.grad.tolist() == [-1, 0.5, 1]
    with pytest.raises(ValueError, match="above 0"):
        optim.clip_grad_value_(p, -1)
