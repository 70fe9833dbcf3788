"""What a weights file says of itself."""

from typing import Any

from msgspec import Struct

from benchmarks.data.decoding import Reading
from benchmarks.results.types import Training
from benchmarks.stage import Stage


class Lesson(Struct, kw_only=True):
    """One dataset of one stage that made the weights."""

    source: str
    kind: str  # "formula", "sketches", or "images", which may be natural ones
    images: int
    steps: int
    losses: list[str]
    optimizer: str
    recipe: dict[str, Any]
    identity: str  # of the whole source, before any part was held out
    test_share: float | None = None


class Description(Struct, kw_only=True):
    """Version 1 stored only the first five fields. Other people's weights give at most `model`."""

    model: str = ""
    size: int = 0
    crop: int = 0
    classes: str = ""  # a fingerprint of their names
    weights: str = ""  # the stage's file, within the folder of its run
    class_names: list[str] = []
    classifies: bool = True  # whether the classifier was trained
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    instance_norm: bool = False
    reading: Reading = Reading()
    own_size: bool = True  # false if `size` is only what a formula is rendered at by default
    lessons: list[Lesson] = []
    outside: list[str] = []  # weights that went in, and that these lessons didn't make
    training: Training | None = None  # of the last stage
    tested_on: str = ""  # a fingerprint of the images behind its accuracy curve
    carries: bool = False

    def viewing(self) -> dict[str, Any]:
        """The settings of a stage that sees images as these weights did."""
        return {"mean": self.mean, "std": self.std, "instance_norm": self.instance_norm} if self.mean else {}

    def stage(self) -> Stage:
        return Stage(model=self.model, size=self.size, crop=self.crop, **self.viewing())
