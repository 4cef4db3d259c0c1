"""The package as users get it: built, and installed with no extras, away from the checkout."""

import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_carries_every_file_of_the_package(wheel):
    files = (path for path in (ROOT / "tinygrad_edu").rglob("*") if path.is_file() and path.suffix != ".pyc")
    expected = {path.relative_to(ROOT).as_posix() for path in files}
    assert "tinygrad_edu/py.typed" in expected
    assert expected <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_with_no_extras(source, wheel, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / "bin"
    run(scripts / "python", "-m", "pip", "install", wheel if source == "wheel" else f"git+{ROOT.as_uri()}")
    printed = run(scripts / "tinygrad-edu", "demo", "--out", "pictures", cwd=tmp_path)
    assert "spirals" in printed
    assert list((tmp_path / "pictures").glob("*.html"))

    needs_extra = [scripts / "python", "-c", "import tinygrad_edu.sklearn.estimators"]
    refused = subprocess.run(needs_extra, cwd=tmp_path, capture_output=True, text=True)
    assert 'pip install ".[sklearn]"' in refused.stderr


USE_NUMBA = """
import numba, numpy as np
assert numba.njit(lambda x: (x * x).sum())(np.arange(4.0)) == 14
"""
USE_OURS = """
import numpy as np, tinygrad_edu as te
slope = te.jit(te.grad(lambda x: (x * x).sum()))
assert slope(np.arange(4.0)).tolist() == [0, 2, 4, 6]
assert "through NumPy: nothing" in slope.explain()
"""


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Numba 0.61 has no wheel")
def test_installing_beside_the_numba_of_colab_leaves_both_working(wheel, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / "bin" / "python"
    run(python, "-m", "pip", "install", "numba==0.61.2")
    before = run(python, "-m", "pip", "freeze").splitlines()
    run(python, "-m", "pip", "install", wheel)
    assert "llvmlite==0.44.0" in before
    assert set(before) <= set(run(python, "-m", "pip", "freeze").splitlines())
    for script in (USE_NUMBA + USE_OURS + USE_NUMBA, USE_OURS + USE_NUMBA + USE_OURS):
        run(python, "-c", script, cwd=tmp_path)
