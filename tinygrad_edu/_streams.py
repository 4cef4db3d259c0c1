"""Keeps printing from failing where the output is not UTF-8, as on Windows when it goes to a pipe or a file.

Python raises an error when a stream's encoding lacks a character, such as the δ in our reports and messages. Here
such a character is spelled out instead: "∂L/∂W" is printed as "dL/dW". Everything else is printed as before.
"""

import codecs
import contextlib
import sys
import unicodedata

_SPELLINGS = {
    "∂": "d", "Σ": "sum ", "√": "sqrt ", "⊙": "*", "·": "*", "×": "x", "−": "-", "±": "+/-", "½": "1/2", "²": "^2",
    "ᵀ": "^T", "′": "'", "≈": "~", "≤": "<=", "≥": ">=", "→": "->", "←": "<-", "…": "...", "µ": "u", "ŷ": "y_hat",
}  # fmt: skip


def _spell(error: UnicodeError) -> tuple[str | bytes, int]:
    """What to write for the first character that could not be encoded, and where to go on from."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    name = unicodedata.name(character, "")
    spelling: str | bytes
    if character in _SPELLINGS:
        spelling = _SPELLINGS[character]
    elif name.startswith("GREEK SMALL LETTER") and name.count(" ") == 3:
        spelling = name.split()[-1].lower().replace("lamda", "lambda")
    elif (
        "\udc80" <= character <= "\udcff"
    ):  # how Python holds a byte of a file's name that it could not decode
        spelling = character.encode("ascii", "surrogateescape")
    else:
        spelling = character.encode("ascii", "backslashreplace").decode()
    return spelling, error.start + 1


codecs.register_error("tinygrad_edu.spell", _spell)


def spell_out_missing_characters() -> None:
    """Apply that to standard output and standard error, unless the user has chosen to drop or replace them."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # it is not an open text file
            is_unicode = codecs.lookup(stream.encoding or "utf-8").name.startswith("utf")
            if not is_unicode and stream.errors in ("strict", "surrogateescape", "backslashreplace"):
                stream.reconfigure(errors="tinygrad_edu.spell")  # type: ignore[union-attr]
