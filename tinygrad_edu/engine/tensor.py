"""`Tensor`: the core's tensor, with the checks that come before each op and the notes that come after."""

from collections.abc import Sequence
from typing import Any, Self
from weakref import ref

import numpy as np

from ..core import arithmetic
from ..core.op import Array, Function, Op, Options, Wrapper
from ..core.tensor import CoreTensor
from ..ops.devices import transfer
from ..ops.indexing import index
from ..ops.joining import from_nested, holds_wrapper
from ..ops.registry import SpecialOp, has_gradients, is_builtin
from . import anomaly, dispatch, passes, squashing, views
from .arrays import number_array, operand, snapshot
from .conjugation import for_complex
from .mode import current
from .node import PairNode, TensorNode
from .overwriting import LARGE, recall
from .writes import Writes

_NO_OPTIONS: Options = {}
_NOTES = (*views.NOTES, "squashed_from", "node", "_for_node")
_FLOAT, _new = np.float64, object.__new__


def _with_shortcut(op: Op) -> Function:
    """The operator for `op`. Scalar code is mostly ops on two tracked float64 scalars, which need no checks."""
    forward = op.forward

    def operator(self: "Tensor", other: Any) -> Any:
        x = self.value
        if type(x) is _FLOAT and isinstance(other, Tensor) and type(y := other.value) is _FLOAT:
            mode = current()
            if self.tracked and other.tracked and mode.recording and not (mode.watching or mode.level):
                result, out = _new(self.scalar_type), forward(x, y)
                result.value, result.tracked, result.level, result._lent = out, True, 0, False
                result.node = node = PairNode(op, x, y, out, self.node, other.node)
                node.tensor = ref(result)
                return result
        return op.apply((self, other), {})

    return operator


class Tensor(Writes):
    """An array that records the ops applied to it, so that `backward` can find gradients. See `tensor`."""

    node: TensorNode
    scalar_type: type["Tensor"]  # the class of a result with no axes

    def __init__(
        self, data: Any, requires_grad: bool = False, dtype: Any = None, name: str | None = None
    ) -> None:
        if type(self) is Tensor and holds_wrapper(data):
            data = from_nested(data)
            if isinstance(data, Tensor) and data.tracked:
                self.start(data.value).named(name).become(data if dtype is None else data.astype(dtype))
                return
        array = number_array(data.value if isinstance(data, Tensor) and not data.tracked else data, dtype)
        if requires_grad and dtype is None and not has_gradients(array.dtype):
            array = array.astype(float)
        self.start(array.copy() if array.ndim else array.copy()[()])
        self.requires_grad, self.name = requires_grad, name

    def start(self, array: Array, tracked: bool = False) -> Self:
        """Set this tensor up as a leaf that holds `array`, which must never change."""
        self.value, self.tracked, self.level, self._lent = array, tracked, 0, False
        if isinstance(array, Wrapper) and array.level > 0:  # inside vmap
            self.level = array.level + 1
        self.node = node = TensorNode(None, (), _NO_OPTIONS, None, ())
        node.tensor, node.leaf_type = ref(self), type(self)
        return self

    def handle(self, op: Op, inputs: Sequence[Array], options: Options) -> Any:
        """The core's forward pass, on inputs that are safe to record."""
        given, constants = inputs, {}
        for i, x in enumerate(given):
            if isinstance(x, Tensor):
                if not x.tracked:
                    constants[i] = x.node
                if not x._lent and x.level == self.level:
                    continue
            elif type(x) is float or type(x) is int:
                continue
            if inputs is given:
                inputs = self._prepared(op, given)
        try:
            result = CoreTensor.handle(self, op, inputs, options)
        except (TypeError, ValueError) as error:
            dispatch.explain_failure(error, op, inputs)
            raise
        if type(result) is tuple:
            return result
        if constants and result.tracked:
            result.node.constants = constants
        if type(op) is not Op:
            _note_special(result, op, given, options)
        return result

    def _prepared(self, op: Op, inputs: Sequence[Array]) -> list[Array]:
        """Each input as something that cannot change: the caller may refill an array before the backward pass."""
        prepared: list[Array] = []
        constants, tracked = [], False
        for x in inputs:
            if isinstance(x, Tensor):
                tracked |= x.tracked
                if x._is_outdated and current().recording and op.rules and views.is_outdated(x):
                    raise RuntimeError(
                        f"{op.name} was given a view, such as w.T or w[:2], that was taken before w was updated, and "
                        "still has the old values. Take the view again after each update, as inside `forward`, or "
                        "use .detach() to keep the old values as a constant"
                    )
                if x.level != self.level:
                    x = x.alias() if x.tracked else x.frozen_value()
                elif x._lent and not (
                    op is index and x.value.size > LARGE
                ):  # `views` copies just what is read
                    x = x.alias()
            elif type(x) is not float and type(x) is not int:
                constants.append(len(prepared))
                x = operand(x, inputs)
            prepared.append(x)
        if constants and tracked and current().recording and (op.rules or not is_builtin(op)):
            for i in constants:
                prepared[i] = snapshot(prepared[i])
        return prepared

    def record(self, op: Op, args: list[Array], options: Options, out: Array, parents: list[Any]) -> Any:
        """Make the tensor for an op's output. Its node keeps the inputs only if a gradient will come back to it."""
        if type(out) is tuple:
            return self._record_several(op, args, options, out, parents)
        mode, is_double = current(), type(out) is np.float64
        result = _new(self.scalar_type if is_double else Tensor)
        result.value, result.level, result._lent = out, self.level, False
        tracked = mode.recording and any(parents) and (bool(op.rules) or not is_builtin(op))
        if tracked and not is_double and out.dtype.kind != "f":
            tracked = has_gradients(out.dtype)
            op = for_complex(op) if tracked else op
        result.tracked = tracked
        if tracked:
            node = result.node = TensorNode(op, tuple(args), options, out, tuple(parents))
            if mode.watching:
                anomaly.note_line(node)
        else:
            if self.level:  # inside vmap, a result with no graph at this level is no tensor of this level
                return out if isinstance(out, Tensor) else constant(out)
            node = result.node = TensorNode(op, (), _NO_OPTIONS, None, ())
        node.tensor = ref(result)
        return result

    def _record_several(
        self, op: Op, args: list[Array], options: Options, outs: Any, parents: list[Any]
    ) -> Any:
        """Each output's gradient goes to one node for them all, so that the op's rules run once."""
        whole = TensorNode(op, tuple(args), options, outs, tuple(parents))
        whole.is_special = True
        return self.outputs_of(whole)

    def outputs_of(self, whole: TensorNode) -> tuple["Tensor", ...]:
        """A tensor for each output of the op whose node is `whole`."""
        results = [
            self.record(whole.op, [*whole.args], whole.options, out, [*whole.parents]) for out in whole.out
        ]
        for position, result in enumerate(results):
            if result.tracked:
                result.node.group, result.node.is_special = (whole, position), True
        return tuple(results)

    def backward(self, gradient: Any = None) -> None:
        """Find the gradient of this tensor with respect to everything that made it, and store each in `.grad`.

        Leaves add to the gradient that they have. A tensor with several entries needs `gradient`, of its shape.
        """
        passes.backward(self, self.seed(gradient))

    def seed(self, gradient: Any = None) -> Array:
        """The gradient that a backward pass from this tensor starts with."""
        if self.level and not self.tracked:
            raise RuntimeError(
                "backward cannot run inside vmap; for each example's gradient, use vmap(te.grad(f))"
            )
        if not self.tracked:
            raise RuntimeError(
                "this tensor has no graph to go back through: make an input with requires_grad=True, "
                "and compute outside no_grad"
            )
        if gradient is not None:
            if (shape := np.shape(gradient)) != self.shape:
                raise ValueError(f"the gradient has shape {shape}, but the tensor has shape {self.shape}")
            return self.fitted(gradient, "the gradient")
        if self.value.size != 1:
            raise ValueError(
                f"backward needs a scalar, and this tensor has shape {self.shape}. "
                "Reduce it first, with .sum() or .mean(), or pass a gradient of that shape"
            )
        return self.one()

    def one(self) -> Array:
        """The gradient of this tensor with respect to itself."""
        if self.value.dtype.kind == "c":
            raise TypeError(
                "a loss must be real, and this one is complex. Take its .real or its abs, or use te.vjp or te.jvp"
            )
        return type(self.value)(1) if issubclass(type(self.value), np.generic) else np.ones_like(self.value)

    @property
    def requires_grad(self) -> bool:
        """Whether backward passes compute a gradient for this tensor."""
        return self.tracked

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and not has_gradients(self.dtype):
            raise TypeError(f"only floats have gradients, and this holds {self.dtype}; use .astype(float)")
        if wanted and self.node.op and not self.node.parents:  # a result that has no graph becomes a leaf
            self.set_value(self.frozen_value())
            self.node.op = None
            self.node.drop_graph(())
            for note in ("_link", "_is_outdated", "_is_extract", "squashed_from"):
                vars(self).pop(note, None)
        self.tracked = bool(wanted)

    @property
    def name(self) -> str | None:
        """The label for pictures and messages."""
        return self.node.name

    @name.setter
    def name(self, name: str | None) -> None:
        self.node.name = name

    def named(self, name: str | None) -> Self:
        """Label this tensor for pictures and messages, and return it."""
        self.node.name = name
        return self

    @property
    def op(self) -> Op | None:
        """The op that made this tensor, or None for a leaf."""
        return self.node.op  # type: ignore[no-any-return]

    @property
    def options(self) -> Options:
        """The keywords that the op was given, if it was recorded."""
        return self.node.options

    @property
    def inputs(self) -> tuple[Any, ...]:
        """The inputs that the op was given, if it was recorded."""
        node, found = self.node, []
        recall(node)
        for i, value in enumerate(node.args):
            if source := node.parents[i] or node.constants.get(i):
                x = source.tensor() if hasattr(source, "tensor") else None
                if x is None or x.node is not source:  # it is gone, or has been written to since
                    x = self.alias(value, source, tracked=node.parents[i] is not None)
                    x.__class__, source.tensor = source.leaf_type or type(x), ref(x)
                value = x
            found.append(value)
        return tuple(found)

    def alias(self, value: Array = None, node: TensorNode | None = None, tracked: bool = True) -> "Tensor":
        """Another tensor for this one's node and present value, which later writes leave alone; or for those given."""
        if node is None:
            value, node, tracked = self.frozen_value(), self.node, self.tracked
        twin = _new(self.scalar_type if type(value) is np.float64 else Tensor)
        twin.value, twin.node, twin.tracked, twin.level, twin._lent = value, node, tracked, self.level, False
        if node is self.node and self.squashed_from:
            twin.squashed_from = self.squashed_from
        return twin

    def detach(self) -> "Tensor":
        """The same value, as a constant."""
        value = self.frozen_value()
        value = value.detach() if self.level and hasattr(value, "detach") else value  # inside vmap
        return value if isinstance(value, Tensor) else constant(value)

    def to(self, device: str) -> "Tensor":
        """This tensor on "cpu" or "cuda". Gradients flow back to the original."""
        return self if device == self.device else transfer(self, device=device)

    __add__, __sub__ = _with_shortcut(arithmetic.add), _with_shortcut(arithmetic.subtract)
    __mul__, __truediv__ = _with_shortcut(arithmetic.multiply), _with_shortcut(arithmetic.divide)

    # micrograd's names for the graph, so that code which walks its Values walks these too.
    _prev = property(lambda self: {x for x in self.inputs if isinstance(x, Tensor)})
    _op = property(lambda self: self.op.name if self.op else "")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch.call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return dispatch.call_function(self, function, args, kwargs)

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a leaf: it takes the value and the gradient, and leaves the graph behind."""
        self._guard_inside_grad("copying or pickling t", "write t.copy()")
        return self.frozen_value(), self.node.grad, self.requires_grad, self.name, own_attributes(self)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        array, grad, tracked, name, attributes = state
        self.start(array.copy(), tracked).named(name).grad_value = snapshot(grad)
        vars(self).update(attributes)

    def __repr__(self) -> str:
        kind = type(self).__name__
        if self.level:
            return f"{kind}({self.value!r})"
        value = np.array2string(np.asarray(self.numpy()), separator=", ", prefix=f"{kind}(")
        details = {
            "dtype": self.dtype if self.dtype not in (float, int, bool, complex) else None,
            "device": repr(self.device) if self.device != "cpu" else None,
            "name": None if self.name is None else repr(self.name),
            "op": self.op and self.op.name,
            "requires_grad": True if self.tracked and self.op is None else None,
        }
        return f"{kind}({', '.join([value, *(f'{k}={v}' for k, v in details.items() if v is not None)])})"


Tensor.scalar_type = Tensor


def _note_special(result: Tensor, op: Any, inputs: Sequence[Any], options: Options) -> None:
    """Act on what a `SpecialOp` declares."""
    if op.selects or op.variadic or op is index or type(op) is not SpecialOp:
        result.node.is_special = True
    if op.is_view:
        views.note(result, op, inputs, options)
    if op.squashes or (op.copies and getattr(inputs[0], "squashed_from", None)):
        squashing.note(result, op, inputs, options)


def constant(array: Array) -> Tensor:
    """A tensor around an array that will never change, without a copy."""
    return _new(Tensor).start(array)


def as_tensor(x: Any) -> Tensor:
    """`x` itself if it is a tensor, and otherwise a constant that holds a copy of it."""
    return x if isinstance(x, Tensor) else Tensor(x)


def own_attributes(x: Tensor) -> dict[str, Any]:
    """The attributes that a user set on a tensor."""
    return {name: value for name, value in vars(x).items() if name not in _NOTES}


def tensor(data: Any, requires_grad: bool = False, dtype: Any = None, name: str | None = None) -> Tensor:
    """A `Tensor` that holds a copy of `data`. With `requires_grad`, whole numbers become float64.

    `data` may be nested lists of tensors and numbers. They are joined, and keep their gradients.
    """
    return Tensor(data, requires_grad, dtype, name)
