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
