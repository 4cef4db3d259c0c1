"""`t[key] = v`, `t += u` and their like.

A write changes no array that a graph holds. It computes the new value with an op, and points the tensor at that op's
node. So every name for the tensor sees the write, as in NumPy, and graphs that are already recorded keep the old value.
"""

import operator
import sys
from typing import Any
from weakref import ref

import numpy as np

from ..core.op import Array, Function, Op, Options
from ..ops.indexing import add_parts, index, split_key
from ..ops.joining import from_nested, holds_wrapper
from ..ops.registry import has_gradients, is_complex
from ..ops.writing import assign
from . import views
from .arrays import UNSHARED
from .exits import Exits
from .mode import current
from .overwriting import LARGE, Forgotten, forget

_OUTDATED = (
    "this view was taken before its base was updated through .data or an optimizer, and still has the old values. "
    "Take the view again, or write to a .copy() of it"
)
_PER_EXAMPLE = (
    "under vmap this value differs from example to example, so it cannot be stored in .data, a Parameter or a Buffer. "
    "Return it instead. Batch normalisation stores its statistics, so use it in evaluation mode"
)


def _is_tracked(x: Any) -> bool:
    return isinstance(x, Writes) and x.tracked


def _has_graph_inside(x: Any) -> bool:
    """Whether `x`, a wrapper of a lower level, holds a tensor that wants a gradient."""
    return _is_tracked(x) or (getattr(x, "level", 0) > 0 and _has_graph_inside(x.value))


def _in_place(combine: Function, symbol: str) -> Function:
    return lambda self, other: self._update(combine, other, symbol)


class Writes(Exits):
    is_state = False  # True for a Parameter or a Buffer, which a module holds on to
    squashed_from: Any = None  # see `squashing`
    _views: Any = ()  # weak references to its own views
    _most_views = 64
    _layout: Array = None  # once it has been written to: an empty array, laid out in memory as it first was
    _is_outdated = False  # it is a view that wants a gradient, and its base has been updated
    _overwritten = False  # it is large, and has been written to
    # It is a copy of some of a weight's entries, so that setting its .data would be a mistake.
    _is_extract = False

    @property
    def data(self) -> Array:
        """The value, as a plain array. Editing it changes the tensor, but no graph that is already recorded."""
        if self.level:  # inside vmap there is no plain array
            return self.detach()  # type: ignore[attr-defined]
        if (link := self._link) and link.writable and not views.is_outdated(self):
            self.value, self._lent = link.apply(link.base.data), True
        return self._lend()

    @data.setter
    def data(self, value: Any) -> None:
        if self.level or getattr(value, "level", 0) > 0:
            raise RuntimeError(_PER_EXAMPLE)
        if self._is_extract or (self.node.op is index and not self.value.ndim):
            raise TypeError(
                "t[key] is a copy of some entries here, so setting its .data would not change t. "
                "Write t.data[key] = ..., or start from t[key].copy() if t should stay as it is"
            )
        if self._link and self._link.writable:
            if views.is_outdated(self):
                raise RuntimeError(_OUTDATED)
            if value is not self.value:
                self.data[...] = self.fitted(value, "the data")
        elif value is not self.value:
            self.set_value(self.fitted(value, "the data"))
        elif self._views:  # `t.data -= u` has edited the value already
            views.mark_outdated(self)

    def set_value(self, array: Array) -> None:
        """Take as the value an array that will never change. The tensor's views keep the old one."""
        self.value, self._lent = array, False
        if self._views:
            views.mark_outdated(self)

    def become(self, other: Any) -> None:
        """Point this tensor at the value and the node of `other`, a new result that nobody else has."""
        other.node.name, other.node.tensor = self.node.name, ref(self)
        self.value, self.node, self.tracked, self.level = other.value, other.node, other.tracked, other.level
        self._lent, self._is_outdated, self.squashed_from = False, False, other.squashed_from

    def check_writable(self, new: Any, how: str) -> None:
        """Raise, before anything changes, if `new` may not be written into this tensor and its bases."""
        recording = current().recording
        if link := self._link:
            if not link.writable:
                deep = f", being over {views.DEEPEST} views deep" if link.depth > views.DEEPEST else ""
                raise ValueError(
                    f"the result of {link.op.name} is a read-only view{deep}; write to a .copy() of it"
                )
            link.base.check_writable(new, how)
            if views.is_outdated(self):
                raise RuntimeError(_OUTDATED)
            if recording and link.base.tracked and not self.tracked:  # it was made under no_grad
                views.refresh(self, recording)
        elif recording and self.tracked and self.node.op is None and not self.node.is_argument:
            raise RuntimeError(_leaf_message(how))
        elif self.level and not recording and _has_graph_inside(self.value):
            raise RuntimeError(
                "under vmap, a write inside no_grad would drop this tensor's gradient; write outside no_grad"
            )
        elif self.is_state and getattr(new, "level", 0) > 0:
            raise RuntimeError(_PER_EXAMPLE)
        elif recording and _is_tracked(new) and self.is_state:
            raise RuntimeError(
                f"a {type(self).__name__} lasts from step to step, so it cannot take on the graph of a value that "
                "wants a gradient. Write that value's .detach() into it, or use `with te.no_grad():`"
            )
        elif recording and _is_tracked(new) and not has_gradients(self.dtype):
            raise TypeError(
                f"writing into a tensor of {self.dtype} would drop the gradient; use .astype(float) on it first"
            )
        if is_complex(
            np.asarray(new) if type(new) is list and not holds_wrapper(new) else new
        ) and not is_complex(self):
            raise TypeError(
                f"writing into a tensor of {self.dtype} would drop the imaginary part; make it with dtype=complex"
            )

    def _take(self, result: Any, through: Any = None) -> None:
        """Finish a write: take on `result`, and pass it on to this tensor's views and to its base."""
        self.node.notice("write")
        if self._layout is None and (self.value.ndim > 1 or self._overwritten) and not self._link:
            self._layout = np.empty_like(views.layout(self), bool)
        is_per_example = result.level != self.level  # under vmap, each example got its own value
        if result.tracked or (is_per_example and (current().recording or not self.tracked)):
            self.become(result)
        else:  # under no_grad the value changes, and the graph stays as it is
            self.value, self._lent = result.value, False
        if self._views:
            views.mark_stale(self, but_for=through)
        if (link := self._link) and link.op is index:
            link.base._edit(assign, (self,), link.options, through=self)
        elif link:
            whole = link.op.write_back(self, link.base, **link.options)
            if self._overwritten:
                forget(whole.node, output_too=True)
            link.base._take(whole, through=self)

    def _edit(self, op: Op, others: tuple[Any, ...], options: Options, through: Any = None) -> None:
        """Write some entries, with `op(self, *others)`."""
        mode = current()
        is_large = type(self.value) is np.ndarray and self.value.size > LARGE
        self._overwritten = is_large and not (mode.tracing or mode.watching)
        if self._overwritten and self._may_reuse_array(others):
            options = options | {"in_place": True}
        result = op.apply((self, *others), options)
        if self._overwritten:
            forget(result.node, output_too=True)
        self._take(result, through)

    def _may_reuse_array(self, others: tuple[Any, ...]) -> bool:
        """Whether nothing else has this tensor's array, or will need it."""
        recorded = current().recording and (self.tracked or _is_tracked(others[0]))
        return (
            (type(self.node.out) is Forgotten or not recorded)
            and all(x is not self and getattr(x, "level", 0) == 0 for x in others)
            and self.value.base is None
            and sys.getrefcount(self.value) <= UNSHARED
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        key, arrays = split_key(key)
        value = from_nested(value) if holds_wrapper(value) else value
        self.check_writable(value, "[key] =")
        if len(key) == len(arrays) == 1 and arrays[0].dtype == bool and np.ndim(value) == 0:
            mask = arrays[0]
            if mask.shape == self.shape[: mask.ndim] and has_gradients(
                self.dtype
            ):  # as `where`, this compiles
                mask = mask.reshape(mask.shape + (1,) * (self.ndim - mask.ndim))
                return self._take(np.where(mask, value, self).astype(self.dtype, copy=False))
        while isinstance(value, Writes) and value.shape[:1] == (
            1,
        ):  # NumPy ignores such axes, and so must the rule
            value = value[0]
        return self._edit(assign, (value, *arrays), {"key": key})

    def add_at(self, key: Any, value: Any) -> None:
        """`np.add.at(t, key, value)`: like `t[key] += value`, but a position that is repeated counts each time."""
        key, arrays = split_key(key)
        value = from_nested(value) if holds_wrapper(value) else value
        self.check_writable(value, "[key] +=")
        self._edit(add_parts, (value, *arrays), {"keys": {1: key}})

    def _update(self, combine: Function, other: Any, how: str) -> Any:
        """`t += u` and its like. A scalar's name is rebound, as a Python number's is, unless it is being trained."""
        if not (self.value.ndim or self.is_state):
            is_leaf = self.tracked and self.node.op is None
            if not is_leaf or current().recording:
                if is_leaf and not _is_tracked(other) and self.node.grad is not None:
                    raise RuntimeError(_leaf_message(how))  # a descent step, which rebinding would lose
                return combine(self, other)
        self.check_writable(other, how)
        result = combine(self, other)
        if result.shape != self.shape:
            raise ValueError(
                f"`{how}` writes in place, so it cannot change shape {self.shape} to {result.shape}. "
                "Give the result a name of its own, as in t = t + u"
            )
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(
                f"`{how}` writes in place, so it cannot change {self.dtype} to {result.dtype}. "
                "Use .astype first, or give the result a name of its own, as in t = t + u"
            )
        self._take(result if result.dtype == self.dtype else result.astype(self.dtype))
        return self

    __iadd__, __isub__ = _in_place(operator.add, "+="), _in_place(operator.sub, "-=")
    __imul__, __itruediv__ = _in_place(operator.mul, "*="), _in_place(operator.truediv, "/=")
    __ipow__, __imatmul__ = _in_place(operator.pow, "**="), _in_place(operator.matmul, "@=")
    __imod__, __ifloordiv__ = _in_place(operator.mod, "%="), _in_place(operator.floordiv, "//=")
    __iand__, __ior__ = _in_place(operator.and_, "&="), _in_place(operator.or_, "|=")
    __ixor__ = _in_place(operator.xor, "^=")


def _leaf_message(how: str) -> str:
    gap = "" if how.startswith("[") else " "
    return (
        f"`w{gap}{how} ...` cannot be recorded, since w is a leaf that wants a gradient. To update a weight, write "
        f"`w.data{gap}{how} ...`, as in `w.data -= lr * w.grad`, or use `with te.no_grad():`. To compute with it, "
        "start from w.copy()"
    )
