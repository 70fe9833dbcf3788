"""SVG files give the strokes that a viewer shows, and strokes go back to SVG."""

import gzip
import random
import re

import numpy as np
import pytest
import svgelements
from shapely import MultiLineString, hausdorff_distance

from fdsl_gen import Error
from sketch_builder import read, to_svg
from sketch_builder.formats.svg_outlines import outlines
from sketch_builder.formats.svg_tree import OUTLINES
from tests.sketch_builder.test_formats import DRAWINGS, lists, saved

FRAME = '<path d="M0 0H100V100"/>'  # fixes the framing, so that places can be compared
TURN, STEPS = np.exp(2j * np.pi * np.linspace(0, 1, 201)), np.linspace(0, 1, 101)
BOX = [20 + 20j, 60 + 20j, 60 + 50j, 20 + 50j, 20 + 20j]
ARGUMENTS = dict(zip("mlhvcsqtaz", (2, 2, 1, 1, 6, 4, 4, 2, 7, 0), strict=True))


def document(body, root='viewBox="0 0 100 100"'):
    names = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    return f'<?xml version="1.0"?>\n<svg {names} {root} fill="none" stroke="black">{body}</svg>'


def strokes(content, name="a.svg"):
    return lists(read(saved(name, content)))[0]


@pytest.mark.parametrize(
    ("shape", "outline"),
    [
        ('<rect x="20" y="20" width="40" height="30"/>', BOX),
        ('<rect x="20%" y="15pt" width="2.5em" height="0.3125in"/>', BOX),
        ('<polygon points="20,20 60,20 60,50 20,50" stroke="none" fill="red"/>', BOX),
        ('<path d="m20 20h40v30H20z"/>', BOX),
        ('<polyline points="20,20 60,20 60,50"/>', BOX[:3]),
        ('<line x1="20" y1="20" x2="15.875mm" y2="20"/>', BOX[:2]),
        ('<circle cx="50" cy="40" r="30"/>', 50 + 40j + 30 * TURN),
        ('<ellipse cx="50" cy="40" rx="30" ry="10"/>', 50 + 40j + 30 * TURN.real + 10j * TURN.imag),
        ('<circle r="20" transform="translate(50 50) skewX(45)"/>', 50 + 50j + 20 * (TURN + TURN.imag)),
        ('<path d="M80 40A30 30 0 0 1 20 40"/>', 50 + 40j + 30 * TURN[:101]),
        ('<path d="M10 10Q10 90 90 90"/>', 10 + 10j + 80 * STEPS**2 + 80j * (1 - (1 - STEPS) ** 2)),
        ('<path d="M10 10c30 0 60 0 90 80"/>', 10 + 10j + 90 * STEPS + 80j * STEPS**3),
        ('<g transform="translate(60 20)"><g transform="rotate(90)"><rect width="30" height="40"/></g></g>', BOX),
        ('<defs><rect id="r" width="40" height="30"/></defs><use xlink:href="#r" x="20" y="20"/>', BOX),
        (
            '<symbol id="s" viewBox="0 0 4 3"><rect width="4" height="3"/></symbol>'
            '<use href="#s" x="20" y="20" width="40" height="30"/>',
            BOX,
        ),
        ('<svg x="20" y="20" width="40" height="30"><rect width="100%" height="100%"/></svg>', BOX),
        ('<svg width="5" height="5" viewBox="0 0 1 1"/><rect x="20%" y="20%" width="40" height="30"/>', BOX),
    ],
    ids=range(17),
)
def test_shapes_follow_their_formulas(shape, outline):
    _, *found = strokes(document(FRAME + shape))
    wanted = MultiLineString([np.c_[np.real(outline), np.imag(outline)] * 2.55])
    assert hausdorff_distance(MultiLineString([np.transpose(s) for s in found]), wanted, densify=0.1) < 3


@pytest.mark.parametrize(
    "unseen",
    [
        '<rect width="100%" height="100%" fill="#fe9" stroke="none"/>',
        '<path d="M0 0h100v100H0z" style="fill:white;stroke:none"/>',
        '<g display="none"><circle r="9"/></g><circle r="9" visibility="hidden"/><circle r="9" stroke="none"/>',
        '<circle class="off" r="9"/><style>.off { display: none }</style>',
        '<mask><circle r="9"/></mask><marker><circle r="9"/></marker><clipPath><circle r="9"/></clipPath>',
        '<path d="M10 10L50 50" stroke="#fff"/>',
        '<path d="M500 10L600 50"/>',
        '<text x="5" y="5">cat</text><image href="other.svg"/><use href="other.svg#c"/>',
    ],
    ids=range(8),
)
def test_paper_hidden_shapes_and_other_files_add_no_stroke(unseen):
    saved("other.svg", document('<circle id="c" r="9"/>'))
    assert strokes(document(unseen + FRAME)) == [[[0, 255, 255], [0, 0, 255]]]


def test_files_as_people_save_them_give_the_same_strokes():
    body = '<path d="M1 1L9 3 5 7"/>'
    clean = document(body)
    forms = {
        "bom.SVG": "\ufeff" + clean.replace("\n", "\r\n"),
        "blank line.svg": "\n" + clean,
        "wide.svg": clean.encode("utf-16"),
        "packed.svgz": gzip.compress(clean.encode()),
        "bare.svg": f"<svg>{body}</svg>",
        "print.svg": document(body, 'x="3px" width="210mm" height="297mm" viewBox="-5,-5,20,20"'),
        "commas.svg": document('<path d="M,1,1,L,9,3,5,7,"/>'),
        "points.svg": document('<path d="M1. 1.L+9. 3. 50.e-1 7."/>'),
        "white.svg": clean.replace("black", "white"),
    }
    assert all(strokes(content, name) == [[[0, 255, 128], [0, 64, 191]]] for name, content in forms.items())


@pytest.mark.parametrize("polarity", ["black-on-white", "white-on-black"])
def test_strokes_come_back_from_svg_unchanged(polarity):
    for drawing in [*DRAWINGS, [[[1, 255], [2, 90]], [[7, 7], [9, 9]]]]:
        assert strokes(to_svg(drawing, polarity=polarity)) == drawing


def doubling(levels):
    groups = (f'<g id="g{i + 1}"><use href="#g{i}"/><use href="#g{i}"/></g>' for i in range(levels))
    return document(f'<defs><circle id="g0" r="9"/>{"".join(groups)}</defs><use href="#g{levels}"/>')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (document(FRAME)[:-9], "cut short"),
        ("<html><body>404</body></html>", "not SVG"),
        (document("<text>cat</text>"), "no path or shape"),
        (document('<path d="M0 0L5"/>'), "not valid SVG"),
        (document('<path d="M0 0L1e99 5"/>'), "out of all range"),
        (document('<g id="a"><use href="#a"/></g>'), "inside itself"),
        (doubling(40), "expands to over"),
        (document(" " * (16 << 20)), "over 16 MiB"),
        ('<!DOCTYPE svg [<!ENTITY e SYSTEM "other.svg">]><svg>&e;</svg>', "not well-formed"),
    ],
    ids=range(9),
)
def test_a_bad_svg_is_named_with_its_fault(content, message):
    saved("other.svg", FRAME)
    with pytest.raises(Error, match=rf"^a\.svg.*{message}"):
        strokes(content)


def test_damaged_files_are_read_or_refused_cleanly():
    shapes = '<g transform="rotate(9) scale(2)"><path id="p" d="M1 2c3 4 5 6 7 8s1 2 3 4a5 6 7 0 1 8 9z"/></g>'
    good = document(shapes + '<rect width="9mm" height="5" rx="2" fill="rgb(1,2,3)"/><use href="#p" x="4"/>')
    chance, outcomes = random.Random(0), set()
    for _ in range(400):
        at = chance.randrange(good.index("viewBox"), len(good))
        try:
            outcomes.add(bool(strokes(good[:at] + chance.choice("0 -.ez%(,") + good[at + chance.randrange(4) :])))
        except Error:
            outcomes.add(None)
    assert outcomes == {True, None}


def random_path(chance, commands):
    def number():
        return chance.choice(["{:.2f}", "{:.0f}.0", "{:.3e}", "{:.0f}"]).format(chance.uniform(-50, 50))

    def command(letter):
        numbers = [number() for _ in range(ARGUMENTS[letter] * chance.choice([1, 1, 2]))]
        if letter == "a":
            numbers[3::7], numbers[4::7] = (chance.choices("01", k=len(numbers) // 7) for _ in "12")
        text = chance.choice([" ", ",", " , ", "\n"]).join(numbers)
        return chance.choice([letter, letter.upper()]) + (text.replace(" -", "-") if "," not in text else text)

    return chance.choice(["", " "]).join(map(command, "m" + "".join(chance.choices(commands, k=5))))


@pytest.mark.parametrize("commands", ["mlhvcs", "lqt", "cqstz", "".join(ARGUMENTS)])
def test_paths_follow_the_curves_that_svgelements_gives(commands):
    chance = random.Random(0)
    for _ in range(40):
        path = svgelements.Path(data := random_path(chance, commands))
        curves = [s.npoint(STEPS) for s in path if not isinstance(s, svgelements.Move) and s.length(1e-3, 2) > 0]
        (found,) = outlines(svgelements.Path({OUTLINES: re.sub(r"\.0(?!\d)", ".", data)}))
        lines = MultiLineString([np.c_[line.real, line.imag] for line in found if len(line) > 1])
        assert not curves or hausdorff_distance(lines, MultiLineString(curves)) < np.ptp(lines.bounds) / 100, data


def test_neighbouring_paths_keep_their_own_styles():
    paths = '<path id="a" d="M0 0H100V100"/><path id="b" d="M9 9L50 50"/><path id="c" d="M0 100H100"/>'
    assert len(strokes(document(paths))) == 3
    assert len(strokes(document(paths + "<style>#b { display: none }</style>"))) == 2
    assert len(strokes(document(paths.replace('id="b"', 'stroke="none"')))) == 2
