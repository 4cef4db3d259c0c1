"""Every lowering is reached, by every function that is declared to mean its primitive. The rest is left to NumPy."""

import functools
import inspect
import operator

import numpy as np
import pytest
import scipy.special

import tinygrad_edu as te
from tests.compiler.harness import assert_alike, seen
from tinygrad_edu.compiler.ir import lower
from tinygrad_edu.compiler.ir import primitives as p
from tinygrad_edu.compiler.ir.lowering import LOWERINGS, Decline
from tinygrad_edu.ops import indexing, losses, windows, writing

A, ROWS = np.array([[0.5, 1.25, 3.0], [2.5, 0.75, 1.5]]), np.array([1, -2, 1])


def assigning(x, i):
    x = x * 2
    x[0, 1:] = x[1, :2]
    return x


def halving(x, i):
    x = x.astype(np.float32)
    x *= np.full(3, 0.5)  # the product is float64, and has to be cast back
    return x


def scattering(x, i):
    row, rows = (0,), (indexing.ARRAY,)
    return indexing.add_parts(x, x[0], x[i], i, keys={1: row, 2: rows})


def both(name, *args):
    return lambda x, i: (getattr(np, name)(x, *args), getattr(x, name)(*args))


def elementwise(ufunc):
    functions, on_bits = p.UFUNCS[ufunc].functions, ufunc.__name__.startswith(("bitwise", "invert"))

    def example(x, i):
        x = i if on_bits else x
        x = {"arcsin": x / 4, "arccos": x / 4, "arctanh": x / 4, "arccosh": x + 1}.get(ufunc.__name__, x)
        return [f(*(x, x[::-1])[: ufunc.nin]) for f in functions]

    return example


UFUNCS = """
add subtract multiply divide power negative positive absolute square reciprocal maximum minimum sign
sqrt exp expm1 log log1p logaddexp tanh floor ceil trunc rint isnan isinf isfinite
sin cos tan arcsin arccos arctan arctan2 sinh cosh arcsinh arccosh arctanh hypot fmod remainder cbrt exp2 log2 log10
less less_equal greater greater_equal equal not_equal
bitwise_and bitwise_or bitwise_xor invert logical_and logical_or logical_xor logical_not
"""
SCALE = np.array(2.0)
EXAMPLES = {
    **{p.UFUNCS[ufunc]: elementwise(ufunc) for ufunc in map(vars(np).get, UFUNCS.split())},
    p.WHERE: lambda x, i: np.where(x > 1, x, i),
    p.CLIP: both("clip", 1, 2),
    p.COPY: lambda x, i: np.copy(x),
    p.CAST: lambda x, i: (np.astype(i, float), np.array(x), np.asarray(x[0, 0]), halving(x, i)),
    p.ITEM: lambda x, i: x[0, 0].item(),
    p.ZEROS_LIKE: lambda x, i: (np.zeros_like(x), np.empty_like(i) * 0),
    p.ONES_LIKE: lambda x, i: np.ones_like(x),
    p.RESHAPE: both("reshape", (3, 2)),
    p.FLATTEN: lambda x, i: (np.ravel(x), x.ravel(), x.T.flatten()),
    p.VIEW: lambda x, i: (
        *(both(*call)(x, i) for call in (["transpose"], ["swapaxes", 0, 1], ["squeeze"])),
        *(np.moveaxis(x, 0, 1), np.expand_dims(x, 1), np.broadcast_to(i, (2, 3)), np.flip(x)),
        *(np.matrix_transpose(x), np.linalg.matrix_transpose(x)),
        *(*both("diagonal", 1)(x, i), np.atleast_1d(x[0, 0]), np.atleast_2d(i)),
    ),
    p.INDEX: lambda x, i: (x[1, ::-1], x[i]),
    p.ASSIGN: assigning,
    p.ASSIGN_OP: lambda x, i: writing.assign(x, x[1], key=(0,)),
    p.CONCATENATE: lambda x, i: np.concatenate([x, x], axis=1),
    p.STACK: lambda x, i: np.stack([x, x], -1),
    p.SCATTER_ADD: lambda x, i: indexing.scatter_add(x.T, i, key=(indexing.ARRAY,), shape=(2, 2)),
    p.ADD_PARTS: scattering,
    p.SUM: both("sum", 1),
    p.MEAN: both("mean", 0),
    p.MAX: lambda x, i: (np.max(x), np.amax(x, 0), x.max(1, keepdims=True)),
    p.MIN: lambda x, i: (np.min(x), np.amin(x, 0), x.min((0, 1))),
    p.ANY: lambda x, i: both("any", 0)(x > 2, i),
    p.ALL: lambda x, i: both("all", 0)(x > 1, i),
    p.MATMUL: lambda x, i: (x @ x.T, np.matmul(x, i), np.linalg.matmul(x.T, x)),
    p.DOT: lambda x, i: (np.dot(x, x.T), x.dot(x[0])),
    p.EINSUM: lambda x, i: np.einsum("ij,j,ik->k", te.tensor(x), i, x),
    p.WINDOWS: lambda x, i: windows.windows(x, size=(2,), stride=(1,), dilation=(1,)),
    p.OVERLAP_ADD: lambda x, i: windows.overlap_add(x, lengths=(5,), stride=(1,), dilation=(1,)),
    p.SOLVE: lambda x, i: np.linalg.solve(x[:, :2], x),
    p.INV: lambda x, i: np.linalg.inv(x[:, 1:]),
    p.DET: lambda x, i: np.linalg.det(x[:, :2]),
    p.SLOGDET: lambda x, i: tuple(np.linalg.slogdet(x[:, :2])),
    p.CHOLESKY: lambda x, i: np.linalg.cholesky(x @ x.T),
    p.CHECKED: lambda x, i: losses.checked(x, x > 0, message="{} is not positive"),
    p.NO_NAN: te.grad(lambda x, i: te.scan(lambda c, row: (c * row, None), x[0], x)[0].sum()),
    p.ASSUME: lambda x, i: x if SCALE > 1 else -x,
}
every_lowering = pytest.mark.parametrize("primitive", EXAMPLES, ids=operator.attrgetter("name"))


def left_to_numpy(function):
    """Check that `function` gives the same compiled, and say what is not machine code."""
    compiled = te.jit(function)
    assert_alike(seen(compiled(A, ROWS)), seen(function(A, ROWS)))
    assert "uncompiled" not in compiled.explain()
    return compiled.explain().partition("through NumPy: ")[2]


def replace(monkeypatch, primitive, lowering):
    monkeypatch.setitem(lower.LOWERINGS, primitive, (lowering, inspect.signature(lowering)))


def raising(error, *args, **kwargs):
    raise error


def test_every_lowering_has_an_example():
    assert EXAMPLES.keys() == LOWERINGS.keys()


@every_lowering
def test_a_lowering_is_reached_by_each_of_its_functions(primitive, monkeypatch):
    reached, (lowering, _) = set(), LOWERINGS[primitive]

    def noting(graph, call, *args, **kwargs):
        reached.add(call.function)
        return lowering(graph, call, *args, **kwargs)

    replace(monkeypatch, primitive, noting)
    assert left_to_numpy(EXAMPLES[primitive]) == "nothing"
    assert reached == set(primitive.functions)


@every_lowering
def test_numpy_takes_over_when_a_lowering_declines(primitive, monkeypatch):
    replace(monkeypatch, primitive, functools.partial(raising, Decline))
    assert left_to_numpy(EXAMPLES[primitive]) != "nothing"


@pytest.mark.parametrize("error", [TypeError, OverflowError, ValueError])
def test_a_bug_in_a_lowering_is_not_hidden(error, monkeypatch):
    replace(monkeypatch, p.SUM, functools.partial(raising, error("a bug")))
    with pytest.raises(error, match="a bug"):
        te.jit(np.sum)(A)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x.sum(where=x > 1),
        lambda x, i: x.sum(0, np.float32),
        lambda x, i: np.amax(a=x),
        lambda x, i: x.sum((i[0],)),
        lambda x, i: x.max(out=None),
        lambda x, i: np.add(x, x, dtype=np.float32),
        lambda x, i: np.concatenate([x, x], axis=None),
        lambda x, i: np.concatenate(x),
        lambda x, i: np.stack(x),
        lambda x, i: np.stack([x, x], i[0]),
        lambda x, i: np.broadcast_to(array=i, shape=(2, 3)),
        lambda x, i: x.reshape(3, 2, order="F"),
        lambda x, i: x.item(3),
        lambda x, i: x.clip(1),
        lambda x, i: np.array(x, ndmin=3),
        lambda x, i: i.astype(np.int8) < 1000,
        lambda x, i: i < 10**30,
        lambda x, i: (i[0].item() > 0) - True,
        lambda x, i: np.dot(x, 2.0),
        lambda x, i: x[:, i],
        lambda x, i: np.logical_or(x[0, 0], None),
    ],
)
def test_arguments_that_no_lowering_takes_are_left_to_numpy(function):
    assert left_to_numpy(function) != "nothing"


def test_a_call_is_known_by_its_function_and_not_by_its_name():
    assert left_to_numpy(lambda x, i: scipy.special.log1p(x)) == "log1p"
    for name in ("checked", "sum", "unique", "shape"):
        assert left_to_numpy(lambda x, i, op=te.Op(name, np.vectorize(abs)): op(x)) == f"op {name}"  # noqa: B008


def test_an_op_whose_shape_option_varies_is_still_lowered():
    f = te.jit(lambda x, n: te.tensor(x).reshape(n, -1).sum(axis=n % 2))
    for n in (1, 2, 3):
        np.testing.assert_allclose(f(A, n).data, A.reshape(n, -1).sum(axis=n % 2))
    assert f.explain().count("trace ") == 3 and "reshape" not in f.explain()
