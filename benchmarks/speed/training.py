"""ResNet-50 at 224 px on a GPU. Times are for one image."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torchvision import datasets, models, transforms

import fdsl_gen
from benchmarks import terms
from benchmarks.speed.timing import Bench, Row
from benchmarks.suite import Stage
from benchmarks.training.feed import Feed
from benchmarks.training.loop import Trainer
from benchmarks.training.machine import Machine
from benchmarks.training.models import Network
from benchmarks.training.step import Setup
from fdsl_gen.progress import say


def rows(bench: Bench) -> Iterator[Row]:
    machine = Machine.start()
    if not (machine.cuda or bench.brief):
        say("left out: training needs a CUDA device")
        return
    size, steps = bench.sized(256, 32), bench.sized(40, 1)
    stage = Stage(size=size, crop=size * 7 // 8, batch=bench.sized(256, 2), terms=terms.settle({"labels": {}}, False))
    data = fdsl_gen.TileDB(categories=bench.sized(100, 2), instances=bench.sized(103, 2), size=size)
    network = Network(stage, data.categories).to(machine.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    setup = Setup(network, stage, machine, data)
    trainer, fed = Trainer(setup, terms.build(setup), 0), Feed(data, stage.batch, machine, 0).endless(0)
    resident = itertools.repeat(tuple(tensor.clone() for tensor in next(fed)))

    def ours(batches: Any) -> float:
        losses = [trainer.step(number, steps, next(batches)) for number in range(steps)]
        return losses[-1]["labels"].item()  # waits for the device

    fdsl_gen.export(data, bench.folder / "pngs")
    transform = transforms.Compose(
        [transforms.RandomCrop(stage.crop), transforms.ToTensor(), transforms.Normalize(0.2, 0.5)]
    )
    folder = datasets.ImageFolder(bench.folder / "pngs" / "train", transform)
    loader = torch.utils.data.DataLoader(
        folder,
        stage.batch,
        True,
        num_workers=machine.readers,
        pin_memory=machine.cuda,
        drop_last=True,
        persistent_workers=True,
    )
    model, loaded = (
        models.resnet50(num_classes=data.categories).to(machine.device),
        itertools.chain.from_iterable(itertools.repeat(loader)),
    )
    optimizer = torch.optim.SGD(model.parameters(), stage.lr, stage.momentum, weight_decay=stage.weight_decay)

    def plain() -> float:
        for images, labels in itertools.islice(loaded, steps):
            loss = F.cross_entropy(model(images.to(machine.device, non_blocking=True)), labels.to(machine.device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()

    formula, memory, theirs = bench.race(
        steps * stage.batch, lambda: ours(fed), lambda: ours(resident), plain, rounds=3
    )
    path = f"ResNet-50 at {stage.crop} px on {machine.describe()['device']}, from the formula"
    yield Row(path, formula, "the same, fed from device memory", memory, 0.95)
    yield Row(path, formula, "a plain fp32 `ImageFolder` loop", theirs)
