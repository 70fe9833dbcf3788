import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.cli import main
from benchmarks.data.sources import Data
from benchmarks.training.machine import Machine

CPU = Machine(torch.device("cpu"))
TINY = {
    "model": "tiny",
    "size": 32,
    "crop": 32,
    "batch": 8,
    "unlabelled_batch": 8,
    "steps": 2,
    "evaluations": 1,
    "per_class": 0,
}


def write_images(folder, classes, count, size=(32, 32), suffix="png"):
    """Noise whose brightness tells the class."""
    random = np.random.default_rng(count)
    for label, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for i in range(count):
            pixels = random.integers(0, 50, (*size, 3)) + 200 * label // len(classes)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{i}.{suffix}")
    return folder


@pytest.fixture
def target(tmp_path):
    write_images(tmp_path / "target/train", "abc", 8)
    write_images(tmp_path / "target/val", "abc", 7)
    return tmp_path / "target"


@pytest.fixture
def bench(call):
    return lambda *arguments: call(main, *arguments)


def trained(stage, train, unlabelled, test, folder):
    """The outcome of one stage on data in memory."""
    from benchmarks.stages import Planned, run_chain

    stages = stage if isinstance(stage, list) else [stage]
    return run_chain(
        [Planned(s, Data(train, unlabelled if s.unlabelled else None, test)) for s in stages], 0, folder, CPU, ""
    )[-1]
