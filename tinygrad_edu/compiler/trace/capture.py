"""Runs a function on tracers, finds what it returned and what it wrote, and puts everything back."""

import builtins
import copy
import pickle
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...engine import Tensor
from ...engine.containers import leaves
from ...engine.mode import switched
from ...engine.state import GRADIENT, Listener, listening
from ...ops import Function
from ...transforms.loop_tracing import compiler
from ..errors import NotYet, RunPlain, TraceError, WrongGuess
from ..ir.trace import Body, Call, Var, is_array
from ..state.attributes import Holder
from ..state.inspection import OUTSIDE_BUILTINS, SCIENTIFIC, is_value, package_of
from ..state.places import MISSING, Attribute, Place, TupleItem
from ..state.walk import Walk
from .calls import base_of, is_traced, value_of, var_of
from .contents import Contents, keeps_nothing
from .handlers import watching_handlers
from .loops import TracedLoop, code_of, require_cpu
from .outgoing import Computed, Existing, Made, Outgoing, Recipe
from .recording import Recording, ScanChoices
from .stand_ins import BUILTINS, USE_A_GENERATOR, StandIn, Untraceable, stand_in
from .tracer import Tracer


@dataclass(eq=False)
class Input:
    """An array, a number or a generator that each call hands to the program."""

    place: Place
    var: Var
    kind: type
    aliases: list[Place] = field(default_factory=list)  # other places that hold the same array
    mutated: Var | None = None  # what the function left in it, if it wrote to it in place


class Capture:
    """One trace of the function that `walk` was made for: its `inputs`, `calls`, `writes` and `result`."""

    def __init__(self, walk: Walk, scans: ScanChoices) -> None:
        self.walk, self.guards = walk, walk.guards
        self.inputs: list[Input] = []
        self.writes: dict[Place, Recipe] = {}
        self.gradients_found: dict[Place, bool] = {}  # for each gradient that it read, whether there was one
        self.edits: list[tuple[str, str]] = []  # the source for each tensor that it edited in place, and how
        self._recording = Recording(self._check_callbacks, scans)
        self._tracers: dict[int, tuple[Tracer, Input]] = {}
        self._watches: list[tuple[Listener, Place, Place]] = []
        self._expected = dict(walk.found)  # what each place holds if the function leaves it alone
        with ExitStack() as undo:
            undo.callback(self._finish)
            undo.callback(Contents(walk).restore)
            undo.callback(compiler.reset, compiler.set(self._loop))
            self._swap_in(undo)
            self._contents = Contents(walk)
            returned = self._run()
            require_cpu(self._recording)
            self._find_outgoing(returned)

    def _finish(self) -> None:
        """Put back what each place held, and let go of the tracers."""
        for place, value in self.walk.found.items():
            if place.writable and not isinstance(place, TupleItem) and place.get() is not value:
                place.set(value)
        self.calls = self._recording.finish()
        self._tracers, self._watches, self._expected = {}, [], {}
        vars(self).pop("_contents", None)

    def _swap(self, place: Place, value: Any) -> None:
        place.set(value)
        while isinstance(place, TupleItem):
            place = place.parent
        self._expected[place] = place.get()

    def _swap_in(self, undo: ExitStack) -> None:
        walk, recording = self.walk, self._recording
        for place in walk.untraceable:
            value = walk.found[place]
            untraceable = Untraceable(recording, value, place.name)
            self._swap(place, recording.stand_ins.setdefault(id(value), untraceable))
        for place, value in walk.found.items():
            if place.writable and (other := self._stand_in(place, value)) is not value:
                self._swap(place, other)
        for place in walk.inputs:
            self._swap(place, self._tracer(place, walk.found[place]))
        arrays = {place.owner: place for place in walk.inputs if place.in_tensor}
        for holder in walk.tensors:
            undo.enter_context(listening(holder.value, self._watch(holder, arrays[holder.value])))

    def _stand_in(self, place: Place, value: Any) -> Any:
        only_called = self.walk.only_called.get((id(place.owner), place.key))
        if value is MISSING and only_called is not None and place.key in OUTSIDE_BUILTINS:
            return Untraceable(self._recording, getattr(builtins, place.key), place.key)
        if value is MISSING and only_called and place.key in BUILTINS:
            return StandIn(self._recording, getattr(builtins, place.key), BUILTINS[place.key])
        return stand_in(self._recording, value)

    def _tracer(self, place: Place, value: Any) -> Tracer:
        """The tracer for an input. Two places that hold one array get one tracer."""
        shared = is_array(value) or isinstance(value, np.random.Generator)
        if shared and id(value) in self._tracers:
            tracer, first = self._tracers[id(value)]
            self.guards.identity(place, first.place.source)
            first.aliases.append(place)
            return tracer
        var = Var.of(value, settled=not (place.argument and (shared or place.in_tensor)))
        own = copy.deepcopy(value) if var.form == "generator" else value  # tracing must not use up any draws
        tracer = Tracer(self._recording, own, var, is_input=True)
        self._recording.sources[var] = value
        self.inputs.append(Input(place, var, type(value)))
        self._tracers[id(value) if shared else id(tracer)] = tracer, self.inputs[-1]
        return tracer

    def _watch(self, holder: Holder, array: Place) -> Listener:
        """A tensor's gradient becomes an input only if the function reads it."""
        tensor, variable, name = holder.value, holder.variable, holder.place.name
        gradient = tensor.grad_value
        place = Attribute(
            tensor, "grad_value", GRADIENT.format(variable), f"{name}.grad", holder.place, variable
        )

        def first_read() -> Any:
            self.gradients_found[place] = gradient is not None
            self.guards.add(f"{place.source} is {'None' if gradient is None else 'not None'}", place.name)
            self._expected[place] = None if gradient is None else self._tracer(place, gradient)
            return self._expected[place]

        for key in ("tracked", "name"):
            flag = Attribute(tensor, key, f"{variable}.{key}", name, holder.place, variable)
            self._expected[flag] = flag.get()
        self._watches.append((Listener(tensor, first_read), array, place))
        return self._watches[-1][0]

    def _loop(self, f: Function, length: int, reverse: bool) -> TracedLoop | None:
        """What traces one step of a scan, unless it has to run as a Python loop."""
        if self._recording.active and code_of(f) not in self._recording.scans.unrolled:
            return TracedLoop(self._recording, self.walk, f, length, reverse)
        return None

    def _run(self) -> Any:
        recording = self._recording
        watch_draws = _no_global_draws(recording) if _may_draw_unseen(self.walk) else nullcontext()
        with watch_draws, switched(tracing=True), np.errstate(all="ignore"):
            try:
                with watching_handlers(self.walk, recording):
                    result = self.walk.function(*self.walk.args, **self.walk.kwargs)
                if set(np.geterr().values()) != {"ignore"}:
                    recording.decline("it changes NumPy's error settings for good, as np.seterr does")
            finally:
                if isinstance(recording.failure, TraceError | RunPlain):
                    raise recording.failure
                if recording.failure and recording.has_guesses:
                    raise WrongGuess(f"tracing it raised {recording.failure!r}")
        if recording.failure:
            raise NotYet(f"it catches an exception ({recording.failure})")
        return result

    def _changed_places(self) -> Iterator[tuple[Place, Any]]:
        for place, expected in list(self._expected.items()):
            if place.writable and not isinstance(place, TupleItem) and (value := place.get()) is not expected:
                is_lent_copy = place.in_tensor and is_traced(value) and is_traced(expected)
                if not (is_lent_copy and var_of(value) is var_of(expected)):
                    yield place, value

    def _check_callbacks(self, name: str, functions: list[Function]) -> None:
        """A replayed function sees the state as it was before the call. That must be all that it needs."""
        if problem := next(self._needs_of(functions), None):
            self._recording.decline(f"{name} cannot be traced, and {problem}")

    def _needs_of(self, functions: list[Function]) -> Iterator[str]:
        known = self.walk.known
        if not all(keeps_nothing(function, known) for function in functions):
            yield "shares an object with the rest of the call"
        # A function that the walk has read reaches its arrays through places, and will find the real ones there.
        inputs = self._tracers.values() if all(id(function) in known for function in functions) else ()
        as_found = {id(t) for t, given in inputs if t._var is given.var and given.var.form != "generator"}
        if not all(id(tracer) in as_found or tracer._var.constant for tracer in self._recording.touched):
            yield "uses an array that is not among its inputs"
        changed = [place.name for place, _ in self._changed_places() if not place.in_tensor]
        for name in (*changed, *self._contents.changed_names()):
            yield f"may depend on `{name}`, which the call changes"

    def _find_outgoing(self, returned: Any) -> None:
        self._contents.check(self._recording)
        for listener, array, gradient in self._watches:
            if array.owner.node is not listener:
                raise RunPlain(
                    f"it leaves a graph in `{array.name}`, by writing a value that wants a gradient"
                )
            if listener.has_gradient:
                self._expected.setdefault(gradient, MISSING)
        swapped = {id(tracer): given.place for tracer, given in self._tracers.values()}
        outgoing = Outgoing(self.walk, self._recording, swapped)
        for place, value in self._changed_places():
            if value is MISSING:
                raise NotYet(f"it deletes `{place.name}`")
            self.writes[place] = outgoing.copy_of(value) if place.in_tensor else outgoing.recipe(value)
        for listener, array, gradient in self._watches:
            found_gradient = self.gradients_found.get(gradient, False)
            for event in sorted(listener.events):
                if (gradient in self.writes and found_gradient) if event == "grad" else array in self.writes:
                    self.edits.append((array.holder, event))
        self._check_stored(outgoing.copied)
        self.result, self.passed_on = outgoing.recipe(returned), outgoing.passed_on
        self.returns_one_array = is_traced(returned.value if isinstance(returned, Tensor) else returned)
        self._find_mutations(outgoing)
        self.outgoing_vars = outgoing.vars
        self.walk.keep_apart({type(self.walk.found[place.parent]) for place in self.writes if place.parent})

    def _check_stored(self, stored: list[Tracer]) -> None:
        """A stored array is a copy. That differs from a stored view, once the other array is written to."""
        in_tensors = {id(place.get()) for place in self._expected if place.in_tensor}
        by_base: dict[int, list[Tracer]] = {}
        for tracer in stored:
            base = base_of(tracer)
            others = by_base.setdefault(id(base), [])
            overlaps = any(np.shares_memory(value_of(tracer), value_of(other)) for other in others)
            if overlaps or base._is_input or id(base) in in_tensors:
                raise NotYet("it stores an array that shares memory with another; store a .copy()")
            others.append(tracer)

    def _find_mutations(self, outgoing: Outgoing) -> None:
        for tracer, given in self._tracers.values():
            if var_of(tracer) is not given.var:
                recipe = outgoing.copy_of(tracer)
                assert isinstance(recipe, Computed)
                given.mutated = recipe.var
            places = [given.place, *given.aliases]
            written = given.mutated or any(place in self.writes for place in places)
            if written and {place.in_tensor for place in places} == {True, False}:
                raise RunPlain(f"it changes `{places[0].name}`, which is also `{places[1].name}`")

    def rebound(self) -> set[str]:
        """The names of the numbers and objects that the function replaces by others."""
        found = {place.name: self.walk.found.get(place) for place in self.writes if not place.in_tensor}
        unaffected = (bool, str, list, dict, type(None))  # these are guarded alike, varying or not
        return {name for name, x in found.items() if not (is_array(x) or isinstance(x, unaffected))}

    def fingerprint(self) -> list[Any]:
        """Equal for two traces that do the same."""
        numbers: dict[Var, int] = {}

        def describe(x: Any) -> Any:
            if isinstance(x, Var | Computed):
                return numbers.setdefault(x if isinstance(x, Var) else x.var, len(numbers))
            if isinstance(x, Made):
                return list(map(describe, x.parts))
            if isinstance(x, Existing):
                return describe(self.guards.namespace.get(x.source, x.source))
            if isinstance(x, np.ndarray):
                return x.shape, x.dtype, hash(x.tobytes())
            return repr(x) if is_value(x) else type(x)

        calls = list(map(_spelled_out, self.calls))
        inputs = [(given.var, given.mutated) for given in self.inputs]
        return list(map(describe, leaves((inputs, calls, self.result, [*self.writes.values()]))))


def _spelled_out(call: Call) -> Any:
    """All that there is to a call, in tuples and lists."""
    body = call.function
    inside = vars(body) | {"calls": list(map(_spelled_out, body.calls))} if isinstance(body, Body) else None
    return call.primitive, call.label, call.args, call.kwargs, call.results, inside


def _may_draw_unseen(walk: Walk) -> bool:
    """Otherwise, a draw from the global generators during a trace is another thread's."""
    packages = {package_of(x) for x in walk.found.values() if not is_value(x)}
    return walk.imports_libraries or bool(packages & SCIENTIFIC - {"numpy"})


@contextmanager
def _no_global_draws(recording: Recording) -> Iterator[None]:
    """Catch draws from the global random generators by code that no walk reads, such as SciPy's."""

    def states() -> tuple[Any, Any]:
        return np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002

    before = states()
    try:
        yield
    finally:
        if drew := pickle.dumps(before) != pickle.dumps(states()):
            np.random.set_state(before[0])  # noqa: NPY002
            random.setstate(before[1])
    if drew:
        recording.refuse("draws from np.random or random itself", USE_A_GENERATOR)
