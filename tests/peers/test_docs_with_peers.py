"""The examples in the docs that use another library."""

import pytest

from tests.documents import PAGES, needs_of, run_examples
from tests.test_docs import PEERS


@pytest.mark.parametrize(
    "page", [page for page in PAGES if needs_of(page) & PEERS], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples(page, needs_of(page) - {"gpu"})
