"""A stage: all the settings of one run of the training loop."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from benchmarks.settings import Table, flattened, made, merged, values_of
from fdsl_gen import UsageError, option
from fdsl_gen.options import check_options

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NEARLY_ONE = 0.999999
SEARCHED = ("optimizer", "lr", "weight_decay")


@dataclass(frozen=True, kw_only=True)
class Stage:
    model: str = option(
        "resnet50", "A timm model; or, for 32 px, tiny, small, medium, wide, dirt-t-small, dirt-t or tiny-vit."
    )
    weights: str = option("", "A file or folder of weights to start from, or 'timm' for the model's pretrained ones.")
    rescale: bool | None = option(
        None,
        "Scale each convolution that feeds a batch norm back to its initial length, which changes no output but "
        "lets fine-tuning move it.  [default: after a contrastive loss, or Muon]",
    )
    zero_init: bool = option(True, "Whether residual blocks start with a batch-norm scale of 0, as in timm, or of 1.")
    drop_path: float = option(0.0, "Chance that the last residual block is skipped; earlier ones have less.", 0, 0.9)
    seed: int | None = option(None, "Fix it to share a stage between seeds.  [default: the run's]", 0, 2**62 - 1)

    data: str = option("target", "What to train on: 'target', or a source.")
    formula: dict[str, Any] = option({}, "A formula's parameters. In a mixture, `formula.PART.NAME` sets one part's.")
    shares: tuple[float, ...] = option((), "The share of each part of a mixture.", 1e-6)
    stored: bool = option(False, "Write the formula to shards first, and train on those.")
    per_class: int = option(0, "The most labelled images of each class, or 0 for all. Each seed draws its own.", 0)
    unlabelled: str = option("", "Images that terms see without their labels.")
    unlabelled_per_class: int | None = option(None, "The most of them in each class.  [default: all]", 0)
    labelled_per_class: int = option(0, "How many of them keep their label, in each class.", 0)
    test: str = option("", "What to test on, if not the data's own test split.")

    size: int = option(256, "Side that images are rendered at or resized to.", 8, 2048)
    crop: int = option(224, "Side of the crop: anywhere in training, and central in tests.", 8, 2048)
    keep_aspect: bool = option(False, "Take the central square of an image file, instead of squashing it.")
    restyle: bool = option(False, "Bring image files to the look of our sketches. `sketches` always are.")
    shift: int = option(0, "How far a training crop may pass the edge, in pixels.", 0, 2048)
    flip: bool = option(False, "Mirror half of the training images.")
    mean: tuple[float, ...] = option((), "Of red, green and blue.  [default: ImageNet's, or that of timm's weights]")
    std: tuple[float, ...] = option((), "Their deviations.  [default: likewise]", 1e-6)
    instance_norm: bool = option(False, "Normalise each channel of each image by itself.")

    epochs: int = option(90, "Passes over the data. The later of `epochs` and `steps` counts.", 0)
    steps: int = option(0, "Updates, or 0 to go by `epochs`.", 0)
    batch: int = option(256, "Labelled images in an update, over all processes.", 2)
    unlabelled_batch: int = option(64, "Unlabelled images in an update.", 2)
    micro_batch: int = option(0, "The most images in one pass, with gradients added up; 0 takes what fits.", 0)
    optimizer: str = option(
        "sgd", "Muon steps the inner layers' weights, and leaves the rest to AdamW.", choices=("sgd", "adamw", "muon")
    )
    lr: float = option(0.01, "Learning rate at its peak.", 0)
    lr_batch: int = option(0, "If not 0, `lr` is for a batch of this size, and is scaled to `batch`.", 0)
    momentum: float = option(0.9, "Momentum, or AdamW's first beta.", 0, NEARLY_ONE)
    weight_decay: float = option(1e-4, "Weight decay.", 0)
    grid: dict[str, Any] = option(
        {}, "Lists of `optimizer`, `lr` and `weight_decay`, read side by side. A value that you state later is kept."
    )
    decay_norms: bool = option(True, "Whether norms, biases and position embeddings decay too.")
    layer_decay: float = option(1.0, "Each layer's rate, as a share of the next one's.", 0.01, 1)
    clip: float = option(0.0, "The greatest length of the gradient, or 0 for no limit.", 0)
    schedule: str = option(
        "thirds", "'thirds' is times 0.1 after each third.", choices=("thirds", "cosine", "constant")
    )
    warmup: float = option(0.0, "Share of the steps over which the rate rises.", 0, NEARLY_ONE)
    average: float = option(0.0, "Decay of a weight average, which is then what is tested and saved.", 0, NEARLY_ONE)
    norm_momentum: float = option(0.1, "Batch norm's momentum.", 0, NEARLY_ONE)

    terms: dict[str, Any] = option({}, "Transforms and losses by name. `labels` is on unless another loss is.")
    evaluators: dict[str, Any] = option({}, "Evaluators by name. `accuracy` is on wherever there is a classifier.")
    evaluations: int = option(10, "Points on the accuracy curve.", 1)

    stated: frozenset[tuple[str, ...]] = field(default=frozenset(), compare=False)  # set here, and not inherited

    def __post_init__(self) -> None:
        check_options(self)
        if self.crop > self.size:
            raise UsageError(f"crop ({self.crop}) must be at most size ({self.size})")
        if {len(self.mean), len(self.std)} - {0, 3}:
            raise UsageError("mean and std are lists of three numbers")
        if not self.lr or self.micro_batch == 1:
            raise UsageError("lr must be above 0, and micro_batch at least 2")
        for name, table in (self.terms | self.evaluators).items():
            if not isinstance(table, dict):
                raise UsageError(f"{name} takes a table of its settings, which may be empty: {{}}")
        lists = self.grid.values()
        if self.grid.keys() - set(SEARCHED) or not all(isinstance(values, list) and values for values in lists):
            raise UsageError("grid takes the lists optimizer, lr and weight_decay")
        if len({len(values) for values in lists}) > 1:
            raise UsageError("the lists of a grid are read side by side, so they must be equally long")
        self.candidates()

    def candidates(self) -> list["Stage"]:
        """This stage at each different point of its grid."""
        points = [dict(zip(self.grid, point, strict=True)) for point in zip(*self.grid.values(), strict=True)]
        distinct = [point for i, point in enumerate(points) if point not in points[:i]]
        return [dataclasses.replace(self, grid={}, **point) for point in distinct]

    def stating(self, changes: Table) -> "Stage":
        """This stage with more settings, which must then take effect."""
        stage = made(Stage, layered(values_of(self), changes))
        return dataclasses.replace(stage, stated=self.stated | set(flattened(changes)))


def layered(base: Table, later: Table) -> Table:
    """Later settings over earlier ones. Where two settings say the same thing in different ways, the later counts."""
    table = dict(base)
    for name, value in later.items():
        if name == "epochs":
            table["steps"] = 0
        if name == "lr" and "lr_batch" not in later:
            table["lr_batch"] = 0
        if name in SEARCHED and isinstance(table.get("grid"), dict):
            grid = _for_one_optimizer(table["grid"], later.get("optimizer", table.get("optimizer", Stage.optimizer)))
            table["grid"] = {key: values for key, values in grid.items() if key != name}
        if name == "formula" and isinstance(value, dict):  # a parameter for all parts of a mixture replaces each one's
            table[name] = {key: _without(own, value) for key, own in table.get(name, {}).items()}
        table = table | {name: value} if name == "grid" else merged(table, {name: value})
    return table


def _for_one_optimizer(grid: Table, optimizer: str) -> Table:
    """A rate or decay that is stated is meant for the stage's own optimiser, so the points of others go."""
    if "optimizer" not in grid:
        return grid
    kept = [i for i, name in enumerate(grid["optimizer"]) if name == optimizer]
    return {key: [values[i] for i in kept] for key, values in grid.items() if key != "optimizer" and kept}


def _without(own: Any, names: Table) -> Any:
    return {name: value for name, value in own.items() if name not in names} if isinstance(own, dict) else own
