import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tinygrad_edu.ops.contracting import as_product, is_product
from tinygrad_edu.ops.windows import windows

TERM = st.lists(st.sampled_from("abcde"), unique=True, max_size=4).map("".join)


@settings(max_examples=150)
@given(TERM, TERM, st.integers(0, 2**32).map(np.random.default_rng))
def test_a_product_equals_numpys_einsum(a, b, rng):
    lengths = dict(zip("abcde", rng.integers(1, 4, 5)))
    kept = [
        label for label in sorted({*a, *b}) if rng.random() < (0.3 if label in a and label in b else 0.95)
    ]
    result = "".join(rng.permutation(kept))
    arrays = [rng.random([lengths[label] if rng.random() < 0.95 else 1 for label in term]) for term in (a, b)]
    assume(is_product(arrays, (a, b), result))
    expected = np.einsum(f"{a},{b}->{result}", *arrays)
    np.testing.assert_allclose(as_product(arrays, (a, b), result), expected, strict=True)


@pytest.mark.parametrize(
    ("term", "result"), [("oi", "nox"), ("nox", "oi")], ids=["filters", "their gradient"]
)
def test_overlapping_windows_are_never_copied_whole(term, result):
    rng = np.random.default_rng(0)
    view = windows(rng.random((53, 1099)), size=(100,), stride=(1,), dilation=(1,))
    other = rng.random((2, 100) if term == "oi" else (53, 2, 1000))
    tracemalloc.start()
    found = as_product((view, other), ("nix", term), result)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < view.nbytes / 5
    np.testing.assert_allclose(found, np.einsum(f"nix,{term}->{result}", view, other), strict=True)
