"""Function in, derivative out. Everything here is built on `_Linearization`, and leaves `.grad` alone."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.sweep import sweep
from ..engine import passes
from ..engine.arrays import number_array
from ..engine.custom import NoHigherDerivative
from ..engine.mode import current, switched
from ..engine.node import TensorNode
from ..engine.partial import dense
from ..engine.tensor import Tensor, as_tensor, constant
from ..ops import Array, Function
from ..ops.flat import on_device_of
from ..ops.indexing import along
from ..ops.registry import is_complex
from .batched import Batched
from .trees import leaves, leaves_matching, map_leaves, rebuild

Argnums = int | Sequence[int]
_ENTRIES_AT_ONCE = 1 << 21  # in a gradient of the rows of a Jacobian that are found together
JACOBIAN_LIMIT = 100_000_000  # entries: 800 MB in float64


def _variable(x: Any) -> Tensor:
    """A new tensor to differentiate by. Being new, it is never confused with an enclosing derivative's."""
    level = current().level
    if isinstance(x, Tensor) and x.tracked:
        if x.level == level:
            x = +x
            x.squashed_from = None  # or a loss would go round it, straight to the logits
            return x  # type: ignore[no-any-return]
        leaf = constant(x.alias())  # it comes from outside a vmap, and keeps its own graph at its own level
    else:
        leaf = Tensor(x.value if isinstance(x, Tensor) else x, requires_grad=True)
    leaf.tracked, leaf.level = True, level
    leaf.node.is_argument = True  # the function may write to it, as to its own copy
    return leaf


def recorded(pull: Function, like: Tensor) -> Function:
    """`pull`, with the forward pass's values as tensors, so that what the rules do with them is recorded in turn."""

    def pull_on_tensors(node: TensorNode, g: Any) -> Any:
        if node.op is None:
            return ()
        args = [x if parent is None else like.alias(x, parent) for parent, x in zip(node.parents, node.args)]
        out = like.outputs_of(node) if type(node.out) is tuple else like.alias(node.out, node)
        return pull(node.variant(args=args, out=out), g)

    return pull_on_tensors


def _wants_tensors(given: Any) -> bool:
    """Whether the caller could want gradients of the result. Inside vmap, even arrays arrive as tensors."""
    mode = current()
    return mode.differentiating or mode.level > 0 or any(isinstance(x, Tensor) for x in leaves(given))


def _result(x: Array, as_tensors: bool) -> Array:
    """A tensor, or else an array of the caller's own: a NumPy scalar if it has no axes."""
    if as_tensors:
        return x if isinstance(x, Tensor) else constant(x)
    x = (x.value if isinstance(x, Tensor) else x).copy()
    return x if x.ndim else x[()]


class _Linearization:
    """One recorded call, `f(tree)`, that gradients can be pulled back through."""

    def __init__(self, f: Function, tree: Any) -> None:
        with switched(recording=True, differentiating=True, grad_level=current().level):
            self.of_weights = any(isinstance(x, Tensor) and x.is_state and x.tracked for x in leaves(tree))
            self.tree = map_leaves(_variable, tree)
            self.variables: list[Tensor] = leaves(self.tree)
            self.nested = any(x.op for x in self.variables)  # some have a graph at this level
            self.output = map_leaves(lambda x: as_tensor(x).alias(), f(map_leaves(Tensor.alias, self.tree)))
            self.outputs: list[Tensor] = leaves(self.output)
            if not self.outputs:
                raise TypeError("the function to differentiate returned no numbers; is a `return` missing?")
            # A sweep has one root, so several outputs are joined into one.
            self.root = self.outputs[0] if len(self.outputs) == 1 else _flat(self.outputs)

    def pull(self, seed: Array, as_tensors: bool, last_use: bool = False) -> list[Array]:
        """The gradient of each variable, given `seed`, the gradient of the root."""
        found = dict.fromkeys(x.node for x in self.variables)
        mode = current()
        recording = as_tensors and mode.recording
        if self.variables and self.root.tracked and self.root.level == (level := self.variables[0].level):
            # Tensors of a lower level are in the graph as they are, and record what the rules do without help.
            record = recording and (
                not level or (mode.differentiating and mode.grad_level == level) or self.nested
            )
            seed = seed.value if isinstance(seed, Tensor) and seed.level == level and not record else seed
            since = self.variables[0].node.order
            pull = passes.no_older_than(since, TensorNode.pull)
            pull = recorded(pull, self.variables[0]) if record else pull
            gradients = sweep(self.root.node, seed, passes.checked(pull, self.root, since))
            if last_use:  # the graph is then freed as the sweep goes, and its memory serves for the gradients
                del self.root, self.output, self.outputs
            with switched(differentiating=True, recording=recording):
                found.update((node, dense(g)) for node, g in gradients if node in found)
        if self.of_weights and all(g is None for g in found.values()):
            raise ValueError(
                "the function is differentiated by a model's parameters, but does not use the copies that it is given. "
                "For a model's own weights, call loss.backward() and read their .grad"
            )
        pairs = zip(self.variables, found.values())
        return [_result(np.zeros_like(x.value) if g is None else g, as_tensors) for x, g in pairs]

    def pull_tree(self, cotangent: Any, as_tensors: bool, what: str = "the cotangent") -> Any:
        """The same, for gradients that are nested like the output."""
        seeds = []
        for out, g in zip(self.outputs, leaves_matching(self.output, cotangent, what)):
            g = g if isinstance(g, Tensor) else on_device_of(out.value, constant=number_array(g))
            if g.shape != out.shape:
                raise ValueError(f"{what} has shape {g.shape} where it needs shape {out.shape}")
            if is_complex(g) and not is_complex(out):
                raise TypeError(
                    f"{what} is complex where the value is real; give its .real, or make the value complex"
                )
            seeds.append(g.astype(self.root.dtype))
        return rebuild(self.tree, self.pull(seeds[0] if len(seeds) == 1 else _flat(seeds), as_tensors))

    def value(self, as_tensors: bool) -> Any:
        return map_leaves(lambda out: _result(out, as_tensors), self.output)


def _flat(arrays: Sequence[Array]) -> Array:
    return arrays[0].ravel() if len(arrays) == 1 else np.concatenate([x.ravel() for x in arrays])


def _linearize(f: Function, argnums: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> _Linearization:
    single = isinstance(argnums, int | np.integer)
    positions = [argnums] if single else list(argnums)
    if not all(-len(args) <= i < len(args) for i in positions):
        raise TypeError(
            f"argnums is {argnums}, but the function was called with {len(args)} positional arguments"
        )
    positions = [i % len(args) for i in positions]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums {argnums} names an argument twice")

    def of_chosen(chosen: Any) -> Any:
        replaced = dict(zip(positions, [chosen] if single else chosen))
        return f(*(replaced.get(i, arg) for i, arg in enumerate(args)), **kwargs)

    chosen = tuple(args[i] for i in positions)
    return _Linearization(of_chosen, chosen[0] if single else chosen)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Like `grad`, but the new function returns (value, gradient), as `scipy.optimize.minimize(jac=True)` wants.

    With `has_aux`, it returns ((value, aux), gradient).
    """

    @functools.wraps(f, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        aux: list[Any] = []
        call = _linearize(_setting_aside(f, aux) if has_aux else f, argnums, args, kwargs)
        as_tensors = _wants_tensors((args, kwargs))
        if not isinstance(call.output, Tensor) or call.root.size != 1:
            raise ValueError(
                f"grad needs a function that returns a scalar, not shape {map_leaves(np.shape, call.output)}; "
                "sum it, use jacobian, or for a pair (value, extras) pass has_aux=True"
            )
        value, seed = call.value(as_tensors), call.root.one()
        if has_aux:
            value = (
                value,
                map_leaves(lambda x: _result(x, as_tensors) if isinstance(x, Tensor) else x, aux[0]),
            )
        return value, rebuild(call.tree, call.pull(seed, as_tensors, last_use=True))

    return both


def _setting_aside(f: Function, aux: list[Any]) -> Function:
    """The function that gives the first of the pair that `f` returns, and puts the second in `aux`."""

    def first(*args: Any, **kwargs: Any) -> Any:
        result = f(*args, **kwargs)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("with has_aux=True, the function must return a pair: (value, extras)")
        aux.append(result[1])
        return result[0]

    return first


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives the gradient of the scalar `f` with respect to the arguments at `argnums`.

    An argument may be a number, an array, or lists, tuples, dicts and dataclasses of them; its gradient is nested the
    same way. Results are plain arrays, or tensors if the call is given a tensor or is itself being differentiated.
    With `has_aux`, `f` returns (value, aux), where aux is not differentiated, and the result is (gradient, aux).
    """
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient


def vjp(f: Function, *args: Any) -> tuple[Any, Function]:
    """`f(*args)`, and a pullback: given a gradient for the output, it returns a tuple with one for each argument."""
    call, as_tensors = _Linearization(lambda args: f(*args), args), _wants_tensors(args)
    return call.value(as_tensors), lambda g: call.pull_tree(g, as_tensors or _wants_tensors(g))


def jvp(f: Function, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*args)`, and its rate of change as the arguments move along `tangents`. Both are tuples."""
    if not isinstance(args, list | tuple):
        raise TypeError("jvp takes the arguments and their tangents as tuples: jvp(f, (x,), (v,))")
    call, as_tensors = _Linearization(lambda args: f(*args), tuple(args)), _wants_tensors((args, tangents))
    # A pullback is linear, g ↦ Jᵀg, so its own pullback is v ↦ Jv.
    blank = map_leaves(lambda out: np.zeros_like(out.value), call.output)
    transposed = _Linearization(lambda g: call.pull_tree(g, True), blank)
    return call.value(as_tensors), transposed.pull_tree(tangents, as_tensors, "the tangent")


def _rows(call: _Linearization, as_tensors: bool) -> Array:
    """The Jacobian as a matrix. Each row is a sweep from one entry of the output, and vmap does many rows at once."""
    root, width = call.root.value, sum(x.size for x in call.variables)
    if not (root.size and call.root.tracked):
        return np.zeros_like(root, shape=(root.size, width))
    at_once = 1 if current().watching else max(1, _ENTRIES_AT_ONCE // max(width, _widest(call), 1))
    level, chunks = current().level + 1, []
    for start in range(0, root.size, at_once):
        ones = np.eye(min(at_once, root.size - start), root.size, start, root.dtype)
        seeds = on_device_of(root, constant=ones.reshape(-1, *root.shape))
        if len(ones) == 1:
            chunks.append(_flat(call.pull(seeds[0], as_tensors))[None])
            continue
        with switched(level=level + 1):
            rows = _flat(call.pull(Batched(seeds, level), as_tensors))
        rows = rows.value if rows.level > level else rows
        chunks.append(rows.value if rows.level == level else np.broadcast_to(rows, (len(ones), width)))
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)


def _widest(call: _Linearization) -> int:
    """The size of the largest value in the call's graph."""
    since, seen, pending = call.variables[0].node.order if call.variables else 0, set(), [call.root.node]
    while pending:
        if (node := pending.pop()) not in seen and node.op is not None and node.order >= since:
            seen.add(node)
            pending += filter(None, node.parents)
    return max((node.out.size for node in seen), default=0)


def _matrix(call: _Linearization, as_tensors: bool) -> Array:
    height, width = call.root.size, sum(x.size for x in call.variables)
    if any(map(is_complex, [call.root, *call.variables])):
        raise TypeError(
            "jacobian and hessian take real functions of real numbers. Stack the .real and .imag of what is "
            "complex, or use vjp or jvp"
        )
    if height * width > JACOBIAN_LIMIT:
        raise ValueError(
            f"this Jacobian or Hessian would have {height:,} × {width:,} entries, over the limit of "
            f"{JACOBIAN_LIMIT:,}. Use vjp or jvp to multiply a vector by it without building it"
        )
    if height > 100 + 4 * width and call.root.tracked:  # tall, as in curve fitting: go column by column
        try:
            return _rows(
                _Linearization(lambda g: call.pull(g, True), np.zeros_like(call.root.value)), as_tensors
            ).T
        except NoHigherDerivative:
            pass
    return _rows(call, as_tensors)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives every derivative of `f`, as an array of shape `output.shape + argument.shape`.

    With containers, the result is nested like the output, and each leaf of that is nested like the argument.
    """

    @functools.wraps(f, updated=())
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        call, as_tensors = _linearize(f, argnums, args, kwargs), _wants_tensors((args, kwargs))

        def cut(matrix: Array, parts: list[Tensor], axis: int) -> Any:
            edges = itertools.pairwise([0, *itertools.accumulate(part.size for part in parts)])
            return zip(parts, (matrix[along(matrix, axis, slice(*ends))] for ends in edges))

        def block(out: Tensor, x: Tensor, entries: Array) -> Array:
            entries = entries.reshape(out.shape + x.shape)
            return _result(entries if entries.dtype == x.dtype else entries.astype(x.dtype), as_tensors)

        bands = cut(_matrix(call, as_tensors), call.outputs, 0)
        return rebuild(
            call.output,
            [
                rebuild(call.tree, [block(out, *pair) for pair in cut(band, call.variables, 1)])
                for out, band in bands
            ],
        )

    return derivatives


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the second derivatives of the scalar `f`: the Jacobian of its gradient."""
    return jacobian(grad(f, argnums), argnums)
