"""A small writer of LLVM IR. Arithmetic on a `Register` appends the instruction that does it."""

import functools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

BOOL, I64, F32, F64 = map(np.dtype, (bool, np.int64, np.float32, np.float64))


@functools.cache
def type_name(dtype: Any, lanes: int = 0) -> str:
    """LLVM's name for a vector of `lanes` numbers, or for a scalar if that is 0. A dtype of None is a pointer."""
    if dtype is None:
        return "ptr"
    name = {"b": "i1", "f": "float" if dtype == F32 else "double"}.get(dtype.kind, f"i{8 * dtype.itemsize}")
    return f"<{lanes} x {name}>" if lanes else name


def _arithmetic(for_floats: str, for_others: str, reflected: bool = False) -> Callable[..., "Register"]:
    def emit(self: "Register", other: Any) -> "Register":
        a, b = (self.like(other), self) if reflected else (self, self.like(other))
        return self.derive(f"{for_floats if self.dtype.kind == 'f' else for_others} {a}, {b.name}")

    return emit


def _comparison(test: str) -> Callable[..., "Register"]:
    def emit(self: "Register", other: Any) -> "Register":
        if self.dtype.kind == "f":
            how = "fcmp une" if test == "ne" else f"fcmp o{test}"  # of the comparisons, NaN passes only !=
        else:
            how = f"icmp {'' if test in ('eq', 'ne') else 's' if self.dtype.kind == 'i' else 'u'}{test}"
        return self.code.emit(BOOL, self.lanes, f"{how} {self}, {self.like(other).name}")

    return emit


@dataclass(eq=False, slots=True)
class Register:
    code: "Code"
    dtype: Any
    lanes: int
    name: str

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, x: Any) -> "Register":
        return x if isinstance(x, Register) else self.code.constant(x, self.dtype, self.lanes)

    def derive(self, instruction: str) -> "Register":
        return self.code.emit(self.dtype, self.lanes, instruction)

    def call(self, intrinsic: str, *others: Any) -> "Register":
        if intrinsic == "pow" and self.lanes == 1:
            # On ARM, llvmlite 0.44 crashes on the power of a vector with one lane, so we use a scalar.
            return self.code.vector([self.lane(0).call("pow", self.like(*others).lane(0))], 1)
        return self.code.intrinsic(intrinsic, self.dtype, self.lanes, self, self, *map(self.like, others))

    def call_library(self, function: str, *others: "Register") -> "Register":
        """A function of the C library, on each lane in turn. It computes in float64, which every library has."""
        args = [x if x.dtype == F64 else x.convert("fpext", F64) for x in (self, *others)]
        self.code.declarations.add(
            f"declare double @{function}({', '.join(['double'] * len(args))}) nounwind readnone"
        )
        lanes = [
            self.code.emit(F64, 0, f"call double @{function}({', '.join(str(x.lane(i)) for x in args)})")
            for i in range(self.lanes)
        ]
        result = self.code.vector(lanes, self.lanes)
        return result if self.dtype == F64 else result.convert("fptrunc", self.dtype)

    def select(self, if_true: Any, if_false: Any) -> "Register":
        model = if_true if isinstance(if_true, Register) else if_false
        return model.derive(f"select {self}, {model.like(if_true)}, {model.like(if_false)}")

    def convert(self, how: str, dtype: Any) -> "Register":
        return self.code.emit(dtype, self.lanes, f"{how} {self} to {type_name(dtype, self.lanes)}")

    def shuffle(self, picks: Sequence[int], other: "Register | None" = None) -> "Register":
        """Lanes picked from this vector followed by `other`, or by zeros."""
        if list(picks) == list(range(self.lanes)):
            return self
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {i}' for i in picks)}>"
        return self.code.emit(
            self.dtype, len(picks), f"shufflevector {self}, {other or self.like(0)}, {mask}"
        )

    def lane(self, i: int) -> "Register":
        return self.code.emit(self.dtype, 0, f"extractelement {self}, i32 {i}")

    def any(self) -> "Register":
        return self.code.intrinsic("vector.reduce.or", BOOL, 0, self, self)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "sdiv"), _arithmetic("fdiv", "sdiv", reflected=True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr")
    __lt__, __le__, __gt__, __ge__, eq, ne = map(_comparison, ("lt", "le", "gt", "ge", "eq", "ne"))

    def __neg__(self) -> "Register":
        return self.derive(f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> "Register":
        return self ^ (True if self.dtype == BOOL else -1)


class Code:
    """The body of one function, which returns a status."""

    def __init__(self) -> None:
        self.lines = ["entry:"]
        self.declarations: set[str] = set()
        self._block, self._count = "entry", 0

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def argument(self, name: str, dtype: Any = None) -> Register:
        return Register(self, dtype, 0, f"%{name}")

    def emit(self, dtype: Any, lanes: int, instruction: str) -> Register:
        value = Register(self, dtype, lanes, self._fresh("%v"))
        self.lines.append(f"{value.name} = {instruction}")
        return value

    def constant(self, x: Any, dtype: Any = I64, lanes: int = 0) -> Register:
        if dtype.kind == "f":
            text = "0x" + struct.pack(">d", float(dtype.type(x))).hex()
        else:
            text = str(bool(x)).lower() if dtype == BOOL else str(int(x))
        if lanes:  # every lane is written out, since llvmlite 0.44 cannot read the short form, `splat`
            text = f"<{', '.join([f'{type_name(dtype)} {text}'] * lanes)}>"
        return Register(self, dtype, lanes, text)

    def vector(self, scalars: Sequence[Register], lanes: int) -> Register:
        vector = self.constant(0, scalars[0].dtype, lanes)
        for i, scalar in enumerate(scalars):
            vector = vector.derive(f"insertelement {vector}, {scalar}, i32 {i}")
        return vector

    def first_lanes(self, count: int, lanes: int) -> Register:
        return Register(self, BOOL, lanes, f"<{', '.join(f'i1 {int(i < count)}' for i in range(lanes))}>")

    def intrinsic(self, name: str, dtype: Any, lanes: int, overload: Register, *args: Register) -> Register:
        element = (
            "i1"
            if overload.dtype == BOOL
            else f"{'f' if overload.dtype.kind == 'f' else 'i'}{8 * overload.dtype.itemsize}"
        )
        function = f"{type_name(dtype, lanes)} @llvm.{name}.{f'v{overload.lanes}' if overload.lanes else ''}{element}"
        self.declarations.add(f"declare {function}({', '.join(x.type for x in args)})")
        return self.emit(dtype, lanes, f"call {function}({', '.join(map(str, args))})")

    def offset(self, pointer: Register, dtype: Any, index: Register | int) -> Register:
        if isinstance(index, int) and index == 0:
            return pointer
        size = 8 if dtype is None else dtype.itemsize
        return pointer.derive(f"getelementptr i{8 * size}, {pointer}, {self.constant(0).like(index)}")

    def load(self, pointer: Register, dtype: Any, index: Register | int = 0, lanes: int = 0) -> Register:
        if dtype is not None and dtype == BOOL:
            return self.load(pointer, np.dtype(np.uint8), index, lanes).ne(0)
        return self.emit(
            dtype, lanes, f"load {type_name(dtype, lanes)}, {self.offset(pointer, dtype, index)}, align 1"
        )

    def store(self, value: Register, pointer: Register, index: Register | int = 0) -> None:
        if value.dtype is not None and value.dtype == BOOL:
            value = value.convert("zext", np.dtype(np.uint8))
        self.lines.append(f"store {value}, {self.offset(pointer, value.dtype, index)}, align 1")

    def _start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._block = label

    @contextmanager
    def when(self, condition: Register) -> Iterator[None]:
        inside, after = self._fresh("then"), self._fresh("after")
        self.lines.append(f"br {condition}, label %{inside}, label %{after}")
        self._start(inside)
        yield
        self.lines.append(f"br label %{after}")
        self._start(after)

    def leave(self, status: Register | int) -> None:
        self.lines.append(f"ret {self.constant(0).like(status)}")
        self._start(self._fresh("unreachable"))

    def leave_if(self, condition: Register, status: Register | int) -> None:
        with self.when(condition):
            self.leave(status)

    @contextmanager
    def loop(
        self, start: Register | int, stop: Register | int, carried: list[Register] | None = None
    ) -> Iterator[Any]:
        """`for i in range(start, stop)`, which must not be empty. The body may replace the values in the list
        `carried`; each round then sees the last one's, and so does the code after the loop."""
        if isinstance(start, int) and isinstance(stop, int) and stop == start + 1:
            yield start
            return
        carried = [] if carried is None else carried
        before, head, after = self._block, self._fresh("loop"), self._fresh("after")
        self.lines.append(f"br label %{head}")
        self._start(head)
        firsts, line = [self.constant(0).like(start), *carried], len(self.lines)
        i, *carried[:] = [first.derive(f"phi {first.type} [{first.name}, %{before}]") for first in firsts]
        yield i
        following = i + 1
        for number, value in enumerate([following, *carried]):
            self.lines[line + number] += f", [{value.name}, %{self._block}]"
        self.lines.append(f"br {following < stop}, label %{head}, label %{after}")
        self._start(after)

    def define(self, name: str, parameters: str) -> str:
        return "\n".join([f"define i64 @{name}({parameters}) nounwind {{", *self.lines, "ret i64 0", "}"])


def module(functions: Iterable[str], declarations: Iterable[str]) -> str:
    return "\n\n".join([*functions, *sorted(set(declarations))])
