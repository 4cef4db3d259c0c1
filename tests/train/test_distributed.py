"""Real local ranks. The scenarios are in ranks.py."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MPIEXEC = shutil.which(
    "mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
)
pytestmark = pytest.mark.skipif(MPIEXEC is None, reason="needs mpiexec, from the mpi extra")


def launch(ranks, *arguments):
    return subprocess.run(
        [MPIEXEC, "-n", str(ranks), sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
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
