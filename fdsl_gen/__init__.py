"""Image datasets made by formulas, in memory or as sharded HDF5."""

from fdsl_gen.batches import Batches as Batches
from fdsl_gen.dataset import Dataset as Dataset
from fdsl_gen.errors import Error as Error
from fdsl_gen.errors import UsageError as UsageError
from fdsl_gen.families import *  # noqa: F403
from fdsl_gen.formula import Formula as Formula
from fdsl_gen.mix import Mix as Mix
from fdsl_gen.options import option as option
from fdsl_gen.store.build import write as write
from fdsl_gen.store.export import export as export
from fdsl_gen.store.reader import load as load
from fdsl_gen.store.verify import verify as verify
from fdsl_gen.subset import Subset as Subset
