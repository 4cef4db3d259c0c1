from dataclasses import dataclass

import numpy as np
import pytest

import tinygrad_edu as te


def test_scan_is_a_loop_over_containers():
    xs = {"a": np.arange(4.0), "b": np.ones((4, 2))}

    def step(carry, x):
        total, count = carry
        return (total + x["a"] * x["b"], count + 1), [total, None]

    (total, count), (totals, nothing) = te.scan(step, (np.zeros(2), 0), xs)
    assert total.tolist() == [6, 6] and count == 4 and nothing is None
    assert totals[:, 0].tolist() == [0, 0, 1, 3]


def test_in_reverse_each_y_stays_beside_its_x():
    total, ys = te.scan(lambda c, x: (c + x, c), 0, np.array([1, 2, 3]), reverse=True)
    assert total == 6 and ys.tolist() == [5, 3, 0]


def test_no_steps_give_the_init_and_empty_ys():
    carry, ys = te.scan(lambda c, x: (c + x, np.outer(c, x)), np.ones(2), np.zeros((0, 2)))
    assert carry.tolist() == [1, 1] and ys.shape == (0, 2, 2)


@pytest.mark.parametrize("kind", [np.array, te.tensor, lambda x: te.tensor(x, requires_grad=True)])
def test_writing_into_the_carry_changes_neither_the_init_nor_earlier_ys(kind):
    def step(u, _):
        u[0] += 1
        return u, u

    init = kind([0.0, 5.0])
    _, ys = te.scan(step, init, length=3)
    assert ys.tolist() == [[1, 5], [2, 5], [3, 5]] and init.tolist() == [0, 5]


def test_derivatives_reach_the_init_the_xs_and_tensors_from_outside():
    def f(w, start, xs):
        return te.scan(lambda c, x: (c * w + x, None), start, xs)[0]  # start w² + xs[0] w + xs[1]

    dw, dstart, dxs = te.grad(f, (0, 1, 2))(3.0, 2.0, np.array([5.0, 7.0]))
    assert (dw, dstart, dxs.tolist()) == (17, 9, [3, 1])
    assert te.grad(te.grad(f))(3.0, 2.0, np.array([5.0, 7.0])) == 4


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (lambda c, x: (np.append(c, 1), None), {"length": 2}, r"float32 of shape \(2,\).*shape \(3,\)"),
        (lambda c, x: (c.astype(float), None), {"length": 2}, "in as float32.*out as float64"),
        (lambda c, x: ((c, c), None), {"length": 2}, "must keep its shapes"),
        (lambda c, x: c, {"length": 2}, "must return a pair"),
        (lambda c, x: (c, x), {}, "needs xs"),
        (lambda c, x: (c, x), {"xs": np.ones(3), "length": 2}, r"shapes \[\(3,\)\] and length is 2"),
        (lambda c, x: (c, x), {"length": -1}, "0 or more"),
        (lambda c, x: (c, x), {"xs": [1.0, 2.0]}, r"np.array\(xs\)"),
    ],
)
def test_mistakes_are_named(step, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        te.scan(step, np.ones(2, np.float32), **options)


@dataclass
class Average:
    value: float
    count: int = 0


def averaged(state, x):
    return Average(state.value + (x - state.value) / (state.count + 1), state.count + 1), None


@pytest.mark.parametrize("wrap", [lambda f: f, te.jit])
def test_no_part_of_the_carry_is_silently_frozen(wrap):
    xs = np.arange(1.0, 5)
    assert wrap(lambda xs: te.scan(averaged, Average(0.0, np.int32(0)), xs)[0].value)(xs) == 2.5
    with pytest.raises(TypeError, match="count was 0"):
        wrap(lambda xs: te.scan(averaged, Average(0.0), xs)[0].value)(xs)
    with pytest.raises(ValueError, match="in place of a None"):
        wrap(lambda xs: te.scan(lambda last, x: (x, x), None, xs))(xs)


@pytest.mark.parametrize(
    ("y", "message"), [(lambda i: Average(1.0, i), "count was 0"), (np.ones, r"one shape.*\(1,\)")]
)
def test_the_ys_must_be_alike(y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        te.scan(lambda i, _: (i + 1, y(i)), 0, length=2)


@pytest.mark.parametrize("wrap", [lambda f: f, te.jit])
def test_a_carry_that_starts_as_a_python_number_acts_as_in_later_steps(wrap):
    def sum_until_large(xs):
        return te.scan(lambda c, x: ((c[0] | (x > 2), c[1] + x * ~c[0]), c[1]), (False, 0.0), xs)

    (done, total), before = wrap(sum_until_large)(np.arange(1, 5, dtype=np.float32))
    assert done and total == 6 and before.tolist() == [0, 1, 3, 6] and before.dtype == np.float32


@pytest.mark.parametrize(("first", "dtype"), [(100, np.int8), (1000, np.int64)])
def test_a_whole_number_among_the_ys_never_wraps_round(first, dtype):
    ys = te.scan(lambda last, x: (x, last), first, np.array([1, 2], np.int8))[1]
    assert ys.tolist() == [first, 1] and ys.dtype == dtype
