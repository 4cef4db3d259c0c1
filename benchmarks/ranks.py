"""Two MPI ranks against one, at one thread each, over several model sizes: `python -m benchmarks.ranks`."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

MODELS = [
    ((64, 64, 10), 32),
    ((784, 128, 10), 64),
    ((784, 128, 10), 1024),
    ((784, 512, 512, 10), 256),
    ((784, 1024, 1024, 10), 256),
    ((784, 1024, 1024, 10), 2048),
]
ROWS, ROUNDS = 4096, 3


def seconds_per_step(sizes, batch_size, comm) -> float:
    """A long call of `fit` less a short one, which leaves out compiling, checking the data and sharing the weights."""
    import numpy as np

    import tinygrad_edu as te

    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((ROWS, sizes[0]), np.float32), rng.integers(sizes[-1], size=ROWS)
    model = te.nn.MLP(sizes, rng=0)
    options = {"batch_size": batch_size, "optimizer": te.optim.Adam(model.parameters()), "comm": comm}

    def timed(epochs):
        comm.Barrier()
        start = time.perf_counter()
        te.fit(model, x, y, epochs=epochs, rng=0, compile=True, progress=False, **options)
        return time.perf_counter() - start

    timed(1)
    short = min(timed(1), timed(1))
    epochs = comm.bcast(max(2, round(0.5 / short)))
    return (timed(1 + epochs) - short) / (epochs * ROWS // batch_size)


def work() -> None:
    """What each rank runs. Rank 0 prints a time for each model."""
    from mpi4py import MPI

    times = [seconds_per_step(*model, MPI.COMM_WORLD) for model in MODELS]
    if MPI.COMM_WORLD.rank == 0:
        print(*times)


def launch(ranks: int) -> list[float]:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, "-n", str(ranks), sys.executable, "-m", "mpi4py", __file__, "work"]
    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return list(
        map(float, subprocess.check_output(command, env=os.environ | one_thread, timeout=600).split())
    )


def main() -> None:
    rounds = [(launch(1), launch(2)) for _ in range(ROUNDS)]
    print("| Layers | Batch | 1 rank, ms per step | 2 ranks | Speed-up |\n| --- | --- | --- | --- | --- |")
    for i, (sizes, batch_size) in enumerate(MODELS):
        one, two = (1e3 * statistics.median(times[i] for times in column) for column in zip(*rounds))
        print(f"| {'-'.join(map(str, sizes))} | {batch_size} | {one:.3g} | {two:.3g} | {one / two:.2f}× |")


if __name__ == "__main__":
    work() if sys.argv[1:] == ["work"] else main()
