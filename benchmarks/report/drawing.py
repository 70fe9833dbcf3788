"""What all the figures share: their look, users' text in them, and their files."""

import io
import json
import logging
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.results.types import Entry

WIDTH = 4.4  # inches, of a plotting area: two figures fit a page side by side, and one can be read on a phone
_FONT = "DejaVu Sans"
_MOST_LINES = 4  # of one name
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "text.usetex": False,
    "font.size": 9,
    "font.sans-serif": [_FONT, "Arial"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "grid.color": "0.9",
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, in any script that it knows
    "svg.hashsalt": "report",  # equal figures give equal files
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}
_UNDATED: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Plot(NamedTuple):
    name: str  # for its files
    caption: str
    figure: Figure


@contextmanager
def style(rows: list[Entry]) -> Iterator[None]:
    """The look of the figures, with fonts for the letters in these rows' names."""
    text = json.dumps([(row.name, row.target, row.sweep, row.classes) for row in rows], ensure_ascii=False)
    for chatty in ("fontTools", "matplotlib.font_manager"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with matplotlib.rc_context(_STYLE | {"font.family": ["sans-serif", *_more_fonts(text)]}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _more_fonts(text: str) -> list[str]:
    """Installed fonts for the letters that matplotlib's own lacks."""
    missing, names = {ord(letter) for letter in text if letter.isprintable() and not letter.isascii()}, []
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != _FONT, font.name, font.fname))
    for font in fonts:
        if missing and font.style == "normal" and font.weight == 400 and not font.name.startswith("Last Resort"):
            with suppress(OSError, RuntimeError):  # the list of fonts is cached, so one may be gone
                if covered := missing & font_manager.get_font(font.fname).get_charmap().keys():
                    missing -= covered
                    names.append(font.name)
    return names


def label(text: str, width: int = 30) -> str:
    """A user's text in a few short lines. One that is too long keeps both of its ends."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    lines = textwrap.wrap(printable, width, break_on_hyphens=False)
    if len(lines) > _MOST_LINES:
        lines = [lines[0], f"{lines[1]}…", *lines[-2:]]
    return "\n".join(lines)


def canvas(height: float, width: float = WIDTH) -> tuple[Figure, Axes]:
    """A plotting area of exactly this size. The file grows round it to hold the labels, however long they are."""
    figure = Figure((width, height))
    return figure, figure.add_axes((0, 0, 1, 1))


def named_lines(names: list[str], least: float) -> tuple[Figure, Axes]:
    """A canvas with one line for each name, from the top, each at least so many inches high."""
    labels = [label(name, 24) for name in names]
    pitch = max(least, 0.16 * max(text.count("\n") + 1 for text in labels) + 0.04)
    figure, axes = canvas(pitch * len(names), 0.85 * WIDTH)
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return figure, axes


def legend_below(figure: Figure, axes: Axes, handles: dict[str, Any]) -> None:
    labels = [label(name, 48) for name in handles]
    columns = max(1, 66 // (max(map(len, labels)) + 7))
    bottom = figure.transFigure.inverted().transform(axes.xaxis.get_tightbbox().p0)[1]  # type: ignore[union-attr]
    figure.legend(list(handles.values()), labels, loc="upper center", bbox_to_anchor=(0.5, bottom), ncols=columns)


def line_style(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", ":", "-.")[number // 10 % 4]}


def rendered(figure: Figure, *kinds: str, description: str = "") -> dict[str, bytes]:
    """The figure in each kind of file. Measuring it costs as much as drawing it, so that is done once."""
    box, files = figure.get_tightbbox().padded(0.1), {}
    for kind in kinds:
        about = {"Description": description} if kind == "png" else _UNDATED[kind]
        figure.savefig(buffer := io.BytesIO(), format=kind, bbox_inches=box, dpi=150, metadata=about)
        files[kind] = buffer.getvalue()
    return files
