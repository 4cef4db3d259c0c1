"""Compiled functions in other processes. Each case is a script, since a script's functions are pickled differently."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_edu

WORKERS = """
import multiprocessing, pickle
import joblib, numpy as np
import tinygrad_edu as te

SCALE = 3.0

@te.jit
def scaled(x):
    return x * SCALE

@te.jit
def power(x, n):
    return x * power(x, n - 1) if n else 1.0

class Model(te.nn.Module):
    @te.jit
    def forward(self, x):
        return scaled(x) + 1

def job(x):
    return scaled(x), "uncompiled" in scaled.explain()

if __name__ == "__main__":
    x = np.array([2.0])
    scaled(x)
    calls = [(scaled, x), (power, x, 3), (Model(), x), (Model().forward, x), (job, x)]
    found = joblib.Parallel(2)(joblib.delayed(f)(*args) for f, *args in calls)
    assert found == [6, 8, 7, 7, (6, False)], found
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(scaled, [x, x + 1]) == [6, 9]
    assert pickle.loads(pickle.dumps(scaled)).explain() == scaled.explain()
"""

FORK = """
import os, signal, threading, time
import numpy as np
import tinygrad_edu as te
from tinygrad_edu.compiler import compiled

weights, started = np.ones(3), threading.Event()
f = te.jit(lambda x: x * weights)

def dawdle():
    started.set()
    time.sleep(0.3)

def while_compiling():
    capture = compiled.Capture
    compiled.Capture = lambda *args: (dawdle(), capture(*args))[1]
    f(np.ones(3))

def while_running():
    with f._lock:
        dawdle()

capture = compiled.Capture
for busy in (while_compiling, while_running):
    started.clear()
    thread = threading.Thread(target=busy)
    thread.start()
    started.wait()
    compiled.Capture = capture
    if os.fork() == 0:
        signal.alarm(30)
        right = f(np.full(3, 2.0)).sum() == 6 and te.jit(np.negative)(weights).sum() == -3
        os._exit(not right)
    assert os.wait()[1] == 0, busy.__name__
    thread.join()
    assert f(np.ones(3)).sum() == 3
"""


@pytest.mark.parametrize("script", [WORKERS, FORK], ids=["joblib and multiprocessing", "fork"])
def test_a_compiled_function_works_in_another_process(script, tmp_path):
    if script is FORK and not hasattr(os, "fork"):
        pytest.skip("this system has no fork")
    (tmp_path / "script.py").write_text(script)
    paths = [str(Path(tinygrad_edu.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    result = subprocess.run(
        [sys.executable, tmp_path / "script.py"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
