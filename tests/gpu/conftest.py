"""Each test that takes `gpu` runs twice: on the stand-in, and on CuPy itself where there is a GPU."""

import functools
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from tests.gpu import stand_in


@functools.cache
def why_no_gpu():
    try:
        import cupy

        cupy.zeros(1)
    except (ImportError, RuntimeError) as error:
        return f"there is no GPU that CuPy can use: {error}"
    return None


class Gpu:
    """`cupy` is the module in use. `with gpu.traffic() as seen:` counts what crosses to and from the host."""

    def __init__(self, cupy):
        self.cupy = cupy

    @contextmanager
    def traffic(self):
        seen, asarray = SimpleNamespace(trips=0, uploaded=0), self.cupy.asarray

        def synchronize():
            seen.trips += 1

        def upload(a, *args, **kwargs):
            seen.uploaded += a.nbytes if isinstance(a, np.ndarray) else 0
            return asarray(a, *args, **kwargs)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self.cupy, "asarray", upload)
            if self.cupy is stand_in:
                patch.setattr(stand_in, "synchronize", synchronize)
            else:
                patch.setattr("cupy._core.syncdetect._declare_synchronize", synchronize)
            yield seen


@pytest.fixture(params=["stand-in", "cupy"])
def gpu(request, monkeypatch):
    if request.param == "stand-in":
        monkeypatch.setitem(sys.modules, "cupy", stand_in)
    elif reason := why_no_gpu():
        pytest.skip(reason)
    return Gpu(sys.modules["cupy"])
