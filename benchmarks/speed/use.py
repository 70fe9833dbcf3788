"""Predicting and probing. Times are for the whole job."""

import shutil
from collections.abc import Iterator

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

import fdsl_gen
from benchmarks.evaluators.probe import fit
from benchmarks.speed import svg
from benchmarks.speed.timing import Bench, Row, run
from benchmarks.stage import IMAGENET_MEAN, IMAGENET_STD, Stage
from benchmarks.training.network import Network
from benchmarks.weights import files
from benchmarks.weights.description import Description

_PENALTY = 0.01


def rows(bench: Bench) -> Iterator[Row]:
    yield from _probes(bench)
    weights, count = bench.folder / "small.safetensors", bench.sized(100_000, 4)
    seen = Description(model="small", size=32, crop=32, class_names=["a", "b"], mean=IMAGENET_MEAN, std=IMAGENET_STD)
    files.save(weights, Network(Stage(model="small", size=32, crop=32), 2).body.state_dict(), seen)
    fdsl_gen.export(fdsl_gen.TileDB(categories=4, instances=count // 4, size=32), bench.folder / "pngs")
    shutil.copy(next((bench.folder / "pngs").rglob("*.png")), bench.folder / "one.png")
    drawn = svg.files(bench.folder / "svgs", bench.sized(3000, 0))
    jobs = {
        "one file of 32 px": "one.png",
        f"{count:,} files of 32 px": "pngs/train",
        f"{len(drawn):,} SVG files": "svgs",
    }
    for what, path in list(jobs.items())[: bench.sized(3, 1)]:
        done = run("benchmarks", "predict", "--weights", weights, bench.folder / path)
        yield Row(f"`bench predict`, `small`, {what}", done.seconds, note=f"{done.megabytes:.0f} MB")


def _probes(bench: Bench) -> Iterator[Row]:
    """Correlated features with overlapping classes. Both sides stop at the same size of gradient."""
    for count, width, classes in ((40, 4, 2),) if bench.brief else ((2000, 128, 10), (20_000, 512, 100)):
        random = np.random.default_rng(0)
        labels = np.arange(count) % classes
        hidden = 0.3 * random.normal(size=(classes, 32))[labels] + random.normal(size=(count, 32))
        features = np.maximum(hidden @ random.normal(size=(32, width)), 0).astype(np.float32)
        features = (features - features.mean(0)) / features.std(0)
        points, start = torch.from_numpy(np.c_[features, np.ones(count, np.float32)]), torch.zeros(width + 1, classes)
        peer = LogisticRegression(alpha=_PENALTY * count, max_iter=300)
        runners = lambda: fit(points, torch.from_numpy(labels), _PENALTY, start), lambda: peer.fit(features, labels)
        ours, theirs = bench.race(1, *runners, rounds=2)
        yield Row(f"a probe on {count:,} x {width} features, {classes} classes", ours, "scikit-learn", theirs)
