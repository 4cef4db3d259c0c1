"""Random NumPy programs, for comparing compiled with plain.

Most instructions must agree to the bit. Those that round differently (exp, sums, products) mark their result as
rounded, and a rounded value feeds only instructions that do not magnify a difference.
"""

import operator
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import tinygrad_edu as te
from tinygrad_edu.ops.indexing import ARRAY, scatter_add

LENGTHS = [0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33]
DTYPES = ["float32"] * 4 + ["float64"] * 3 + ["int64", "int32", "uint8", "bool", "float16"]


def axis_of(x, k):
    choices = [None, *range(-x.ndim, x.ndim), *([(0, -1)] if x.ndim > 1 else [])]
    return choices[k % len(choices)]


def some_slice(k):
    return [slice(None), slice(1, None), slice(None, -1), slice(None, None, -1), slice(None, None, 2), 0, -1][
        k % 7
    ]


def edit(a, b, k):
    a = a.copy()
    a[some_slice(k)] = b[some_slice(k)] if k % 2 else 3
    return a


def rows(a, b):
    return (b > 0).astype(int) * 2 - 1


def scatter(a, b, k):
    rest = a.shape[b.ndim :]
    return scatter_add(np.broadcast_to(a, b.shape + rest), rows(a, b), key=(ARRAY,), shape=(3, *rest))


def unary(function):
    return lambda a, b, k: function(a)


def binary(function):
    return lambda a, b, k: function(a, b)


def reduction(function):
    return lambda a, b, k: function(a, axis=axis_of(a, k), keepdims=k % 2 == 0)


# These pass a difference on without making it larger.
GENTLE = {
    **{f.__name__: binary(f) for f in (operator.add, operator.sub, np.maximum, np.minimum)},
    **{f.__name__: unary(f) for f in (operator.neg, abs, np.ravel, np.transpose, np.flip, np.zeros_like)},
    "relu": unary(te.relu),
    **{f.__name__: reduction(f) for f in (np.max, np.min)},
    "slice": lambda a, b, k: a[some_slice(k)],
    "slice_last": lambda a, b, k: a[..., some_slice(k)],
    "new_axis": lambda a, b, k: a[..., None],
    "reshape": lambda a, b, k: a.reshape(a.shape[::-1]),
    "broadcast": lambda a, b, k: np.broadcast_to(a, (k % 3 + 1, *a.shape)),
    "concatenate": lambda a, b, k: np.concatenate([a, b], k % 2 - 1),
    "stack": lambda a, b, k: np.stack([a, b, a], k % 2 - 1),
    "clip": lambda a, b, k: np.clip(a, -1.5, 2),
    "edit": edit,
}
EXACT = {
    **{f.__name__: binary(f) for f in (operator.mul, operator.lt, operator.ge, operator.eq, operator.ne)},
    **{f.__name__: binary(f) for f in (operator.and_, operator.xor, np.logical_or, np.fmod)},
    **{f.__name__: unary(f) for f in (np.sqrt, np.square, np.sign, np.floor, np.rint, np.isnan, np.isfinite)},
    **{f.__name__: unary(f) for f in (np.isinf, np.logical_not, operator.invert, np.cumsum, np.sort)},
    **{f.__name__: reduction(f) for f in (np.any, np.all)},
    "divide": lambda a, b, k: (
        a / (b + 0.0)
    ),  # the sign of maximum(0.0, -0.0) differs between NumPy's own loops
    "number": lambda a, b, k: a * [2, 0.1, -1, 1, 0, 300][k % 6] + 1,
    "where": lambda a, b, k: np.where(a > 0, a, b if k % 2 else 0),
    "astype": lambda a, b, k: a.astype(["float32", "float64", "bool"][k % 3]),
    "to_integer": lambda a, b, k: np.where(abs(a) < 99, a, 0).astype(["int64", "int32", "int8"][k % 3]),
    "gather": lambda a, b, k: a[rows(a, b)],
    "gather_anywhere": lambda a, b, k: a[b] if b.dtype.kind == "i" else a,
}
ROUNDING = {
    **{f.__name__: unary(f) for f in (np.exp, np.expm1, np.log, np.log1p, np.tanh, np.sin, te.softmax)},
    "sigmoid": unary(te.sigmoid),
    **{f.__name__: reduction(f) for f in (np.sum, np.mean)},
    "logaddexp": binary(np.logaddexp),
    "power": lambda a, b, k: a ** [2, 3, 0.5, 1.7][k % 4],
    "matmul": lambda a, b, k: a @ b,
    "matmul_transposed": lambda a, b, k: a @ b.T if k % 2 else a.T @ b,
    "scatter": scatter,
}
INSTRUCTIONS = GENTLE | EXACT | ROUNDING


@dataclass
class Program:
    seed: int
    instructions: list
    updates: bool  # it ends by adding to its first argument in place

    def arguments(self, values_seed):
        """Three arrays that often broadcast together: strided, aliased, empty, or holding NaN and inf."""
        layout, rng = np.random.default_rng(self.seed), np.random.default_rng([self.seed, values_seed])
        full, arrays = layout.choice(LENGTHS, layout.choice([1, 2, 2, 2, 3])), []
        usual = layout.choice(DTYPES)
        for _ in range(3):
            shape = [n if layout.random() < 0.85 else 1 for n in full[layout.choice([0, 0, 0, 0, 1, 3]) :]]
            x = np.array(rng.normal(0, 3, [2 * n for n in shape]))
            dtype = np.dtype(usual if layout.random() < 0.8 else layout.choice(DTYPES))
            if dtype.kind == "f" and layout.random() < 0.3:
                x = np.where(rng.random(x.shape) < 0.1, rng.choice([np.nan, np.inf, -np.inf, 0], x.shape), x)
            x = (x if dtype.kind == "f" else x.astype(int)).astype(dtype)[
                (*[slice(None, None, -2)] * len(shape), ...)
            ]
            arrays.append(x if layout.random() < 0.15 else x.copy("F" if layout.random() < 0.15 else "C"))
        if layout.random() < 0.2:
            arrays[2] = arrays[0] if layout.random() < 0.5 else arrays[0].T
        return arrays

    def specialize(self):
        """Drop the instructions that do not apply, and return the function and the indices of rounded values."""
        values, rounded, kept = self.arguments(0), set(), []
        for name, i, j, k in self.instructions:
            i, j = len(values) - 1 - i % len(values), len(values) - 1 - j % len(values)
            inherits = bool({i, j} & rounded)
            if inherits and name not in GENTLE and name not in ("sum", "mean", "tanh"):
                continue
            try:
                value = INSTRUCTIONS[name](values[i], values[j], k)
            except (ValueError, TypeError, IndexError, OverflowError, RuntimeWarning):
                continue
            if value.size < 20_000 and not (value.dtype == np.float16 and name in ROUNDING):
                if inherits or name in ROUNDING:
                    rounded.add(len(values))
                values.append(value)
                kept.append((INSTRUCTIONS[name], i, j, k))

        def every_value(*values):
            values = list(values)
            for function, i, j, k in kept:
                values.append(function(values[i], values[j], k))
            return values

        return every_value, rounded

    def check(self):
        with np.errstate(all="ignore"):
            every_value, rounded = self.specialize()
            updates = self.updates

            def function(*arguments):
                values = every_value(*arguments)
                results = values[-1].copy(), values[len(values) // 2].copy()
                if updates and arguments[0].dtype.kind == "f":
                    first = values[0]
                    first += first.T.T[::-1] if first.ndim else 1
                return results

            compiled = te.jit(function)
            for values_seed in (0, 1):  # the second call uses the trace that the first one made
                self.compare(function, compiled, every_value, rounded, values_seed)
            assert "native" in compiled.explain()

    def compare(self, function, compiled, every_value, rounded, values_seed):
        ours, theirs = self.arguments(values_seed), self.arguments(values_seed)
        try:
            values = every_value(*self.arguments(values_seed))
        except IndexError as error:
            np.testing.assert_raises(type(error), compiled, *ours)
            return
        floats = [np.asarray(v) for v in values if v.dtype.kind == "f"]
        scale = max([1.0, *(float(abs(v[np.isfinite(v)]).max(initial=0)) for v in floats)])
        eps = max([0.0, *(float(np.finfo(v.dtype).eps) for v in floats if v.dtype != np.float16)])
        terms = max(v.size for v in values)
        for index, got, expected in zip(
            (len(values) - 1, len(values) // 2), compiled(*ours), function(*theirs)
        ):
            assert (type(got), got.shape, got.dtype) == (type(expected), expected.shape, expected.dtype)
            if index in rounded and expected.dtype.kind == "f":
                np.testing.assert_allclose(got, expected, rtol=8 * eps, atol=8 * eps * scale * terms**0.5)
            else:
                np.testing.assert_array_equal(got, expected)
        for got, expected in zip(ours, theirs):
            np.testing.assert_array_equal(got, expected)


near = st.integers(0, 4)
programs = st.builds(
    Program,
    st.integers(0, 2**32),
    st.lists(
        st.tuples(st.sampled_from(list(INSTRUCTIONS)), near, near, st.integers(0, 41)),
        min_size=3,
        max_size=12,
    ),
    st.booleans(),
)
