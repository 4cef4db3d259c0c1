"""What to write instead, when NumPy or SciPy cannot take a tensor."""

from types import FrameType, FunctionType

import numpy as np

from ..ops import NUMPY
from ..ops.special import SPECIAL

SPARSE = (
    "a tensor cannot be used with a SciPy sparse matrix. Write S.toarray(), or keep S sparse inside an op: "
    'product = te.Op("product", lambda x: S @ x, lambda g, out, x: S.T @ g)'
)
_OTHERWISE = (
    "Compose it from supported functions, define it with te.Op, or pass t.data if no gradient should flow"
)
_INSTEAD = {
    **{name: f"te.{name}" for name in ("logsumexp", "softmax", "log_softmax", "softplus")},
    **dict.fromkeys(
        ("solve_triangular", "cho_solve", "lu_factor", "lu_solve", "solve_banded"), "np.linalg.solve"
    ),
    **dict.fromkeys(("eig", "eigvals"), "np.linalg.eigh, if the matrix is symmetric"),
    **dict.fromkeys(("expm", "logm", "sqrtm"), "it with np.linalg.eigh, if the matrix is symmetric"),
    **dict.fromkeys(("solve_ivp", "odeint"), "the steps of the solver with te.scan"),
    **dict.fromkeys(("quad", "simpson"), "np.trapezoid"),
    **dict.fromkeys(("fftconvolve", "oaconvolve", "convolve1d"), "np.convolve"),
    **dict.fromkeys(("convolve2d", "correlate2d"), "it with sliding_window_view, or use nn.Conv2d"),
    **dict.fromkeys(("iv", "jv"), "scipy.special's i0, i1, j0 or j1"),
    "cho_factor": "np.linalg.cholesky",
    "interp1d": "np.interp",
    "polyfit": "np.linalg.lstsq",
    "loggamma": "scipy.special.gammaln",
    "factorial": "scipy.special.gamma(n + 1)",
    "polygamma": "te.grad of scipy.special.digamma",
    "entr": "-scipy.special.xlogy(x, x)",
    "full": "np.full(shape, t, like=t)",  # NumPy looks for a tensor only in like=
}


def instead_of(module: str, name: str) -> str:
    """Advice for a function that cannot take a tensor. It names one that can, if there is one."""
    if module.startswith("scipy.stats"):
        return "Write out the formula: scipy.special's ndtr, log_ndtr, gammaln, betaln and xlogy take tensors"
    if name in _INSTEAD:
        return f"Write {_INSTEAD[name]}"
    for home in (np.linalg, np.fft, np) if module.startswith("scipy") else ():
        if vars(home).get(name) in NUMPY:
            return f"Write {home.__name__.replace('numpy', 'np')}.{name}"
    if module.startswith("scipy.special"):
        return f"{_OTHERWISE}. These take tensors: digamma, {', '.join(SPECIAL)}"
    return _OTHERWISE


def unsupported(module: str, name: str) -> TypeError:
    """The error for a function that has no op."""
    return TypeError(f"{module}.{name} is not supported on a Tensor. {instead_of(module, name)}")


def _library_call(frame: FrameType | None) -> tuple[str, str]:
    """The package and the name of the function of NumPy's or SciPy's that the user called, if `frame` is inside one."""
    found = "", ""
    while frame and (module := frame.f_globals.get("__name__", "")).startswith(("scipy.", "numpy.")):
        name = frame.f_code.co_name
        if name == "wrapper":  # a decorator's, which holds the function that it stands for
            held = (f for f in frame.f_locals.values() if isinstance(f, FunctionType))
            module, name = next(((f.__module__, f.__name__) for f in held), (module, name))
        if not (found[1] and name.startswith("_")):
            found = ".".join(part for part in module.split(".")[:2] if not part.startswith("_")), name
        frame = frame.f_back
    return found


def for_conversion(frame: FrameType) -> str:
    """Why a tensor may not become an array, in words that fit the call that the code in `frame` is part of."""
    package, name = _library_call(frame)
    if package == "scipy.sparse":
        return SPARSE
    if package.startswith("scipy") or name in _INSTEAD:
        return f"giving t to {package}.{name} would drop its gradient. {instead_of(package, name)}"
    return (
        "turning this tensor into a NumPy array would drop its gradient. For np.array([t, u]) or np.sum([t, u]), join "
        "them with te.tensor([t, u]) or np.stack([t, u]). Fill np.zeros(shape, like=t) in place of a plain array, and "
        "write A @ t for A.dot(t)"
    )
