"""What every formula shares: its common parameters, its keys, its category table and the rule against blank images."""

import dataclasses
import json
import mmap
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike

from fdsl_gen.cores import thread_map
from fdsl_gen.dataset import CODE, Dataset
from fdsl_gen.errors import Error, UsageError
from fdsl_gen.options import check_options, option, options_of
from fdsl_gen.raster.blank import blank_rows
from fdsl_gen.raster.jit import kernel
from fdsl_gen.raster.random import subkey

MOST_IMAGES = 200_000_000
MOST_REDRAWS = 64


@dataclass_transform(kw_only_default=True)
class _Declared:
    """Makes each subclass a keyword-only dataclass whose parameters are frozen. Loaders may still set `transform`."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True, eq=False)(cls)
        del cls.__setattr__, cls.__delattr__

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "transform" and name in self.__dataclass_fields__:  # type: ignore[attr-defined]
            raise dataclasses.FrozenInstanceError(f"{name} is fixed: use dataclasses.replace for another dataset")
        super().__setattr__(name, value)


class Formula(_Declared, Dataset):
    """A dataset whose images are computed. Rows run category by category.

    A formula of your own subclasses this and defines `draw`. The built-in families define `category` and `render`,
    which work on whole batches. A family with masks also declares the option `masks` and defines `render_masked`.
    """

    family: ClassVar[str] = ""  # the name in commands and recipes; the class's name if empty
    revision: ClassVar[int] = 1  # raised whenever the pixels change
    channels: ClassVar[int] = 3
    # Options that older recipes lack, each with the value that gives their pixels. A recipe leaves that value out.
    added_options: ClassVar[dict[str, Any]] = {}
    category_width = 0  # how many numbers `category` returns
    _code = ""  # a hash of the source files, if a command loaded them

    categories: int = option(1000, "Number of categories.", 1, 1_000_000)
    instances: int = option(1000, "Training images in each category.", 1, 1_000_000)
    val_instances: int = option(0, "Held-out images in each category, as the split 'val'.", 0, 1_000_000)
    size: int = option(256, "Side of an image in pixels.", 32, 2048)
    seed: int = option(0, "Seed of every random choice.", 0, 2**63 - 1)
    split: str = "train"
    transform: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        check_options(self)
        self._unset = [spec.name for spec in options_of(type(self)) if getattr(self, spec.name) is None]  # type: ignore[arg-type]
        self._settle()
        if self.split not in ("train", "val") or (self.split == "val" and not self.val_instances):
            raise UsageError(f"there is no split {self.split!r}: use 'train', or 'val' with val_instances above 0")
        if (total := self.categories * (self.instances + self.val_instances)) > MOST_IMAGES:
            raise UsageError(f"{total:,} images are more than the limit of {MOST_IMAGES:,}: ask for fewer")
        if self.channels not in (1, 3):
            raise UsageError(f"channels must be 1 or 3, not {self.channels!r}")
        self.has_masks = self.masked_items = self._offers_masks() and getattr(self, "masks", False)
        self._share_table()

    def _settle(self) -> None:
        """Check the parameters against each other, and fill in those whose default depends on others."""

    def _default(self, name: str, value: Any) -> None:
        if getattr(self, name) is None:
            object.__setattr__(self, name, value)

    def draw(self, category: np.random.Generator, instance: np.random.Generator) -> np.ndarray:
        """One uint8 image of `self.shape`. All images of a category get the same numbers from `category`."""
        raise UsageError(f"{type(self).__name__} needs a method draw(self, category, instance)")

    def category(self, number: int, key: int) -> ArrayLike:
        """The `category_width` numbers that define a category. `key` is its own random key."""
        return ()

    def render(self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray) -> None:
        """Fill `out`, given each image's random key. Held-out instances are numbered -1, -2 and so on."""
        from fdsl_gen.generators import generators

        fitting = (self.shape, self.shape[:2]) if self.channels == 1 else (self.shape,)
        for i, pair in enumerate(zip(generators(category_keys(self.seed, categories)), generators(keys), strict=True)):
            image = np.asarray(self.draw(*pair))
            if image.dtype != np.uint8 or image.shape not in fitting:
                raise Error(f"draw must return uint8 {self.shape}, but returned {image.dtype} {image.shape}")
            out[i] = image.reshape(self.shape)

    def render_masked(
        self, categories: np.ndarray, instances: np.ndarray, keys: np.ndarray, out: np.ndarray, masks: np.ndarray
    ) -> None:
        """Fill `out` exactly as `render` does, and `masks` with each pixel's owner, 0 for the ground."""
        raise NotImplementedError

    @classmethod
    def _offers_masks(cls) -> bool:
        return cls.render_masked is not Formula.render_masked

    def parameters(self, categories: ArrayLike) -> np.ndarray:
        """One row from `category` for each of these. Each is worked out once, when first needed, on every core."""
        wanted = np.asarray(categories)
        if 0 in self._known.take(wanted).tobytes():
            missing = np.unique(wanted[self._known[wanted] == 0]) % self.categories
            pieces = [missing[i : i + 16] for i in range(0, len(missing), 16)]  # none, if a thread got there first
            list(thread_map(self._define, pieces) if len(pieces) > 1 else map(self._define, pieces))
        return self._table.take(wanted, 0)

    def _define(self, categories: np.ndarray) -> None:
        for number, key in zip(categories.tolist(), category_keys(self.seed, categories).tolist(), strict=True):
            if not self._known[number]:
                self._table[number] = self.category(number, key)
                self._known[number] = 1

    def _share_table(self) -> None:
        """The table lies in shared memory, so forked DataLoader workers use each other's results."""
        cells = self.categories * self.category_width
        memory = mmap.mmap(-1, cells * 8 + self.categories)
        self._table = np.frombuffer(memory, np.float64, cells).reshape(self.categories, self.category_width)
        self._known = np.frombuffer(memory, np.uint8, offset=cells * 8)

    def __getstate__(self) -> dict[str, Any]:
        """Spawned workers get the whole table, so that none of them repeats a search."""
        self.parameters(np.arange(self.categories))
        return {name: value for name, value in vars(self).items() if name != "targets"}

    def __len__(self) -> int:
        return self.categories * self._per_category

    @property
    def threadsafe(self) -> bool:  # type: ignore[override]
        """A user's `draw` may keep state and holds the GIL, so it runs in processes instead."""
        return type(self).draw is Formula.draw

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, self.channels

    @cached_property
    def classes(self) -> list[str]:
        digits = max(5, len(str(self.categories - 1)))
        return [f"{number:0{digits}}" for number in range(self.categories)]

    @property
    def recipe(self) -> dict[str, Any]:
        names = [field.name for field in dataclasses.fields(self) if field.name not in ("split", "transform")]  # type: ignore[arg-type]
        implied = self.added_options | ({"masks": False} if self._offers_masks() else {})
        names = [name for name in names if name not in implied or getattr(self, name) != implied[name]]
        recipe = {"family": self.family or type(self).__name__, "revision": self.revision}
        recipe |= {name: self._recorded(name) for name in names} | ({CODE: self._code} if self._code else {})
        try:
            return json.loads(json.dumps(recipe, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise UsageError(f"the parameters of {type(self).__name__} must be JSON values: {error}") from None

    def as_recorded(self, recipe: dict[str, Any]) -> Dataset:
        """Two things may part an older recipe from this one: defaults that didn't follow the size, and no code."""
        if recipe == self.recipe or recipe.get("family") != self.recipe["family"]:
            return self
        older: dict[str, Any] = {}
        try:
            if self.added_options:
                usual = vars(type(self)()) | self.added_options  # at the family's own size, defaults are as they were
                older = {name: usual[name] for name in self._unset if name != "categories"}
            twin = dataclasses.replace(self, **older)  # type: ignore[type-var]
        except UsageError:  # those defaults never worked with these options
            return self
        if CODE not in recipe:
            twin._code = ""
        return twin if twin.recipe == recipe else self

    def _recorded(self, name: str) -> Any:
        """A parameter as the recipe holds it."""
        return getattr(self, name)

    def splits(self) -> dict[str, Dataset]:
        found: dict[str, Dataset] = {}
        for name in ("train", "val") if self.val_instances else ("train",):
            found[name] = twin = object.__new__(type(self))  # shares the table of categories
            vars(twin).update(vars(self), split=name)
            vars(twin).pop("targets", None)
        return found

    def provenance(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        categories, instances = np.divmod(rows, self._per_category)
        found = {"instances": instances.astype(np.int32)}
        if self.category_width:
            present = np.unique(categories)
            found |= {"categories": present.astype(np.int32), "category_parameters": self.parameters(present)}
        return found

    @property
    def _per_category(self) -> int:
        return self.instances if self.split == "train" else self.val_instances

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        return rows // self._per_category

    def _label(self, row: int) -> int:
        """Without an array, which would be a tenth of the cost of reading one small image."""
        return row // self._per_category

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        self._render_until_visible(self.render, rows, [out])

    def _read_masked(self, rows: np.ndarray, out: np.ndarray, masks: np.ndarray) -> None:
        self._render_until_visible(self.render_masked, rows, [out, masks])

    def _render_until_visible(
        self, render: Callable[..., None], rows: np.ndarray, layers: list[np.ndarray], attempt: int = 0
    ) -> None:
        found = np.empty((3, len(rows)), np.int64)
        _identify(rows, self._per_category, self.split == "val", self.seed, attempt, found)
        categories, instances, keys = found[0], found[1], found[2]
        if attempt == MOST_REDRAWS:
            raise Error(f"category {categories[0]} gave a blank image {attempt} times running: change its parameters")
        render(categories, instances, keys, *layers)
        if (blank := blank_rows(layers[0])) is not None:
            redrawn = [layer[blank] for layer in layers]
            self._render_until_visible(render, rows[blank], redrawn, attempt + 1)
            for layer, again in zip(layers, redrawn, strict=True):
                layer[blank] = again


@kernel
def category_keys(seed: int, categories: np.ndarray) -> np.ndarray:
    """Each category's own random key."""
    keys = np.empty(len(categories), np.int64)
    for i in range(len(keys)):
        keys[i] = subkey(subkey(subkey(seed, 0), categories[i]), 0)
    return keys


@kernel
def _identify(rows: np.ndarray, per_category: int, held_out: bool, seed: int, attempt: int, out: np.ndarray) -> None:
    """Each row's category, instance and key. The key depends on nothing but those two, the seed and the attempt."""
    categories, instances, keys = out[0], out[1], out[2]
    for i in range(len(rows)):
        categories[i], instances[i] = divmod(rows[i], per_category)
        if held_out:
            instances[i] = -1 - instances[i]
        keys[i] = subkey(subkey(subkey(subkey(seed, 1), categories[i]), instances[i]), attempt)
