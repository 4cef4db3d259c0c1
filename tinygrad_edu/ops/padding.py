"""np.pad in each of its modes, composed from indexing and joining."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core.op import Array, Function
from .flat import on_device_of
from .indexing import along, scatter_add
from .registry import has_gradients, implements

_STATISTICS: dict[str, Function] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
# The one keyword that each mode takes, with its default.
_SETTINGS: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "linear_ramp": {"end_values": 0},
    **{mode: {"reflect_type": "even"} for mode in ("reflect", "symmetric")},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
    **{mode: {} for mode in ("edge", "wrap", "empty")},
}


def _copied(x: Array, axis: int, width: Any, mode: Any) -> Array:
    """Padding that only repeats entries: NumPy pads their positions."""
    return x[along(x, axis, np.pad(np.arange(x.shape[axis]), width, mode))]


def _odd_reflection(x: Array, n: int, mode: str) -> Array:
    """Each reflection turns the row upside down about its last entry, so two of them shift it by 2 (last - first)."""
    length, first, last = x.shape[-1], x[..., :1], x[..., -1:]
    period = 2 * length if mode == "symmetric" else max(2 * length - 2, 1)
    rounds, place = np.divmod(np.arange(length, length + n), period)
    even = _copied(x, -1, (0, n), mode)[..., length:]
    turned = np.where(on_device_of(x, constant=place >= length), 2 * last - even, even)
    return turned + on_device_of(x, constant=2 * rounds) * (last - first)


def _margin(x: Array, n: int, mode: str, setting: Any) -> Array:
    """The `n` entries that follow `x` along its last axis."""
    whole = not has_gradients(x.dtype)
    if mode == "linear_ramp":
        values = setting + (x[..., -1:] - setting) * on_device_of(x, constant=np.arange(n)[::-1] / n)
        values = np.floor(values) if whole else values
    elif mode in _STATISTICS:
        nearest = x if setting is None else x[..., max(x.shape[-1] - int(setting), 0) :]
        values = _STATISTICS[mode](nearest, -1, keepdims=True)
        values = np.round(values) if whole else values
    else:
        values = setting if mode == "constant" else _odd_reflection(x, n, mode)
    return np.full_like(x, values, shape=(*x.shape[:-1], n))


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: str = "constant", **given: Any) -> Array:
    if mode not in _SETTINGS:
        raise ValueError(f"np.pad on a Tensor has the modes {', '.join(_SETTINGS)}, but not {mode!r}")
    if unknown := given.keys() - _SETTINGS[mode].keys():
        raise ValueError(f"np.pad with mode={mode!r} takes no {', '.join(unknown)}")
    if isinstance(pad_width, dict):
        by_axis = dict(zip(normalize_axis_tuple(list(pad_width), array.ndim), pad_width.values()))
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(array.ndim)]
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(f"np.pad needs widths that are whole numbers, 0 or more, not {pad_width}")

    if mode == "constant" and not given and array.ndim:  # the usual case, in one op
        inside = tuple(slice(before, before + n) for (before, _), n in zip(widths.tolist(), array.shape))
        return scatter_add(array, key=inside, shape=tuple((widths.sum(1) + array.shape).tolist()))
    setting = next(iter((_SETTINGS[mode] | given).values()), 0)
    copies = mode in ("edge", "wrap") or (mode in ("reflect", "symmetric") and setting != "odd")
    settings = np.broadcast_to(setting, (array.ndim, 2))
    mode = "constant" if mode == "empty" else mode
    for axis, (before, after) in enumerate(widths.tolist()):
        if (before or after) and not array.shape[axis] and mode != "constant":
            raise ValueError(f"np.pad with mode={mode!r} cannot extend the empty axis {axis}")
        if copies:
            array = _copied(array, axis, (before, after), mode)
        elif before or after:
            x = np.swapaxes(array, axis, -1)
            left = _margin(x[..., ::-1], before, mode, settings[axis, 0])[..., ::-1]
            array = np.swapaxes(
                np.concatenate([left, x, _margin(x, after, mode, settings[axis, 1])], -1), axis, -1
            )
    return +array  # a new tensor, even with nothing to pad
