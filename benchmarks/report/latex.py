"""The table as a LaTeX tabular, which needs no package."""

import re
import textwrap
import unicodedata

from benchmarks.results.table import table
from benchmarks.results.types import Results

_HEAD = r"""% Use it with \input. If it is too wide, cut columns or put it in \resizebox{\linewidth}{!}{...}.
% Figures are percent: the mean and sample deviation over seeds."""
_OTHER_SCRIPTS = r"""% XeLaTeX and LuaLaTeX set other scripts, given a font for them. pdfLaTeX shows code points.
\providecommand{\otherletter}[2]{\ifdefined\Umathcode #1\else[U+#2]\fi}"""

_ESCAPES = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # at the start of a line, this and the star would be read as options of the line break before it
    "*": "{*}",
    "±": r"$\pm$",
}
_LETTERS = {"ß": "ss", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L"}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_FIGURES = re.compile(r"[-+\d. ±\[\],]*", re.ASCII)


def tabular(results: Results) -> str:
    header, *lines = table(results)
    numeric = [
        title not in ("row", "target") and all(_FIGURES.fullmatch(line[column]) for line in lines)
        for column, title in enumerate(header)
    ]
    body = []
    for row, line in zip(results.rows, lines, strict=True):
        cells = [
            _figures(cell) if is_numeric else escaped(cell) for cell, is_numeric in zip(line, numeric, strict=True)
        ]
        if row.earlier:
            cells[0] += " (earlier)"
            cells = [rf"\textit{{{cell}}}" for cell in cells]
        body.append(" & ".join(cells) + r" \\")
    alignment = "".join("r" if is_numeric else "l" for is_numeric in numeric)
    titles = " & ".join(map(_stacked, header, alignment)) + r" \\"
    text = "\n".join(
        [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", titles, r"\hline", *body, r"\hline", r"\end{tabular}"]
    )
    head = f"{_HEAD}\n{_OTHER_SCRIPTS}%" if r"\otherletter" in text else _HEAD
    return f"{head}\n{text}\n"


def _stacked(title: str, side: str) -> str:
    """A long title in several lines, so that its column stays narrow."""
    lines = [escaped(line) for line in textwrap.wrap(title, 14, break_long_words=False)]
    return lines[0] if len(lines) == 1 else rf"\shortstack[{side}]{{\strut " + r"\\\strut ".join(lines) + "}"


def _figures(cell: str) -> str:
    return escaped(cell).replace("-", "$-$")


def escaped(text: str) -> str:
    """Text that prints as it is, whatever it holds."""
    letters = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub("-(?=-)", "-{}", "".join(_letter(letter) for letter in letters if letter.isprintable()))


def _letter(letter: str) -> str:
    if letter in _ESCAPES or letter.isascii():
        return _ESCAPES.get(letter, letter)
    if letter in _LETTERS:
        return rf"\{_LETTERS[letter]}{{}}"
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{base}}}"
    return rf"\otherletter{{{letter}}}{{{ord(letter):04X}}}"
