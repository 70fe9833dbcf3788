"""What results.json holds. Fields that a release adds have defaults, so earlier files open as they are."""

import base64
from typing import Any

import numpy as np
from msgspec import Struct, field


class Hardware(Struct):
    device: str = ""
    processes: int = 1
    threads: int = 1
    precision: str = ""


class Figures(Struct, omit_defaults=True):
    """What an evaluator finds."""

    percent: dict[str, float] = {}
    hits: dict[str, str] = {}  # for a figure, which test images were right: packed bits, in base64
    confusion: list[list[int]] = []

    @classmethod
    def of(cls, name: str, right: np.ndarray) -> "Figures":
        return cls({name: 100 * float(right.mean())}, {name: base64.b64encode(np.packbits(right).tobytes()).decode()})


class Training(Struct, kw_only=True):
    """What the loop notes of a stage."""

    steps: int = 0
    losses: list[tuple[int, dict[str, float]]] = []  # at some steps, each loss's mean since the last of them
    accuracies: list[tuple[int, float]] = []
    seconds: float = 0.0
    data_wait: float = 0.0  # the share of the time that was spent waiting for data
    failure: str = ""
    hardware: Hardware = field(default_factory=Hardware)

    @property
    def diverged(self) -> bool:
        return self.failure.startswith("diverged")


class Trial(Struct):
    """One point of a grid, and how it did on the validation part."""

    lr: float
    weight_decay: float
    loss: float | None  # None if it diverged
    accuracy: float
    optimizer: str = "sgd"


class Choice(Struct):
    lr: float
    weight_decay: float
    trials: list[Trial]
    seconds: float
    optimizer: str = "sgd"


class Outcome(Training, kw_only=True):
    """One stage under one seed. In the file, each of its `figures` stands as a key of its own."""

    model: str
    size: int
    crop: int
    classes: str  # a fingerprint of their names
    seed: int
    weights: str = ""  # the file, within the run's folder
    carries: bool = False  # whether a file beside it holds the state of terms
    tested: int = 0
    figures: dict[str, float] = {}
    hits: dict[str, str] = {}
    confusion: list[list[int]] = []
    chosen: Choice | None = None

    def right(self, figure: str) -> np.ndarray:
        """Whether each test image was right."""
        return np.unpackbits(np.frombuffer(base64.b64decode(self.hits[figure]), np.uint8), count=self.tested)


class StageRecord(Struct):
    settings: dict[str, Any]
    data: dict[str, Any]  # the recipes of the first seed's datasets, by their roles


class Entry(Struct, kw_only=True):
    """One row on one target. In the file, each of its `figures` stands as a key of its own, with a value a seed."""

    name: str
    about: str = ""
    target: str
    status: str  # "done", "failed" or "missing"
    reason: str = ""
    figures: dict[str, list[float]] = field(default_factory=lambda: {"accuracy": []})
    published: dict[str, float] = {}  # by the paper's table
    differences: list[str] = []  # from the published run
    labelled: int = 0  # training images
    unlabelled: int = 0
    tested: int = 0
    test_share: float | None = None  # of a folder that had no test split
    notes: list[str] = []  # what a reader of the figures must know
    group: str = ""  # of an adaptation row: "photos only", "adapted" or "supervised"
    sweep: tuple[str, str, Any] | None = None
    classes: list[str] = []
    models: list[str] = []  # folders of weights, within the run's folder
    identity: str = ""  # equal for rows with the same settings and data
    asked: dict[str, Any] = {}  # the suite's settings for it, to notice when they change
    earlier: str = ""  # why it isn't current, if it isn't
    stages: list[StageRecord] = []
    runs: list[list[Outcome]] = []  # by seed, then by stage

    @property
    def accuracy(self) -> list[float]:
        return self.figures.get("accuracy", [])


class Results(Struct, kw_only=True):
    format_version: int = 1
    suite: str
    about: str = ""
    scale: str
    split: str  # "test" or "validation"
    baseline: str = ""  # the row that the others are compared with
    versions: dict[str, str] = {}
    rows: list[Entry] = []
