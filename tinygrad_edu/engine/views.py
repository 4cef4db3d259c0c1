"""Views, such as `t[0]` and `t.T`, which in NumPy share the memory of their base.

Tensors share no memory that can change. Instead, a view remembers the op that made it from its base. After a write to
the base, the view is stale, and applies that op again when it is next used. A base that is given a new value, through
`.data` or by an optimizer, is not written to: its views keep the old values, and are outdated.
"""

import functools
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import ref

from ..core.op import Array, Options
from ..ops.devices import move
from ..ops.indexing import index
from ..ops.registry import innermost
from .mode import current, switched
from .overwriting import forget

# What views and writes keep among a tensor's attributes.
NOTES = ("_link", "_views", "_most_views", "_layout", "_overwritten", "_is_outdated", "_is_extract")
DEEPEST = 100  # views of views that a write can pass through
_FIELDS = ("value", "node", "tracked", "level", "_lent")
_refreshing = threading.RLock()  # threads may read one stale view at the same time


class Link(NamedTuple):
    """A view is `op(base, **options)`."""

    base: Any
    op: Any
    options: Options
    recording: bool  # whether ops were being recorded when it was made
    layout: Array  # see `layout`
    depth: int  # 1 for a view of a tensor that is no view
    writable: bool  # as in NumPy, a broadcast or a diagonal is not, and nor is a view of one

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
    if len(inputs) > 1:
        result._is_extract = op is index and base.tracked and base.node.op is None
    elif result.value.ndim:
        x = layout(base)
        out = innermost(result) if x is innermost(base) and not base._lent else op.forward(x, **options)
        if op.is_view(out, x):
            depth, writable = (base._link.depth + 1, base._link.writable) if base._link else (1, True)
            writable = writable and (op is index or bool(op.write_back)) and depth <= DEEPEST
            result._link = Link(base, op, options, current().recording, out, depth, writable)
            _follow(result)


def layout(tensor: Any) -> Array:
    """An array that is laid out in memory as this one would be in NumPy. That decides if a reshape of it is a view."""
    if tensor._link:
        return tensor._link.layout
    return innermost(tensor) if tensor._layout is None else tensor._layout


def _follow(view: Any) -> None:
    """List `view` with its base, weakly. Whenever the list has doubled, the views that are gone are taken out."""
    base = view._link.base
    views = base._views = base._views or []
    if len(views) >= base._most_views:
        views[:] = [reference for reference in views if reference() is not None]
        base._most_views = 64 + 2 * len(views)
    views.append(ref(view))


def live_views(base: Any) -> list[Any]:
    """The views of `base` that are still in use, and not stale."""
    found = (reference() for reference in base._views)
    return list(dict.fromkeys(view for view in found if view is not None and view._link))


def _chain(view: Any) -> Iterator[Any]:
    """`view`, then its base if that is a view too, and so on."""
    while view._link:
        yield view
        view = view._link.base


def mark_stale(base: Any, but_for: Any) -> None:
    """`base` has been written to, through the view `but_for` if not directly."""
    pending = [view for view in live_views(base) if view is not but_for]
    base._views = [] if but_for is None else [ref(but_for)]
    for view in pending:
        pending += live_views(view)
        view._views, view.__class__ = [], _stale(view.__class__)


def mark_outdated(base: Any) -> None:
    """`base` has been given a new value. In a graph, one of its views would now train it from its old values."""
    pending = live_views(base)
    base._views = list(map(ref, pending))
    for view in pending:
        if view.tracked and not view._is_outdated:
            # A lent tensor is looked at before each op, so no other tensor pays for a check.
            view.value, view._lent, view._is_outdated = view.value.copy("K"), True, True
            pending += live_views(view)


def is_outdated(view: Any) -> bool:
    """Whether the view differs from its base, since that has been given a new value."""
    return any(_bytes(x._link.apply(x._link.base.value)) != _bytes(x.value) for x in _chain(view))


def _bytes(x: Array) -> bytes:
    return move(innermost(x), "cpu").tobytes()  # type: ignore[no-any-return]


@functools.cache
def _stale(kind: Any) -> type:
    """The class that a view has while it is stale. So tensors that are not stale pay nothing for a check."""

    def refreshing(field: str) -> property:
        return property(
            lambda x: getattr(_fresh(x), field), lambda x, value: setattr(_fresh(x), field, value)
        )

    members: dict[str, Any] = {field: refreshing(field) for field in _FIELDS}
    members["__reduce_ex__"] = lambda x, protocol: _fresh(x).__reduce_ex__(protocol)
    return type(kind.__name__, (kind,), {"__slots__": (), "_fresh_class": kind, **members})


def _fresh(view: Any) -> Any:
    """`view`, made again if it is stale, after any stale views that it is made from."""
    with _refreshing:
        for x in reversed([x for x in _chain(view) if hasattr(x, "_fresh_class")]):
            refresh(x, x._link.recording)
    return view


def refresh(view: Any, recording: bool) -> None:
    """Make `view` again from its base. Its class is put back last, so no other thread sees it half done."""
    kind = getattr(view, "_fresh_class", type(view))
    with switched(recording=recording):
        new = view._link.apply(view._link.base)
    new.node.name, new.node.tensor = kind.node.__get__(view).name, ref(view)
    for field in _FIELDS:
        getattr(kind, field).__set__(view, getattr(new, field))
    view.squashed_from, view._is_outdated, view.__class__ = new.squashed_from, False, kind
    _follow(view)
