"""One module per formula. Importing a family here gives it a command, a public name, a gallery entry and tests."""

from fdsl_gen.families.tiledb import TileDB as TileDB
from fdsl_gen.formula import Formula

FAMILIES = {family.family: family for family in Formula.__subclasses__()}
