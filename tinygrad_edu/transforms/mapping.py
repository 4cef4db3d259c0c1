"""`vmap`: turns a function of one example into a function of a batch, without a loop.

Each call opens two new levels. The lower is that of `Batched`, which holds all the examples. The function is given
tensors of the upper level, which hold those, so that `grad` can be used inside it.
"""

import functools
from typing import Any

import numpy as np

from ..engine.arrays import number_array
from ..engine.containers import outline
from ..engine.mode import current, switched
from ..engine.tensor import Tensor, as_tensor, constant
from ..ops import Array, Function
from .batched import Batched
from .trees import leaves, rebuild


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """The function that applies `f` to each example in its arguments, and stacks the results.

    `in_axes` says along which axis each positional argument has its examples, with None for one that all examples
    share. It is one entry for all the arguments, or a tuple with one for each, which may be nested as the argument is.
    Keyword arguments have their examples along axis 0. `out_axes` says where the results get theirs.

    >>> vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """

    @functools.wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        given = leaves((args, kwargs))
        axes = _axes(tuple(in_axes) if isinstance(in_axes, list) else in_axes, args, "in_axes") + _axes(
            0, kwargs, ""
        )
        batches = [_shared(x) if axis is None else _examples_first(x, axis) for x, axis in zip(given, axes)]
        n = _count([x for x, axis in zip(batches, axes) if axis is not None])

        def call(example: Function) -> Any:
            inputs = (x if axis is None else example(x) for x, axis in zip(batches, axes))
            positional, named = rebuild((args, kwargs), inputs)
            return f(*positional, **named)

        mode = current()
        result, outputs = _one_by_one(call, n) if mode.watching and n else _all_at_once(call)
        as_tensors = mode.differentiating or mode.level or any(isinstance(x, Tensor) for x in given)
        placed = (_placed(*pair, n) for pair in zip(outputs, _axes(out_axes, result, "out_axes")))
        return rebuild(result, (as_tensor(x) if as_tensors or _has_graph(x) else _plain(x) for x in placed))

    return mapped


def _axes(spec: Any, tree: Any, what: str) -> list[Any]:
    """The axis for each leaf of `tree`. One entry of `spec` may stand for a whole branch."""
    if spec is None or isinstance(spec, int | np.integer):
        return [spec] * len(leaves(tree))
    if isinstance(spec, dict) and isinstance(tree, dict) and spec.keys() == tree.keys():
        return [axis for key in tree for axis in _axes(spec[key], tree[key], what)]
    if isinstance(spec, list | tuple) and isinstance(tree, list | tuple) and len(spec) == len(tree):
        return [axis for pair in zip(spec, tree) for axis in _axes(*pair, what)]
    raise ValueError(f"{what} has {spec!r}, which does not match {outline(tree)}")


def _shared(x: Any) -> Any:
    """An array becomes a tensor, since NumPy's own arrays cannot be indexed by a value that differs by example."""
    return Tensor(x) if isinstance(x, np.ndarray) and x.dtype.kind in "fiubc" else x


def _examples_first(x: Any, axis: int) -> Array:
    """`x` with its examples along the first axis, in a form that later edits of `x` cannot reach."""
    x = x if isinstance(x, Tensor) else number_array(x).copy()
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap cannot find examples along axis {axis} of an argument of shape {x.shape}. For an argument that all "
            "examples share, give None in in_axes. A list counts as a container, so pass numbers as np.array(...)"
        )
    if isinstance(x, Tensor):
        x = x.alias() if x.tracked or x.level else x.frozen_value()
    return np.moveaxis(x, axis, 0) if axis else x


def _count(batches: list[Array]) -> int:
    lengths = [len(x) for x in batches]
    if len(set(lengths)) != 1:
        found = f"they have {lengths}" if lengths else "in_axes is None for all of them"
        raise ValueError(f"vmap needs arguments that have one number of examples, but {found}")
    return lengths[0]


def _all_at_once(call: Function) -> tuple[Any, list[Any]]:
    """The function's result, and each of its leaves: as a `Batched` of level 0, unless all examples share it."""
    level = current().level + 1

    with switched(level=level + 1):
        result = call(lambda x: constant(Batched(x, level)))
    if result is None:
        raise TypeError("the function given to vmap returned nothing; is a `return` missing?")
    outputs = [x.value if isinstance(x, Tensor) and x.level > level else x for x in leaves(result)]
    return result, [Batched(x.value, 0) if type(x) is Batched and x.level == level else x for x in outputs]


def _one_by_one(call: Function, n: int) -> tuple[Any, list[Any]]:
    """The same, by a loop. `detect_anomaly` has to look at the values."""
    results = [call(lambda x, i=i: as_tensor(x[i]).copy()) for i in range(n)]
    return results[0], [Batched(np.stack(column), 0) for column in zip(*map(leaves, results))]


def _placed(x: Any, axis: int | None, n: int) -> Array:
    """One leaf of the result, with its examples along `axis`."""
    is_batch = type(x) is Batched and x.level == 0
    if axis is None:
        if is_batch and not current().watching:
            raise ValueError("out_axes is None for a result that differs from example to example")
        return x.value[0] if is_batch else x
    x = x.value if is_batch else np.broadcast_to(x, (n, *np.shape(x)))
    return (np.moveaxis(x, 0, axis) if axis else x).copy()


def _has_graph(x: Any) -> bool:
    return isinstance(x, Tensor) and x.tracked


def _plain(x: Any) -> Array:
    return x.value if isinstance(x, Tensor) else x
