"""The marking file in docs/homework.md gives the right marks to right, wrong, crashing and endless submissions."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

from tests.documents import ROOT

RIGHT = """
def affine_forward(x, w, b):
    return x @ w + b, (x, w)
def affine_backward(dout, cache):
    x, w = cache
    return dout @ w.T, x.T @ dout, dout.sum(axis=0)
def relu_forward(x):
    return x * (x > 0), x
def relu_backward(dout, x):
    return dout * (x > 0)
"""
SUBMISSIONS = {
    "right": RIGHT,
    "wrong": RIGHT.replace("dout.sum", "dout.mean"),
    "erasing": RIGHT.replace("return x * (x > 0), x", "x *= 0; return x, x").replace(
        "return x @", "b *= 0; return x @"
    ),
    "crashing": RIGHT + "raise SystemExit(0)",
    "endless": RIGHT.replace("return dout * (x > 0)", "while True: pass").replace(", dout.sum(axis=0)", ""),
}


def test_the_marks_and_the_feedback(tmp_path):
    (marking,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs" / "homework.md").read_text("utf-8"), re.DOTALL)
    marking = marking.replace(
        "timeout=SECONDS", "timeout=2 if (path.stem, part) == ('endless', 'relu') else 120"
    )
    (tmp_path / "test_homework.py").write_text(marking, "utf-8")
    (tmp_path / "submissions").mkdir()
    for name, code in SUBMISSIONS.items():
        (tmp_path / "submissions" / f"{name}.py").write_text(code)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "test_homework.py",
        "--junitxml=marks.xml",
        "-o",
        "junit_family=legacy",
    ]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True)

    cases = {
        case.get("name")[5:-1]: case for case in ElementTree.parse(tmp_path / "marks.xml").iter("testcase")
    }
    marks = {name: int(case.find("properties/property").get("value")) for name, case in cases.items()}
    assert len(marks) == 10
    assert {name: n for name, n in marks.items() if n} == {
        "right-affine": 3,
        "right-relu": 2,
        "wrong-relu": 2,
    }
    feedback = cases["wrong-affine"].find("failure").text
    assert "line 6 of wrong.py" in feedback and "constant_factor" in feedback and "too small" not in feedback
    assert "Still running" in cases["endless-relu"].find("failure").text
    assert "relu_forward is wrong" in cases["erasing-relu"].find("failure").text
    assert "affine_forward is wrong" in cases["erasing-affine"].find("failure").text
    feedback = cases["endless-affine"].find("failure").text
    assert "no gradient for b" in feedback and "Passed" not in feedback
