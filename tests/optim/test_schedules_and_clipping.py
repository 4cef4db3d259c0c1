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


@pytest.mark.parametrize("eta_min", [0, 0.5])
@pytest.mark.parametrize(("ran", "second"), [(5, 5), (5, 3), (5, 10), (7, 5)])
def test_a_cosine_after_one_that_has_run_out_starts_at_the_first_rate(eta_min, ran, second):
    used, fresh = (optim.SGD([nn.Parameter(0.0)], 8) for _ in range(2))
    rates(optim.CosineAnnealingLR(used, 5, eta_min), ran)
    found, expected = (rates(optim.CosineAnnealingLR(o, second, eta_min), second) for o in (used, fresh))
    assert found == expected and found[0] == 8


def test_a_rate_that_was_assigned_is_where_the_next_schedule_starts():
    optimizer = optim.SGD([nn.Parameter(0.0)], 8)
    rates(optim.CosineAnnealingLR(optimizer, 2), 2)
    optimizer.lr = 3
    assert rates(optim.CosineAnnealingLR(optimizer, 2), 2) == pytest.approx([3, 1.5])


def test_two_schedules_at_once_are_refused():
    optimizer = optim.SGD([nn.Parameter(0.0)], 8)
    first, second = optim.StepLR(optimizer, 1), optim.StepLR(optimizer, 1, 0.5)
    with pytest.raises(RuntimeError, match="one at a time"):
        first.step()
    assert rates(second, 2) == [8, 4]


def cosine(epochs):
    return lambda optimizer: optim.CosineAnnealingLR(optimizer, epochs)


@pytest.mark.parametrize(
    ("earlier", "ran", "later", "expected"),
    [
        (cosine(4), 2, cosine(4), [4, 4 - 8**0.5]),
        (cosine(4), 2, cosine(6), [4, 2 + 3**0.5]),
        (cosine(4), 4, cosine(6), [8, 4 + 12**0.5]),
        (cosine(4), 4, cosine(4), [8, 4 + 8**0.5]),
        (cosine(4), 6, cosine(4), [4, 4 + 8**0.5]),
        (cosine(4), 2, lambda optimizer: optim.StepLR(optimizer, 1, 0.5), [4, 2]),
        (None, 0, cosine(2), [8, 4]),
    ],
)
@pytest.mark.parametrize("made_first", [False, True])
def test_a_schedule_is_the_same_made_before_loading_or_after(earlier, ran, later, expected, made_first):
    saved, optimizer = optim.SGD([nn.Parameter(0.0)], 8), optim.SGD([nn.Parameter(0.0)], 1)
    if earlier:
        rates(earlier(saved), ran)
    schedule = later(optimizer) if made_first else None
    optimizer.load_state_dict(saved.state_dict())
    assert rates(schedule or later(optimizer), 2) == pytest.approx(expected)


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
