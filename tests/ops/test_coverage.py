"""A new op cannot go unchecked: the table must reach every rule, and every function that the docs promise."""

import numpy as np

import tinygrad_edu as te
from tests.ops.table import CASES
from tinygrad_edu.engine import dispatch
from tinygrad_edu.ops import NUMPY, PRIMITIVES

PROMISED = """
add subtract multiply divide negative positive reciprocal power remainder square sqrt cbrt abs fabs exp exp2 expm1
log log2 log10 log1p logaddexp logaddexp2 sin cos tan sinc arcsin arccos arctan arctan2 sinh cosh tanh arcsinh
arccosh arctanh hypot deg2rad rad2deg maximum minimum fmax fmin clip where nan_to_num astype sum mean prod max min
amax amin var std cumsum cumprod diff sort trace reshape ravel transpose swapaxes moveaxis squeeze expand_dims
broadcast_to atleast_1d atleast_2d atleast_3d concatenate stack hstack vstack split array_split tile repeat roll
flip fliplr flipud rot90 pad diag diagonal tril triu take take_along_axis matmul dot inner outer tensordot einsum
kron cross norm solve inv det slogdet cholesky eigh eigvalsh svd qr pinv lstsq matrix_power multi_dot interp trapezoid
polyval convolve correlate cov corrcoef average median nansum nanmean meshgrid block vdot searchsorted linspace gradient
select partition hsplit vsplit dsplit rollaxis bincount real imag conj angle
"""


def test_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)


def test_the_table_calls_every_promised_function(monkeypatch):
    called = set()

    class Spy(dict):
        def __getitem__(self, function):
            called.add(function)
            return super().__getitem__(function)

    monkeypatch.setattr(dispatch, "NUMPY", Spy(NUMPY))
    for case in CASES:
        case.f(*map(te.tensor, case.draw(np.random.default_rng(0))))
    missing = [
        name for name in PROMISED.split() if (vars(np).get(name) or vars(np.linalg)[name]) not in called
    ]
    assert missing == []


def test_the_table_reaches_every_rule(monkeypatch):
    waiting = set()

    def spy(key, rule):
        waiting.add(key)
        return lambda *args, **options: (waiting.discard(key), rule(*args, **options))[1]

    for name, op in PRIMITIVES.items():
        monkeypatch.setattr(op, "rules", [rule and spy((name, i), rule) for i, rule in enumerate(op.rules)])
    for case in CASES:
        arrays = case.draw(np.random.default_rng(0), sides=(2, 3))
        floats = [i for i, a in enumerate(arrays) if a.dtype.kind == "f"]
        first = te.grad(lambda *xs, f=case.f: (f(*xs) ** 2).sum(), floats)
        te.grad(lambda *xs, first=first: sum(g.sum() for g in first(*xs)), floats)(*arrays)
    assert waiting == set()
