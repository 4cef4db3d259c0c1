"""How every picture looks: its colours and font, and the way it writes numbers and names."""

import html
import math
from typing import Any

import numpy as np

# Blue and orange stay distinct under the common kinds of colour blindness. Each has a pale tint, for fills.
FORWARD, FORWARD_TINT = "#1F5FA8", "#E4EEF9"
BACKWARD, BACKWARD_TINT = "#B8500A", "#FDF0E3"
WEIGHT, WEIGHT_TINT = "#2E7253", "#E3F3EA"
ALERT = "#C2182B"
INK, MUTED, RULE, PANEL = "#1D2530", "#5F6B7A", "#C3CBD5", "#F5F7FA"
# These fonts have the same widths, so an SVG's text fits wherever it is shown.
FONT = "Arial,Liberation Sans,Helvetica,sans-serif"

MAX_TEXT = 60  # characters of a name


def number(x: Any, digits: int = 4) -> str:
    """`x` to `digits` decimals, or fewer from 1,000 up. Tiny and huge numbers get an exponent: only 0 reads as 0."""
    if isinstance(x, complex | np.complexfloating):
        return f"{number(x.real, digits)}{'−' if x.imag < 0 else '+'}{number(abs(x.imag), digits)}j"
    x = float(x)
    if math.isnan(x):
        return "NaN"
    if x == 0:
        return "0"
    if math.isinf(x):
        text = str(x)
    elif 10.0 ** -max(digits - 1, 2) <= abs(x) < 1e6:
        decimals = max(digits, 2) if abs(x) < 1 else min(digits, digits + 3 - len(str(int(abs(x)))))
        text = _trimmed(f"{x:.{max(decimals, 0)}f}")
    else:
        mantissa, exponent = f"{x:.{max(digits - 2, 1)}e}".split("e")
        text = f"{_trimmed(mantissa)}e{int(exponent)}"
    return text.replace("-", "−")


def _trimmed(decimal: str) -> str:
    return decimal.rstrip("0").rstrip(".") if "." in decimal else decimal


def printable(text: Any) -> str:
    """`text` on one line of at most `MAX_TEXT` characters, with control characters spelled as Python spells them."""
    text = str(text)
    text = text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def literal(text: str) -> str:
    """Printable `text`, escaped for one of Graphviz's HTML-like labels. Never empty, which would lose the label."""
    return html.escape(text).replace("\\", "\\\\") or " "
