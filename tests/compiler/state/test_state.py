"""A compiled function follows Python state, wherever that is kept."""

import argparse
import collections
import dataclasses
import enum
import functools
import math
import sys
import types
from unittest import mock

import numpy as np
import pytest

import tinygrad_edu as te
from tests.compiler.harness import X, compiles, outcome, play, runs_plain
from tinygrad_edu import nn

Pair = collections.namedtuple("Pair", "k other")


@dataclasses.dataclass(frozen=True)
class Frozen:
    k: object


class Slotted:
    __slots__ = ("__hidden", "k")

    def hide(self, k):
        self.__hidden = k

    def hidden(self):
        return self.__hidden


class Dotted(dict):
    __getattr__ = dict.__getitem__


class OwnDict(dict):
    def __init__(self):
        self.__dict__ = self


class Forwarding:
    def __init__(self):
        self.store = {}

    def __getattr__(self, name):
        return self.store[name]


def module_of(source):
    module = types.ModuleType("settings")
    exec(source, vars(module))
    return module


# Each of these returns a function that reads k, and one that sets it.


def in_a_global():
    module = module_of("def f(x): return x * k")
    return module.f, lambda k: setattr(module, "k", k)


def in_another_module():
    module = module_of("def scaled(x): return x * k")
    return (lambda x: module.scaled(x) + module.k), lambda k: setattr(module, "k", k)


def in_a_closure():
    k = None

    def put(value):
        nonlocal k
        k = value

    return (lambda x: x * k), put


def in_nested_collections():
    cfg = {"a": [({"k": None}, 1), collections.deque([0])]}
    return (lambda x: x * cfg["a"][0][0]["k"]), lambda k: cfg["a"][0][0].update(k=k)


def in_a_replaced_namedtuple():
    box = [None]
    return (lambda x: x * box[0].k), lambda k: box.__setitem__(0, Pair(k, "a"))


def in_a_tuple_with_two_names():
    box = {}
    return (lambda x: x * box["b"][0] + box["a"][0]), lambda k: box.update(dict.fromkeys("ab", (k,)))


def in_a_replaced_frozen_dataclass():
    box = {}
    return (lambda x: x * box["cfg"].k), lambda k: box.update(cfg=Frozen(k))


def in_a_slot():
    o = Slotted()
    return (lambda x: x * o.k), lambda k: setattr(o, "k", k)


def in_a_private_slot():
    o = Slotted()
    return (lambda x: x * o.hidden()), o.hide


def in_a_namespace():
    o = argparse.Namespace()
    return (lambda x: x * o.k), lambda k: setattr(o, "k", k)


def behind_a_property():
    class Holder:
        k = property(lambda self: self._k * 2)

    o = Holder()
    return (lambda x: x * o.k), lambda k: setattr(o, "_k", k)


def in_a_base_class():
    class Base:
        @classmethod
        def get(cls):
            return cls.k

    class Child(Base):
        def __call__(self, x):
            return x * self.get()

    return Child(), lambda k: setattr(Base, "k", k)


def in_a_class_that_is_instantiated():
    cfg = {}

    class Scale:
        def __init__(self):
            self.k = cfg["k"]

    kinds = [Scale]
    return (lambda x: x * kinds[0]().k), lambda k: cfg.update(k=k)


def in_a_default_argument():
    def f(x, k=None):
        return x * k

    return f, lambda k: setattr(f, "__defaults__", (k,))


def in_a_keyword_default():
    def f(x, *, k=None):
        return x * k

    return f, lambda k: f.__kwdefaults__.update(k=k)


def in_a_partial():
    cfg = {}
    f = functools.partial(lambda cfg, x, k: x * cfg["k"] + k, cfg)
    return f, lambda k: (cfg.update(k=k), f.keywords.update(k=k))


def on_a_function():
    def f(x):
        return x * f.k

    return f, lambda k: setattr(f, "k", k)


def on_a_tensor():
    w = te.tensor(X, requires_grad=True)
    return (lambda x: x * w.k), lambda k: setattr(w, "k", k)


def under_a_computed_name():
    o, name = types.SimpleNamespace(), "K"
    return (lambda x: x * getattr(o, name.lower())), lambda k: setattr(o, "k", k)


def in_a_dict_with_dots():
    o = Dotted()
    return (lambda x: x * o.k), lambda k: o.update(k=k)


def in_a_dict_that_is_its_own_attributes():
    o = OwnDict()
    return (lambda x: x * o.k + o["k"]), lambda k: o.update(k=k)


def behind_getattr():
    o = Forwarding()
    return (lambda x: x * o.k), lambda k: o.store.update(k=k)


def in_a_module_attribute():
    class Scale(nn.Module):
        def forward(self, x):
            return x * self.scale

    layer = Scale()
    return nn.Sequential(layer), lambda k: setattr(layer, "scale", k)


def behind_decorators():
    cfg = {}

    @functools.singledispatch
    def scaled(x):
        raise NotImplementedError

    scaled.register(np.ndarray, te.no_grad()(lambda x: x * cfg["k"]))
    return (lambda x: scaled(x)), lambda k: cfg.update(k=k)


def in_a_function_that_is_differentiated():
    cfg = {}
    return te.grad(lambda x: (x * x * cfg["k"]).sum()), lambda k: cfg.update(k=k)


def in_another_compiled_function():
    cfg = {}
    inner = te.jit(lambda x: x * cfg["k"])
    return (lambda x: inner(x) + 1), lambda k: cfg.update(k=k)


def in_a_pattern():
    o = Slotted()

    def f(x):
        match o:
            case Slotted(k=factor):
                return x * factor

    return f, lambda k: setattr(o, "k", k)


HOMES = [f for name, f in list(globals().items()) if name.startswith(("in_", "on_", "behind_", "under_"))]


@pytest.mark.parametrize("home", HOMES)
def test_a_number_or_an_array_is_followed(home):
    def scenario(jit):
        f, put = home()
        f, array = jit(f), np.arange(3.0)
        for k in (*np.linspace(2, 3, 12).tolist(), array):
            put(k)
            yield f(X)
        array += 1
        yield f(X)
        put(np.ones(3))
        yield f(X)

    log = play(scenario)
    assert not log.warnings and log.compiled >= 15 and log.traces <= 4, log


@compiles(traces=8)
def test_equal_values_of_different_types_are_told_apart(jit):
    cfg = {}
    f = jit(lambda x: (x * cfg["k"], np.copysign(1, cfg["k"])))
    for cfg["k"] in (1, 1.0, True, np.float32(1), 0.0, -0.0, np.int8(1), math.nan, math.nan):
        yield f(np.arange(3, dtype=np.int16))


@compiles(traces=4)
def test_a_choice_is_followed(jit):
    Kind = enum.Enum("Kind", "UP DOWN")
    cfg = {"kind": Kind.UP, "name": "a", "skip": set()}
    f = jit(lambda x: x * (cfg["kind"] is Kind.UP) + len(cfg["name"]) + ("b" in cfg["skip"]))
    yield f(X)
    for change in ({"kind": Kind.DOWN}, {"name": "abc"}):
        cfg.update(change)
        yield f(X)
    cfg["skip"].add("b")
    yield f(X)


@compiles(traces=4)
def test_collections_that_grow_or_are_reordered(jit):
    terms, weights = [1.0], {"a": 1.0, "b": 2.0}
    f = jit(lambda x: x * sum(terms) + next(iter(weights.values())) + weights.get("c", 0))
    yield f(X)
    terms.append(2.0)
    yield f(X)
    weights["a"] = weights.pop("a")
    yield f(X)
    weights["c"] = 5.0
    yield f(X)


@compiles(traces=3)
def test_long_lists_and_dicts_are_followed(jit):
    rows, table = [[float(i)] * 3 for i in range(40)], {str(i): i for i in range(60_000)}
    f = jit(lambda x: x * np.array(rows) + table["7"])
    yield f(X)
    rows[3][1] = -1.0
    yield f(X)
    table["7"] = 0
    yield f(X)


@compiles(traces=5)
def test_redefined_functions(jit):
    module = module_of("def helper(x): return x + 1\ndef f(x): return abs(helper(x))")
    f = jit(module.f)
    yield f(X)
    exec("def helper(x): return x * 2", vars(module))
    yield f(X)
    module.helper.__code__ = (lambda x: x - 5).__code__  # as a notebook's autoreload does
    yield f(X)
    module.abs = np.square  # hides the builtin
    yield f(X)
    module.helper = np.tanh
    yield f(X)


@compiles(traces=6)
def test_redefined_methods_and_properties(jit):
    class Base:
        k = property(lambda self: 2)

        def apply(self, x):
            return x * self.k

    class Child(Base):
        pass

    o = Child()
    f = jit(lambda x: o.apply(x))
    yield f(X)
    Base.k = property(lambda self: 3)
    yield f(X)
    Base.apply = lambda self, x: x + self.k
    yield f(X)
    Child.apply = lambda self, x: x - self.k
    yield f(X)
    o.apply = np.sin
    yield f(X)
    del o.apply
    yield f(X)


@compiles(traces=2)
def test_an_object_that_changes_its_class(jit):
    first, second = (type("Kind", (), {"k": k}) for k in (1, 2))
    o = first()
    f = jit(lambda x: x * o.k)
    yield f(X)
    o.__class__ = second
    yield f(X)


@compiles(traces=5)
def test_attributes_that_come_and_go(jit):
    class Plain:
        pass

    holders = Plain(), te.tensor(1.0), Slotted(), Plain
    f = jit(lambda x: x + sum(getattr(o, "k", 0) for o in holders))
    yield f(X)
    for o in holders:
        o.k = 1
        yield f(X)


@compiles(traces=2)
def test_an_import_inside_the_function(jit):
    def f(x):
        import settings_of_a_test

        return x * settings_of_a_test.k

    f = jit(f)
    with mock.patch.dict(sys.modules, settings_of_a_test=module_of("k = 1.0")):
        for sys.modules["settings_of_a_test"].k in (2.0, 3.0, 4.0):
            yield f(X)


@compiles(traces=1)
def test_an_edited_array_read_through_numpy(jit):
    var = np.ones(3)
    f = jit(functools.partial(lambda mean, x: (x - mean) / np.sqrt(var) + np.asarray(var).sum(), var))
    for _ in range(3):
        yield f(X)
        var[1:] *= 4


@compiles(traces=1)
def test_a_counter_needs_one_trace(jit):
    state = types.SimpleNamespace(t=0, mean=0.0)

    @jit
    def f(x):
        state.t += 1
        state.mean += (float(x.sum()) - state.mean) / state.t
        return x / (1 - 0.9**state.t) * math.cos(state.t) * min(1, 100 / state.t)

    for i in range(12):
        yield f(X + i), state


@compiles(traces=2)
def test_globals_and_class_attributes_that_the_function_writes(jit):
    module = module_of("class C: n = 0\ntotal = 0\ndef f(x):\n global total\n total = total + x\n C.n += 1")
    f = jit(module.f)
    for _ in range(4):
        yield f(X), module.total, module.C.n


@compiles(traces=2)
def test_state_that_is_set_up_on_the_first_call(jit):
    class Running:
        def __init__(self):
            self.sums = collections.defaultdict(float)

        @functools.cached_property
        def scale(self):
            return np.arange(3.0)

        def __call__(self, x):
            if not hasattr(self, "rng"):
                self.rng = np.random.default_rng(0)
            self.sums["x"] += x * self.scale + self.rng.random()
            return self.sums["x"] * 2

    f = jit(Running())
    for _ in range(6):
        yield f(X)


@compiles(traces=2)
def test_state_that_is_replaced_by_a_new_object(jit):
    box = {"state": Frozen(np.zeros(3)), "pair": Pair(np.ones(3), 0)}

    @jit
    def f(x):
        box["state"] = dataclasses.replace(box["state"], k=box["state"].k + x)
        box["pair"] = Pair(box["pair"].k * 2, box["pair"].other + 1)

    for _ in range(12):
        yield f(X), box


@compiles(traces=2)
def test_a_sliding_window(jit):
    window = collections.deque([np.zeros(3), np.ones(3)], maxlen=2)

    @jit
    def f(x):
        window.append(x * 2)
        return sum(window)

    for i in range(4):
        yield f(X + i), list(window)


@compiles(traces=2)
def test_a_log_that_the_function_never_names_may_grow(jit):
    @dataclasses.dataclass
    class Trainer:
        model: nn.Module
        history: list

        def run(self, x):
            self.model.zero_grad()
            return self.model(x)

    trainer = Trainer(nn.Linear(3, 2, rng=0), [])
    trainer.model.losses, f = [], jit(trainer.run)
    for trainer.model.epoch in range(12):
        yield f(X)
        trainer.history.append(1.0)
        trainer.model.losses.append(1.0)


@compiles(traces=2)
def test_a_log_that_the_function_could_reach_but_does_not_use_may_grow(jit):
    o = types.SimpleNamespace(k=2, history=[], last={})
    f = jit(lambda x: x * o.k if hasattr(o, "k") else o.history[-1])
    for i in range(12):
        yield f(X)
        o.history.append(X)
        o.last[i] = i


@compiles(traces=1)
def test_objects_that_are_made_inside_the_function(jit):
    @dataclasses.dataclass
    class Terms:
        parts: list = dataclasses.field(default_factory=list)

    xp = np

    @jit
    def f(x):
        terms = Terms()
        terms.parts += [x, nn.Linear(3, 3, rng=0)(x).data]
        return terms, xp is np

    yield f(X), f(X * 2)


@compiles(traces=2)
def test_a_module_with_the_name_of_a_standard_one(jit):
    module = types.ModuleType("statistics")
    module.__file__ = "/home/student/statistics.py"
    f = jit(lambda x: x * module.k)
    with mock.patch.dict(sys.modules, statistics=module):
        for module.k in (1, 2):
            yield f(X)


@compiles(traces=3)
def test_a_branch_on_state(jit):
    limit, cfg = np.ones(1), {"k": 0.0}
    f = jit(lambda x: x if limit[0] > 0 and cfg["k"] < 1 else -x)
    for limit[0], cfg["k"] in ((1, 0.0), (2, 0.0), (-1, 0.0), (-2, 0.0), (3, 0.0)):
        yield f(X)


@runs_plain("traced 8 times")
def test_a_shape_that_keeps_changing(jit):
    f = jit(lambda x: x * 2)
    for n in (*range(1, 14), 1, 2):
        yield f(np.ones(n))


@runs_plain("`log`")
def test_a_dict_that_keeps_growing(jit):
    log = {}

    @jit
    def f(x):
        log[len(log)] = x.sum()

    for _ in range(6):
        yield f(X), log


@runs_plain("`mask`")
def test_a_function_with_a_cache_of_its_own(jit):
    mask = functools.cache(lambda n: np.eye(n))
    f = jit(lambda x: x @ mask(3))
    for i in range(3):
        yield f(X), mask(3)
        mask(3)[0] = i


@compiles(traces=2)
def test_a_replaced_method_of_the_library(jit):
    layer = nn.ReLU()
    f = jit(lambda method, x: method(x) + layer(x))
    yield [f(layer.__call__, X) for _ in range(10)]
    with mock.patch.object(nn.ReLU, "forward", lambda self, x: x * 2):
        yield f(layer.__call__, X)


@compiles(traces=2)
def test_an_attribute_that_becomes_a_parameter(jit):
    model = nn.Module()
    model.extra = 3
    f = jit(lambda x: x + sum(p.sum() for p in model.parameters()))
    yield f(X)
    model.extra = nn.Parameter(X)
    yield f(X)


@compiles(traces=3)
def test_state_that_only_a_comparison_or_an_enum_reads(jit):
    class Kind(enum.Enum):
        ONE = 1

        def apply(self, x):
            return x * (a == b)

    a, b, kind = types.SimpleNamespace(k=1), types.SimpleNamespace(k=1), Kind.ONE
    f = jit(lambda x: kind.apply(x))
    for a.k in (1, 2, 1):
        yield f(X)


@compiles(traces=2)
def test_an_object_as_a_key_and_a_class_in_a_partial(jit):
    table, box = {Frozen(k): np.full(3, k) for k in range(3)}, {"shift": 0.0}

    class Shift:
        def __init__(self):
            self.by = box["shift"]

    make = functools.partial(Shift)
    f = jit(lambda x, key: x * table[key] + make().by)
    for box["shift"] in (1.0, 2.0, 3.0):
        yield f(X, Frozen(1))


def test_a_changing_key():
    def scenario(jit):
        table = {Frozen(k): np.full(3, k) for k in range(4)}
        f = jit(lambda x, key: x * table[key])
        yield [f(X, Frozen(k)) for k in (0, 1, 2, 3, 1)]

    assert play(scenario).compiled == 5


@compiles(traces=1)
def test_an_assertion_about_shapes(jit):
    @jit
    def f(x):
        assert x.ndim == 1, f"not a vector: {x.shape}"
        return x * 2

    yield f(X), outcome(f, np.eye(2)), f(X)


@runs_plain("imports os")
def test_an_import_of_something_untraceable(jit):
    @jit
    def f(x):
        import os

        return x * len(os.environ.get("SCALE_OF_A_TEST", ""))

    for scale in ("a", "ab"):
        with mock.patch.dict("os.environ", SCALE_OF_A_TEST=scale):
            yield f(X)


@runs_plain("bound to")
def test_a_method_of_a_builtin_object(jit):
    yield jit(iter([1, 2, 3]).__next__)()


@runs_plain("id()")
def test_state_kept_by_the_id_of_an_array(jit):
    scales = {id(X): 2}
    yield jit(lambda x: x * scales.get(id(x), 1))(X)


@compiles(traces=2)
def test_predict_follows_the_models_task(jit):
    model = te.nn.MLP([3, 2], task="binary", dtype=np.float64, rng=0)
    predict = jit(model.predict)
    for model.task in ("binary", "regression"):
        yield predict(X[None])
