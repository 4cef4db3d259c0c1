"""Activation functions and the softmax family. All of them stay finite on large inputs."""

import math
from typing import Any

import numpy as np

from ..core.op import Array, Function, Op, Wrapper
from .methods import activation, method
from .reductions import Axes, normalize_axes, unreduce, widened
from .registry import as_array, as_floats, primitive, ufunc
from .selection import keep


def _relu(x: Array) -> Array:
    if type(x) is np.float64:  # a ufunc call would be most of the cost of a scalar op
        return np.float64(0) if x < 0 else x
    return np.maximum(x, 0)


@np.errstate(over="ignore")  # far to the left exp gives inf, and the result, 0, is still right
def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-as_floats(x)))


def _softplus(x: Array) -> Array:
    x = as_floats(x)
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _gelu_gate(x: Array) -> tuple[Array, Array]:
    """x, held within ±10 so that its cube cannot overflow, and the tanh, which is ±1 from there on."""
    x = np.minimum(np.maximum(x, -10), 10)
    return x, np.tanh(x * (_GELU_LINEAR + _GELU_CUBIC * (x * x)))


def _gelu(x: Array) -> Array:
    x = as_floats(x)
    return 0.5 * x * (1 + _gelu_gate(x)[1])


def _gelu_rule(g: Array, out: Array, x: Array) -> Array:
    x, gate = _gelu_gate(x)
    return g * 0.5 * (1 + gate) * (1 + x * (1 - gate) * (_GELU_LINEAR + 3 * _GELU_CUBIC * (x * x)))


def _silu_rule(g: Array, out: Array, x: Array) -> Array:
    gate = sigmoid(x)
    return g * (gate + out * (1 - gate))


_GELU_LINEAR = math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


def _elementwise(name: str, forward: Function, rule: Function, slope: str = "", **facts: Any) -> Op:
    return primitive(name, forward, rule, kind="elementwise", slopes=[slope] if slope else (), **facts)


relu = activation(
    _elementwise("relu", _relu, lambda g, out, x: keep.apply((g, out != 0), {}), "({0} > 0)"),
    "max(x, 0). Its slope at 0 is 0.",
    rectifier=True,
)
sigmoid = activation(
    _elementwise(
        "sigmoid",
        _sigmoid,
        lambda g, out, x: g * out * (1 - out),
        "{out} × (1 − {out})",
        squashes="invertibly",
    ),
    "1 / (1 + exp(-x)).",
)
tanh = activation(
    ufunc(np.tanh, lambda g, out, x: g * (1 - out**2), slopes=["1 − {out}²"]), "The hyperbolic tangent."
)
softplus = activation(
    _elementwise("softplus", _softplus, lambda g, out, x: g * sigmoid(x), "sigmoid({0})"),
    "log(1 + exp(x)).",
    rectifier=True,
)
gelu = activation(
    _elementwise("gelu", _gelu, _gelu_rule),
    "The Gaussian error linear unit, in its tanh form.",
    rectifier=True,
)
silu = activation(
    _elementwise("silu", lambda x: x * _sigmoid(x), _silu_rule), "x * sigmoid(x).", rectifier=True
)

_leaky_relu = primitive(
    "leaky_relu",
    lambda x, slope: np.maximum(x, 0) + slope * np.minimum(x, 0),
    lambda g, out, x, slope: keep(g, x > 0) + slope * keep(g, ~(x > 0)),
    kind="elementwise",
)
_elu = primitive(
    "elu",
    lambda x, alpha: np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0)),
    lambda g, out, x, alpha: g * np.where(x > 0, 1, alpha * np.exp(keep(x, ~(x > 0)))),
    kind="elementwise",
)


def leaky_relu(x: Array, negative_slope: float = 0.01) -> Array:
    """x where it is positive, and `negative_slope * x` elsewhere."""
    if isinstance(negative_slope, Wrapper):  # it may be a parameter
        return np.where(x > 0, x, negative_slope * x)
    return _leaky_relu(as_array(x), slope=float(negative_slope))


def elu(x: Array, alpha: float = 1.0) -> Array:
    """x where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    if isinstance(alpha, Wrapper):
        return np.where(x > 0, x, alpha * elu(x))
    return _elu(as_array(x), alpha=float(alpha))


leaky_relu, elu = activation(leaky_relu, rectifier=True), activation(elu, rectifier=True)


def _shifted(x: Array, axis: Axes) -> Array:
    """x less its largest entry, which changes no softmax and keeps exp at or under 1."""
    return widened(x) - x.max(axis=axis, keepdims=True) if x.size else x


def _narrowed(result: Array, x: Array) -> Array:
    """A result that was worked out on `widened(x)`, back in the dtype of x."""
    return result if result.dtype == x.dtype else result.astype(x.dtype)


def _softmax_forward(x: Array, axis: Axes) -> Array:
    x = as_floats(x)
    weights = np.exp(_shifted(x, axis))
    return _narrowed(weights / weights.sum(axis=axis, keepdims=True), x)


def _log_softmax_forward(x: Array, axis: Axes) -> Array:
    x = as_floats(x)
    shifted = _shifted(x, axis)
    return _narrowed(shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True)), x) if x.size else x


def _logsumexp_forward(x: Array, axis: Axes, keepdims: bool) -> Array:
    x = as_floats(x)
    top = x.max(axis=axis, keepdims=True) if x.size else x.sum(axis=axis, keepdims=True)
    top = keep(top, np.isfinite(top))
    with np.errstate(divide="ignore", over="ignore"):  # an infinite result is the right one
        total = np.log(np.exp(widened(x) - top).sum(axis=axis, keepdims=keepdims))
    return _narrowed(total + top.reshape(total.shape), x)


def _logsumexp_rule(g: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    possible = unreduce(out, x, axis) != -np.inf
    return keep(unreduce(g, x, axis) * softmax(keep(x, possible), axis), possible)


softmax_op = primitive(
    "softmax",
    _softmax_forward,
    lambda g, out, x, axis: out * (g - (g * out).sum(axis=axis, keepdims=True)),
    kind="rowwise",
    squashes="yes",
)
log_softmax_op = primitive(
    "log_softmax",
    _log_softmax_forward,
    lambda g, out, x, axis: g - np.exp(out) * widened(g).sum(axis=axis, keepdims=True),
    kind="rowwise",
)
_logsumexp = primitive("logsumexp", _logsumexp_forward, _logsumexp_rule, kind="reduction")


@method
def softmax(x: Array, axis: Axes = -1) -> Array:
    """exp(x), scaled to sum to 1 along `axis`."""
    return softmax_op(as_array(x), axis=axis)


@method
def log_softmax(x: Array, axis: Axes = -1) -> Array:
    """log(softmax(x)), which stays finite where the softmax rounds to 0."""
    return log_softmax_op(as_array(x), axis=axis)


@method
def logsumexp(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) along `axis`."""
    x = as_array(x)
    return _logsumexp(x, axis=normalize_axes(axis, x), keepdims=keepdims)
