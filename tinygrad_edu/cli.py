"""The `tinygrad-edu` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from . import __version__
from ._streams import spell_out_missing_characters


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, with `arguments` or else with those of the command line."""
    parser = argparse.ArgumentParser(prog="tinygrad-edu", description="A readable autograd engine on NumPy.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    purpose = "work an example, check it, train a network, and draw the pictures"
    demo = parser.add_subparsers(dest="command", required=True).add_parser(
        "demo", help=purpose, description=purpose
    )
    demo.add_argument(
        "--out", type=Path, default="out", metavar="DIR", help="where the pictures go (default: out)"
    )
    out = parser.parse_args(arguments).out
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        demo.error(f"cannot make the folder {out} ({error.strerror}); name another with --out")

    from .demo import run  # only now, so that --help answers at once

    spell_out_missing_characters()  # again, since the caller may have redirected the output
    run(out)
