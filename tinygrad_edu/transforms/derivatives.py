"""Function in, derivative out. Everything here is built on `_Linearization`, and leaves `.grad` alone."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.sweep import sweep
from ..engine import passes
from ..engine.arrays import real_array
from ..engine.containers import leaves, leaves_matching, map_leaves, rebuild
from ..engine.custom import NoHigherDerivative
from ..engine.mode import current, switched
from ..engine.node import TensorNode
from ..engine.partial import dense
from ..engine.tensor import Tensor, as_tensor, constant
from ..ops import Array, Function
from ..ops.flat import on_device_of

Argnums = int | Sequence[int]
JACOBIAN_LIMIT = 100_000_000  # entries: 800 MB in float64


def _variable(x: Any) -> Tensor:
    """A new tensor to differentiate by. Being new, it is never confused with an enclosing derivative's."""
    if isinstance(x, Tensor) and x.tracked:
        return +x  # type: ignore[no-any-return]
    leaf = Tensor(x.value if isinstance(x, Tensor) else x, requires_grad=True)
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
    return current().differentiating or any(isinstance(x, Tensor) for x in leaves(given))


def _result(x: Array, as_tensors: bool) -> Array:
    """A tensor, or else an array of the caller's own: a NumPy scalar if it has no axes."""
    if as_tensors:
        return x if isinstance(x, Tensor) else constant(x)
    x = (x.value if isinstance(x, Tensor) else x).copy()
    return x if x.ndim else x[()]


class _Linearization:
    """One recorded call, `f(tree)`, that gradients can be pulled back through."""

    def __init__(self, f: Function, tree: Any) -> None:
        with switched(recording=True, differentiating=True):
            self.tree = map_leaves(_variable, tree)
            self.variables: list[Tensor] = leaves(self.tree)
            self.output = map_leaves(lambda x: as_tensor(x).alias(), f(map_leaves(Tensor.alias, self.tree)))
            self.outputs: list[Tensor] = leaves(self.output)
            if not self.outputs:
                raise TypeError("the function to differentiate returned no numbers; is a `return` missing?")
            # A sweep has one root, so several outputs are joined into one.
            self.root = self.outputs[0] if len(self.outputs) == 1 else _flat(self.outputs)

    def pull(self, seed: Array, as_tensors: bool, last_use: bool = False) -> list[Array]:
        """The gradient of each variable, given `seed`, the gradient of the root."""
        found = dict.fromkeys(x.node for x in self.variables)
        record = as_tensors and current().recording
        if self.root.tracked and self.variables:
            seed = seed.value if isinstance(seed, Tensor) and not record else seed
            since = self.variables[0].node.order
            pull = passes.no_older_than(since, TensorNode.pull)
            pull = recorded(pull, self.variables[0]) if record else pull
            gradients = sweep(self.root.node, seed, passes.checked(pull, self.root, since))
            if last_use:  # the graph is then freed as the sweep goes, and its memory serves for the gradients
                del self.root, self.output, self.outputs
            with switched(differentiating=True):
                found.update((node, dense(g)) for node, g in gradients if node in found)
        pairs = zip(self.variables, found.values())
        return [_result(np.zeros_like(x.value) if g is None else g, as_tensors) for x, g in pairs]

    def pull_tree(self, cotangent: Any, as_tensors: bool, what: str = "the cotangent") -> Any:
        """The same, for gradients that are nested like the output."""
        seeds = []
        for out, g in zip(self.outputs, leaves_matching(self.output, cotangent, what)):
            g = g if isinstance(g, Tensor) else on_device_of(out.value, constant=real_array(g))
            if g.shape != out.shape:
                raise ValueError(f"{what} has shape {g.shape} where it needs shape {out.shape}")
            seeds.append(g.astype(self.root.dtype))
        return rebuild(self.tree, self.pull(seeds[0] if len(seeds) == 1 else _flat(seeds), as_tensors))

    def value(self, as_tensors: bool) -> Any:
        return map_leaves(lambda out: _result(out, as_tensors), self.output)


def _flat(arrays: Sequence[Array]) -> Array:
    return np.concatenate([x.ravel() for x in arrays])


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


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Like `grad`, but the new function returns (value, gradient), as `scipy.optimize.minimize(jac=True)` wants."""

    @functools.wraps(f, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call, as_tensors = _linearize(f, argnums, args, kwargs), _wants_tensors((args, kwargs))
        if not isinstance(call.output, Tensor) or call.root.size != 1:
            shapes = map_leaves(np.shape, call.output)
            raise ValueError(
                f"grad needs a function that returns a scalar, not shape {shapes}; sum it, or use jacobian"
            )
        value, seed = call.value(as_tensors), call.root.one()
        return value, rebuild(call.tree, call.pull(seed, as_tensors, last_use=True))

    return both


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The function that gives the gradient of the scalar `f` with respect to the arguments at `argnums`.

    An argument may be a number, an array, or lists, tuples and dicts of them; its gradient is nested the same way.
    Results are plain arrays, or tensors if the call is given a tensor or is itself being differentiated.
    """
    both = value_and_grad(f, argnums)
    return functools.wraps(f, updated=())(lambda *args, **kwargs: both(*args, **kwargs)[1])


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
    """The Jacobian as a matrix, by one sweep for each entry of the output."""
    root, rows = call.root.value, []
    for i in range(root.size):
        seed = np.zeros(root.shape, root.dtype)
        seed.flat[i] = 1
        rows.append(_flat(call.pull(on_device_of(root, constant=seed), as_tensors)))
    if not rows:
        return np.zeros_like(root, shape=(0, sum(x.size for x in call.variables)))
    return np.stack(rows)


def _matrix(call: _Linearization, as_tensors: bool) -> Array:
    height, width = call.root.size, sum(x.size for x in call.variables)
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
            return zip(
                parts, np.split(matrix, np.cumsum([part.size for part in parts[:-1]], dtype=int), axis)
            )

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
