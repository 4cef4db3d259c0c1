"""Printing where the output is not UTF-8."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.subprocesses import run_script
from tinygrad_edu import nn, verify

PRINTS = r"""
import traceback
import tinygrad_edu as te
from tinygrad_edu import nn, verify, viz

model, x, y = nn.MLP([2, 2, 1], "sigmoid", "binary", rng=0), [[1.0, 2.0]], [0]
print(verify.against_delta(model, x, y))
print(nn.LayerNorm(2).weight, te.tensor(1.0, name="\u6743"))
print(nn.Sequential(nn.LayerNorm(2)).summary(), viz.network(model, x, y).source)
help(te.fit)
te.fit(model, x, y, epochs=2, progress=True)
try:
    verify.against_delta(nn.Linear(2, 1), x, y)
except TypeError as error:
    print(error)
    traceback.print_exc()
"""


# A pipe on Windows has the second of these.
@pytest.mark.parametrize("encoding", ["cp1252", "cp1252:surrogateescape", "ascii", "utf-8"])
def test_reports_tensors_and_errors_print_in_any_encoding(encoding):
    out, err = run_script(PRINTS, encoding=encoding)
    delta, slope, gamma, other = ("δ", "∂L/∂W", "γ", "权")
    if encoding != "utf-8":
        delta, slope, gamma, other = ("delta", "dL/dW", "gamma", r"\u6743")
    for text in (f"the {delta} formulas agree", slope, gamma, other, f"the {delta} formulas are for"):
        assert text in out
    assert f"the {delta} formulas are for" in err
    assert "100%" in err


def test_only_what_the_encoding_lacks_is_spelled_out():
    assert "2 × λ² é ŷ".encode("cp1252", "tinygrad_edu.spell").decode("cp1252") == "2 × lambda² é y_hat"
    assert b"caf\xe9".decode("ascii", "surrogateescape").encode("ascii", "tinygrad_edu.spell") == b"caf\xe9"


@given(st.text(st.characters(exclude_categories=())), st.sampled_from(["ascii", "cp1252", "cp932"]))
def test_no_character_fails_or_vanishes(text, encoding):
    assert len(text.encode(encoding, "tinygrad_edu.spell")) >= len(text)


def test_utf8_and_a_choice_to_replace_are_left_alone():
    script = "import sys, tinygrad_edu; print(sys.stdout.errors)"
    assert run_script(script, encoding="utf-8")[0] == "strict\n"
    assert run_script(script, encoding="cp1252:replace")[0] == "replace\n"


@pytest.mark.parametrize("change", ["sys.stdout = None", "sys.stdout.close()", "sys.stdout = io.StringIO()"])
def test_importing_needs_no_standard_output(change):
    script = f"import io, sys; {change}; import tinygrad_edu; print('imported', file=sys.stderr)"
    assert run_script(script, encoding="cp1252")[1] == "imported\n"


def test_output_that_is_redirected_to_a_file(tmp_path):
    with open(tmp_path / "log.txt", "w", encoding="cp1252") as file, contextlib.redirect_stdout(file):
        verify.against_delta(nn.MLP([2, 1], task="binary", rng=0), [[1.0, 2.0]], [0])
    assert "the delta formulas" in (tmp_path / "log.txt").read_text("cp1252")
