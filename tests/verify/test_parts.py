"""Complex functions are checked through their real and imaginary parts."""

import numpy as np
import pytest
from hypothesis import strategies as st

import tinygrad_edu as te
from tinygrad_edu import verify

Z = np.array([1 + 2j, -0.5 + 0.25j])
cube = te.Op("cube", lambda z: z**3, lambda g, out, z: g * 3 * z**2)
twice_conjugated = te.Op("twice_conjugated", lambda z: z**3, lambda g, out, z: g * 3 * np.conj(z) ** 2)


@pytest.mark.parametrize("z", [Z, Z.tolist(), te.tensor(Z), Z.astype(np.complex64), 1 + 2j])
def test_both_parts_are_compared(z):
    assert verify.gradcheck(cube, z).compared == 2 * np.size(z)
    assert verify.gradcheck(lambda d, x: cube(d["z"][0]) * x, {"z": [Z]}, 2.0, order=2).compared


def test_a_wrong_rule_is_caught_with_an_example_that_runs():
    with pytest.raises(verify.GradientError, match=r"z\.(real|imag)") as caught:
        verify.check(twice_conjugated, dtype=complex, rng=0)
    assert caught.value.inputs[0].dtype == complex
    example = "\n".join(line.strip() for line in str(caught.value).split("To reproduce:")[1].splitlines())
    with pytest.raises(verify.GradientError):
        exec(example, globals())


def test_searches():
    assert verify.check(cube, dtype=complex, order=2, max_examples=4, rng=0).compared
    assert verify.check(np.fft.rfft, "(n)", max_examples=10, rng=0).compared
    assert verify.check(
        lambda z, i: cube(z)[i], inputs=st.just((Z, np.array([0, 0]))), max_examples=1, rng=0
    ).compared
    with pytest.raises(verify.GradientError):
        verify.gradcheck(lambda x: twice_conjugated(x + 1j), Z.real, upstream=Z)
