import subprocess
import sys
from xml.etree import ElementTree

import graphviz
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinygrad_edu.viz.picture import Drawing
from tinygrad_edu.viz.style import MAX_TEXT, literal, number, printable

MAGIC = {".svg": b"<svg", ".png": b"\x89PNG", ".pdf": b"%PDF", ".dot": b"digraph", ".PNG": b"\x89PNG"}


def drawing(name="x"):
    dot = graphviz.Digraph()
    dot.node("n", f"<<b>{literal(printable(name))}</b>>")
    return Drawing(dot)


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (0, "0"),
        (-0.0, "0"),
        (100, "100"),
        (-2.5, "−2.5"),
        (0.799119, "0.7991"),
        (np.float32(0.1), "0.1"),
        (42973.8484, "42973.85"),
        (1.234e-9, "1.23e−9"),
        (1e300, "1e300"),
        (np.nan, "NaN"),
        (-np.inf, "−inf"),
    ],
)
def test_numbers(x, text):
    assert number(x) == text


@given(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300))
def test_a_number_reads_back_close_to_itself_however_small(x):
    assert float(number(x).replace("−", "-")) == pytest.approx(x, rel=0.05, abs=0)


@given(st.text(min_size=1) | st.text("\\\"'&<>;]{}|#NnGltamp", min_size=1))
def test_any_name_stays_text(name):
    shown = "".join(e.text for e in ElementTree.fromstring(drawing(name).svg()).findall(".//{*}text"))
    assert shown.replace("\N{NO-BREAK SPACE}", " ") == printable(name)


def test_control_characters_are_spelled_out_and_long_names_are_cut():
    assert printable("a\0\nδ¹") == "a\\x00\\nδ¹"
    assert printable("w" * 20_000) == "w" * (MAX_TEXT - 1) + "…"


@pytest.mark.parametrize("extension", MAGIC)
def test_the_extension_picks_the_format_and_no_dot_program_is_needed(extension, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    path = drawing().save(str(tmp_path / "new folder" / f"δ{extension}"))
    assert path.read_bytes().startswith(MAGIC[extension])


@pytest.mark.parametrize("name", ["picture.docx", "picture", "svg"])
def test_an_unknown_extension_is_refused_and_the_file_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match=rf"'{name}'.*\.svg or \.png or \.pdf or \.dot"):
        drawing().save(tmp_path / name)
    assert (tmp_path / name).read_text() == "mine"


def test_jupyter_gets_the_svg():
    assert drawing()._repr_svg_() == drawing().svg()


def test_a_graph_needs_neither_matplotlib_nor_a_path():
    code = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "import os; os.environ['PATH'] = ''\n"
        "from tinygrad_edu import Value, viz; print(viz.graph(Value(2.0) * 3).svg())"
    )
    assert (
        b">6</text>" in subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    )
