"""Arguments and results of every kind, writes in place, views and aliases."""

import collections
import copy
import dataclasses
import math
import pickle
import types

import numpy as np
import pandas as pd
import pytest
from numpy import asarray, zeros

import tinygrad_edu as te
from tests.compiler.harness import X, batch, compiles, mlp, outcome, play, runs_plain, training
from tinygrad_edu import nn, viz

Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass
class Batch:
    x: np.ndarray
    k: float


@dataclasses.dataclass(frozen=True, slots=True)
class Report:
    total: object


@pytest.mark.parametrize("kind", [float, np.float64, np.float32])
def test_a_float_argument_never_recompiles(kind):
    def scenario(jit):
        f = jit(lambda x, a, *, b: (x * a + math.exp(-b) * float(a), max(a, -1), round(b, 1), a**2))
        for i in range(12):
            yield f(X.astype(np.float32), kind(i / 7), b=kind(i / 3))

    log = play(scenario)
    assert (log.traces, log.compiled, log.warnings) == (1, 12, [])


@compiles(traces=2)
def test_a_whole_number_argument_recompiles_once(jit):
    f = jit(lambda x, n: (x * n + x[n % 3], n // 2, 2**n, divmod(n, 5)))
    for n in range(12):
        yield f(X, n)


def test_whole_numbers_never_overflow():
    def scenario(jit):
        f = jit(lambda n: n * n)
        yield [f(n) for n in (2, 3, 2**40, 2**62, 2**63, 2**70, -(2**63), 5)]

    play(scenario)


@compiles(traces=4)
def test_a_number_that_decides_a_shape(jit):
    f = jit(lambda x, n: (x.reshape(n, -1).sum(axis=n % 2), x[:n], np.zeros_like(x, shape=n), [x[0]] * n))
    for n in (1, 2, 3, 6, 2, 3):
        yield f(np.arange(6.0), n)


@compiles(traces=3)
def test_containers_and_objects_as_arguments(jit):
    f = jit(lambda d, pair, b: d["x"] * pair.a + pair.b[0] + b.x * b.k)
    for i in range(12):
        yield f({"x": X + i}, Pair(X * i, [X - i]), Batch(X + i, i / 2))


@compiles(traces=2)
def test_tensors_as_arguments(jit):
    @jit
    def f(w, x):
        (w * w * x).sum().backward()

    for i in range(12):
        w = te.tensor(X + i, requires_grad=True)
        yield f(w, te.tensor(X) * i if i % 2 else te.tensor(X)), w


@compiles(traces=1)
def test_arrays_of_any_layout(jit):
    f, a = jit(lambda x: x.ravel() * 2), np.arange(24.0).reshape(4, 6)
    for x in (a[:2, :3].copy(), a[:2, :3], a.T[:2, :3], a[::-2, ::2], np.broadcast_to(1.0, (2, 3))):
        yield f(x)


@compiles(traces=2)
def test_a_list_as_the_data(jit):
    model, _, step = training(jit)
    x, y = (array.tolist() for array in batch())
    for _ in range(3):
        yield step(x, y), model
    y[0] = 1 - y[0]
    yield step(x, y), model


@runs_plain("pass it as a NumPy array")
def test_lists_that_change(jit):
    model, _, step = training(jit)
    for i in range(4):
        yield step(*(array.tolist() for array in batch(seed=i))), model


@runs_plain("to_numpy")
def test_tables(jit):
    model, _, step = training(jit)
    for i in range(3):
        x, y = batch(seed=i)
        yield step(pd.DataFrame(x), pd.Series(y)), step(x, y), model


@runs_plain("MaskedArray")
def test_a_subclass_of_array(jit):
    f = jit(lambda x: x.sum())
    yield f(X), f(np.ma.masked_less(X, 0)), f(X)


@compiles(traces=1)
def test_results_of_every_kind(jit):
    @jit
    def f(x):
        total, t = x.sum(), te.tensor(x, name="t")
        numbers = total, total.item(), int(total), total > 0, x.tolist(), np.array(total), 1.5, None, "text"
        objects = Report(total), Batch(x * 2, 0.5), types.SimpleNamespace(t=t), np.zeros(2), np.float32(1)
        return {"numbers": numbers, 2: Pair(t * 2, [objects])}

    for i in range(3):
        result = f(X + i)
        yield result
        result[2].b[0][3][:] = 7  # the next call's result is a new one
        result.clear()


@compiles(traces=1)
def test_results_keep_their_gradients(jit):
    model = mlp()

    @jit
    def f(x, y):
        x = te.tensor(x, requires_grad=True)
        z = model(x)
        loss = nn.cross_entropy(z, y)
        model.zero_grad()
        loss.backward()
        return x, z, loss

    for i in range(2):
        yield f(*batch(seed=i))


def test_a_result_can_be_edited_and_copied_but_not_drawn_or_differentiated():
    model = mlp()
    z = te.jit(model)(X)
    for duplicate in (copy.deepcopy(z), pickle.loads(pickle.dumps(z))):
        np.testing.assert_equal(duplicate.data, z.data)
    with pytest.raises(ValueError, match="compiled function"):
        viz.graph(z)
    with pytest.raises(RuntimeError, match="compiled function"):
        (z.sum() + model(X).sum()).backward()
    assert model[0].weight.grad is None
    z.data[:] = 3
    z.requires_grad = True
    (z * z).sum().backward()
    np.testing.assert_equal(z.grad, [6, 6])


def test_gradients_flow_through_a_call_that_is_given_a_graph():
    f, w = te.jit(lambda x: (x * x).sum()), te.tensor(X, requires_grad=True)
    f(te.tensor(X))
    f(w * 2).backward()
    np.testing.assert_equal(w.grad, 8 * X)
    np.testing.assert_equal(te.grad(f)(X), 2 * X)


@compiles(traces=3)
def test_a_sigmoid_still_knows_its_input_across_the_edge(jit):
    w, z = te.tensor(np.float32([1]), requires_grad=True), np.float32([30])
    loss = jit(lambda p: nn.binary_cross_entropy(p, np.zeros(1)))
    yield loss(te.tensor(np.float32([0.5])))
    for f in (jit(lambda z: te.sigmoid(te.tensor(z))), jit(lambda z: te.sigmoid(w * z))):
        yield loss(f(z))


def write_through_views(a, x):
    a[1:][::2] += x[0]
    a.reshape(2, 3).T[0] *= 2
    first, _ = np.split(a, 2)
    first -= x
    a.ravel()[-1] = x[1]


def write_after_a_change_of_layout(a, x):
    b, c = a.reshape(2, 3).T.copy(), np.zeros((3, 2))
    np.negative(a.reshape(2, 3).T, out=c)
    b.ravel()[1] = c.ravel()[2] = x[0]
    return b, c


def write_with_numpy(a, x):
    np.multiply(a, 2, out=a)
    np.copyto(a[:3], x)
    np.add.at(a, [0, 0], x[:2])
    np.negative(a, out=a, where=a > 3)
    a[a < -9] = 0
    np.fill_diagonal(a.reshape(2, 3), x[2])
    a.sort()


def read_a_view_after_a_write(a, x):
    view, before, parts = a[:3], a.copy(), np.split(a, 2)
    a += x[0]
    return view * 1, before, parts[1] * 1


def fill_new_arrays(a, x):
    made = [np.full(3, 2.0), np.array([1.0, 2, 3]), zeros(3), np.arange(3.0), np.empty(3), np.ones_like(X[:])]
    made[4][:] = 0
    for array in made:
        alias = array
        alias += x
        array[0] = a[0]
    return made, asarray(a) is a, np.array([[a[0], 1], [x[1], 2]]), type(a) is np.ndarray


@pytest.mark.parametrize(
    "f",
    [
        write_through_views,
        write_after_a_change_of_layout,
        write_with_numpy,
        read_a_view_after_a_write,
        fill_new_arrays,
    ],
)
def test_writes_in_place(f):
    def scenario(jit):
        a, b = np.arange(6.0), np.arange(6.0)
        on_argument, on_captured = jit(f), jit(lambda x: f(b, x))
        for i in range(3):
            yield on_argument(a, X + i), on_captured(X + i), a, b

    log = play(scenario)
    assert (log.traces, log.compiled, log.warnings) == (2, 6, [])


@compiles(traces=1)
def test_shuffling_in_place(jit):
    order, rng = np.arange(5), np.random.default_rng(0)
    f = jit(lambda: rng.shuffle(order))
    for _ in range(3):
        yield f(), order


def test_arguments_that_share_memory():
    def scenario(jit):
        @jit
        def f(a, b):
            a += 1
            return a * b

        for _ in range(2):
            m = np.arange(6.0)
            yield f(m[:3].copy(), m[3:]), f(m[:3], m[1:4]), f(v := m[:3], v), f(m[::2], m[1::2]), m
            yield outcome(f, X, X + 1)

    play(scenario)


def test_tensors_and_dicts_that_turn_out_to_be_the_same():
    def scenario(jit):
        total, cfg = te.tensor(X), {"k": X + 0}

        @jit
        def f(t, d):
            total.data += 1
            cfg["k"] = cfg["k"] + 1
            return t * d["k"]

        other = te.tensor(X), {"k": X + 0}
        yield [f(t, d) for t, d in (other, (total, other[1]), (other[0], cfg), (total, cfg), other)]

    assert play(scenario).compiled == 5


@compiles(traces=3, plain=4)
def test_stored_arrays_keep_their_identities(jit):
    s = types.SimpleNamespace(a=np.zeros(3), b=np.ones(3), last=np.zeros(3), c=np.zeros(3), d=np.zeros(3))

    @jit
    def f(x):
        change = x - s.last  # always 0, since the caller refills one buffer
        s.c += 1
        s.a, s.b, s.last = s.b, s.a + s.d, x
        s.c = s.d = s.c * 2
        return change, s.c

    buffer = np.zeros(3)
    for i in range(5):
        buffer[:] = X * i
        result = f(buffer)
        yield result, s, result[1] is s.d


@runs_plain("shares memory")
def test_a_stored_view(jit):
    s, buffer = types.SimpleNamespace(head=None), np.zeros(3)
    f = jit(lambda x: setattr(s, "head", x[:1]))
    for i in range(5):
        f(buffer)
        buffer += i
        yield s


def test_arrays_lent_by_a_tensor_see_its_updates():
    def scenario(jit):
        w = te.tensor(X, requires_grad=True)
        w.grad = X

        @jit
        def f():
            w.data -= 1
            w.grad *= 2

        yield f(), w
        held = w.data
        yield f(), held
        held = w.grad
        yield f(), held.copy()
        del held
        yield f(), w

    log = play(scenario)
    assert (log.compiled, log.plain) == (2, 2)


def test_errors_are_those_of_the_plain_call():
    def scenario(jit):
        s = types.SimpleNamespace(calls=0)

        @jit
        def f(x, rows, k):
            s.calls += 1
            np.linalg.cholesky(np.diag(x))
            return x[rows] * (1 / k)

        good = np.ones(3), np.array([0]), 2.0
        for i, bad in ((0, "text"), (0, np.ones(3)), (0, -np.ones(3)), (1, np.array([3])), (2, 0.0)):
            yield outcome(f, *good[:i], bad, *good[i + 1 :]), s
        yield outcome(f), f(*good)

    assert not play(scenario).warnings


def test_an_exception_that_the_function_catches():
    def scenario(jit):
        @jit
        def f(a):
            try:
                return np.linalg.inv(a)
            except np.linalg.LinAlgError:
                return a * 0

        yield [f(np.eye(2) * k) for k in (0, 1, 0, 2)]

    assert play(scenario).compiled == 2


@pytest.mark.parametrize("pair", ["views", "a gradient"])
def test_stored_arrays_that_share_memory(pair):
    def scenario(jit):
        s, w = types.SimpleNamespace(a=np.zeros(3), b=np.zeros(3)), te.tensor(X, requires_grad=True)
        w.grad = 0

        @jit
        def f(x):
            s.a += 1
            seen = s.b + w.grad
            w.grad = x
            s.a = x * 2 if pair == "views" else w.grad
            s.b = s.a[::-1] if pair == "views" else x * 3
            return seen

        yield [f(X + i) for i in range(4)]

    (warning,) = play(scenario).warnings
    assert "shares memory" in warning


@compiles(traces=1)
def test_stored_halves_of_one_array(jit):
    s = types.SimpleNamespace(h=np.zeros(3), c=np.zeros(3))

    @jit
    def f(x):
        s.h, s.c = np.split(np.concatenate([s.c + x, s.h * x]), 2)

    for _ in range(3):
        yield f(X), s


@pytest.mark.parametrize("dtype", ["float16", "complex64", "uint64", ">f8", "bool"])
def test_unusual_dtypes_and_shapes(dtype):
    def scenario(jit):
        f = jit(lambda x: (x + x, x.sum()))
        yield [f(np.full(shape, k, dtype)) for shape in ((), (0, 2), 3) for k in (1, 2)]

    log = play(scenario)
    assert (log.compiled, log.warnings) == (6, [])
