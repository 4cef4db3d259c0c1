"""Where no machine code can be made, everything runs plain, and one warning says why."""

import sys

import pytest

from tests.subprocesses import run_script
from tinygrad_edu.compiler.cpu import runtime

TRAIN = """
import warnings
import numpy as np
import tinygrad_edu as te
from tinygrad_edu import nn

warnings.simplefilter("always")
x = np.random.default_rng(0).normal(size=(40, 2))
y = x.argmax(axis=1)
losses = [
    te.fit(nn.MLP([2, 4, 2], rng=0), x, y, epochs=30, batch_size=4, rng=0, progress=False, **how).loss
    for how in ({"compile": False}, {}, {"compile": True})
]
assert losses[0] == losses[1] == losses[2] and losses[0][-1] < losses[0][0]
double = te.jit(lambda x: 2 * x)
assert all((double(x) == 2 * x).all() for _ in range(3))
print(double.explain())
"""
REFUSE = "import llvmlite.binding as llvm, unittest.mock as mock; llvm.{} = mock.Mock(side_effect={})"
BREAKAGES = {
    "missing": "import sys; sys.modules['llvmlite'] = None",
    "too old": "import llvmlite.binding as llvm; llvm.llvm_version_info = (14, 0, 6)",
    "no executable memory": REFUSE.format("check_jit_execution", "PermissionError"),
    "cannot read our IR": REFUSE.format("parse_assembly", "RuntimeError"),
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_fit_and_jit_run_plain_and_say_so_once(breakage):
    out, err = run_script(BREAKAGES[breakage] + TRAIN)
    assert err.count("Warning") == 1
    assert "uncompiled, because the compiler needs llvmlite" in err
    assert "pip install" in err
    assert "calls that ran uncompiled: 3\n  because the compiler needs llvmlite" in out


def test_a_debugger_that_reads_the_variables_does_not_turn_the_compiler_off():
    seen = []

    def debugger(frame, event, argument):
        seen.append(dict(frame.f_locals))
        return debugger

    before = sys.gettrace()
    sys.settrace(debugger)
    try:
        known = runtime._layout_is_known()
    finally:
        sys.settrace(before)
    assert known
    assert any("array" in variables for variables in seen)
