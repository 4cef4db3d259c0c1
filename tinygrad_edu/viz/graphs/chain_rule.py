"""The chain rule along one edge: which local derivative meets the upstream gradient, and in which product."""

from dataclasses import dataclass

import numpy as np

from ...ops import Array, is_builtin
from ...ops.devices import device_of, move
from ...ops.reductions import unreduce
from .formulas import is_small, slope_formula
from .record import Card, Edge, on_host


@dataclass
class Factor:
    """One side of the product. `value` is None for a Jacobian that is too large to write down."""

    role: str
    symbol: str
    value: Array


@dataclass
class ChainRuleStep:
    """`left sign right` gives an edge's contribution. `remark` says what else is done to it."""

    left: Factor
    sign: str
    right: Factor
    remark: str = ""


UPSTREAM, LOCAL = "upstream gradient", "local derivative"


def gradient_symbol(root: Card, node: Card) -> str:
    """Such as ∂L/∂x."""
    return f"∂{root.name}/∂{node.name}"


def apply_rule(edge: Edge, g: Array) -> Array:
    """What the op's own rule makes of `g`. A rule is linear in g, so for g = 1 this is the local derivative."""
    node = edge.target.origin
    g, out = move(np.full(node.out.shape, g, node.out.dtype)[()], device_of(node.out)), node.out
    if node.group:  # the rules take a gradient for each of the op's outputs
        out = node.group[0].out
        g = tuple(g if i == node.group[1] else np.zeros_like(x) for i, x in enumerate(out))
    with np.errstate(all="ignore"):
        return np.asarray(on_host(node.op.backward(edge.position, g, out, node.args, node.options)))


def chain_rule(edge: Edge, root: Card) -> ChainRuleStep:
    """The product that takes the gradient of `edge.target` to `edge.contribution`."""
    upstream = Factor(UPSTREAM, gradient_symbol(root, edge.target), edge.target.grad)
    if np.iscomplexobj(upstream.value) or np.iscomplexobj(edge.contribution):
        local = Factor(LOCAL, gradient_symbol(edge.target, edge.source), None)
        return ChainRuleStep(
            upstream, "×", local, "For complex numbers, the local derivative is conjugated. "
        )
    product = _of_matrices(edge, upstream) or _entry_by_entry(edge, upstream) or _of_jacobian(edge, upstream)
    left, right = product.left.value, product.right.value
    if right is None:
        return product
    with np.errstate(all="ignore"):
        result = np.asarray(left * right if product.sign == "×" else left @ right)
        if product.sign == "×" and result.size != edge.contribution.size:
            product.remark += (
                f"{edge.source.name} was broadcast, so the products are summed over its copies. "
            )
        rounding = 1e-2 * np.abs(result[np.isfinite(result)]).max(initial=0) + 1e-6
        result = edge.target.origin.unbroadcast(result, edge.contribution) if product.sign == "×" else result
        if not np.allclose(result.ravel(), np.ravel(edge.contribution), atol=rounding, equal_nan=True):
            product.remark += (
                "The rule gives other than this product: a NaN or inf that is discarded, as by where, stays out. "
                if is_builtin(edge.target.origin.op)
                else "This op's rule gives other than this product: does it multiply by the upstream gradient? "
            )
    return product


def _transposed(factor: Factor) -> Factor:
    symbol = f"({factor.symbol})" if factor.role == UPSTREAM else factor.symbol
    return Factor(factor.role, f"{symbol}.T", factor.value.T)


def _of_matrices(edge: Edge, upstream: Factor) -> ChainRuleStep | None:
    """Through a matrix product, the local derivative at one factor is the other factor."""
    node, i = edge.target, edge.position
    if node.op not in ("matmul", "linear") or not is_builtin(node.origin.op) or i > 1:
        return None
    own, other = (on_host(node.origin.args[k]) for k in (i, 1 - i))
    if max(own.ndim, other.ndim) != 2:
        return None
    if other.ndim == 1:  # the vector is a column on the right of a matrix, and a row on its left
        shape = (-1, 1) if (node.op, i) == ("matmul", 0) else (1, -1)
        other, upstream = (
            other.reshape(shape),
            Factor(UPSTREAM, upstream.symbol, upstream.value.reshape(shape)),
        )
    local = Factor(LOCAL, node.arguments[1 - i].name, other)
    if node.op == "linear":
        return ChainRuleStep(_transposed(upstream) if i else upstream, "@", local)
    return (
        ChainRuleStep(_transposed(local), "@", upstream)
        if i
        else ChainRuleStep(upstream, "@", _transposed(local))
    )


def _entry_by_entry(edge: Edge, upstream: Factor) -> ChainRuleStep | None:
    """Where each entry of the input feeds one entry of the output, or copies of it do, the product is plain."""
    node, op, g = edge.target, edge.target.origin.op, upstream.value
    if is_builtin(op) and (op.kind == "reduction" or node.op == "log_loss") and g.size > 1:
        g = unreduce(g, edge.source.value, node.origin.options.get("axis", (edge.source.value.ndim - 1,)))
    elif not (
        g.size == 1
        or op.kind == "elementwise"
        or (is_builtin(op) and (node.op, edge.position) == ("linear", 2))
    ):
        return None
    local = apply_rule(edge, 1)
    symbol = " = ".join(
        filter(None, [gradient_symbol(node, edge.source), slope_formula(node, edge.position)])
    )
    g = g.reshape(()) if g.size == 1 and g.ndim > local.ndim else g
    return ChainRuleStep(Factor(UPSTREAM, upstream.symbol, g), "×", Factor(LOCAL, symbol, local))


def _of_jacobian(edge: Edge, upstream: Factor) -> ChainRuleStep:
    """In general the local derivative is a matrix, with a row for each output and a column for each input."""
    output, rows, columns = edge.target.value, edge.target.value.size, edge.source.value.size
    local = Factor(
        LOCAL, f"{gradient_symbol(edge.target, edge.source)}, the {rows:,} × {columns:,} Jacobian", None
    )
    if not is_small((rows, columns)):
        return ChainRuleStep(
            upstream, "@", local, f"The rule of {edge.target.op} gives this product without building it. "
        )
    units = np.eye(rows).reshape(rows, *output.shape)
    local.value = np.array(
        [edge.target.origin.unbroadcast(apply_rule(edge, g), edge.source.value).ravel() for g in units]
    )
    flat = Factor(UPSTREAM, upstream.symbol, upstream.value.ravel())
    reshaped = max(output.shape) < rows or max(edge.source.value.shape, default=1) < columns
    return ChainRuleStep(flat, "@", local, "The Jacobian counts each array's entries row by row. " * reshaped)
