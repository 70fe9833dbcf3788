"""The likeliest class of each image in some files, folders and datasets."""

import collections
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import fdsl_gen
import sketch_builder
from benchmarks.data import sketches
from benchmarks.data.basic import Labelled
from benchmarks.data.files import image_paths, is_dataset, loose_images
from benchmarks.results.spreadsheet import starts_a_formula
from benchmarks.training.network import Output
from benchmarks.use.model import Model
from fdsl_gen import Dataset, Error
from fdsl_gen.store import manifest
from sketch_builder.drawings import Drawings
from sketch_builder.formats import SUFFIXES, has_strokes, suffix_of
from sketch_builder.formats.many import read_each
from sketch_builder.local import walk
from sketch_builder.rendering import Look

_DRAWINGS = 4096  # that are gathered before the network runs
_Answer = tuple[str, str, tuple[str, float]] | str  # a path, a place in it and a guess; or why there is no guess


class _Forgiving(Labelled):
    """Image files of which a bad one costs only its own line."""

    def __init__(self, files: Dataset) -> None:
        super().__init__(files.targets, files.classes, files.shape, {})
        self.files = files
        self.failures: dict[int, str] = {}

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        for i, row in enumerate(rows.tolist()):
            try:
                self.files._read(rows[i : i + 1], out[i : i + 1])
            except Error as error:
                self.failures[row], out[i] = str(error), 0


class _Drawn(Labelled):
    """Drawings that are rendered as they are read."""

    def __init__(self, drawings: Drawings, size: int) -> None:
        self.drawings, self.look = drawings, Look(size=min(max(size, 16), 1024))
        super().__init__(np.zeros(len(drawings)), [""], (self.look.size, self.look.size, 1), {})
        self.blank: set[int] = set()

    def _read(self, rows: np.ndarray, out: np.ndarray) -> None:
        self.blank.update(rows[self.look.paint(self.drawings[rows], out)].tolist())


def predict(model: Model, paths: list[str]) -> tuple[list[tuple[str, str, float]], list[str]]:
    """A line for each image, in the order of the paths; and a message for each that gave none."""
    if not model.description.classifies:
        raise Error(f"{model.name} has no trained classifier: fine-tune it first, with bench finetune")
    inputs = [found for path in paths for found in _inputs(path, model)]
    kinds: dict[Callable[[Model, list[str]], Iterator[_Answer]], list[str]] = collections.defaultdict(list)
    for path in dict.fromkeys(inputs):
        kinds[_of_datasets if Path(path).is_dir() else _of_strokes if _is_strokes(path) else _of_images].append(path)
    lines, failures = collections.defaultdict(list), []
    for answers, own in kinds.items():
        for answer in answers(model, own):
            if isinstance(answer, str):
                failures.append(answer)
            else:
                path, place, guess = answer
                lines[path].append((("./" if starts_a_formula(path) else "") + path + place, *guess))
    return [line for path in inputs for line in lines[path]], failures


def _is_strokes(path: str) -> bool:
    return suffix_of(Path(path)) in SUFFIXES


def _inputs(path: str, model: Model) -> list[str]:
    """The files and datasets that a path stands for."""
    if not Path(path).exists():
        raise Error(f"{path} doesn't exist")
    if not Path(path).is_dir() or is_dataset(Path(path)):
        return [path]
    images, others = image_paths(path)
    found = [file for file in walk(Path(path)) if has_strokes(file)] if others else []
    if found and not sketch_builder.holds_strokes(path):  # beside photos, a .csv or .json file is no drawing
        found = [file for file in found if suffix_of(file) == ".svg"]
    strokes = [os.path.join(path, file.relative_to(path)) for file in found]  # noqa: PTH118
    if not images and not strokes:
        raise Error(f"{path} holds no images or stroke files")
    if others > len(strokes):
        model.frozen.machine.say(f"{path}: left out {others - len(strokes):,} files that are no images")
    return sorted(images + strokes)


def _of_images(model: Model, paths: list[str]) -> Iterator[_Answer]:
    if model.description.reading.sketches:
        model.frozen.machine.say("each image is redrawn as a sketch, as for the weights' tests; --as-is skips that")
    files = _Forgiving(loose_images(paths, model.description.size, model.description.reading))
    for row, guess in enumerate(_guesses(model, files)):
        yield files.failures.get(row) or (paths[row], "", guess)


def _of_strokes(model: Model, paths: list[str]) -> Iterator[_Answer]:
    """Small files share a pass of the network."""
    places: list[tuple[str, str]] = []
    waiting: list[Drawings] = []
    for path, found in zip(paths, read_each([Path(path) for path in paths]), strict=True):
        if isinstance(found, Error):
            yield str(found)
        else:
            places += [(path, f"#{row}" if len(found) != 1 else "") for row in range(len(found))]
            waiting.append(found)
        if len(places) >= _DRAWINGS or path == paths[-1]:
            drawn = _Drawn(Drawings.joined(waiting), model.description.size)
            for row, guess in enumerate(_guesses(model, drawn)):
                yield f"{''.join(places[row])} is a blank drawing" if row in drawn.blank else (*places[row], guess)
            places, waiting = [], []


def _of_datasets(model: Model, paths: list[str]) -> Iterator[_Answer]:
    for path in paths:
        try:
            for split in manifest.read_complete(Path(path)).splits:
                data: Dataset = fdsl_gen.load(path, split)
                if model.description.reading.sketches and not sketches.has_our_look(data.recipe):
                    data = sketches.restyled(data, model.description.size)
                yield from ((path, f"#{split}/{row}", guess) for row, guess in enumerate(_guesses(model, data)))
        except Error as error:
            yield str(error)


def _guesses(model: Model, data: Dataset) -> list[tuple[str, float]]:
    def likeliest(output: Output) -> Tensor:
        probabilities, labels = output.logits.softmax(1).max(1)
        return torch.stack([labels.float(), probabilities], 1)

    found = model.frozen.over(data, likeliest).tolist() if len(data) else []
    return [(model.description.class_names[int(label)], round(probability, 4)) for label, probability in found]
