import pytest

from tinygrad_edu.nn import init


@pytest.mark.parametrize(
    ("shape", "n_in", "n_out"), [((300, 40), 40, 300), ((640, 3, 3, 3), 27, 5760), ((60, 50, 5), 250, 300)]
)
def test_the_variance_counts_every_place_in_a_kernel(shape, n_in, n_out):
    for draw in (init.he_normal, init.he_uniform):
        assert draw(shape, rng=0).var() == pytest.approx(2 / n_in, rel=0.03)
    for draw in (init.glorot_normal, init.glorot_uniform):
        assert draw(shape, rng=0).var() == pytest.approx(2 / (n_in + n_out), rel=0.03)


def test_a_vector_has_no_scale():
    with pytest.raises(ValueError, match=r"\(n_out, n_in\)"):
        init.he_normal((5,))
