"""`t[key] = v`, `t += u` and their like, one rule at a time."""

import gc
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tests.compiler.harness import compiles, play
from tinygrad_edu import nn, viz


def leaf(data):
    return te.tensor(data, requires_grad=True)


@pytest.mark.parametrize("shape", [(), (2,)])
def test_a_descent_step_that_would_be_lost_raises(shape):
    ws = [leaf(np.ones(shape))]
    (ws[0] ** 2).sum().backward()
    with pytest.raises(RuntimeError, match=r"w\.data -="):
        for w in ws:
            w -= 0.25 * w.grad
    with te.no_grad():
        for w in ws:
            w -= 0.25 * w.grad
    assert np.all(ws[0].data == 0.5) and ws[0].op is None and ws[0].requires_grad


@pytest.mark.parametrize(
    "statement", ["w[0] = 1", "w[0] += 1", "w.T[0][0] = 1", "np.add.at(w, 0, 1)", "w.fill(0)"]
)
def test_a_leaf_is_not_written_while_recording_even_through_a_view(statement):
    w = leaf([[1.0, 2.0]])
    with pytest.raises(RuntimeError, match=r"\.data"):
        exec(statement, {"w": w, "np": np})
    assert w.tolist() == [[1, 2]]


def test_every_name_sees_an_update():
    def f(x):
        vs = [x * 1, x * 2]
        for v in vs:
            v *= x
        return sum(vs).sum()

    value, gradient = te.value_and_grad(f)(np.array([2.0]))
    assert (value, gradient.tolist()) == (12, [12])


def test_recording_makes_no_difference():
    layer = nn.Linear(2, 2, rng=0)

    def f():
        h = skip = layer(np.eye(2))
        h += h.tanh()
        t = start = te.tensor(0.0)
        t += (h * skip)[0]
        return t.tolist(), start.item()

    z = layer(np.eye(2)).data
    assert f() == te.no_grad(f)()
    assert_allclose(f()[0], (z + np.tanh(z))[0] ** 2, 1e-6)


def test_a_scalar_leaf_is_rebound():
    bias, w = te.Value(1.0), te.Value(2.0)
    for _ in range(2):
        total = bias
        total += w * 3
        total.backward()
    assert (total.item(), bias.item(), bias.grad, w.grad) == (7, 1, 2, 6)


def test_a_buffer_stays_a_buffer_and_takes_no_graph():
    model = nn.Module()
    model.seen = nn.Buffer(0.0)
    model.seen += 32
    with pytest.raises(RuntimeError, match="detach"):
        model.seen += te.Value(1.0)
    assert model.state_dict() == {"seen": 32}


def test_the_argument_of_grad_may_be_written_and_the_callers_array_is_left_alone():
    def f(x):
        x[0] = 5
        x *= x
        return x.sum()

    x = np.array([1.0, 2.0])
    assert te.grad(f)(x).tolist() == [0, 4] and x.tolist() == [1, 2]


def test_a_recorded_graph_keeps_the_old_value():
    x = leaf([1.0, 2.0])
    h = x * 1
    before = (h * h).sum()
    h[0] = 10
    (before + h.sum()).backward()
    assert (x.grad.tolist(), h.grad.tolist(), before.inputs[0].inputs[0].tolist()) == ([2, 5], [1, 1], [1, 2])


def test_what_is_overwritten_stays_out():
    def f(x):
        roots = np.sqrt(x)
        roots[0] = 0
        roots[[2]] = 0
        roots[x == -3] = 0
        return roots.sum()

    for n in (4, 400):
        x = np.concatenate([[-1.0, -3, -2], np.full(n, 4.0)])
        with np.errstate(invalid="ignore"):
            assert te.grad(f)(x).tolist() == [0, 0, 0] + [0.25] * n


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("t += np.ones((3, 2))", ValueError, r"\(2,\) to \(3, 2\).*t = t \+ u"),
        ("whole += 0.5", TypeError, "int64 to float64"),
        ("whole[0] = t[0]", TypeError, "drop the gradient"),
        ("t[5] = 1", IndexError, "out of bounds"),
        ("t[:] = np.ones(3)", ValueError, r"\(3,\)"),
        ("np.add.at(np.zeros(2), [0], t[0])", TypeError, "like=t"),
        ("np.copyto(np.zeros(2), t)", TypeError, "like=t"),
        ("np.broadcast_to(t, (2, 2))[0] = 1", ValueError, "read-only"),
    ],
)
def test_a_bad_write_is_explained_and_changes_nothing(statement, error, message):
    t, whole = leaf([1.0, 2.0]) * 1, te.tensor([1, 2])
    with pytest.raises(error, match=message):
        exec(statement, {"t": t, "whole": whole, "np": np})
    assert t.tolist() == whole.tolist() == [1, 2]


def test_other_ways_to_write():
    def f(x):
        a = np.zeros((2, 2), like=x)
        np.fill_diagonal(a, x)
        np.multiply(a, x[0], out=a)
        np.subtract.at(a, (0, 1), x[1])
        np.copyto(a, x**2, where=np.array([[False, False], [True, False]]))
        a[0, :1] = [x[0] * 3]
        return (a * [[1, 10], [100, 1000]]).sum()

    x = np.array([2.0, 3.0])
    value, gradient = te.value_and_grad(f)(x)
    assert (value, gradient.tolist()) == (f(x), [3 + 400 + 3000, -10 + 2000])


def test_nested_lists_of_tensors_are_joined():
    def f(x, join):
        a, b = x
        matrix = join(a, b)
        assert matrix.dtype == np.float32
        return np.linalg.det(matrix)

    for join in (
        lambda a, b: te.tensor([[a, 1.0], [0.0, b]]),
        lambda a, b: np.array([[a, 1], (0, b)], like=a),
        lambda a, b: np.stack([np.stack([a, 1.0]), [0.0, b]]),
        lambda a, b: np.concatenate([te.tensor([[a, 1.0]]), [[0.0, b]]]),
    ):
        assert te.grad(f)(np.float32([2, 3]), join).tolist() == [3, 2]
        assert te.jit(te.grad(f))(np.float32([2, 3]), join).tolist() == [3, 2]
    assert te.tensor([[te.tensor(1.0), 2], [3, 4]], dtype=np.float32, name="A").tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "statement",
    [
        "w[0].data *= 5",
        "w[0].data[:] = [5, 10]",
        "w[0].data = [5, 10]",
        "w.T[:, 0].data *= 5",
        "w.ravel()[:2].data *= 5",
    ],
)
def test_editing_a_views_data_changes_its_base_and_no_graph(statement):
    w = leaf([[1.0, 2.0], [3.0, 4.0]])
    loss = (w[0] * w[0]).sum()
    exec(statement, {"w": w})
    loss.backward()
    assert (w.tolist(), w.grad.tolist()) == ([[5, 10], [3, 4]], [[2, 4], [0, 0]])


@pytest.mark.parametrize("statement", ["w[0, 0].data *= 5", "w[[0]].data *= 5", "w[w > 0].data = 0"])
def test_setting_the_data_of_a_copy_of_some_entries_raises(statement):
    with pytest.raises(TypeError, match=r"t\.data\[key\]"):
        exec(statement, {"w": leaf([[1.0, 2.0]])})


def test_a_view_from_before_an_update_keeps_its_values_and_cannot_be_written():
    w = te.tensor([[1.0, 2.0]])
    row = w[0]
    w.data -= 1
    for write in ("row += 1", "row.data = 5"):
        with pytest.raises(RuntimeError, match="Take the view again"):
            exec(write, {"row": row})
    assert (row.tolist(), w.tolist()) == ([1, 2], [[0, 1]])


def recurrence(x):
    hs = np.zeros_like(x)
    for t in range(1, len(x)):
        hs[t] = np.tanh(hs[t - 1] * x[t] + 1)
        hs[t] += x[t]
        np.add.at(hs, t, 0.5)
    return (hs * hs).sum()


@pytest.mark.parametrize("run", [te.grad(recurrence), lambda x: recurrence(leaf(x)).backward()])
def test_a_loop_of_writes_takes_linear_memory(run):
    x = np.random.default_rng(0).normal(size=(200, 1000))
    tracemalloc.start()
    run(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * x.nbytes  # a copy for each write would be 600


def test_a_graph_that_forgot_its_arrays_can_still_be_walked_and_drawn():
    x = leaf(np.ones(300))
    out = np.zeros_like(x)
    for i in range(3):
        out[i] = x[i] * (i + 1)
    assert out.inputs[0].inputs[0].numpy()[:3].tolist() == [1, 0, 0]
    assert "with [" in viz.graph(out.sum()).source


def test_writes_and_views_make_no_cyclic_garbage():
    recurrence(leaf(np.ones((3, 2))))
    gc.collect()
    gc.disable()
    try:
        for n in (2, 200):
            recurrence(leaf(np.ones((3, n)))).backward()
        assert gc.collect() == 0
    finally:
        gc.enable()


@compiles(traces=1)
def test_a_compiled_function_writes_to_tensors_outside_it(jit):
    counts, seen = te.tensor(np.zeros(3)), nn.Buffer(0.0)

    @jit
    def step(x):
        nonlocal seen
        counts[1:] += x[:2]
        seen += x.sum()

    for i in range(3):
        yield step(np.full(3, i + 1.0)), counts, seen


def test_a_compiled_write_is_seen_by_views_and_by_bases():
    def scenario(jit):
        base = te.tensor(np.zeros((2, 2)))

        @jit
        def bump(t):
            t += 1

        yield bump(base), base
        row = base[0]
        yield bump(base), base, row
        yield bump(row), base, row

    assert play(scenario).compiled == 1


def test_a_compiled_function_that_would_leave_a_graph_outside_runs_plain():
    w, out = leaf([2.0]), te.tensor([0.0])

    def fill():
        out[:] = w * w

    with pytest.warns(UserWarning, match="leaves a graph in `out`"):
        te.jit(fill)()
    out.backward()
    assert_array_equal(w.grad, [4])


@pytest.mark.parametrize("update", ["w.data -= 1", "w.data = 0", "optim.SGD([w], 0.1).step()"])
@pytest.mark.parametrize("view", ["w.T", "w[0][:1]"])
def test_a_weights_view_from_before_an_update_is_kept_out_of_graphs(view, update):
    w = leaf([[1.0, 2.0]])
    old = eval(view)
    (loss := (old * old).sum()).backward()
    exec(update, {"w": w, "optim": te.optim})
    with pytest.raises(RuntimeError, match="Take the view again"):
        old * 2
    loss.backward()
    assert (old.detach() * 2).ravel()[0].item() == 2 and w.grad[0, 0] == 4


def test_new_values_for_a_buffer_go_into_it():
    model = nn.Module()
    model.mean, model.weight = nn.Buffer(np.zeros(2)), nn.Parameter(np.zeros(2))
    buffer = model.mean
    model.mean = np.array([2.0, 4.0])
    model.mean = model.mean / 2
    assert model.mean is buffer and model.state_dict()["mean"].tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="detach"):
        model.mean = model.weight * 2
    with pytest.raises(TypeError, match=r"weight\.data ="):
        model.weight = np.ones(2)
    model.mean = np.ones(3)
    assert model.state_dict()["mean"].tolist() == [1, 1, 1]


def test_sorting_in_place_and_a_tensor_as_out():
    def f(x):
        x.sort()
        np.clip(x, 0, 2, out=x)
        return x @ np.array([1.0, 10, 100])

    assert te.grad(f)(np.array([1.5, 3, 1])).tolist() == [10, 0, 1]


def test_a_long_chain_of_views():
    x = start = leaf(np.ones(3001)) * 1
    for _ in range(3000):
        x = x[1:]
    assert x.data.tolist() == [1]
    start[-1] = 5
    assert x.item() == 5
    with pytest.raises(ValueError, match="100 views deep"):
        x[0] = 1


def test_data_keeps_the_layout():
    t = te.tensor(np.arange(6.0).reshape(2, 3)).T * 1
    t.T.reshape(-1).data[0] = 99
    t.reshape(-1)[1] = 99  # a copy, as in NumPy
    assert t.tolist() == [[99, 3], [1, 4], [2, 5]]


def test_a_stale_view_can_be_pickled_and_read_by_several_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(3) as pool:
            for i in range(200):
                t = te.tensor(np.zeros((2, 2)))
                row, other = t[0], t.T
                t[0, 0] = i
                assert list(pool.map(lambda view: view.sum().item(), [row] * 3)) == [i] * 3
    finally:
        sys.setswitchinterval(interval)
    assert pickle.loads(pickle.dumps(other)).tolist() == [[199, 0], [0, 0]]


def test_grad_can_close_over_a_compiled_result():
    w = leaf([1.0, 2.0])
    result = te.jit(lambda x: (w * x).sum())(np.ones(2))
    assert te.grad(lambda x: x * result)(2.0) == 3
