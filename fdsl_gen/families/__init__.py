"""One module per formula. Importing a family here gives it a command, a public name, a gallery entry and tests."""

from fdsl_gen.families.tiledb import TileDB as TileDB  # isort: skip
from fdsl_gen.families.perlin import PerlinNoiseDB as PerlinNoiseDB  # isort: skip
from fdsl_gen.families.bezier import BezierCurveDB as BezierCurveDB  # isort: skip
from fdsl_gen.families.fractal import FractalDB as FractalDB  # isort: skip
from fdsl_gen.families.visualatom import VisualAtom as VisualAtom  # isort: skip
from fdsl_gen.families.objects import ObjectDB as ObjectDB  # isort: skip
from fdsl_gen.families.leaves import DeadLeavesDB as DeadLeavesDB  # isort: skip
from fdsl_gen.families.colour_fractal import ColourFractalDB as ColourFractalDB  # isort: skip
from fdsl_gen.formula import Formula

FAMILIES = {family.family: family for family in Formula.__subclasses__()}
