"""One engine on one workload: the measurements, as they are taken inside that engine's process."""

import dataclasses
import os
import time

from .engines import load
from .processes import peak_memory, seconds, typical
from .workloads import Workload

LATE = 1200  # steps; a moment of Adam's that gets no gradient is subnormal after about 800


class Trial:
    """Imports an engine, builds it and takes the first step. The process must be new for those times to count."""

    def __init__(self, engine: str, options: dict, workload: Workload):
        self.workload, self.options, self.predict = workload, options, None
        os.environ.update(NVIDIA_TF32_OVERRIDE="0", CUPY_TF32="0")  # on a GPU, float32 is to mean float32
        inputs = workload.weights(), *workload.data()
        start = time.perf_counter()
        self.kind = load(engine)
        imported, before = time.perf_counter(), peak_memory()
        self.engine = self.kind(workload, *inputs, **options)
        self.figures = {"settings": options, "import": imported - start, "first": seconds(self.engine.start)}
        self.engine.train(1)
        self.figures |= {"peak": peak_memory(), "added": peak_memory() - before}
        self.states = {"early": self.engine.save()}

    def startup(self) -> dict:
        """The settings, the seconds taken by the imports and the first step, and the bytes held after an epoch."""
        return self.figures

    def losses(self) -> list[float]:
        """The mean losses of three short epochs from the starting weights, in order and with no dropout."""
        twin = dataclasses.replace(self.workload, dropout=0, most_steps=4)
        return self.kind(twin, twin.weights(), *twin.data(), **self.options).train(3, shuffle=False)

    def extend(self, patience: float) -> int:
        """Add inference and late training to each turn. Returns the step reached within `patience` seconds."""
        steps, end = 0, time.perf_counter() + patience
        self.engine.load(self.states["early"])
        while steps < LATE and time.perf_counter() < end:
            self.engine.train(1)
            steps += self.engine.steps
        self.states["late"], self.predict = self.engine.save(), self.engine.predictor()
        if self.predict:
            self.predict(self.engine.batches[0][0])
        return steps

    def turn(self) -> dict:
        """Seconds per step from each saved state, and per batch predicted."""
        figures = {name: typical(self._time_per_step, state) for name, state in self.states.items()}
        if self.predict:
            figures["inference"] = typical(seconds, self.predict, self.engine.batches[0][0])
        return figures

    def _time_per_step(self, state) -> float:
        """Going back to a saved state keeps early steps early, however many are timed."""
        self.engine.load(state)
        return self.engine.time_per_step()
