"""Drawn programs of reads, views and writes mean on tensors what they mean on arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_edu as te
from tests.ops.table import CASES

# Each makes a new name from {a}. Some give views, some copies, and some read-only views.
READS = [
    "{a}[{key}]", "{a}[{key}]", "{a}.T", "{a}.reshape(-1)", "{a}.ravel()", "{a}.flatten()", "{a}.copy()",
    "{a}.T.copy()", "np.copy({a}.T)", "{a}",
    "{a}[None]", "np.flip({a})", "np.sin({a})", "{a} * np.cos({b}.sum())", "np.zeros_like({a})",
    "np.zeros({a}.shape, like={a})", "np.broadcast_to({a}, (2, *{a}.shape))", "np.diagonal(np.atleast_2d({a}))",
]  # fmt: skip
WRITES = [
    "{a}[{key}] = {v}", "{a}[{key}] = {v}", "{a}[{key}] += {v}", "{a}[{key}] *= {v}", "np.add.at({a}, ({key},), {v})",
    "{a} += np.sin({a})", "{a} *= np.cos({b}.sum())", "{a} -= 0.5", "{a} += np.ones({a}.shape)",
    "{a}[...] = {a}[::-1]",
]  # fmt: skip
VALUES = [
    "0.25",
    "np.cos({b}.sum())",
    "np.sin({a}[{key}] + {b}.mean())",
    "{a}[{key}]",
    "np.cos(({a} * 1)[{key}])",
]


@st.composite
def keys(draw, shape):
    def part(n):
        position = st.integers(-n, n - 1)
        mask = st.just([i % 3 != 1 for i in range(n)])
        return (
            position
            | st.sampled_from([":", "::2", "::-1", f"{n // 2}:"])
            | st.lists(position, min_size=3, max_size=3)
            | mask
        )

    parts = [draw(part(n)) for n in shape[: draw(st.integers(1, len(shape)))]]
    lists = [i for i, p in enumerate(parts) if isinstance(p, list)]
    return ", ".join(":" if i in lists[1:] else str(p) for i, p in enumerate(parts))


def run(lines, x):
    """Every name's final value counts towards the result."""
    names = {"np": np, "v0": x * 1}
    exec("\n".join(lines), names)
    found = [value for name, value in names.items() if name[0] == "v"]
    return sum((np.sin(v) * np.cos(np.arange(v.size)).reshape(v.shape)).sum() for v in found)


@st.composite
def programs(draw):
    """The lines, the input's shape, and whether NumPy refuses the last line. Large arrays are written in place."""
    shape = draw(st.sampled_from([(4,), (3, 4), (2, 3, 2), (300,), (20, 15), (2, 300)]))
    names, lines = {"np": np, "v0": np.ones(shape)}, []
    for _ in range(draw(st.integers(2, 9))):
        arrays = [name for name, value in names.items() if name[0] == "v" and value.ndim]
        a, b = draw(st.sampled_from(arrays)), draw(st.sampled_from(arrays))
        fields = {"a": a, "b": b, "key": draw(keys(names[a].shape))}
        if draw(st.booleans()):
            line = f"v{len(lines) + 1} = " + draw(st.sampled_from(READS)).format(**fields)
        else:
            line = draw(st.sampled_from(WRITES)).format(
                **fields, v=draw(st.sampled_from(VALUES)).format(**fields)
            )
            line = line.replace(f"({fields['key']},)", f"np.s_[{fields['key']},]")
            if not names[a].flags.writeable:
                return [*lines, line], shape, True
        exec(line, names)
        lines.append(line)
    return lines, shape, False


def slope(f, x, v, h=1e-6):
    """From four points, since two are not accurate enough for the cosine of a sum of cosines of sums."""
    near, far = (f(x + step * v) - f(x - step * v) for step in (h, 2 * h))
    return (8 * near - far) / (12 * h)


@settings(max_examples=200)
@given(programs(), st.integers(0, 99).map(np.random.default_rng))
def test_numpys_value_and_the_numerical_gradient_to_second_order(program, rng):
    lines, shape, refused = program
    x, v = rng.uniform(-1, 1, shape), rng.normal(size=shape) / np.prod(shape)

    def f(x):
        return run(lines, x)

    if refused:
        with pytest.raises(ValueError, match="read-only"):
            te.grad(f)(x)
        return
    value, gradient = te.value_and_grad(f)(x)
    assert_allclose(value, f(x), 1e-9, 1e-9)
    assert_allclose((gradient * v).sum(), slope(f, x, v), 1e-5, 1e-6)
    with te.no_grad():
        assert_allclose(f(te.tensor(x, requires_grad=True)).item(), value, 1e-9, 1e-9)
    leaf = te.tensor(x, requires_grad=True)
    f(leaf).backward()
    assert_allclose(leaf.grad, gradient, 1e-9, 1e-9)
    curvature = te.grad(lambda x: (te.grad(f)(x) * v).sum())(x)
    assert_allclose(curvature, slope(te.grad(f), x, v), 1e-4, 1e-6 * (1 + abs(curvature).max()))


@settings(max_examples=30)
@given(programs().filter(lambda program: not program[2]), st.integers(0, 99).map(np.random.default_rng))
def test_compiled_equals_plain(program, rng):
    lines, shape, _ = program
    names = {"np": np}
    body = "".join(f"    {line}\n" for line in lines)
    made = ["v0", *(line.split()[0] for line in lines if line.split()[0][1:].isdigit())]
    exec(
        f"def f(x):\n    v0 = x * 1\n{body}    return {' + '.join(f'np.sin({v}).sum()' for v in made)}", names
    )
    plain = te.value_and_grad(names["f"])
    compiled = te.jit(plain)
    for x in rng.uniform(-1, 1, (2, *shape)):
        for found, expected in zip(compiled(x), plain(x)):
            assert_allclose(found, expected, 1e-8, 1e-8)
    assert "uncompiled" not in compiled.explain()


@pytest.mark.parametrize("case", [case for case in CASES if case.name != "to"], ids=str)  # NumPy has no `to`
@pytest.mark.parametrize("target", ["the result", "the input"])
def test_every_op_gives_a_view_or_a_copy_as_numpy_does(case, target):
    def after_a_write(wrap):
        inputs = [wrap(a) for a in case.draw(np.random.default_rng(0), sides=(2, 3))]
        out = case.f(*inputs)
        written = out if target == "the result" else inputs[0]
        if out.ndim and written.ndim:
            written[...] = 7
        return [np.asarray(x) for x in (out, *inputs)]

    try:
        expected = after_a_write(np.array)
    except ValueError:
        expected = None
    try:
        found = after_a_write(te.tensor)
    except ValueError as error:
        assert "read-only view" in str(error) and (
            expected is None or case.name.startswith(("einsum", "windows"))
        )
    else:
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours, theirs, 1e-10, 1e-12)
