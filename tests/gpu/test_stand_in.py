"""What the stand-in claims about CuPy. On a GPU these run on CuPy too, which keeps the stand-in honest."""

import numpy as np
import pytest

REFUSED = {
    "an ndarray": lambda x: x + np.ones(2),
    "a 0-d ndarray": lambda x: x * np.array(2.0),
    "a list": lambda x: x + [1, 2],  # noqa: RUF005
    "matmul": lambda x: np.eye(2) @ x,
    "concatenate": lambda x: np.concatenate([x, np.eye(2)]),
    "asarray": np.asarray,
    "hash": hash,
    "where=": lambda x: x.sum(where=x > 0),
    "initial=": lambda x: np.max(x, initial=0),
    "min=": lambda x: np.clip(x, min=0),
    "a bool condition": lambda x: np.where(True, x, x),
    "no axis": lambda x: np.take_along_axis(x, x.astype(int)),
    "maximum.reduce": np.maximum.reduce,
    "add.at with a tuple": lambda x: np.add.at(x, (np.arange(2), np.arange(2)), 1),
    "writeable": lambda x: x.flags.writeable,
    "ones like": lambda x: np.ones(2, like=x),
    "vecdot": lambda x: np.vecdot(x, x),
    "svdvals": np.linalg.svdvals,
    "solve's stacks": lambda x: np.linalg.solve(np.stack([x] * 3), x),
}
FETCHING = {
    "float": lambda x: float(x[0, 0]),
    "bool": lambda x: bool(x.any()),
    "item": lambda x: x.sum().item(),
    "tolist": lambda x: x.tolist(),
    "get": lambda x: x.get(),
    "repr": repr,
    "mask": lambda x: x[x > 0],
    "nonzero": np.nonzero,
}


@pytest.fixture
def x(gpu):
    return gpu.cupy.asarray(np.eye(2))


@pytest.mark.parametrize("f", REFUSED.values(), ids=REFUSED)
def test_refuses(x, f):
    with pytest.raises((TypeError, ValueError, AttributeError, NotImplementedError)):
        f(x)


@pytest.mark.parametrize("f", FETCHING.values(), ids=FETCHING)
def test_counts_a_trip(gpu, x, f):
    with gpu.traffic() as seen:
        f(x)
    assert seen.trips


def test_wraps_indices_gives_0d_arrays_and_divides_by_zero_quietly(gpu, x):
    with gpu.traffic() as seen:
        wrapped, total, entry, infinite = x[np.array([2, -3])], x.sum(), x[0, 0], 1 / x
    assert seen.trips == 0
    assert wrapped.tolist() == [[1, 0], [0, 1]]
    assert [(type(a), a.shape) for a in (total, entry)] == [(gpu.cupy.ndarray, ())] * 2
    assert infinite.tolist() == [[1, np.inf], [np.inf, 1]]
