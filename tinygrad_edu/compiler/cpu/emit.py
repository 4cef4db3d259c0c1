"""From steps to kernels, and from kernels to machine code."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..ir.fuse import Task
from ..ir.nodes import IRNode
from . import machine
from .assembly import assembling, summed
from .ir import module
from .kernel import PARAMETERS, Kernel
from .loops import Loop
from .moves import Rows, Transpose
from .products import Product
from .small import SmallArrays, SmallScan


@dataclass
class Function:
    library: machine.Library
    address: int


# Programs share the machine code for a loop that they have in common, and it is freed with the last of them.
_compiled: weakref.WeakValueDictionary[tuple[machine.Target, str], Function] = weakref.WeakValueDictionary()


def _clear(node: IRNode) -> Kernel:
    zero = IRNode("constant", "constant", (), node.dtype, info=np.zeros((), node.dtype))
    return summed([zero.view.broadcast(node.shape)], node.view)


def kernels_for(step: Task) -> list[Kernel]:
    root = step.root
    if step.is_small:
        return [SmallArrays(step.nodes, step.stores)]
    if root.kind == "loop":
        return [SmallScan(root.info)]
    if root.kind == "product":
        return [_clear(root), Product(root)] if root.info.adds else [Product(root)]
    if root.kind == "gather":
        return [Rows(root)]
    if root.kind == "scatter":
        return [_clear(root), Rows(root)]
    if root.kind == "assemble":
        return assembling(root)
    if root.kind == "transpose":
        return [Transpose(root)]
    return [Loop(step.nodes, [(node, node.view) for node in step.stores])]


def as_module(kernels: Sequence[Kernel]) -> str:
    """The IR for `kernels`, as functions named k0, k1…"""
    definitions = [kernel.define(f"k{i}", PARAMETERS) for i, kernel in enumerate(kernels)]
    return module(definitions, [line for kernel in kernels for line in kernel.declarations])


def compile_kernels(kernels: Sequence[Kernel]) -> list[Function]:
    keys = [(machine.target(), "\n".join(kernel.lines)) for kernel in kernels]
    functions = {key: function for key in keys if (function := _compiled.get(key))}
    if new := {key: kernel for key, kernel in zip(keys, kernels) if key not in functions}:
        library = machine.Library(as_module(list(new.values())))
        for i, key in enumerate(new):
            functions[key] = _compiled[key] = Function(library, library.address(f"k{i}"))
    return [functions[key] for key in keys]
