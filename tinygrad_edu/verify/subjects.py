"""Turn what users hand in, a function on tensors or a pair of NumPy functions, into a `Subject`."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..engine import Tensor, passes
from ..engine.containers import leaves, map_leaves
from ..engine.mode import switched
from ..engine.node import TensorNode
from ..nn import Module, Parameter
from ..ops import Function, Op, is_builtin
from ..transforms import vjp
from .parts import InParts
from .point import Inputs, Subject, as_inputs, is_float, largest
from .report import Inconclusive
from .strategies import upstream


def required_names(f: Function) -> list[str]:
    """The names of the arguments that `f` needs; none if it does not say."""
    if isinstance(f, Op):
        names, count = required_names(f.forward), 0 if getattr(f, "variadic", False) else len(f.rules)
        return names[:count] if len(names) >= count else [f"x{i}" for i in range(count)]
    if isinstance(f, np.ufunc):
        return list("xyz"[: f.nin])
    with suppress(ValueError, TypeError):
        given = inspect.signature(f.forward if isinstance(f, Module) else f).parameters.values()
        return [p.name for p in given if p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty]
    return []


def argument_names(f: Function) -> list[str]:
    """Names for the arguments of `f` that can stand beside the others in an example."""
    names = required_names(f)
    return names if len({*names, "f", "g", "np", "verify"}) == len(names) + 4 else []


def from_numpy(forward: Function, backward: Function) -> Subject:
    """Plain NumPy code gets copies, since it may write to its arguments."""

    def on_copies(f: Function) -> Function:
        return lambda *args: f(*map_leaves(lambda x: x.copy() if isinstance(x, np.ndarray) else x, args))

    return Subject(on_copies(forward), on_copies(backward), argument_names(forward))


def from_engine(f: Function, names: Sequence[str], order: int) -> tuple[Subject, Callable[[Inputs], Inputs]]:
    """The function whose gradient is derivative number `order` of `f`, and how to extend inputs for it.

    A second derivative is the gradient of the backward pass, whose upstream gradient is one more input.
    """
    if order == 1:
        subject = Subject(
            lambda *inputs: _linearize(f, inputs)[0],
            lambda g, *inputs: _linearize(f, inputs)[1](g),
            names,
            lambda inputs: _is_composed(f, inputs),
            lambda inputs: _peak(f, inputs),
        )
        return subject, lambda inputs: inputs

    def joined(*inputs: Any) -> Any:
        return np.concatenate([out.ravel() for out in leaves(f(*inputs))])

    def backward(*inputs: Any) -> Any:
        return _linearize(joined, inputs[:-1])[1](inputs[-1])

    subject, extend = from_engine(backward, names, order - 1)
    return subject, lambda inputs: extend((*inputs, upstream(order + 2, _linearize(joined, inputs)[0].size)))


def _differentiable(x: Any) -> bool:
    return is_float(x) or isinstance(x, Tensor)


def _linearize(f: Function, inputs: Inputs) -> tuple[Any, Function]:
    """`vjp` with respect to the float inputs alone. Several outputs come as a flat tuple."""

    def of_floats(*floats: Tensor) -> Any:
        remaining = iter(floats)
        out = f(*(next(remaining) if _differentiable(x) else x for x in inputs))
        return tuple(leaves(out)) if isinstance(out, list | tuple | dict) else out

    return vjp(of_floats, *filter(_differentiable, inputs))


def graph_of(result: Any) -> set[Tensor]:
    """Every tensor that a result is computed from."""
    pending = leaves(result)
    found: set[Tensor] = set()
    while pending:
        if isinstance(node := pending.pop(), Tensor) and node not in found:
            found.add(node)
            pending += node.inputs
    return found


def _graph(f: Function, inputs: Inputs) -> set[Tensor]:
    with switched(recording=True):
        return graph_of(f(*(Tensor(x, requires_grad=True) if is_float(x) else x for x in inputs)))


def _is_composed(f: Function, inputs: Inputs) -> bool:
    ops = [node.op for node in _graph(f, inputs) if node.op is not None]
    return len(ops) > 1 and all(map(is_builtin, ops))


def _peak(f: Function, inputs: Inputs) -> float:
    sizes = [0.0]
    pull = passes.watched(
        TensorNode.pull, lambda node, i, g, part, total: sizes.append(largest(np.asarray(part)))
    )
    with switched(recording=True):
        for out in leaves(f(*(Tensor(x, requires_grad=True) if is_float(x) else x for x in inputs))):
            list(passes.gradients(out.node, out.one(), pull))
    return max(sizes)


class Unpacked:
    """`f(*args)` as a function of flat inputs, where `args` may hold models, and lists and dicts of arrays."""

    def __init__(self, f: Function, args: Sequence[Any]) -> None:
        self.f, self.args = f, tuple(args)
        given = argument_names(f)
        found = [
            pair for i, arg in enumerate(args) for pair in named_leaves((given[i:] or [f"x{i}"])[0], arg)
        ]
        self.parts = InParts(self._packed, [name for name, _ in found])
        self.tensors = {x for _, x in found if isinstance(x, Tensor)}
        self.inputs = self.parts.split([x.numpy() if isinstance(x, Tensor) else x for _, x in found])
        self.names = self.parts.names
        self.is_flat = not any(isinstance(x, Module | list | tuple | dict | None) for x in args)

    def __call__(self, *inputs: Any) -> Any:
        return self.parts(*inputs)

    def _packed(self, *inputs: Any) -> Any:
        remaining = iter(inputs)
        return self.f(
            *map_leaves(
                lambda x: _with(x, remaining) if isinstance(x, Module) else next(remaining), self.args
            )
        )

    def runs(self) -> bool:
        """Whether `f` accepts these arguments, with the floats among them as tensors."""
        try:
            _graph(self, as_inputs(self.inputs))
        except Exception:
            return False
        return True

    def require_use_of_copies(self, inputs: Inputs) -> None:
        """If `f` read the original tensors, moving their copies would change nothing, and 0 would equal 0."""
        if self.tensors and self.tensors & _graph(self, inputs):
            raise Inconclusive(
                "The function uses the original tensors, not the copies that it is given. Use its arguments, "
                "as in gradcheck(lambda model: model.loss(x, y), model)."
            )


def named_leaves(name: str, tree: Any) -> Iterator[tuple[str, Any]]:
    """The leaves of an argument, each with the expression that reaches it."""
    if isinstance(tree, Module):
        yield from ((f"{name}.{key}", p) for key, p in tree.named_parameters() if p.requires_grad)
    elif isinstance(tree, dict | list | tuple):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from named_leaves(f"{name}[{key!r}]", branch)
    elif tree is not None:
        yield name, tree


def _with(model: Module, values: Iterator[Tensor]) -> Module:
    """A copy of a model that holds `values` as its parameters.

    Each copy starts from the model's own generators and running statistics, so dropout repeats its mask.
    """
    swapped: dict[int, Any] = {}
    for p in model.parameters():
        stand_in = next(values).reshape(p.shape) if p.requires_grad else Parameter(p, False, np.float64)
        swapped[id(p)] = stand_in
        stand_in.__class__ = Parameter  # still part of the graph, and still found by model.parameters()
    return copy.deepcopy(model, swapped)
