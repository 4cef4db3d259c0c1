"""A tensor is a value that remembers the op and the inputs that made it."""

import functools
import itertools
import threading
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..ops import Array, Op
from ..ops.activations import sigmoid
from ..ops.arithmetic import positive
from ..ops.devices import transfer
from ..ops.methods import NO_OPTIONS
from . import anomaly, dispatch, lifetime
from .arrays import operand, real_array, snapshot
from .custom import run_forward
from .mode import current
from .storage import Storage
from .sweep import sweep

_clock = itertools.count()
_storing = threading.RLock()  # threads that share a leaf must not lose each other's additions to its gradient


class Tensor(Storage):
    """An array that records the ops applied to it, so that `backward` can find gradients. See `tensor`.

    A tensor that an op made has `op`, `inputs` and `options`. A leaf, made by the user, has `op` None.
    """

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_args",
        "_order",
        "_out",
        "_wanted",
        "inputs",
        "name",
        "op",
        "options",
    )
    _rank = 2
    name: str | None
    op: Op | None
    inputs: Sequence[Any]
    options: dict[str, Any]
    _wanted: Sequence[int]  # which inputs want a gradient
    _args: Sequence[Array]  # the inputs' values, as they were in the forward pass
    _out: Array  # and the output's

    def __init__(
        self, data: Any, requires_grad: bool = False, dtype: Any = None, name: str | None = None
    ) -> None:
        array = real_array(data, dtype)
        if requires_grad and dtype is None and array.dtype.kind != "f":
            array = array.astype(float)
        self._begin(array.copy() if array.ndim else array.copy()[()])
        self.requires_grad, self.name = requires_grad, name

    def _begin(self, array: Array) -> Self:
        """Become a constant leaf that holds `array`, which will never change."""
        self.value = array
        self._lent = self._grad_lent = self.tracked = False
        self._order = next(_clock)  # an op's inputs are always older than its output
        self.grad_value = self._out = self.name = self.op = None
        self._args = self._wanted = self.inputs = ()
        self.options = NO_OPTIONS
        return self

    @property
    def requires_grad(self) -> bool:
        """Whether backward passes compute a gradient for this tensor."""
        return self.tracked

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and self.dtype.kind != "f":
            raise TypeError(f"only floats have gradients, and this holds {self.dtype}; use .astype(float)")
        if wanted and not self._wanted:  # a result that has no graph becomes a leaf
            self.op, self._wanted = None, ()
        self.tracked = bool(wanted)

    def _apply(self, op: Op, inputs: Sequence[Any], options: dict[str, Any]) -> "Tensor":
        """The forward pass of one op: compute its output, and record how."""
        arrays: list[Array] = []
        wanted, constants = [], []
        for x in inputs:
            if isinstance(x, Tensor):
                if x.tracked:
                    wanted.append(len(arrays))
                x = x.frozen_value() if x._lent else x.value
            elif type(x) is not float and type(x) is not int:
                constants.append(len(arrays))
                x = operand(x, inputs)
            arrays.append(x)

        mode = current()
        try:
            if op.builtin and not mode.tracing:
                out = op.forward(*arrays, **options) if options else op.forward(*arrays)
            else:
                out = run_forward(op, arrays, options)
        except (TypeError, ValueError) as error:
            dispatch.explain_failure(error, op, arrays)
            raise

        result = _new(Tensor)._begin(out)
        result.op = op
        if wanted and mode.recording and (op.rules or not op.builtin) and out.dtype.kind == "f":
            if constants:
                inputs = list(inputs)
                for i in constants:  # the caller may refill an array before the backward pass
                    inputs[i] = arrays[i] = snapshot(arrays[i])
            result.inputs, result.options, result.tracked = inputs, options, True
            result._out, result._args, result._wanted = out, tuple(arrays), _shared_tuple(*wanted)
            if mode.watching:
                anomaly.note_line(result)
        elif op is sigmoid:  # binary_cross_entropy needs the sigmoid's input, recording or not
            result._out, result._args = out, arrays
        return result

    def backward(self, gradient: Any = None) -> None:
        """Find the gradient of this tensor with respect to everything that made it, and store each in `.grad`.

        Leaves add to the gradient that they have. A tensor with several entries needs `gradient`, of its shape.
        """
        reached = dict(sweep(self, self._seed(gradient)))  # an error in here leaves every `.grad` as it was
        leaves, losses = [], [self]
        with _storing:
            for node, g in reached.items():
                if node.op is None:
                    leaves.append(node)
                    g = g if node.grad_value is None else node.grad_value + g
                elif node.op.kind == "reduction" and not g.ndim:
                    losses.append(node)
                node.grad_value, node._grad_lent = g, False
            lifetime.drop_outdated_graphs(losses, leaves, reached)

    def _seed(self, gradient: Any) -> Array:
        """The gradient that a backward pass from this tensor starts with."""
        if not self.tracked:
            raise RuntimeError(
                "this tensor has no graph to go back through: make an input with requires_grad=True, "
                "and compute outside no_grad"
            )
        if gradient is not None:
            if (shape := np.shape(gradient)) != self.shape:
                raise ValueError(f"the gradient has shape {shape}, but the tensor has shape {self.shape}")
            return self.fitted(gradient, "the gradient")
        if self.size != 1:
            raise ValueError(
                f"backward needs a scalar, and this tensor has shape {self.shape}. "
                "Reduce it first, with .sum() or .mean(), or pass a gradient of that shape"
            )
        return self._one()

    def _one(self) -> Array:
        return self.dtype.type(1) if issubclass(type(self.value), np.generic) else np.ones_like(self.value)

    def _as_it_was(self, array: Array) -> "Tensor":
        """This tensor, in the graph, with a value that it had earlier."""
        if array is self.value and not self._lent and self.tracked:
            return self
        past = constant(array)
        past.op, past.inputs = positive, (self,)
        past.tracked, past._wanted, past._out, past._args = True, (0,), array, (array,)
        return past

    def detach(self) -> "Tensor":
        """The same value, as a constant."""
        return constant(self.frozen_value())

    def named(self, name: str) -> Self:
        """Label this tensor for pictures and messages, and return it."""
        self.name = name
        return self

    def to(self, device: str) -> "Tensor":
        """This tensor on "cpu" or "cuda". Gradients flow back to the original."""
        return self if device == self.device else self._apply(transfer, (self,), {"device": device})

    # micrograd's names for the graph, so that code which walks its Values walks these too.
    _prev = property(lambda self: {x for x in self.inputs if isinstance(x, Tensor)})
    _op = property(lambda self: self.op.name if self.op else "")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch.call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return dispatch.call_function(function, args, kwargs)

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a leaf: it takes the value and the gradient, and leaves the graph behind."""
        self._guard_exit("copying or pickling t", "write t.copy()")
        return (
            self.frozen_value(),
            self.grad_value,
            self.requires_grad,
            self.name,
            lifetime.own_attributes(self),
        )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        array, grad, tracked, name, attributes = state
        self._begin(array.copy())
        self.grad_value, self.tracked, self.name = snapshot(grad), tracked, name
        vars(self).update(attributes)

    def __repr__(self) -> str:
        kind = type(self).__name__
        value = np.array2string(np.asarray(self.numpy()), separator=", ", prefix=f"{kind}(")
        details = {
            "dtype": self.dtype if self.dtype not in (float, int, bool) else None,
            "device": repr(self.device) if self.device != "cpu" else None,
            "name": None if self.name is None else repr(self.name),
            "op": self.op and self.op.name,
            "requires_grad": True if self.tracked and self.op is None else None,
        }
        return f"{kind}({', '.join([value, *(f'{k}={v}' for k, v in details.items() if v is not None)])})"


_new = object.__new__
# The fewer containers a graph holds, the less time Python's garbage collector spends looking through it.
_shared_tuple = functools.lru_cache(maxsize=32)(lambda *items: items)


def constant(array: Array) -> Tensor:
    """A tensor around an array that will never change, without a copy."""
    return _new(Tensor)._begin(array)


def as_tensor(x: Any) -> Tensor:
    """`x` itself if it is a tensor, and otherwise a constant that holds a copy of it."""
    return x if isinstance(x, Tensor) else Tensor(x)


def tensor(data: Any, requires_grad: bool = False, dtype: Any = None, name: str | None = None) -> Tensor:
    """A `Tensor` that holds a copy of `data`. With `requires_grad`, whole numbers become float64."""
    return Tensor(data, requires_grad, dtype, name)
