"""A tape lists the NumPy calls that a function made, so that they can be differentiated, changed and replayed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...engine.containers import leaves, map_leaves
from ...ops import Function
from ..point import Array

MAX_STEPS = 50_000
MAX_ENTRIES = 20_000_000  # in all the values on a tape


class Place(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int


@dataclass(eq=False, repr=False)
class Step:
    """One call, `value = function(*args, **options)`. Earlier steps stand for the arrays among the arguments."""

    function: Function | None  # None for an input or a constant
    args: tuple[Any, ...]
    options: dict[str, Any]
    value: Array
    order: int = 0
    places: tuple[Place, ...] = ()  # its line, then the lines that called it
    site: Any = None  # the same each time that a loop or a helper makes this call again
    statement: int = 0  # the same for the calls of one pass through one line
    name: str = ""  # what the code calls it
    names: set[str] = field(default_factory=set)  # every variable that has held it
    parents: list["Step"] = field(init=False)

    def __post_init__(self) -> None:
        self.parents = [x for x in leaves((self.args, self.options)) if type(x) is Step]

    def run(self, value_of: Callable[["Step"], Any]) -> Any:
        """Make the call again, on other values."""
        assert self.function is not None

        def fill(x: Any) -> Any:
            if type(x) is Step:
                return value_of(x)
            return map_leaves(fill, x) if isinstance(x, list | tuple | dict) else x

        return self.function(*map(fill, self.args), **(self.options and fill(self.options)))


def ancestors(steps: Iterable[Step]) -> set[Step]:
    """These steps, and all that they were computed from."""
    found, pending = set(), list(steps)
    while pending:
        if (step := pending.pop()) not in found:
            found.add(step)
            pending += step.parents
    return found


def take(whole: Any, positions: Array) -> Any:
    """Read a view from the array that owns its memory."""
    return whole.reshape(-1)[positions]


def put(whole: Any, positions: Array, key: Any, value: Any) -> Any:
    """The array that owns a view's memory, after `view[key] = value`."""
    flat = whole.reshape(-1).copy()
    flat[positions[key]] = value
    return flat.reshape(whole.shape)


def alias(x: Any) -> Any:
    """A line that only passes an array on, as `dz = da` does. It may be the one that lacks something."""
    return x


class TooLong(BaseException):
    """The run does not fit on a tape. No `except Exception` in the user's code can swallow this."""


class Memory:
    """An array that owns its memory, and the step that gives its present contents."""

    def __init__(self, owner: Array, step: Step) -> None:
        self.owner, self.step = np.asarray(owner), step
        self.numbering: Array | None = None
        self.renamed: Step | None = None  # the latest line that gave the whole array a new name

    def positions(self, view: Array) -> Array:
        """For each entry of a view, its flat index in the owner."""
        if self.numbering is None:
            self.numbering = np.empty_like(self.owner, np.intp)  # laid out as the owner is
            self.numbering[...] = np.arange(self.owner.size).reshape(self.owner.shape)
        size, start = self.numbering.itemsize, view.ctypes.data - self.owner.ctypes.data
        strides = [stride // view.itemsize * size for stride in view.strides]
        return np.ndarray(
            view.shape, np.intp, self.numbering.ravel("K"), start // view.itemsize * size, strides
        )

    def is_all(self, view: Array) -> bool:
        return view.shape == self.owner.shape and view.strides == self.owner.strides


def _owner(x: Array) -> Array:
    while isinstance(x.base, np.ndarray):
        x = x.base
    return x


class Tape:
    """The steps of one run. The code works on real arrays, so views and writes behave exactly as NumPy's do."""

    def __init__(self, where: Callable[[], tuple[tuple[Place, ...], Any, int]]) -> None:
        self.where = where
        self.steps: list[Step] = []
        self.entries = 0
        self._memories: dict[int, Memory] = {}
        self._seen: dict[int, tuple[Array, Step, Step]] = {}  # an array, its step, and its owner's step then
        self._by_value: dict[Any, Step] = {}

    def add(
        self, function: Function | None, args: tuple[Any, ...], options: dict[str, Any], value: Any
    ) -> Step:
        step = Step(function, args, options, np.array(value), len(self.steps))
        if function is not None:
            step.places, step.site, step.statement = self.where()
        self.steps.append(step)
        self.entries += step.value.size
        if len(self.steps) > MAX_STEPS or self.entries > MAX_ENTRIES:
            raise TooLong
        self._by_value[_fingerprint(step.value)] = step
        return step

    def bind(self, array: Array, step: Step) -> None:
        """Note that `array` holds the value of `step`."""
        owner = _owner(array)
        memory = self._memories.setdefault(id(owner), Memory(owner, step))
        self._seen[id(array)] = array, step, memory.step

    def note_renaming(self, array: Array, step: Step) -> None:
        """After `a = b`, the next write to that memory is taken to be one to `a`."""
        self._memories[id(_owner(array))].renamed = step

    def owns(self, array: Array) -> bool:
        """Whether this is a view of an array on the tape."""
        return id(_owner(array)) in self._memories

    def known(self, x: Any) -> Step | None:
        """The step that an array was last seen to hold."""
        return self._seen[id(x)][1] if id(x) in self._seen else None

    def read(self, x: Any) -> Any:
        """The step that gives the present value of an array. Anything else stands for itself."""
        if isinstance(x, float) and x != round(x, 9):  # perhaps it left the tape as a Python number
            return self._by_value.get(_fingerprint(np.array(x)), x)
        if not isinstance(x, np.ndarray):
            return x
        owner = _owner(x)
        memory = self._memories.get(id(owner))
        # A write to a plain array goes unseen. What was written is then looked up by its value.
        if memory is None or (type(x) is np.ndarray and owner.tobytes() != memory.step.value.tobytes()):
            step = self._by_value.get(_fingerprint(owner)) if np.asarray(owner).any() else None
            memory = self._memories[id(owner)] = Memory(owner, step or self.add(None, (), {}, owner))
        if id(x) not in self._seen or self._seen[id(x)][2] is not memory.step:
            whole = memory.is_all(x)
            self.bind(x, memory.step if whole else self.add(take, (memory.step, memory.positions(x)), {}, x))
        return self._seen[id(x)][1]

    def write(self, view: Array, key: Any, value: Any, source: Any = None) -> None:
        """Do `view[key] = value`. `source` is the step that gave the value, if it has been read already."""
        self.read(view)
        memory = self._memories[id(_owner(view))]
        steps = map_leaves(self.read, key), source or map_leaves(self.read, value)
        np.asarray(view)[key] = value
        if memory.renamed and memory.renamed.parents[0] is memory.step:
            memory.step = memory.renamed
        if source and memory.is_all(view) and source.value.shape == view.shape:
            memory.step = source
        else:
            memory.step = self.add(put, (memory.step, memory.positions(view), *steps), {}, memory.owner)


def _fingerprint(x: Array) -> Any:
    return x.shape, hash(x.tobytes())
