"""What pyproject.toml asks for on each platform, and what the Makefile does with a Python that will not do."""

import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.documents import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
RELEASES = ["0.44.0", "0.45.1", "0.46.0", "0.50.0"]  # of llvmlite; Numba 0.61 needs the first


@pytest.mark.parametrize(
    ("system", "machine", "python", "llvmlite", "pygraphviz"),
    [
        ("linux", "x86_64", "3.12", RELEASES, True),
        ("linux", "aarch64", "3.12", RELEASES, True),
        ("linux", "armv7l", "3.12", [], False),
        ("linux", "ppc64le", "3.12", [], False),
        ("darwin", "arm64", "3.14", RELEASES, True),
        ("darwin", "x86_64", "3.13", RELEASES[:2], True),
        ("darwin", "x86_64", "3.14", [], True),
        ("win32", "AMD64", "3.12", RELEASES, True),
        ("win32", "ARM64", "3.12", [], False),
        ("freebsd14", "amd64", "3.12", [], False),
    ],
)
def test_only_releases_with_wheels_are_asked_for(system, machine, python, llvmlite, pygraphviz):
    platform = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    requirements = map(Requirement, PROJECT["dependencies"])
    asked = {r.name: r.specifier for r in requirements if not r.marker or r.marker.evaluate(platform)}
    assert [release for release in RELEASES if release in asked.get("llvmlite", ())] == llvmlite
    assert ("pygraphviz" in asked) == pygraphviz


needs_make = pytest.mark.skipif(sys.platform == "win32" or not shutil.which("make"), reason="needs make")
OLD_PYTHON = f"""#!/bin/sh
exec '{sys.executable}' -c "import platform, sys
sys.version_info, platform.python_version = (3, 9, 6), lambda: '3.9.6'
$2"
"""
# As Debian's does, where python3-venv is not installed.
FAILS_HALFWAY = """#!/bin/sh
if [ "$2" = venv ]; then mkdir -p "$3/bin"; touch "$3/bin/python"; echo no ensurepip >&2; exit 1; fi
"""


def refusal(folder, python, script):
    """What `make demo` says in `folder`, when the file `python` holds `script`."""
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    (folder / python).parent.mkdir(parents=True, exist_ok=True)
    (folder / python).write_text(script, "utf-8")
    (folder / python).chmod(0o755)
    command = ["make", "demo", f"PYTHON=./{python}", "VENV=.venv"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode != 0
    return done.stderr


@needs_make
def test_an_old_python_is_refused_by_name(tmp_path):
    assert "3.11 or later, but ./python3 is Python 3.9.6" in refusal(tmp_path, "python3", OLD_PYTHON)
    assert not (tmp_path / ".venv").exists()


@needs_make
def test_an_environment_with_an_old_python_is_refused_by_name(tmp_path):
    assert "is Python 3.9.6. Remove .venv" in refusal(tmp_path, ".venv/bin/python", OLD_PYTHON)


@needs_make
def test_a_half_made_environment_is_removed_but_not_a_folder_that_was_there(tmp_path):
    assert "no ensurepip" in refusal(tmp_path, "python3", FAILS_HALFWAY)
    assert not (tmp_path / ".venv").exists()
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv" / "mine").touch()
    refusal(tmp_path, "python3", FAILS_HALFWAY)
    assert [path.name for path in (tmp_path / ".venv").rglob("*") if path.is_file()] == ["mine"]
