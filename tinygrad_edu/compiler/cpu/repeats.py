"""The kernel for a scan whose body is all machine code: it points the body at each row in turn, and runs it."""

from typing import Any

import numpy as np

from .ir import I64, Register
from .kernel import Kernel, lanes_for

_BYTE = np.dtype(np.uint8)


class Repeat(Kernel):
    """`body` is the scan's `ScanBody`."""

    def __init__(self, body: Any) -> None:
        super().__init__()
        scan, self.uses_threads = body.scan, body.threaded
        self.cycles = scan.length * sum(20 + kernel.cycles for kernel in body.kernels)
        bases, job, run = map(
            self._address, (body.bases.ctypes.data, body.job.value, body.runtime.run_address)
        )
        stacks = []
        for slot, (view, is_stack) in enumerate(body.memories):
            if is_stack:
                stacks.append((slot, self.pointer(view), view.strides[0] * view.dtype.itemsize))
            else:
                self.store(self.pointer(view), bases, slot)
        for slot, spare in body.spares.values():
            self.store(self._address(spare.ctypes.data), bases, slot)
        if scan.length % 2:  # the last step has to write to the carry's own memory
            self._swap(bases, body.spares)
        for slot, carry in enumerate(scan.carries):
            self._copy(self.pointer(carry.init), self.load(bases, None, slot), carry.result.nbytes)
        with self.loop(0, scan.length) as i:
            row = scan.length - 1 - i if scan.reverse else i
            for slot, first, stride in stacks:
                self.store(self.offset(first, _BYTE, row * stride), bases, slot)
            status = self.emit(I64, 0, f"call i64 {run.name}({job}, i64 0, i64 {body.n_first})")
            self.leave_if(status.ne(0), status)
            self._swap(bases, body.spares)

    def _address(self, address: int) -> Register:
        return self.constant(address).convert("inttoptr", None)

    def _swap(self, bases: Register, spares: dict[int, Any]) -> None:
        for slot, (other, _) in spares.items():
            old, new = self.load(bases, None, slot), self.load(bases, None, other)
            self.store(new, bases, slot)
            self.store(old, bases, other)

    def _copy(self, source: Register, target: Register, n_bytes: int) -> None:
        lanes = lanes_for(_BYTE)
        whole, rest = divmod(n_bytes, lanes)
        if whole:
            with self.loop(0, whole) as i:
                self.store(self.load(source, _BYTE, i * lanes, lanes), target, i * lanes)
        if rest:
            self.store(self.load(source, _BYTE, whole * lanes, rest), target, whole * lanes)
