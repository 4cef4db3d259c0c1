"""Finds and runs the Python examples in the README and the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_EXAMPLE = re.compile(r"(?:<!-- needs: ([^>]*?) -->\n+)?^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def needs_of(page):
    return {
        need for needs, _ in _EXAMPLE.findall(page.read_text("utf-8")) for need in re.findall(r"\w+", needs)
    }


def run_examples(page, available=()):
    """Run a page's examples in order, but for those marked as needing something not `available`. Counts them."""
    text, scope, count = page.read_text("utf-8"), {"__name__": "example"}, 0
    for match in _EXAMPLE.finditer(text):
        if set(re.findall(r"\w+", match[1] or "")) <= set(available):
            padding = "\n" * text.count("\n", 0, match.start(2))  # so that a traceback gives the page's line
            exec(compile(padding + match[2], str(page), "exec"), scope)
            count += 1
    return count
