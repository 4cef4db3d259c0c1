"""Where pygraphviz cannot load, only rendering fails."""

import re
import sys

import pytest

from tests.subprocesses import run_script

DRAW = """
import sys
from pathlib import Path
import tinygrad_edu as te
from tinygrad_edu import nn, viz

out = Path(sys.argv[1])
model, x, y = nn.MLP([2, 2, 1], task="binary", rng=0), [[1.0, 2.0]], [0]
viz.plot_history(te.fit(model, x, y, epochs=2)).save(out / "history.png")
viz.explain(model, x, y).save(out / "explain.html")
viz.network(model, x, y).save(out / "network.dot")
graph = viz.graph(model.loss(x, y))
assert graph.source.startswith("digraph")
for render in (graph.svg, lambda: graph.save(out / "graph.png"), lambda: viz.steps(model.loss(x, y))):
    try:
        render()
    except ImportError as error:
        print(error)
"""
NO_LIBRARY = "ImportError('libXrender.so.1: cannot open shared object file')"


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        ("ModuleNotFoundError('No module named pygraphviz')", "pip install --upgrade pygraphviz"),
        (NO_LIBRARY, "apt install .*libxrender1" if sys.platform == "linux" else "pip install"),
    ],
)
def test_rendering_names_the_cure_and_the_rest_works(error, cure, tmp_path):
    (tmp_path / "pygraphviz.py").write_text(f"raise {error}")
    out, _ = run_script(DRAW, tmp_path / "out", first_on_path=tmp_path)
    assert len(re.findall(f"needs pygraphviz.*{cure}", out)) == 3
    assert {file.name for file in (tmp_path / "out").iterdir()} == {
        "history.png",
        "explain.html",
        "network.dot",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="the warning comes from the wheel for Linux")
def test_drawing_is_silent_and_standard_error_still_works_afterwards():
    script = """
import sys
from concurrent.futures import ThreadPoolExecutor
from tinygrad_edu import Value, viz

drawings = [viz.graph(Value(2.0) * i) for i in range(4)]
assert all(svg.startswith("<svg") for svg in ThreadPoolExecutor(4).map(lambda d: d.svg(), drawings))
print("drawn", file=sys.stderr)
"""
    assert run_script(script)[1] == "drawn\n"
