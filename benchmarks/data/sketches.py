"""Anybody's sketches in the look of ours."""

import numpy as np

import sketch_builder
from benchmarks.data.basic import Arrays
from benchmarks.settings import Table
from fdsl_gen import Dataset
from fdsl_gen.cores import thread_map
from sketch_builder.rendering import Look

_BLOCK = 64  # images that a thread takes at a time


def is_drawn(recipe: Table) -> bool:
    """Whether a recipe is that of strokes that `sketch-build` rendered."""
    return is_drawn(recipe["of"]) if "of" in recipe else "polarity" in recipe


def has_our_look(recipe: Table) -> bool:
    return (recipe.get("polarity"), recipe.get("line_width")) == (Look.polarity, Look.line_width)


def restyled(data: Dataset, size: int) -> Dataset:
    """A stored dataset of sketches, redrawn into memory."""

    def block(start: int) -> list[np.ndarray]:
        images = data.read(np.arange(start, min(start + _BLOCK, len(data))))
        return [sketch_builder.restyle(image, size) for image in images]

    images = np.concatenate(list(thread_map(block, range(0, len(data), _BLOCK))))
    return Arrays("restyled sketches", images, data.targets, data.classes)
