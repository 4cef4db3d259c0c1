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


def _spell(character: str) -> bytes:
    """One character in ASCII: its spelling, a Greek letter's name, or else its Python escape."""
    name = unicodedata.name(character, "")
    if character in _SPELLINGS:
        return _SPELLINGS[character].encode()
    if name.startswith("GREEK SMALL LETTER") and name.count(" ") == 3:
        return name.split()[-1].lower().replace("lamda", "lambda").encode()
    # Python holds the bytes of a file's name that it could not decode in this range. They go out as they came.
    is_byte = "\udc80" <= character <= "\udcff"
    return character.encode("ascii", "surrogateescape" if is_byte else "backslashreplace")


def _on_error(error: UnicodeError) -> tuple[bytes, int]:
    """What to write for the characters that could not be encoded, and where to go on from."""
    assert isinstance(error, UnicodeEncodeError)
    return b"".join(map(_spell, error.object[error.start : error.end])), error.end


codecs.register_error("tinygrad_edu.spell", _on_error)


def spell_out_missing_characters() -> None:
    """Make standard output and standard error do so, unless the user has chosen to drop or replace such characters."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # it is not an open text file
            is_unicode = codecs.lookup(stream.encoding or "utf-8").name.startswith("utf")
            if not is_unicode and stream.errors in ("strict", "surrogateescape", "backslashreplace"):
                stream.reconfigure(errors="tinygrad_edu.spell")  # type: ignore[union-attr]
