"""The contenders. Each module has an `Engine` (see `base.py`), and is imported only in its own process."""

import importlib
import os
from typing import NamedTuple


class Entry(NamedTuple):
    """An engine's name in tables, its module, and the settings to try. The quickest setting counts."""

    label: str
    module: str
    variants: tuple[dict, ...] = ({},)


CORES = os.cpu_count()
THREADS = sorted({1, max(1, CORES // 2), CORES})
ENGINES = {
    "plain": Entry("plain step", "plain"),
    "jit": Entry("te.jit step", "jit"),
    "fit": Entry("te.fit", "fit"),
    "torch": Entry("PyTorch", "pytorch", tuple({"threads": n} for n in THREADS)),
    "jax-jit": Entry("JAX jit", "jax_jit", ({"donate": True}, {"donate": False})),
    "jax-scan": Entry("JAX scan", "jax_scan", ({"gather": "epoch"}, {"gather": "step"})),
    "autograd": Entry("autograd", "hips_autograd"),
    "products": Entry("products alone", "products"),
}


def load(engine: str) -> type:
    """Import an engine, and return its class."""
    return importlib.import_module(f".{ENGINES[engine].module}", __name__).Engine
