"""Runs a script in a Python of its own, for what can happen only once in a process."""

import os
import subprocess
import sys

from tests.documents import ROOT


def run_script(script, *arguments, first_on_path=None, encoding="utf-8"):
    """The script's output and its errors, on streams of this `encoding`. It has to succeed."""
    path = [str(folder) for folder in (first_on_path, ROOT, os.environ.get("PYTHONPATH")) if folder]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path), "PYTHONIOENCODING": encoding}
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        capture_output=True,
        encoding=encoding.partition(":")[0],
        errors="surrogateescape",
        env=environment,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr
