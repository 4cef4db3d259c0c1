"""Runs a function on tracers, finds what it returned and what it wrote, and puts everything back."""

import builtins
import copy
import operator
import pickle
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.arrays import snapshot
from ..engine.containers import leaves, map_leaves
from ..engine.lifetime import DROPPED
from ..engine.mode import switched
from ..ops import Function, Op
from .errors import RunPlain
from .inspection import is_value
from .places import MISSING, Attribute, Place
from .stand_ins import TracedNumpy, Untraceable
from .trace import Call, Trace, Var
from .tracer import Tracer, is_array, record
from .walk import Guard, Walk

EDGE = Op("jit", operator.pos)  # the op of a tensor whose graph is on the other side of a compiled call


@dataclass(eq=False)
class Input:
    place: Place
    var: Var
    kind: type
    aliases: list[Place]  # other places that hold the same array
    mutated: Var | None = None  # what the function left in it, if it wrote to it in place


@dataclass(eq=False)
class NewTensor:
    """A tensor that the function made, and that outlives the call."""

    var: Var
    tracked: bool
    leaf: bool
    name: str | None


@dataclass(eq=False)
class Existing:
    """Something that was there before the call, and that the function returned or stored as it was."""

    source: str


class Capture:
    """One trace of `function`. `result` and the values of `writes` are trees of Vars, NewTensors and constants."""

    def __init__(self, function: Function, walk: Walk) -> None:
        self.walk, self.trace = walk, Trace()
        self.inputs: list[Input] = []
        self.guards: list[Guard] = []  # those that only running the function could show the need for
        self.writes: dict[Place, Any] = {}
        self.edited: list[str] = []  # the tensors whose `.data` it asked for
        self._tracers: dict[int, tuple[Tracer, Input]] = {}
        self._expected = dict(walk.found)  # what each place holds if the function leaves it alone
        with ExitStack() as self._undo:
            self._swap_in()
            args, kwargs = walk.arguments
            with self._watching_the_rest(), switched(tracing=True), np.errstate(all="ignore"):
                try:
                    result = function(*args, **kwargs)
                finally:
                    if isinstance(self.trace.failure, TypeError | RunPlain):
                        raise self.trace.failure
            if self.trace.failure:
                raise RunPlain(f"it catches an exception ({self.trace.failure})")
            self.result = map_leaves(self._outgoing, result)
            self._find_writes()
        self.calls: list[Call] = self.trace.calls
        self.trace.thread, self.trace.calls = None, []
        del self._tracers, self._expected

    def _swap(self, place: Place, value: Any) -> None:
        place.set(value)
        self._expected[place] = value
        while isinstance(place.owner, tuple) and place.parent:
            place = place.parent
            self._expected[place] = place.get()

    def _tracer(self, place: Place, value: Any) -> Tracer:
        """The tracer for an input. Two places that hold one array get one tracer."""
        shared = is_array(value) or isinstance(value, np.random.Generator)
        if shared and id(value) in self._tracers:
            tracer, first = self._tracers[id(value)]
            self.guards.append(Guard(f"{place.source} is {first.place.source}", place))
            first.aliases.append(place)
            return tracer
        var = Var.of(value, settled=not (place.argument and (shared or place.in_tensor)))
        tracer = Tracer(self.trace, copy.deepcopy(value) if var.form == "generator" else value, var)
        self.inputs.append(Input(place, var, type(value), []))
        self._tracers[id(value) if shared else id(tracer)] = tracer, self.inputs[-1]
        return tracer

    def _swap_in(self) -> None:
        walk = self.walk
        self._undo.callback(self._restore)
        for place in walk.inputs:
            self._swap(place, self._tracer(place, walk.found[place]))
        for place in walk.untraceable:
            value = getattr(builtins, place.key) if walk.found[place] is MISSING else walk.found[place]
            self._swap(place, Untraceable(self.trace, value, place.name))
        for place, value in walk.found.items():
            if value is np and place.swappable:
                self._swap(place, TracedNumpy(self.trace))
        for tensor in walk.tensors:
            self._undo.enter_context(self._watching(tensor))
        self._contents = {key: _contents(value) for key, (value, _, _) in walk.collections.items()}
        self._attributes = [
            (x, name, dict(vars(x))) for x, name, _ in walk.instances if hasattr(x, "__dict__")
        ]

    def _restore(self) -> None:
        for x, _, before in getattr(self, "_attributes", ()):
            for key in vars(x).keys() - before.keys():
                Attribute(x, key, "", "").set(MISSING)
        for value, contents, _ in self.walk.collections.values():
            if not isinstance(value, tuple) and not _identical(_contents(value), _contents(contents)):
                value.clear()
                (value.update if isinstance(value, dict | set) else value.extend)(contents)
        for place, value in self.walk.found.items():
            if not isinstance(place.owner, tuple) and place.get() is not value:
                place.set(value)

    @contextmanager
    def _watching(self, tensor: Tensor) -> Iterator[None]:
        """Notice whether the function reads the gradient that `tensor` came with. A step that starts with
        `zero_grad` does not, so one trace serves whether or not there is one."""
        variable, held = self.walk.tensors[tensor]
        place = Attribute(tensor, "_grad", f"{variable}._grad", f"{held.name}.grad", parent=held)
        kind, gradient, now = type(tensor), tensor._grad, []
        saved = {key: getattr(tensor, key) for key in ("_lent", "_grad_lent", "_tracked", "_wanted", "op")}

        def read(_: Tensor) -> Any:
            if not now:
                self.guards.append(
                    Guard(f"{place.source} is {'None' if gradient is None else 'not None'}", place)
                )
                write(tensor, None if gradient is None else self._tracer(place, gradient))
                self._expected[place] = now[0]
            return now[0]

        def write(_: Tensor, value: Any) -> None:
            self._expected.setdefault(place, MISSING)
            now[:] = [value]

        tensor.__class__ = type(kind)(
            kind.__name__, (kind,), {"__slots__": (), "_grad": property(read, write)}
        )  # type: ignore[misc]
        tensor._lent = tensor._grad_lent = (
            False  # so `.data` and `.grad` edit copies, which replace the originals
        )
        if tensor.op is not None and tensor._tracked:
            tensor.op, tensor._wanted = EDGE, DROPPED
        self._expected[Attribute(tensor, "_tracked", f"{variable}._tracked", held.name, parent=held)] = (
            tensor._tracked
        )
        try:
            yield
        finally:
            tensor.__class__ = kind
            for key, value in saved.items():
                setattr(tensor, key, value)

    @contextmanager
    def _watching_the_rest(self) -> Iterator[None]:
        """Catch draws from the global random generators, which no walk can find."""
        before = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
        try:
            yield
        finally:
            drew = pickle.dumps(before) != pickle.dumps(
                (np.random.get_state(legacy=False), random.getstate())
            )
            if drew:
                np.random.set_state(before[0])  # noqa: NPY002
                random.setstate(before[1])
        if drew:
            self.trace.refuse(
                "draws from np.random or random itself",
                "Make rng = np.random.default_rng() outside the function, and draw from that.",
            )

    def _var(self, x: Any) -> Var:
        return x.var if type(x) is Tracer else record(self.trace, "copy", snapshot, x).var  # type: ignore[no-any-return]

    def _outgoing(self, x: Any) -> Any:
        """How to produce, on a later call, a value that leaves the function."""
        if type(x) is Untraceable:
            bool(x)
        if type(x) is Tracer and x.var.form == "generator":
            raise RunPlain("it returns or stores a random generator")
        if type(x) is Tracer or is_array(x):
            return self._var(x)
        if isinstance(x, Tensor):
            if x in self.walk.tensors:
                return Existing(self.walk.tensors[x][0])
            if x.op is None and x._grad is not None:
                raise RunPlain("it returns or stores a new leaf tensor with its gradient")
            return NewTensor(self._var(x._array), x._tracked, x.op is None, x.name)
        if is_value(x):
            return x
        if self.walk.is_bound(x):
            return Existing(self.walk.bind(x))
        raise RunPlain(
            f"it returns or stores a new {type(x).__name__}, which is no array, number, list or dict"
        )

    def _find_writes(self) -> None:
        places = {(id(place.owner), place.key) for place in self._expected}
        for key, (value, _, name) in self.walk.collections.items():
            before, after = self._contents[key], _contents(value)
            changed = [k for k in before if after.get(k, MISSING) is not before[k]]
            if list(before) != list(after) or any((key, k) not in places for k in changed):
                self.trace.refuse(
                    f"adds to, or takes from, the {type(value).__name__} `{name}`",
                    "Return the value, and store it outside the function.",
                )
        for x, name, before in self._attributes:
            for key in [key for key in vars(x) if key not in before]:
                self._expected[self.walk.attribute(x, key, f"{name}.{key}")] = MISSING
        for place, expected in list(self._expected.items()):
            if isinstance(place.owner, tuple) or (value := place.get()) is expected:
                continue
            if value is MISSING:
                raise RunPlain(f"it deletes `{place.name}`")
            if place.in_tensor and type(value) is type(expected) is Tracer and value.var is expected.var:
                continue  # `.data` was read, which lends out a copy
            self.writes[place] = map_leaves(self._outgoing, value)
            self._pin(place.parent)
        for tracer, entry in self._tracers.values():
            if tracer.var is not entry.var:
                entry.mutated = tracer.var
            holders = [entry.place, *entry.aliases]
            written = entry.mutated or any(place in self.writes for place in holders)
            if written and {place.in_tensor for place in holders} == {True, False}:
                raise RunPlain(
                    f"it changes `{holders[0].name}`, which is the same array as `{holders[1].name}`"
                )
        self.edited = [variable for tensor, (variable, _) in self.walk.tensors.items() if tensor._lent]

    def _pin(self, place: Place | None) -> None:
        """Something that is written to must be the same object on every call, lest two names turn out to share it."""
        if place is not None:
            self.guards.append(Guard(f"{place.source} is {self.walk.bind(self.walk.found[place])}", place))

    def fingerprint(self) -> list[Any]:
        """Equal for two traces that do the same."""
        numbers: dict[Var, int] = {}

        def describe(x: Any) -> Any:
            if isinstance(x, Var | NewTensor):
                return numbers.setdefault(x if isinstance(x, Var) else x.var, len(numbers))
            if isinstance(x, np.ndarray):
                return x.shape, x.dtype, hash(x.tobytes())
            return repr(x) if is_value(x) else x.source if isinstance(x, Existing) else type(x)

        calls = [(call.name, call.args, call.kwargs, call.results) for call in self.calls]
        return list(
            map(describe, leaves(([i.var for i in self.inputs], calls, self.result, [*self.writes.values()])))
        )


def _contents(collection: Any) -> dict[Any, Any]:
    return dict(collection) if isinstance(collection, dict) else dict(enumerate(collection))


def _identical(a: dict[Any, Any], b: dict[Any, Any]) -> bool:
    return list(a) == list(b) and all(map(operator.is_, a.values(), b.values()))
