"""The likeliest class of each image in some files, folders and datasets."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import fdsl_gen
import sketch_builder
from benchmarks.data import sketches
from benchmarks.data.basic import Arrays, Labelled
from benchmarks.data.files import image_paths, is_dataset, loose_images
from benchmarks.results.spreadsheet import starts_a_formula
from benchmarks.training.network import Output
from benchmarks.use.model import Model
from fdsl_gen import Dataset, Error
from fdsl_gen.store import manifest
from sketch_builder.formats import SUFFIXES, has_strokes, suffix_of
from sketch_builder.local import walk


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


def predict(model: Model, paths: list[str]) -> tuple[list[tuple[str, str, float]], list[str]]:
    """A line for each image, in the order of the paths; and a message for each file that gave none."""
    description = model.description
    if not description.classifies:
        raise Error(f"{model.name} has no trained classifier: fine-tune it first, with bench finetune")
    inputs = [found for path in paths for found in _inputs(path, model)]
    images = [path for path in inputs if not (_is_strokes(path) or Path(path).is_dir())]
    if images and description.reading.sketches:
        model.frozen.machine.say("each image is redrawn as a sketch, as for the weights' tests; --as-is skips that")
    files = _Forgiving(loose_images(images, description.size, description.reading))
    guesses, rows = _guesses(model, files), {path: row for row, path in enumerate(images)}
    lines, failures = [], list(dict.fromkeys(files.failures[row] for row in sorted(files.failures)))
    for path in inputs:
        shown = f"./{path}" if starts_a_formula(path) else path
        if path in rows:
            lines += [] if rows[path] in files.failures else [(shown, *guesses[rows[path]])]
            continue
        try:
            for suffix, data in _collections(path, model):
                names = [shown] if not suffix else [f"{shown}{suffix}{row}" for row in range(len(data))]
                lines += [(name, *guess) for name, guess in zip(names, _guesses(model, data), strict=True)]
        except Error as error:
            failures.append(str(error))
    return lines, failures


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


def _collections(path: str, model: Model) -> Iterator[tuple[str, Dataset]]:
    """A dataset's splits or a file's drawings, each with what stands between the path and a row's number."""
    size = model.description.size
    if _is_strokes(path) and Path(path).is_file():
        images = sketch_builder.render(sketch_builder.read(path), min(max(size, 16), 1024))
        yield "#" if len(images) != 1 else "", Arrays(path, images, np.zeros(len(images), int), [""])
        return
    for split in manifest.read_complete(Path(path)).splits:
        data: Dataset = fdsl_gen.load(path, split)
        redraw = model.description.reading.sketches and not sketches.has_our_look(data.recipe)
        yield f"#{split}/", sketches.restyled(data, size) if redraw else data


def _guesses(model: Model, data: Dataset) -> list[tuple[str, float]]:
    def likeliest(output: Output) -> Tensor:
        probabilities, labels = output.logits.softmax(1).max(1)
        return torch.stack([labels.float(), probabilities], 1)

    found = model.frozen.over(data, likeliest).tolist() if len(data) else []
    return [(model.description.class_names[int(label)], round(probability, 4)) for label, probability in found]
