"""Views, such as `t[0]` and `t.T`, which in NumPy share the memory of their base.

Tensors share no memory that can change. Instead, a view remembers the op that made it from its base. After a write to
the base, the view is stale, and applies that op again when it is next used.
"""

import functools
from typing import Any, NamedTuple

from ..core.op import Array, Options
from ..ops.devices import move
from ..ops.indexing import index
from ..ops.registry import innermost
from .mode import current, switched
from .overwriting import forget

# What views and writes keep among a tensor's attributes.
NOTES = ("_link", "_views", "_layout", "_overwritten", "_is_outdated", "_is_extract")


class Link(NamedTuple):
    """A view is `op(base, **options)`."""

    base: Any
    op: Any
    options: Options
    recording: bool  # whether ops were being recorded when it was made

    def apply(self, base: Array) -> Array:
        """The view of `base`."""
        return self.op.apply((base,), self.options)


def note(result: Any, op: Any, inputs: Any, options: Options) -> None:
    """Called after an op that may have made a view of its first input."""
    base = inputs[0]
    if not hasattr(base, "_views"):  # an array, indexed by a tensor
        return
    if op is index and (base._overwritten or base._lent):  # its array is going to be edited
        result.value = result.value.copy("K")
        result.node.out = result.value if result.tracked else None
        forget(result.node, output_too=False)
    if len(inputs) == 1 and result.value.ndim and _is_view(result, op, base, options):
        result._link = Link(base, op, options, current().recording)
        _follow(result)
    elif op is index and len(inputs) > 1:
        result._is_extract = base.tracked and base.node.op is None


def _is_view(result: Any, op: Any, base: Any, options: Options) -> bool:
    x = layout(base)
    out = innermost(result) if x is innermost(base) else op.forward(x, **options)
    return bool(op.is_view(out, x))


def layout(tensor: Any) -> Array:
    """An array that is laid out in memory as this one would be in NumPy, where a write leaves the layout alone."""
    if tensor._link:
        return tensor._link.apply(layout(tensor._link.base))
    return innermost(tensor) if tensor._layout is None else tensor._layout


def _follow(view: Any) -> None:
    """List `view` with its base, weakly. A weight whose transpose is taken in every step must not collect them."""
    base = view._link.base
    views = base._views = base._views or []
    if len(views) % 64 == 63 and len(views) & (len(views) + 1) == 0:
        views[:] = [reference for reference in views if reference() is not None]
    views.append(view.node.tensor)


def live_views(base: Any) -> list[Any]:
    """The views of `base` that are still in use, and not stale."""
    found = (reference() for reference in base._views)
    return list(dict.fromkeys(view for view in found if view is not None and view._link))


def mark_stale(base: Any, but_for: Any) -> None:
    """`base` has been written to, through the view `but_for` if not directly."""
    views, base._views = live_views(base), []
    for view in views:
        if view is but_for:
            _follow(view)
        else:
            mark_stale(view, None)
            view.__class__ = _stale(view.__class__)


def mark_outdated(base: Any) -> None:
    """`base` has been updated. A view that is used in a graph from now on would train it from its old values."""
    found = live_views(base)
    base._views = [view.node.tensor for view in found]
    for view in found:
        if view.tracked and not view._is_outdated:
            # A lent tensor is looked at before each op, so no other tensor pays for a check.
            view.value, view._lent, view._is_outdated = view.value.copy(), True, True
            mark_outdated(view)


@functools.cache
def _stale(kind: type) -> type:
    """The class that a view has while it is stale. So tensors that are not stale pay nothing for a check."""

    def refreshing(field: str) -> property:
        def restore(view: Any) -> Any:
            view.__class__ = kind
            refresh(view, view._link.recording)
            return view

        return property(
            lambda view: getattr(restore(view), field), lambda view, x: setattr(restore(view), field, x)
        )

    fields = {field: refreshing(field) for field in ("value", "node", "tracked", "level", "_lent")}
    return type(kind.__name__, (kind,), {"__slots__": (), **fields})


def refresh(view: Any, recording: bool) -> None:
    """Make `view` again from its base."""
    with switched(recording=recording):
        view.become(view._link.apply(view._link.base))
    _follow(view)


def is_writable(view: Any) -> bool:
    """As in NumPy, a broadcast or a diagonal is not, and nor is a view of one."""
    link = view._link
    return link is None or ((link.op is index or bool(link.op.write_back)) and is_writable(link.base))


def is_outdated(view: Any) -> bool:
    """Whether a base has been given a new value since, by `.data` or an optimizer. The view then keeps the old one."""
    link = view._link
    return link is not None and (
        is_outdated(link.base) or _bytes(link.apply(link.base.value)) != _bytes(view.value)
    )


def _bytes(x: Array) -> bytes:
    return move(innermost(x), "cpu").tobytes()  # type: ignore[no-any-return]
