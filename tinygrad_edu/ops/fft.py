"""Fourier transforms. Each is linear, and its rule is the transform in the other direction."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..core.op import Array, Function, Op
from .complex_numbers import conj
from .flat import on_device_of
from .indexing import along
from .registry import NUMPY, implements, primitive


def _opposite(norm: Any) -> Any:
    """The `norm` that gives the transform in the other direction the same factor, 1 or 1/n, as this one has."""
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, norm)


def _resized(x: Array, n: int, axis: int) -> Array:
    """`x`, cut or padded with zeros to length `n`."""
    if n <= x.shape[axis]:
        return x[along(x, axis, slice(n))]
    zeros = np.zeros_like(x, shape=(*x.shape[:axis], n - x.shape[axis], *x.shape[axis + 1 :]))
    return np.concatenate([x, zeros], axis)


def _fft_rule(g: Array, out: Array, x: Array, n: int, axis: int, norm: Any) -> Array:
    return _resized(np.fft.ifft(g, n, axis, _opposite(norm)), x.shape[axis], axis)


def _ifft_rule(g: Array, out: Array, x: Array, n: int, axis: int, norm: Any) -> Array:
    return _resized(np.fft.fft(g, n, axis, _opposite(norm)), x.shape[axis], axis)


def _irfft_rule(g: Array, out: Array, x: Array, n: int, axis: int, norm: Any) -> Array:
    # Each frequency stands for its mirror image too, but for 0 and n/2, which are their own.
    uses = np.where(2 * np.arange(n // 2 + 1) % n == 0, 1, 2).astype(g.dtype)
    uses = on_device_of(g, constant=uses.reshape(-1, *[1] * (g.ndim - axis - 1)))
    return _resized(np.fft.rfft(g, n, axis, _opposite(norm)) * uses, x.shape[axis], axis)


def _transform(function: Function, rule: Function) -> Function:
    op: Op = primitive(function.__name__, function, rule, kind="rowwise")

    @implements(function)
    def transform(a: Array, n: int | None = None, axis: int = -1, norm: Any = None) -> Array:
        axis = normalize_axis_index(axis, a.ndim)
        if n is None:
            n = 2 * (a.shape[axis] - 1) if function is np.fft.irfft else a.shape[axis]
        return op(a, n=n, axis=axis, norm=norm)

    return transform


fft, rfft = _transform(np.fft.fft, _fft_rule), _transform(np.fft.rfft, _fft_rule)
ifft, irfft = _transform(np.fft.ifft, _ifft_rule), _transform(np.fft.irfft, _irfft_rule)
NUMPY[np.fft.hfft] = lambda a, n=None, axis=-1, norm=None: irfft(conj(a), n, axis, _opposite(norm))
NUMPY[np.fft.ihfft] = lambda a, n=None, axis=-1, norm=None: conj(rfft(a, n, axis, _opposite(norm)))


def _along_several(function: Function, last: Function, others: Function, default_axes: Any) -> None:
    """A transform along several axes is one along each. Only the last axis may be a real one."""

    @implements(function)
    def transform(a: Array, s: Any = None, axes: Any = default_axes, norm: Any = None) -> Array:
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        lengths = [None] * len(axes) if s is None else s
        if len(lengths) != len(axes):
            raise ValueError(f"s={s} needs one length for each of the axes {tuple(axes)}")
        steps = list(zip([*[others] * (len(axes) - 1), last], lengths, axes))
        for step, n, axis in steps if last is irfft else steps[::-1]:
            a = step(a, a.shape[axis] if n == -1 else n, axis, norm)
        return a


for _last, _others, _name in (
    (fft, fft, "fft"),
    (ifft, ifft, "ifft"),
    (rfft, fft, "rfft"),
    (irfft, ifft, "irfft"),
):
    _along_several(getattr(np.fft, f"{_name}2"), _last, _others, (-2, -1))
    _along_several(getattr(np.fft, f"{_name}n"), _last, _others, None)


def _shifted(x: Array, axes: Any, direction: int) -> Array:
    axes = tuple(range(x.ndim)) if axes is None else normalize_axis_tuple(axes, x.ndim)
    return np.roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axes)


NUMPY[np.fft.fftshift] = lambda x, axes=None: _shifted(x, axes, 1)
NUMPY[np.fft.ifftshift] = lambda x, axes=None: _shifted(x, axes, -1)
