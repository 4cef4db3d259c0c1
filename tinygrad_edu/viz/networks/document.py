"""A document of headings, prose and equations, written out as Markdown, LaTeX or HTML with MathML."""

import html
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files

from latex2mathml.converter import convert

from ..picture import Picture

# Widths are counted in digits, each of which takes 5 points in LaTeX's usual type.
_LINE, _POINTS_PER_DIGIT, _A4_TEXT_POINTS = 88, 5, 482

# What TeX does unasked, and a browser must be told.
_TYPESETTING = [
    # A minus that follows =, ·, ( or [ belongs to its number.
    (r"(&#x000(?:3D|B7|28|5B);</mo>)<mo>(&#x02212;)", r'\1<mo form="prefix">\2'),
    # A matrix's brackets are as tall as that matrix, and not as the tallest in the line.
    (r"<mo>&#x0005B;</mo><mtable>.*?</mtable><mo>&#x0005D;</mo>", r"<mrow>\g<0></mrow>"),
    (r"<mo>(&#x0002F;|&#x02202;)", r'<mo lspace="0" rspace="0">\1'),  # no space around / and ∂
    (r"<mi>ln</mi>", r'<mo lspace="0.17em" rspace="0.17em">ln</mo>'),
    # A font's own bar is a hairline that can vanish, so the style sheet draws it.
    (r"<mover><mrow>(<mi>.</mi>)</mrow><mo[^>]*>&#x000AF;</mo></mover>", r'<mrow class="bar">\1</mrow>'),
    (r"<mover>", '<mover accent="true">'),
    (r"<mo[^>]*>&#x0005E;", '<mo stretchy="false">ˆ'),
    (r"<mo[^>]*>&#x0007E;", '<mo stretchy="false">˜'),
]


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Equations:
    """Lines of TeX, each in two parts, that line up where the parts meet."""

    lines: list[tuple[str, str]]


Block = Heading | Equations | str  # a string is a paragraph, with TeX between dollar signs
Chain = Sequence[
    str | list[str]
]  # expressions that are equal; a list is one that may break between its items


def width(tex: str) -> float:
    """About how many digits wide `tex` is when it is typeset."""
    total = 0.0
    for i, part in enumerate(re.split(r"\\(?:begin|end)\{bmatrix\}", tex)):
        if i % 2:
            rows = [row.split("&") for row in part.split(r"\\")]
            total += 1 + sum(2 + max(map(width, column)) for column in zip(*rows))
            continue
        part = re.sub(r"\\frac\{(?:[^{}]|\{[^{}]*\})*\}", "", part)  # a fraction is as wide as its bottom
        part = re.sub(r"_\{[^{}]*\}(?=\^)|\\mathrm|\\left|\\right", "", part)
        part = re.sub(r"\\[a-zA-Z]+", "xx", re.sub(r" [-+=] |\\times", "xxx", part))
        total += sum({"-": 1.6, ".": 0.6, "(": 0.8, ")": 0.8}.get(c, 1) for c in part if c not in "{}^_ ")
    return total


def equations(chains: Iterable[Chain], alike: bool = False) -> Equations:
    """Set each chain as `first = second = …`, starting a new line wherever the next part would not fit.

    Chains that are `alike` keep one shape: if any needs several lines, each has its formula on a line of its own.
    """
    split = [(str(left), [[s] if isinstance(s, str) else s for s in sides]) for left, *sides in chains]
    room = _LINE - max(width(left) for left, _ in split)
    rights = [_broken(sides, room) for _, sides in split]
    if alike and max(map(len, rights)) > 1:
        rights = [_broken(sides[:1], room) + _broken(sides[1:], room) for _, sides in split]
    return Equations(
        [
            ("" if i else left, right)
            for (left, _), lines in zip(split, rights)
            for i, right in enumerate(lines)
        ]
    )


def _broken(sides: list[list[str]], room: float) -> list[str]:
    lines = [""]
    for first, *others in sides:
        side = " ".join([first, *others])
        if lines[-1] and width(f"{lines[-1]} = {side}") > room:
            lines.append("")
        lines[-1] += f" = {first}"
        for item in others:
            if width(f"{lines[-1]} {item}") > room:
                lines.append(r"\qquad {}")
            lines[-1] += f" {item}"
    return lines


def _aligned(block: Equations) -> str:
    return " \\\\\n".join(f"{left} &{right}" for left, right in block.lines)


def _markdown(block: Block) -> str:
    if isinstance(block, Heading):
        return f"{'#' * block.level} {block.text}"
    if isinstance(block, Equations):
        return f"$$\n\\begin{{aligned}}\n{_aligned(block)}\n\\end{{aligned}}\n$$"
    return block


def _latex(block: Block) -> str:
    if isinstance(block, Heading):
        return f"\n\\{'sub' * (block.level - 1)}section*{{{block.text}}}"
    if isinstance(block, Equations):
        lines = _aligned(block).replace("\n & =", "*\n & =")  # \\* keeps an equation on one page
        return f"\\begin{{align*}}\n{lines}\n\\end{{align*}}"
    return f"\n{block}"


def _mathml(tex: str) -> str:
    markup: str = convert(tex)
    for pattern, replacement in _TYPESETTING:
        markup = re.sub(pattern, replacement, markup)
    return markup


def _html(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<h{block.level}>{html.escape(block.text)}</h{block.level}>"
    if isinstance(block, Equations):
        cells = (f"<span>{_mathml(tex) if tex else ''}</span>" for line in block.lines for tex in line)
        return f'<div class="equations">{"".join(cells)}</div>'
    parts = block.split("$")
    return f"<p>{''.join(_mathml(part) if i % 2 else html.escape(part) for i, part in enumerate(parts))}</p>"


class Document(Picture):
    """Text with formulas. It shows itself in Jupyter, and saves as Markdown, LaTeX or HTML."""

    def __init__(self, title: str, blocks: Iterable[Block]) -> None:
        self._title, self._blocks = title, [Heading(title, 1), *blocks]

    def markdown(self) -> str:
        """Markdown, with the formulas as TeX between dollar signs."""
        return "\n\n".join(map(_markdown, self._blocks)) + "\n"

    def latex(self) -> str:
        """A whole LaTeX document. It is A4, or wider if a matrix needs the room."""
        groups = [block.lines for block in self._blocks if isinstance(block, Equations)]
        widest = max(sum(max(map(width, side)) for side in zip(*lines)) for lines in groups)
        text = max(_A4_TEXT_POINTS, round(_POINTS_PER_DIGIT * widest) + 30)
        return "\n".join(
            [
                r"\documentclass[fleqn]{article}",
                r"\usepackage{amsmath}",
                rf"\usepackage[paperwidth={text + 116}pt, paperheight=297mm, margin=58pt]{{geometry}}",
                r"\setcounter{MaxMatrixCols}{40}",
                r"\setlength{\parindent}{0pt}",
                r"\setlength{\parskip}{4pt}",
                r"\setlength{\jot}{5pt}",
                r"\allowdisplaybreaks",
                r"\begin{document}",
                *map(_latex, self._blocks),
                "\\end{document}\n",
            ]
        )

    def html(self) -> str:
        """A whole HTML page. Its formulas are MathML, which browsers show with no script and no network."""
        return (
            f'<!DOCTYPE html>\n<html lang="en">\n<head><meta charset="utf-8"><title>{html.escape(self._title)}'
            f"</title></head>\n<body>\n{self._fragment()}\n</body>\n</html>\n"
        )

    def _fragment(self) -> str:
        style = files(__package__).joinpath("document.css").read_text(encoding="utf-8")
        body = "\n".join(map(_html, self._blocks))
        return f'<style>\n{style}</style>\n<article class="te-document">\n{body}\n</article>'

    def _formats(self) -> dict[str, Callable[[], str | bytes]]:
        return {".md": self.markdown, ".tex": self.latex, ".html": self.html}

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def __repr__(self) -> str:
        return (
            f"<{self._title}: shows itself in Jupyter; elsewhere, call .markdown() or .save('example.html')>"
        )
