"""The docs stay true: examples run, links lead somewhere, and every public name is described."""

import importlib
import importlib.util
import inspect
import re
import subprocess
import sys

import pytest

from tests.documents import PAGES, ROOT, needs_of, run_examples

PEERS = {"torch", "jax", "autograd", "micrograd"}
MODULES = [
    "tinygrad_edu",
    *(f"tinygrad_edu.{name}" for name in ("nn", "optim", "verify", "viz", "sklearn", "delta")),
]


def has_gpu():
    return bool(importlib.util.find_spec("cupy")) and importlib.import_module("cupy").cuda.is_available()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    available = [
        need
        for need in needs_of(page) - PEERS
        if (has_gpu() if need == "gpu" else importlib.util.find_spec(need))
    ]
    if not run_examples(page, available):
        pytest.skip(f"its examples need {', '.join(sorted(needs_of(page)))}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("module", MODULES)
def test_public_names_have_docstrings_and_are_in_the_reference(module):
    module, reference = importlib.import_module(module), (ROOT / "docs" / "reference.md").read_text("utf-8")
    for name in module.__all__:
        value = getattr(module, name)
        assert value.__doc__, name
        assert re.search(rf"\b{name}\b", reference), name
        members = vars(value).items() if inspect.isclass(value) else ()
        for key, member in members:
            if not key.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)):
                assert inspect.getdoc(getattr(value, key)), f"{name}.{key}"


def test_importing_the_package_loads_nothing_heavy():
    listing = "import sys, numpy; a = set(sys.modules); import tinygrad_edu; print(*set(sys.modules) - a)"
    loaded = subprocess.run(
        [sys.executable, "-c", listing], capture_output=True, text=True, check=True
    ).stdout
    assert {name.partition(".")[0] for name in loaded.split()} - sys.stdlib_module_names <= {
        "tinygrad_edu",
        "numpy",
    }
