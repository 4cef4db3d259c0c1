"""One table of cases that exercises every op. test_table.py fails if an op is missing from it.

    for case in CASES:
        arrays = case.draw(np.random.default_rng(0), np.float32)
        case.f(*arrays)  # plain NumPy code: it takes arrays, tensors or tracers, and returns one array

Float inputs are differentiable. Integer and boolean inputs are positions and masks.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

import tinygrad_edu as te
from tinygrad_edu.ops import devices, gates, losses, normal, products, windows
from tinygrad_edu.ops.registry import ACTIVATIONS

POSITIVE, UNIT, ABOVE_ONE = (0.3, 3.0), (-0.9, 0.9), (1.2, 4.0)


@dataclass(frozen=True)
class Case:
    """`shapes` has one term for each input. Letters are lengths to draw, and `*` is a shape that broadcasts."""

    name: str
    f: Callable
    shapes: str = "*"
    domain: tuple[float, float] = (-2.0, 2.0)
    prepare: Callable | None = None  # turns the drawn floats into valid inputs
    keeps_dtype: bool = True  # float32 inputs give a float32 result
    native: bool = False  # compiled, its value and gradients are machine code, with no call left to NumPy

    def draw(self, rng, dtype=np.float64, sides=(1, 4)):
        """A tuple of valid inputs. Every drawn length lies in `sides`, ends included."""
        lengths = {letter: int(rng.integers(sides[0], sides[1] + 1)) for letter in "bkmn"}
        arrays = [rng.uniform(*self.domain, _shape(term, lengths, rng)) for term in self.shapes.split()]
        arrays = self.prepare(*arrays) if self.prepare else arrays
        return tuple(np.array(a, dtype if a.dtype.kind == "f" else None) for a in arrays)

    def __str__(self):
        return self.name


def _shape(term, lengths, rng):
    if term == "*":
        full = [lengths[letter] for letter in "bmn"][rng.integers(4) :]
        return tuple(1 if rng.random() < 0.2 else n for n in full)
    return tuple(lengths.get(part) if part in lengths else int(part) for part in re.findall(r"\w+", term))


def invertible(a, *rest):
    return a + 3 * a.shape[-1] * np.eye(a.shape[-1]), *rest


def positive_definite(a):
    return (a @ a.swapaxes(-1, -2) + np.eye(a.shape[-1]),)


def well_spread(a):
    """A matrix whose singular values are far from 0 and from each other."""
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return ((u * (s + np.arange(s.shape[-1], 0, -1))[..., None, :]) @ vh,)


def with_positions(x, raw):
    """`raw` as positions along the first axis of `x`, negative and repeated ones included."""
    return x, np.floor(raw / 2 * len(x)).astype(int)


def with_mask(*arrays):
    return *arrays[:-1], arrays[-1] > 0


def each(names, shapes="*", domain=(-2.0, 2.0), home=np, **settings):
    return [Case(name, getattr(home, name), shapes, domain, **settings) for name in names.split()]


def variants(name, shapes, *functions, **settings):
    """Several calls of one function. They are named sum-0, sum-1 and so on."""
    return [Case(f"{name}-{i}", f, shapes, **settings) for i, f in enumerate(functions)]


def with_options(function, shapes, *options, **settings):
    calls = [lambda *xs, given=given: function(*xs, **given) for given in options]
    return variants(function.__name__, shapes, *calls, **settings)


def joined(pieces):
    """Several results as one, each with a weight of its own."""
    return np.concatenate([(i + 1) * piece.ravel() for i, piece in enumerate(pieces)])


ELEMENTWISE = [
    *each("negative positive square abs exp expm1 tanh nan_to_num copy", native=True),
    *each("fabs exp2 sin cos sinc arctan sinh cosh arcsinh deg2rad rad2deg"),
    *each("reciprocal sqrt log log1p", domain=POSITIVE, native=True),
    *each("cbrt log2 log10", domain=POSITIVE),
    *each("tan arcsin arccos arctanh", domain=UNIT),
    *each("arccosh", domain=ABOVE_ONE),
    *each("add subtract multiply logaddexp maximum minimum fmax fmin", "* *", native=True),
    *each("logaddexp2 arctan2 hypot", "* *"),
    *each("divide", "* *", POSITIVE, native=True),
    *each("power remainder", "* *", POSITIVE),
    *(Case(name, f, native=True) for name, f in ACTIVATIONS.items() if name != "tanh"),
    Case("leaky_relu-slope", lambda x: te.leaky_relu(x, 0.3), native=True),
    Case("elu-alpha", lambda x: te.elu(x, 0.5), native=True),
    Case("cbrt-negative", np.cbrt, domain=(-3.0, -0.3)),
    Case("operators", lambda x, y: (2 - x) * (y + 1) / 3 - 1 / (x * x + 1) + abs(-y) % 0.75, "* *"),
    *variants("power", "*", lambda x: x**2, lambda x: x**3, lambda x: x**1, lambda x: x**0, lambda x: 2.0**x),
    *variants("power-real", "*", lambda x: x**0.5, lambda x: x**-1, lambda x: x**-1.5, domain=POSITIVE),
    *variants("clip", "*", lambda x: np.clip(x, -1, 0.5), lambda x: np.clip(x, None, 1), native=True),
    Case("power-scalars", np.power, "() ()", POSITIVE, native=True),
    Case("clip-bounds", np.clip, "* * *", native=True),
    Case("where", lambda x, y, mask: np.where(mask, x, y), "* * *", prepare=with_mask, native=True),
    Case("where-guard", lambda x: np.where(x > 0.1, np.log(np.maximum(x, 0.05)), x * x), native=True),
    Case("astype", lambda x: np.astype(x, np.float64) * 2, "(m,n)", keeps_dtype=False, native=True),
    Case("to", lambda x: devices.transfer(x, device=devices.device_of(x)), "(m,n)", native=True),
    Case("normal_cdf", normal.normal_cdf, native=True),
    Case("logistic_loss", losses.logistic_loss, "(m,n) (m,n)", native=True),
]

AXES = ({}, {"axis": 1}, {"axis": -1, "keepdims": True}, {"axis": (0, -1)})
REDUCTIONS = [
    *each("sum mean amax amin var", native=True),
    *each("prod"),
    *with_options(np.prod, "(b,m,n)", *AXES),
    *(
        case
        for function in (np.sum, np.mean, np.max, np.min, np.var, te.logsumexp)
        for case in with_options(function, "(b,m,n)", *AXES, native=True)
    ),
    *with_options(
        np.std, "(2,3,n)", {}, {"axis": 1, "ddof": 1}, {"axis": (-3, 1), "keepdims": True}, native=True
    ),
    Case(
        "sum-where",
        lambda x, mask: np.sum(x, 0, where=mask, initial=1),
        "(m,n) (n)",
        prepare=with_mask,
        native=True,
    ),
    Case(
        "max-where",
        lambda x, mask: np.max(x, 1, where=mask, initial=-1),
        "(m,n) (n)",
        prepare=with_mask,
        native=True,
    ),
    *with_options(te.softmax, "(b,m,n)", {}, {"axis": 0}, {"axis": (1, 2)}, native=True),
    *with_options(te.log_softmax, "(b,m,n)", {}, {"axis": 1}, native=True),
    Case("reads_in_a_loop", lambda x: sum(x[i] * x[[0, i]] for i in (0, -1, 0)), "(m,n)"),
    Case("log_loss", losses.log_loss, "(m,n) (m,n)", native=True),
    *with_options(np.cumsum, "(m,n)", {}, {"axis": 0}, {"axis": -1}),
    *with_options(np.cumprod, "(m,n)", {}, {"axis": 0}, {"axis": -1}),
    *with_options(np.diff, "(m,n)", {}, {"n": 2, "axis": 0}, native=True),
    Case("diff-ends", lambda x, y: np.diff(x, prepend=y, append=y), "(m,n) (m,k)", native=True),
    *with_options(np.sort, "(m,n)", {}, {"axis": 0}, {"axis": None}),
    *with_options(np.trace, "(b,m,n)", {}, {"offset": -1, "axis1": -1, "axis2": 1}),
]

PADS = {
    "ramp": {"mode": "linear_ramp", "end_values": (1, -2)},
    "maximum": {"mode": "maximum"},
    "minimum": {"mode": "minimum", "stat_length": 2},
    "mean": {"mode": "mean", "stat_length": ((1, 2), (3, 9))},
    "median": {"mode": "median"},
    "odd-reflect": {"mode": "reflect", "reflect_type": "odd"},
    "odd-symmetric": {"mode": "symmetric", "reflect_type": "odd"},
}
SHAPES = [
    *each("ravel transpose squeeze atleast_1d atleast_2d atleast_3d flip", native=True),
    *each("fliplr flipud matrix_transpose", "(b,m,n)", native=True),
    *variants(
        "reshape",
        "(m,2,n)",
        lambda x: x.reshape(2, -1),
        lambda x: np.reshape(x, (-1, 2), order="F"),
        native=True,
    ),
    Case("transpose-axes", lambda x: np.transpose(x, (1, -1, 0)), "(b,m,n)", native=True),
    Case("swapaxes", lambda x: np.swapaxes(x, 0, -1), "(b,m,n)", native=True),
    Case("moveaxis", lambda x: np.moveaxis(x, (0, 1), (-1, 0)), "(b,m,n)", native=True),
    Case("squeeze-axis", lambda x: np.squeeze(x, -2), "(m,1,n)", native=True),
    Case("expand_dims", lambda x: np.expand_dims(x, (0, -1)), native=True),
    Case("broadcast_to", lambda x: np.broadcast_to(x, (2, len(x), 3)), "(m,1)", native=True),
    *variants(
        "concatenate",
        "(m,n) (m,k)",
        lambda x, y: np.concatenate([x, y, x], axis=-1),
        lambda x, y: np.concatenate((x, y), axis=None),
        native=True,
    ),
    *variants(
        "stack",
        "(m,n) (m,n)",
        lambda x, y: np.stack([x, y, x]),
        lambda x, y: np.stack([x, y], -1),
        native=True,
    ),
    Case("hstack", lambda x, y: np.hstack([x, y]), "() (n)", native=True),
    Case("vstack", lambda x, y: np.vstack([x, y]), "(n) (m,n)", native=True),
    Case("column_stack", lambda x, y: np.column_stack([x, y]), "(m) (m,n)", native=True),
    Case("append", np.append, "(m,n) (k)", native=True),
    *variants(
        "split",
        "(m,6)",
        lambda x: joined(np.split(x, 3, 1)),
        lambda x: np.split(x, [1, 4], -1)[1],
        native=True,
    ),
    Case("array_split", lambda x: joined(np.array_split(x, 3)), "(m,n)"),
    *variants("tile", "(m,n)", lambda x: np.tile(x, 2), lambda x: np.tile(x, (2, 1, 2)), native=True),
    *variants("repeat", "(m,3)", lambda x: np.repeat(x, 2), lambda x: np.repeat(x, [2, 0, 1], axis=-1)),
    *variants("roll", "(m,n)", lambda x: np.roll(x, 2), lambda x: np.roll(x, (1, -5), axis=(0, -1))),
    Case("flip-axes", lambda x: np.flip(x, (0, -1)), "(b,m,n)", native=True),
    *with_options(np.rot90, "(b,m,n)", {}, {"k": -2, "axes": (2, 0)}, native=True),
    *with_options(
        np.pad,
        "(m,n)",
        {"pad_width": 1},
        {"pad_width": ((1, 2), (0, 1)), "constant_values": (3, 4)},
        *({"pad_width": (1, 2), "mode": mode} for mode in ("edge", "reflect", "symmetric", "wrap")),
    ),
    *(
        Case(f"pad-{name}", lambda x, given=given: np.pad(x, ((2, 0), (1, 5)), **given), "(m,n)")
        for name, given in PADS.items()
    ),
    *with_options(np.diag, "(n)", {}, {"k": -1}),
    Case("diag-matrix", lambda x: np.diag(x, 1), "(m,n)"),
    *with_options(np.diagonal, "(b,m,n)", {}, {"offset": 1, "axis1": -1, "axis2": 0}),
    *with_options(np.tril, "(b,m,n)", {}, {"k": -1}, native=True),
    *with_options(np.triu, "(m,n)", {}, {"k": 1}, native=True),
]

INDEXING = [
    *variants(
        "index",
        "(b,m,n)",
        lambda x: x[0],
        lambda x: x[-1, 0, -1],
        lambda x: x[::-1, None, ..., 1:],
        lambda x: x[[0, 0, -1]],
        lambda x: x[0] * x[-1] + x[0, 0] + x[:, 0].sum(),
        native=True,
    ),
    Case("index-arrays", lambda x: x[[0, -1], :, [[0], [-1]]], "(b,m,n)"),
    Case("index-positions", lambda x, i: x[i, ::2], "(m,n) (b,k)", prepare=with_positions),
    Case("index-mask-guard", lambda x: np.exp(x)[np.array([True, False, True])], "(3,n)"),
    Case("index-mask", lambda x: x[:, np.array([True, False, True]), -1], "(m,3,n)"),
    Case("take", lambda x, i: np.take(x, i, axis=0), "(m,n) (k)", prepare=with_positions, native=True),
    *variants("take", "(m,3)", lambda x: np.take(x, [0, -1]), lambda x: np.take(x, [7, -9], -1, mode="wrap")),
    Case("take_along_axis", lambda x, i: np.take_along_axis(x, i, 0), "(m,n) (k,n)", prepare=with_positions),
]
WINDOWS = [
    *variants(
        "windows",
        "(m,4,5)",
        lambda x: windows.windows(x, size=(2,), stride=(2,), dilation=(1,)),
        lambda x: windows.windows(x, size=(2, 3), stride=(2, 1), dilation=(1, 2)),
        native=True,
    ),
    Case(
        "overlap_add",
        lambda x: windows.overlap_add(x, lengths=(8,), stride=(2,), dilation=(2,)),
        "(m,2,3)",
        native=True,
    ),
    Case("split_gates", lambda x: joined(gates.split_gates(x, count=3)[::2]), "(m,6)", native=True),
    Case("first_max", lambda x: windows.first_max(x, axis=(1,), keepdims=False), "(b,m,n)", native=True),
]


def writing(statement):
    """The function that runs `statement` on a copy `x` of its first input, and returns that."""
    names = {"np": np}
    exec(f"def f(x, v, i=None):\n    x = x * 1\n    {statement}\n    return x", names)
    return names["f"]


def with_rows(x, v, raw):
    return x, v, with_positions(x, raw)[1]


WRITES = [
    Case("write-row", writing("x[-1] = v"), "(m,n) (n)", native=True),
    Case("write-broadcast", writing("x[:, ::2] = v[:, None]"), "(m,n) (m)", native=True),
    Case("write-in-place", writing("x *= v; x[0] += v"), "(m,n) (n)", native=True),
    Case("write-through-a-view", writing("y = x.T; y[:, 0] = v"), "(m,n) (n)", native=True),
    Case("write-mask", writing("x[x > 0.1] = v"), "(m,n) ()", native=True),
    Case("write-positions", writing("x[i] = v"), "(m,n) (k,n) (k)", prepare=with_rows),
    Case("add.at", writing("np.add.at(x, i, v)"), "(m,n) (k,n) (k)", prepare=with_rows, native=True),
]

PAIRS = ("(k) (k)", "(m,k) (k)", "(k) (k,n)", "(m,k) (k,n)", "(b,m,k) (k,n)", "(k) (b,k,n)", "(b,m,k) (k)")
EINSUMS = {
    "ij,jk->ik": "(m,k) (k,n)",
    "ii": "(n,n)",
    "iij->ji": "(n,n,m)",
    "ij,k->i": "(m,n) (k)",
    "...ij,...j": "(b,m,n) (1,n)",
    "i,ij,j": "(m) (m,n) (n)",
}
PRODUCTS = [
    *(
        Case(f"matmul-{shapes}", np.matmul, shapes, native=True)
        for shapes in (*PAIRS, "(b,1,m,k) (2,k,n)", "(m,k) (b,k,n)")
    ),
    *(
        Case(f"dot-{shapes}", np.dot, shapes, native=True)
        for shapes in ("(m,k) (k,n)", "() (n)", "(m,k) (b,k,n)")
    ),
    Case("inner", np.inner, "(m,k) (n,k)", native=True),
    Case("outer", np.outer, "(m,2) (n)", native=True),
    *with_options(np.tensordot, "(b,m,n) (m,n,k)", {}, {"axes": ([-1, 1], [1, 0])}, native=True),
    *(
        Case(
            f"einsum-{text}",
            lambda *xs, text=text: np.einsum(text, *xs),
            shapes,
            native=text not in ("ii", "iij->ji"),
        )
        for text, shapes in EINSUMS.items()
    ),
    Case("kron", np.kron, "(m,n) (k)", native=True),
    Case("cross", np.cross, "(m,3) (3)"),
    Case("cross-axis", lambda x, y: np.cross(x, y, axis=0), "(3,n) (3,n)"),
    Case("linear", products.linear, "(b,m,k) (n,k) (n)", native=True),
    Case("linear-no-bias", products.linear, "(m,k) (n,k)", native=True),
]

LINALG = [
    Case("norm", np.linalg.norm, native=True),
    *(
        Case(f"norm-{order}", lambda x, order=order: np.linalg.norm(x, order, -1), "(m,n)", POSITIVE)
        for order in (1, 2, 3, 0.5, -1, np.inf, -np.inf)
    ),
    *(
        Case(
            f"norm-matrix-{order}",
            lambda x, order=order: np.linalg.norm(x, order, (1, 2), keepdims=True),
            "(2,m,n)",
            prepare=well_spread,
        )
        for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
    ),
    *(
        Case(f"solve-{shapes}", np.linalg.solve, shapes, prepare=invertible)
        for shapes in ("(n,n) (n)", "(n,n) (n,k)", "(2,n,n) (n,k)")
    ),
    Case("inv", np.linalg.inv, "(2,n,n)", prepare=invertible),
    Case("det", np.linalg.det, "(2,n,n)"),
    Case("slogdet", lambda a: np.linalg.slogdet(-a)[1], "(2,n,n)", prepare=invertible),
    Case("cholesky", np.linalg.cholesky, "(2,n,n)", prepare=positive_definite),
    Case("cholesky-upper", lambda a: np.linalg.cholesky(a, upper=True), "(n,n)", prepare=positive_definite),
]


def through_complex(f):
    """A function of complex numbers as a real one, so that every proof takes it. Its two inputs are the parts."""

    def real_function(x, y):
        out = f(x + 1j * y)
        return np.stack([np.real(out), np.imag(out)])

    return real_function


def complex_variants(name, shape, *functions, **settings):
    return variants(name, f"{shape} {shape}", *map(through_complex, functions), **settings)


fft = np.fft
COMPLEX = [
    *complex_variants("parts", "(m,n)", np.conj, np.angle, abs, np.sign, lambda z: np.exp(z) @ z.T / 4),
    *complex_variants("complex-slogdet", "(n,n)", lambda z: np.linalg.slogdet(z).sign, prepare=invertible),
    *complex_variants(
        "fft",
        "(m,3)",
        fft.fft,
        lambda z: fft.fft(z, 5, 0, "ortho"),
        lambda z: fft.ifft(z, 2, norm="forward"),
        fft.irfft,
        lambda z: fft.irfft(z, 7, 0),
        lambda z: fft.hfft(z, 3),
        lambda z: fft.rfft(z.real, 4) + fft.ihfft(z.imag, 5),
        lambda z: fft.ifftshift(fft.ifftn(fft.fftshift(fft.fft2(z)), (2, 3), (0, 1)), 1),
        lambda z: fft.irfft2(fft.rfftn(z.real) * z[:, :2], z.shape),
    ),
]


def spread_eigenvalues(a):
    return (a + np.diag(8.0 * np.arange(a.shape[-1])),)


def unsigned(*factors):
    """A number for each column, in which its sign, or phase, cancels: that is LAPACK's free choice."""
    left, right = factors[0], factors[-1]
    return (left[..., :1, :] + left[..., -1:, :] / 2) * np.conj(right.sum(-2, keepdims=True))


def of_eigh(a, **options):
    w, v = np.linalg.eigh(a, **options)
    return joined([w / 8, unsigned(v)])


def of_svd(a, **options):
    u, s, vh = np.linalg.svd(a, **options)
    k, v = s.shape[-1], np.conj(vh.swapaxes(-1, -2))
    rest = [unsigned(basis[..., k:]).sum(-1) for basis in (u, v)]
    return joined([s, unsigned(u[..., :k], v[..., :k]), unsigned(u[..., :k]), *rest])


def of_qr(a, **options):
    q, r = np.linalg.qr(a, **options)
    return joined([q[..., : a.shape[-1]], r, unsigned(q[..., a.shape[-1] :]).sum(-1)])


def of_lstsq(a, b):
    x, residuals, rank, s = np.linalg.lstsq(a, b)
    return joined([x * rank.astype(x.dtype), residuals, s])


def spread_first(a, *rest):
    return *well_spread(a), *rest


def with_a_small_value(a):
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return (u * [3, 2, 0.5] @ vh,)


linalg = np.linalg
DECOMPOSITIONS = [
    Case("eigh", of_eigh, "(2,n,n)", prepare=spread_eigenvalues),
    Case("eigh-upper", lambda a: of_eigh(a, UPLO="U"), "(n,n)", prepare=spread_eigenvalues),
    Case("eigvalsh", linalg.eigvalsh, "(n,n)", prepare=spread_eigenvalues),
    Case("svd-reduced", lambda a: of_svd(a, full_matrices=False), "(2,m,n)", prepare=well_spread),
    *(Case(f"svd-{shape}", of_svd, shape, prepare=well_spread) for shape in ("(4,2)", "(2,3)")),
    Case("svd-values", lambda a: linalg.svd(a, compute_uv=False), "(m,n)", prepare=well_spread),
    *(Case(f"qr-{shape}", of_qr, shape, prepare=well_spread) for shape in ("(2,3,n)", "(2,3)")),
    Case("qr-complete", lambda a: of_qr(a, mode="complete"), "(4,2)", prepare=well_spread),
    Case("qr-r", lambda a: linalg.qr(a, "r"), "(3,2)", prepare=well_spread),
    Case("pinv", linalg.pinv, "(2,m,n)", prepare=well_spread),
    Case("pinv-cut", lambda a: linalg.pinv(a, 0.4), "(3,4)", prepare=with_a_small_value),
    *(
        Case(f"lstsq-{shapes}", of_lstsq, shapes, prepare=spread_first)
        for shapes in ("(4,2) (4)", "(2,3) (2,2)")
    ),
    *variants("cond", "(3,3)", linalg.cond, lambda a: linalg.cond(a, "fro"), prepare=well_spread),
    *variants(
        "matrix_power",
        "(n,n)",
        lambda a: linalg.matrix_power(a / 9, 5) + linalg.matrix_power(a, 0),
        lambda a: linalg.matrix_power(a / 3, -2),
        prepare=invertible,
    ),
    Case("multi_dot", lambda *xs: linalg.multi_dot(xs), "(m) (m,n) (n,k) (k,b)"),
    Case(
        "vector_norm", lambda x: linalg.vector_norm(x, axis=(0, 2), ord=3, keepdims=True), "(b,m,n)", POSITIVE
    ),
    Case("matrix_norm", linalg.matrix_norm, "(b,m,n)"),
]


SPECIAL = [
    *each("expit log_expit erf erfc ndtr log_ndtr i0 i1 j0 j1", home=special),
    *each("logit erfinv erfcinv ndtri", domain=(0.1, 0.9), home=special),
    *each("gamma gammaln digamma", domain=POSITIVE, home=special),
    *each("beta betaln xlogy xlog1py", "* *", POSITIVE, home=special),
]


def increasing(x, xp, *rest):
    """`xp` as positions that are well apart."""
    return x, xp / 8 + np.linspace(-1.5, 1.5, len(xp)), *rest


def with_nans(f):
    return lambda x: f(np.where(abs(x) == abs(x).max(), np.nan, x))


EVERYDAY = [
    Case("interp", np.interp, "(m,n) (3) (3)", prepare=increasing),
    Case("interp-period", lambda *xs: np.interp(*xs, period=3.7), "(n) (3) (3)", prepare=increasing),
    Case("searchsorted", lambda x, a: x * a[np.searchsorted(a, x) - 1], "(3) (3)", prepare=increasing),
    Case("trapezoid", lambda y, x: np.trapezoid(y, x, axis=0), "(m,n) (m)"),
    Case("polyval", np.polyval, "(3) (m,n)"),
    *with_options(np.convolve, "(m) (n)", {}, {"mode": "same"}, {"mode": "valid"}),
    *with_options(np.correlate, "(2) (4)", {}, {"mode": "same"}),
    Case("gradient", lambda f: joined(np.gradient(f, 0.5)), "(2,3)"),
    Case(
        "gradient-uneven",
        lambda f, x: np.gradient(f, x, axis=1, edge_order=2),
        "(m,4) (4)",
        prepare=increasing,
    ),
    Case("linspace", lambda a, b: np.linspace(a, b, 4, axis=-1), "(n) ()"),
    Case("meshgrid", lambda x, y: joined(np.meshgrid(x, y)), "(m) (n)"),
    Case("sliding_window_view", lambda x: sliding_window_view(x, (2, 3)), "(3,4)"),
    Case("cov", lambda x, y, w: np.cov(x, y, aweights=w), "(2,4) (4) (4)", POSITIVE),
    Case("corrcoef", lambda x: np.corrcoef(x, rowvar=False), "(5,3)"),
    Case("average", lambda x, w: np.average(x, 0, w), "(2,n) (2)", POSITIVE),
    *with_options(np.median, "(b,m,n)", {"axis": 1}, {"keepdims": True}),
    Case("quantile", lambda x: np.quantile(x, [0.3, 1], axis=-1), "(m,4)"),
    *(
        Case(f"nan{name}", with_nans(lambda x, name=name: getattr(np, f"nan{name}")(x, 1)), "(2,4)")
        for name in ("sum", "mean", "std", "max")
    ),
    Case("ptp", lambda x: np.ptp(x, 0), "(3,n)"),
    Case("partition", lambda x: np.partition(x, 1, 0), "(4,n)"),
    Case("bincount", lambda w: np.bincount([2, 0, 2], w, 4), "(3)"),
    Case("block", lambda a, b: np.block([[a, b], [b.T, 1]]), "(n,n) (n,1)"),
    Case("select", lambda x, y: np.select([x > 1, x > 0], [y, x * y], -x), "(m,n) (n)"),
    Case("splits", lambda x: joined([*np.hsplit(x, 2), *np.vsplit(x, [1]), *np.dsplit(x, 1)]), "(m,2,n)"),
    Case("rollaxis", lambda x: np.rollaxis(x, 2, 1), "(b,m,n)"),
    Case("delete", lambda x: np.delete(x, [0, 2], 1), "(m,4)"),
    *each("vdot vecdot", "(m,n) (m,n)"),
    *each("fmod", "* *"),
    Case("copysign", lambda x, y: np.copysign(x, y) + y, "* *"),
    Case("dstack", lambda x, y: np.dstack([x, y]), "(m,n) (m,n)"),
    Case("diagflat", np.diagflat, "(2,n)"),
]

CASES = [
    *SPECIAL,
    *EVERYDAY,
    *COMPLEX,
    *DECOMPOSITIONS,
    *ELEMENTWISE,
    *REDUCTIONS,
    *SHAPES,
    *INDEXING,
    *WINDOWS,
    *WRITES,
    *PRODUCTS,
    *LINALG,
]
