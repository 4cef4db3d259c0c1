"""The processor, and the call to LLVM that makes machine code for it."""

import functools
import threading
from typing import Any, NamedTuple

import llvmlite.binding as llvm

_lock = threading.Lock()  # LLVM's global context is not thread-safe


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
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.cpu, self.features, opt=1, jit=True
        )


@functools.cache
def host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def target() -> Target:
    """What code is generated for. Tests replace this, to try other processors."""
    return host()


class Library:
    """Machine code. It is freed with this object."""

    def __init__(self, ir: str) -> None:
        # The IR is already in vectors and registers, so no optimisation passes run: only code generation.
        with _lock:
            module = llvm.parse_assembly(ir)
            module.verify()
            self._engine = llvm.create_mcjit_compiler(module, target().machine())
            self._engine.finalize_object()

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function))
