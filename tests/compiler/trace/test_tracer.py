"""A tracer passes for an array. Where it cannot, the function runs plain, and never takes that for its own error."""

import contextlib
import json
import sys
import warnings

import numpy as np
import pytest

import tinygrad_edu as te
from tests.compiler.harness import X, compiles, outcome, play
from tinygrad_edu.compiler.trace.tracer import Tracer

PUBLIC = [name for name in dir(np.ndarray) if not name.startswith("_")]
# NumPy 2.0 still lists these, only to say that they are gone.
PUBLIC = [name for name in PUBLIC if name not in ("itemset", "newbyteorder", "ptp", "tostring")]
ARGUMENTS = {
    "argpartition": [1], "astype": [np.float32], "choose": [[3.0, 4.0, 5.0]], "clip": [0, 1], "compress": [[1, 0, 1]],
    "dot": [np.eye(2)], "fill": [2], "getfield": [np.int32], "item": [1], "partition": [1], "put": [[0], [7]],
    "repeat": [2], "reshape": [-1], "resize": [4, 1], "searchsorted": [1], "setfield": [1, np.int32],
    "swapaxes": [0, 1], "take": [[3, 0]], "to_device": ["cpu"], "view": [np.int64],
}  # fmt: skip
# These tell of an array's memory, or give no numbers.
PLAIN = {"base", "ctypes", "data", "flags", "flat", "strides"}
PLAIN |= {"dump", "dumps", "resize", "setfield", "setflags", "tobytes", "tofile"}


def test_a_tracer_has_no_public_names_but_an_arrays_and_a_wrappers():
    assert {name for name in dir(Tracer) if not name.startswith("_")} <= {
        *PUBLIC,
        "level",
        "handle",
        "unwrapped",
    }


@pytest.mark.parametrize(
    "name", sorted(set(PUBLIC) - {"nonzero"})
)  # its shape depends on the data: it is refused
def test_every_method_and_attribute_of_an_array_works(name, tmp_path):
    arguments = [str(tmp_path / "file")] if name in ("dump", "tofile") else ARGUMENTS.get(name, [])
    describe = {"ctypes": lambda c: c.shape[0], "data": bytes, "flags": str, "flat": list}.get(
        name, lambda x: x
    )

    def use(x):
        x = x.ravel() if name in ("searchsorted", "compress") else (x > 1) * 2 if name == "choose" else x * 1
        try:
            member = getattr(x, name)
            return describe(member(*arguments) if callable(member) else member), x
        except (TypeError, AttributeError, ValueError):
            return "the handler"

    def scenario(jit):
        f = jit(use)
        for scale in (1, 2, 3):
            yield (result := f(np.array([[0.5, 2.0], [1.5, 0.25]]) * scale))
            assert result != "the handler"

    log = play(scenario)
    assert (log.compiled, len(log.warnings)) == ((0, 1) if name in PLAIN else (3, 0))


def assign_shape(x):
    x.shape = (3, 1)


def assign_real(x):
    x.real = 5


def write_real_part(x):
    z = x * (1 + 1j)
    z.real[:] = 0
    x[:] = abs(z)


def resize_a_constant(x):
    z = np.ones(3)
    z.resize(3, 1)
    x[:] = len(z.shape)


def write_into_a_constant(x):
    np.asarray(memoryview(np.ones(3)))[0] = 2


ONLY_ARRAYS_CAN = [
    memoryview,
    np.from_dlpack,
    np.ndarray.sum,
    lambda x: json.dumps(x[0].item()),
    lambda x: x.__array_interface__,
    lambda x: x.__array_namespace__(),
    lambda x: complex(x[0] * 1j),
    lambda x: pow(x.argmax().item(), 2, 3),
    lambda x: np.asarray(a=x),
    lambda x: x.view(np.ma.MaskedArray).mask,
    assign_shape,
    assign_real,
    write_real_part,
    resize_a_constant,
    write_into_a_constant,
]


def with_try(use, x):
    try:
        use(x)
    except Exception:
        return -x
    return x


def with_suppress(use, x):
    with contextlib.suppress(Exception):
        use(x)
        return x
    return -x


class Quiet:
    def __enter__(self):
        pass

    def __exit__(self, *error):
        return True


def with_a_manager(use, x):
    with Quiet():
        use(x)
        return x
    return -x


def in_a_generator(use, x):
    def attempts():
        try:
            yield use(x)
        except BaseException:
            return

    return x * len(list(attempts()))


@pytest.mark.parametrize("catching", [with_try, with_suppress, with_a_manager, in_a_generator])
@pytest.mark.parametrize("use", ONLY_ARRAYS_CAN)
def test_an_error_that_only_a_tracer_causes_is_not_the_functions_to_catch(use, catching):
    def scenario(jit):
        f = jit(lambda x: catching(use, x * 2))
        for k in (1, 2, 3, 4):
            yield f(X * k)

    tracing = sys.gettrace()
    (warning,) = play(scenario).warnings
    assert "uncompiled" in warning and sys.gettrace() is tracing


def test_a_default_is_not_given_for_what_only_a_tracer_lacks():
    def scenario(jit):
        yield jit(lambda x: x * (getattr(x, "__array_interface__", None) is None))(X)

    assert not play(scenario).compiled


class Enough(Exception):
    pass


def stop():
    raise Enough


@compiles(traces=1)
def test_errors_that_the_plain_call_catches_too_are_compiled(jit):
    failing = [
        lambda x: x.value,
        lambda x: {}["key"],
        lambda x: len(3),
        lambda x: len(x[0]),
        lambda x: stop(),
    ]
    f = jit(
        lambda x, k: ([with_try(use, x) for use in failing], getattr(x, "value", 1), getattr(k, "shape", 2))
    )
    yield f(X, 1.0), f(X * 2, 2.0)


@compiles(traces=1)
def test_an_op_that_catches_a_tracers_error_is_replayed_whole(jit):
    op = te.Op("viewed", lambda x: with_try(memoryview, x))
    f = jit(lambda x: op(x))
    yield f(X), f(X * 2)


def raising(x):
    with np.errstate(all="raise"):
        return np.log(x)


def raising_in_backward(x):
    t = te.tensor(abs(x + 2), requires_grad=True)
    y = np.sqrt(t).sum()
    with np.errstate(divide="raise"):
        y.backward()
    return t.grad


def by_seterr(x):
    old = np.seterr(invalid="raise")
    try:
        return x**0.5
    finally:
        np.seterr(**old)


def by_a_callback(x):
    with np.errstate(all="call", call=lambda *_: stop()):
        return np.log(x)


def by_warnings(x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return np.log(x)


def by_imported_warnings(x, catch=warnings.catch_warnings, turn=warnings.filterwarnings):
    with catch():
        turn("error", category=RuntimeWarning)
        return np.log(x)


STRICT = [raising, raising_in_backward, by_seterr, by_a_callback, by_warnings, by_imported_warnings]


@pytest.mark.parametrize("first", [X, abs(X)], ids=["bad first", "good first"])
@pytest.mark.parametrize(
    "function", [*STRICT, np.errstate(all="raise")(lambda x: np.log(x)), te.Op("log", raising)]
)
def test_floating_point_errors_that_the_function_asks_for(function, first):
    def scenario(jit):
        caught, bare = jit(lambda x: with_try(function, x)), jit(lambda x: function(x))
        for x in (first, X, abs(X), X):
            yield caught(x), outcome(bare, x)
        assert caught(X)[0] == -1 and caught(abs(X))[0] == 1

    play(scenario)


@pytest.mark.parametrize("strict_first", [True, False])
def test_floating_point_errors_that_the_caller_asks_for(strict_first):
    def scenario(jit):
        total = np.zeros(3)
        f = jit(lambda x: np.add(total, np.log(x), out=total).sum())
        for strict in (strict_first, False, True, False):
            with np.errstate(invalid="raise" if strict else "ignore"):
                yield f(abs(X)), outcome(f, X), total
                total[:] = 0

    log = play(scenario)
    assert (log.traces, log.compiled, log.warnings) == (1, 4 if strict_first else 6, [])


def test_each_raises_the_floating_point_error_that_the_caller_asks_for():
    f, rows = te.jit(lambda x: np.log(x)), np.array([abs(X)] * 4 + [X])
    assert np.isnan(f.each(rows)[-1, 1])
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        f.each(rows)


def test_error_settings_that_outlast_the_call():
    with np.errstate(), pytest.warns(UserWarning, match="np.seterr"):
        te.jit(lambda x: (x * 2, np.seterr(over="raise"))[0])(X)
        assert np.geterr()["over"] == "raise"
