"""The processor, and the call to LLVM that makes machine code for it.

llvmlite is imported on first use, so that the rest of the package works where it is missing.
"""

import functools
import threading
from typing import Any, NamedTuple

_lock = threading.Lock()  # an LLVM context is not thread-safe


@functools.cache
def llvm() -> Any:
    """llvmlite's binding to LLVM, ready to make code for this processor."""
    import llvmlite.binding as binding

    if binding.llvm_version_info[0] < 15:
        raise ImportError("the installed one is older")
    binding.check_jit_execution()  # some systems forbid a program to run code that it has written
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@functools.cache
def _context() -> Any:
    """Where LLVM keeps our types and constants. We have our own, since Numba may be using the global one."""
    if llvm().llvm_version_info[0] == 15:
        # llvmlite 0.44, which Numba 0.61 needs, reads the type `ptr` only in a context made with this flag.
        return llvm().ContextRef(llvm().ffi.lib.LLVMPY_ContextCreate(True))
    return llvm().create_context()


def parse(ir: str) -> Any:
    """The LLVM module that the text `ir` describes."""
    module = llvm().parse_assembly(ir, _context())
    module.verify()
    return module


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and self.vector_bytes < 64 else 32

    def machine(self) -> Any:
        family = llvm().Target.from_triple(self.triple)
        return family.create_target_machine(self.cpu, self.features, opt=1, jit=True)


@functools.cache
def host() -> Target:
    features = llvm().get_host_cpu_features().flatten()
    return Target(llvm().get_process_triple(), llvm().get_host_cpu_name(), features)


def target() -> Target:
    """What code is generated for. Tests replace this, to try other processors."""
    return host()


class Library:
    """Machine code. It is freed with this object."""

    def __init__(self, ir: str) -> None:
        # The IR is already in vectors and registers, so no optimisation passes run: only code generation.
        with _lock:
            self._engine = llvm().create_mcjit_compiler(parse(ir), target().machine())
            self._engine.finalize_object()

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function))
