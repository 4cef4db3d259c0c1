"""Turns DOT text into a picture. pygraphviz's wheel carries Graphviz as a library, so no `dot` program is needed."""

import contextlib
import functools
import os
import sys
import threading
from typing import Any

_INSTALL = "pip install --upgrade pygraphviz"
_LINUX_LIBRARIES = "libglib2.0-0 libexpat1 libx11-6 libxext6 libxrender1 fonts-liberation"
_lock = threading.Lock()


def render(source: str, engine: str, format: str, **settings: Any) -> bytes:
    """The graph `source`, with extra `settings`, laid out by `engine` as a file of this `format`."""
    graph = load_pygraphviz().AGraph(string=source)
    graph.graph_attr.update(settings)
    return bytes(graph.draw(format=format, prog=engine))


def load_pygraphviz() -> Any:
    """The pygraphviz module, or an error that says how to get it. Nothing but rendering needs it."""
    try:
        import pygraphviz
    except (ImportError, OSError) as error:
        raise ImportError(
            f"rendering a diagram needs pygraphviz, which did not import ({error}). {_cure(error)}"
        ) from error
    with _lock:
        _load_fonts_quietly(pygraphviz)
    return pygraphviz


def _cure(error: Exception) -> str:
    if sys.platform == "linux" and not isinstance(error, ModuleNotFoundError):
        return f"It needs system libraries. On Debian or Ubuntu, run: sudo apt install {_LINUX_LIBRARIES}"
    if sys.platform == "win32":
        return f"With an x64 Python, which Windows on ARM can run too, run: {_INSTALL}"
    return f"Run: {_INSTALL}"


@functools.cache
def _load_fonts_quietly(pygraphviz: Any) -> None:
    """Draw one letter with standard error shut off.

    The first text makes the wheel's copy of Fontconfig read the system's settings. On Linux it is often older than
    they are, and prints harmless warnings about those that it does not know.
    """
    if sys.platform != "linux":
        return
    with contextlib.suppress(OSError), open(os.dup(2), "wb") as stderr, open(os.devnull, "wb") as nowhere:
        try:
            os.dup2(nowhere.fileno(), 2)
            pygraphviz.AGraph(string="graph { a }").draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr.fileno(), 2)
