"""vmap: its arguments, how it nests, and what it refuses. The op table checks each op against a loop."""

import dataclasses
import functools
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as te
from tinygrad_edu import nn
from tinygrad_edu.ops import PRIMITIVES, batching
from tinygrad_edu.transforms.batched import rule_of

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(4, 3)), RNG.normal(size=(3, 4))
either_way = pytest.mark.parametrize("wrap", [lambda f: f, te.jit], ids=["plain", "jit"])
pytestmark = pytest.mark.filterwarnings("error:te.jit will run")


def loop(f):
    return lambda *args: np.stack([f(*row) for row in zip(*args)])


def test_only_ops_whose_examples_may_differ_in_kind_are_looped_over():
    looped = {name for name, op in PRIMITIVES.items() if rule_of(op) is batching.looped}
    assert looped <= {"flatnonzero", "argwhere", "allclose", "array_equal", "in_bounds", "bincount"}


def test_axes_and_containers():
    def f(p, scale, shift):
        return {"dot": p["a"] @ p["b"] * scale + shift, "same": (p["c"] * 2, None)}

    found = te.vmap(f, ({"a": 0, "b": -1, "c": None}, None), {"dot": 0, "same": 1})(
        {"a": A, "b": B, "c": np.arange(2.0)}, 3, shift=np.arange(4)
    )
    assert_allclose(found["dot"], 3 * np.diag(A @ B) + np.arange(4), strict=True)
    assert found["same"][0].tolist() == [[0] * 4, [2] * 4] and found["same"][1] is None
    assert te.vmap(lambda x, y: (x, y), (0, None), (0, None))(A, 2.0)[1] == 2


def test_results_share_nothing_and_no_examples_give_no_rows():
    x = A.copy()
    te.vmap(lambda row: row)(x)[:] = 0
    assert_array_equal(x, A)
    assert te.vmap(te.grad(lambda row: np.sin(row).sum()))(np.zeros((0, 3))).shape == (0, 3)


def u(w, x):
    return np.tanh(w * x[..., None]).sum() * np.sin(x).sum()


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["grad", "vmap", "jit", "jacobian", "jvp"]), min_size=1, max_size=4))
def test_any_order_of_transforms_equals_the_same_with_loops(order):
    def compose(mapping, jit):
        f, shape = u, ()
        for name in order:
            if name == "vmap":
                f, shape = (lambda w, x, f=f: mapping(lambda row: f(w, row))(x)), (2, *shape)
            elif name == "grad":
                f = te.grad(lambda w, x, f=f: np.sin(f(w, x)).sum(), 1)
            elif name == "jvp":
                f = lambda w, x, f=f: te.jvp(lambda w: f(w, x), (w,), (w * x.sum(),))[1]  # noqa: E731
            else:
                f = te.jacobian(f) if name == "jacobian" else jit(f)
        return f, np.linspace(0.2, 1, math.prod(shape)).reshape(shape)

    (ours, x), (looped, _) = compose(te.vmap, te.jit), compose(loop, lambda f: f)
    assert_allclose(ours(A[0], x), looped(A[0], x), 1e-9, 1e-12)


@either_way
def test_a_models_weights_get_gradients_through_derivatives_under_vmap(wrap):
    model = nn.MLP([1, 4, 1], "tanh", "regression", np.float64, rng=0)
    curvature = te.grad(te.grad(lambda t: model(t[None])[0]))

    def gradient(mapping, ts):
        model.zero_grad()
        (mapping(curvature)(te.tensor(ts)) ** 2).mean().backward()
        return model[0].weight.grad

    assert_allclose(wrap(lambda ts: gradient(te.vmap, ts))(A[0]), gradient(loop, A[0]), 1e-10)
    assert te.vmap(curvature)(A[0]).requires_grad
    assert type(te.no_grad(te.vmap(curvature))(A[0])) is np.ndarray


@either_way
def test_layers_and_losses(wrap):
    model = nn.Sequential(nn.Linear(3, 5, dtype=float, rng=0), nn.LayerNorm(5, dtype=float), nn.Sigmoid())
    labels = np.array([0, 4, 2, 2])
    for loss in (
        lambda x, y: nn.cross_entropy(model(x) * 1, y),
        lambda x, y: nn.binary_cross_entropy(model(x)[0], y > 1),
    ):
        assert_allclose(wrap(te.vmap(te.grad(loss)))(A, labels).data, loop(te.grad(loss))(A, labels), 1e-10)
    with pytest.raises(ValueError, match="label 7"):
        wrap(te.vmap(nn.cross_entropy))(A, np.array([0, 7, 1, 2]))


def test_each_example_gets_a_dropout_mask_of_its_own():
    rows = te.vmap(te.vmap(nn.Dropout(0.5, rng=0)))(np.ones((2, 3, 40))).reshape(6, 40)
    assert len({row.tobytes() for row in rows}) == 6


@either_way
def test_filling_an_array_and_writing_to_the_argument(wrap):
    def f(x, i):
        out = np.zeros(3, like=x)
        out[0] = x[i] ** 2
        out[i] += x.sum()
        x[1:] *= out[:2]
        return (x * out).sum()

    positions = np.array([2, 0, -1, 1])
    assert_allclose(wrap(te.vmap(f))(A, positions), loop(f)(A.copy(), positions))
    assert_allclose(wrap(te.vmap(te.grad(f)))(A, positions), loop(te.grad(f))(A, positions))


@pytest.mark.parametrize(
    "read",
    [lambda x, i: x[:, i], lambda x, i: x[i, :, 0], lambda x, i: x[None, 1:, i, [0, 1]], lambda x, i: x[..., i[0]],
     lambda x, i: x[np.array([True, False, True]), :, i], lambda x, i: x[:, i[:, None], i]],
)  # fmt: skip
@pytest.mark.parametrize("axis", [0, None])
def test_positions_that_differ_by_example(read, axis):
    xs, positions = RNG.normal(size=(4, 3, 3, 3)), RNG.integers(-3, 3, (4, 2))
    xs = xs if axis == 0 else np.stack([xs[0]] * 4)
    for f in (read, te.grad(lambda x, i: np.sin(read(x, i)).sum())):
        assert_allclose(te.vmap(f, (axis, 0))(xs if axis == 0 else xs[0], positions), loop(f)(xs, positions))


@pytest.mark.parametrize(
    "f",
    [np.argmax, np.argsort, np.round, np.any, lambda x: np.argmin(x, 0, keepdims=True), lambda x: np.isclose(x, x[0]),
     lambda x: np.count_nonzero(x > 0, axis=(0, -1)), np.ones_like, lambda x: np.allclose(x, 0), np.sort],
)  # fmt: skip
def test_functions_with_no_gradient(f):
    xs = RNG.normal(size=(4, 2, 3))
    assert_array_equal(te.vmap(f)(xs), loop(f)(xs), strict=True)


def test_a_users_op_is_looped_over():
    sine = te.Op("sine", lambda x: math.sin(x), lambda g, out, x: g * math.cos(x))
    pair = te.Op("pair", lambda x: (x.sum(), x[::-1]), lambda g, out, x: g[0] + g[1][::-1])
    assert_allclose(te.vmap(te.grad(sine))(A[0]), np.cos(A[0]))
    assert_allclose(te.grad(lambda x: te.vmap(sine)(x).sum())(A[0]), np.cos(A[0]))
    assert_allclose(
        te.vmap(te.grad(lambda x: pair(x)[0] * pair(x)[1][0]))(A), A[:, 2:] + A.sum(1)[:, None] * [0, 0, 1]
    )


def test_what_is_discarded_stays_out_and_an_anomaly_is_found():
    def f(x):
        return np.where(x > 0, np.sqrt(x), 0)

    x = np.array([-1.0, 4.0])
    with te.detect_anomaly():
        assert te.vmap(te.grad(f))(x).tolist() == [0, 0.25]
        with pytest.raises(FloatingPointError, match="began in sqrt"):
            te.vmap(te.grad(np.sqrt))(x)
    with np.errstate(invalid="ignore"):
        assert (
            te.vmap(te.grad(f))(x).tolist() == te.grad(lambda x: te.vmap(f)(x).sum())(x).tolist() == [0, 0.25]
        )


def test_detach_stops_every_level():
    for leave in (te.Tensor.detach, lambda x: x.data, te.no_grad(lambda x: x * 1)):
        assert (
            te.grad(lambda x, leave=leave: te.vmap(lambda v: v * leave(v))(x).sum())(A[0]).tolist()
            == A[0].tolist()
        )


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x[0] > 0 else -x, r"np\.where"),
        (lambda x: max(x[0], x[1]), r"np\.where"),
        (lambda x: x[x > 0], r"np\.where"),
        (lambda x: np.flatnonzero(x > 0), r"np\.where"),
        (lambda x: math.exp(x[0]), "NumPy's functions"),
        (lambda x: np.asarray(x), "like=x"),
        (lambda x: x.numpy(), "like=x"),
        (lambda x: nn.BatchNorm1d(1)(x[:, None]), "evaluation mode"),
        (lambda x: None, "return"),
    ],
)
def test_what_cannot_differ_by_example_is_refused(f, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        te.vmap(f)(A)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: te.vmap(np.add)(A, B), r"\[4, 3\]"),
        (lambda: te.vmap(np.add)(A, 1.0), "None in in_axes"),
        (lambda: te.vmap(np.add, (0,))(A, A), "does not match"),
        (lambda: te.vmap(np.sin, None)(A), "None for all"),
        (lambda: te.vmap(np.sin, 0, None)(A), "differs from example"),
    ],
)
def test_bad_calls_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_value_that_was_kept_cannot_be_used_outside():
    kept = []
    te.vmap(lambda x: (kept.append(x), x)[1])(A)
    assert "Batched" in repr(kept[0])
    with pytest.raises(TypeError, match="kept outside"):
        kept[0] * 2


def test_a_jacobian_is_found_in_chunks_that_bound_memory():
    w, x = RNG.normal(size=200_000), RNG.normal(size=150)
    tracemalloc.start()
    found = te.jacobian(lambda x: x * np.sin(x.sum() * w).sum())(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(
        found, np.eye(150) * np.sin(x.sum() * w).sum() + x[:, None] * (np.cos(x.sum() * w) @ w), 1e-9
    )
    assert peak < 50 * w.nbytes  # all the rows at once would be 150 for each value


def test_a_compiled_hessian_makes_as_many_calls_at_any_size():
    def calls(n):
        compiled = te.jit(te.hessian(lambda x: (np.sin(x[1:]) * x[:-1] ** 2).sum()))
        compiled(np.ones(n))
        return len(compiled._entries[0].program.plan.steps)

    assert calls(30) == calls(300)


@dataclasses.dataclass(frozen=True)
class Line:
    slope: np.ndarray
    bias: float
    power: int = 2
    kind: str = "line"


@either_way
def test_dataclasses_and_has_aux(wrap):
    def f(line, x):
        y = line.slope @ x + line.bias
        return y**line.power, {"y": y, "kind": line.kind}

    line = Line(np.array([1.0, 2, 3]), 1)
    (value, aux), gradient = wrap(te.value_and_grad(f, has_aux=True))(line, np.ones(3))
    assert (value, aux, gradient.bias, gradient.slope.tolist()) == (
        49,
        {"y": 7, "kind": "line"},
        14,
        [14] * 3,
    )
    assert (gradient.power, gradient.kind, type(aux["y"])) == (2, "line", np.float64)
    each, ys = te.vmap(te.grad(lambda *args: (f(*args)[0], f(*args)[1]["y"]), has_aux=True), (None, 0))(
        line, A
    )
    assert_allclose(each.slope, 2 * ys[:, None] * A)
    with pytest.raises(TypeError, match="pair"):
        te.grad(np.sin, has_aux=True)(1.0)


@dataclasses.dataclass
class Derived:
    w: float
    shape: tuple[int, int] = (1, 1)
    axis: int | None = 0

    def __post_init__(self):
        self.double = self.w * 2

    @functools.cached_property
    def triple(self):
        return self.w * 3


def test_what_a_dataclass_works_out_from_its_fields_has_their_gradient():
    p = Derived(3.0)
    assert p.triple == 9
    assert te.grad(lambda p: (p.double * p.triple).reshape(p.shape).sum(p.axis)[0])(p).w == 36


def test_a_large_write_at_a_position_that_differs_by_example():
    def one_hot(x):
        out = np.zeros_like(x)
        out[x.argmax()] = 1
        return out

    xs = RNG.normal(size=(2, 300))
    assert_array_equal(te.vmap(one_hot)(xs), loop(one_hot)(xs))


@pytest.mark.parametrize("f", [te.softmax, np.cumsum, np.argmax, lambda x, axis: np.stack([x, x], axis - 1)])
def test_no_axis_reaches_across_the_examples(f):
    with pytest.raises(np.exceptions.AxisError):
        te.vmap(lambda x: f(x, axis=-2))(A)


def test_a_write_inside_no_grad_does_not_drop_the_gradient():
    def f(x):
        y = x * 2
        y[1] = x[None, 1]
        with te.no_grad():
            y[0] = 0
        return y.sum()

    assert_allclose(te.vmap(f)(A), A[:, 1] + 2 * A[:, 2])
    with pytest.raises(RuntimeError, match="outside no_grad"):
        te.vmap(f)(te.tensor(A, requires_grad=True))


def test_derivatives_by_arrays_keep_the_graph_of_weights():
    w = te.tensor(2.0, requires_grad=True)
    slopes = te.vmap(te.grad(lambda x: w * x**2))(np.array([1.0, 3.0]))
    (slopes.sum() + w).backward()
    assert w.grad == 9


def test_backward_inside_vmap_names_the_cure():
    w = te.tensor(2.0, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"vmap\(te.grad"):
        te.vmap(lambda x: (w * x).backward())(np.ones(3))
