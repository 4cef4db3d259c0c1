import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tinygrad_edu.ops.contracting import as_product, is_product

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
