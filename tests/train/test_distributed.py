"""Real local ranks. The scenarios are in ranks.py."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MPIEXEC = shutil.which(
    "mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
)
pytestmark = pytest.mark.skipif(MPIEXEC is None, reason="needs mpiexec, from the mpi extra")


def launch(ranks, *arguments, folder=ROOT):
    """Run Python on that many ranks, or without MPI."""
    return subprocess.run(
        [*([MPIEXEC, "-n", str(ranks)] if ranks else []), sys.executable, *arguments],
        cwd=folder,
        env=os.environ
        | {"OPENBLAS_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": "100"},  # mpiexec then ends its ranks
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.mark.parametrize(("ranks", "mode"), [(3, "plain"), (2, "compiled")])
def test_scenarios(ranks, mode):
    job = launch(ranks, "-m", "mpi4py", "-m", "tests.train.ranks", mode)
    assert job.returncode == 0 and job.stdout.count("finished") == ranks, job.stdout + job.stderr


def test_an_error_ends_every_rank_even_without_mpi4pys_own_abort():
    job = launch(2, "-m", "tests.train.ranks", "crash")
    assert job.returncode == 1 and "rank 0 failed with ZeroDivisionError" in job.stderr


@pytest.mark.parametrize(("marker", "ranks"), [("MPI.COMM_WORLD", 2), ("dask.distributed", None)])
def test_the_scripts_in_the_manual(marker, ranks, tmp_path):
    page = (ROOT / "docs" / "scaling.md").read_text(encoding="utf-8")
    (script,) = (block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if marker in block)
    (tmp_path / "train.py").write_text(script + "    print('finished')\n", encoding="utf-8")
    job = launch(ranks, *(["-m", "mpi4py"] if ranks else []), "train.py", folder=tmp_path)
    assert (job.returncode, job.stdout.count("finished")) == (0, 1), job.stdout + job.stderr
