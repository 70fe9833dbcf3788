"""Training steps and augmentation. Times are for one image."""

import copy
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import timm.data
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, RandomSampler
from torchvision import datasets
from torchvision.transforms import v2

import fdsl_gen
from benchmarks.commands.shared import suite_of
from benchmarks.parts import Batch, terms_of
from benchmarks.settings import changed
from benchmarks.speed.timing import LASTING_FORKS, Bench, Row
from benchmarks.stage import Stage
from benchmarks.training.feed import Feed
from benchmarks.training.machine import Machine
from benchmarks.training.network import Network
from benchmarks.training.trainer import Trainer
from fdsl_gen import Dataset
from fdsl_gen.progress import say

_LONG = 10**6  # steps: these rows stand for a stage that is worth compiling


def rows(bench: Bench) -> Iterator[Row]:
    machine = Machine.start()
    yield _small_step(bench, machine)
    if machine.cuda or bench.brief:
        yield from _resnet(bench, machine)
    else:
        say("left out: ResNet-50 needs a CUDA device")


def _endless(loader: DataLoader[Any]) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def _loader(data: Any, batch: int, steps: int, machine: Machine, **options: Any) -> Iterator[Any]:
    """A pass is one round of a race, or else its workers would go on during our turn."""
    options["sampler"] = RandomSampler(data, num_samples=steps * batch)
    options |= {"pin_memory": machine.cuda, "drop_last": True} | LASTING_FORKS
    return _endless(DataLoader(data, batch, num_workers=machine.readers, **options))


def _ours(stage: Stage, data: Dataset, machine: Machine) -> tuple[Trainer, Iterator[Batch]]:
    trainer = Trainer(Network(stage, len(data.classes)), stage, machine, 0, data)
    fed = Feed(data, stage.batch, machine, 0).endless(0)
    return trainer, ({"image": images, "label": labels} for images, labels in fed)


def _stepping(trainer: Trainer, batches: Iterator[Batch], steps: int) -> Callable[[], float]:
    """Reading the last loss waits for the device."""
    return lambda: [trainer.step(number, steps, next(batches)) for number in range(steps)][-1]["labels"].item()


def _plain_loop(
    network: Network, stage: Stage, machine: Machine, batches: Iterator[Any], steps: int
) -> Callable[[], float]:
    """The same network in a loop with nothing else: mixed precision, channels last and a fused optimiser."""
    optimizer = torch.optim.SGD(
        network.parameters(), stage.lr, stage.momentum, weight_decay=stage.weight_decay, fused=True
    )

    def run() -> float:
        for images, labels in itertools.islice(batches, steps):
            with machine.autocast():
                logits = network(images.to(machine.device, non_blocking=True).div(255)).logits
            loss = F.cross_entropy(logits, labels.to(machine.device, non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()

    return run


def _small_step(bench: Bench, machine: Machine) -> Row:
    """The peer's images are already on the device, and it neither crops nor flips them."""
    stage, steps = (
        Stage(model="small", size=32, crop=32, batch=bench.sized(128, 4), shift=4, flip=True),
        bench.sized(60, 1),
    )
    fdsl_gen.write(fdsl_gen.TileDB(categories=10, instances=bench.sized(200, 2), size=32), bench.folder / "small")
    data = fdsl_gen.load(bench.folder / "small")
    trainer, batches = _ours(stage, data, machine)
    images = torch.from_numpy(data.read(range(len(data)))).to(machine.device).permute(0, 3, 1, 2)
    labels = torch.from_numpy(data.targets).to(machine.device)
    drawn = (torch.randint(len(data), (stage.batch,), device=machine.device) for _ in itertools.count())
    plain = _plain_loop(
        copy.deepcopy(trainer.network), stage, machine, ((images[rows], labels[rows]) for rows in drawn), steps
    )
    ours, theirs = bench.race(steps * stage.batch, _stepping(trainer, batches, steps), plain)
    return Row(f"a step at scale `cpu` on {machine.describe().device}", ours, "a tuned plain loop", theirs, 1)


def _resnet(bench: Bench, machine: Machine) -> Iterator[Row]:
    size, steps = bench.sized(256, 32), bench.sized(48, 1)
    model = "test_resnet" if bench.brief else "resnet50"
    stage = Stage(model=model, size=size, crop=size * 7 // 8, batch=bench.sized(256, 2))
    data = fdsl_gen.TileDB(categories=bench.sized(100, 2), instances=bench.sized(154, 2), size=size)
    trainer, fed = _ours(stage, data, machine)
    network = copy.deepcopy(trainer.network)
    trainer.fit_to_device(stage.batch, 0, bench.sized(_LONG, 1))
    if machine.compiles and not bench.brief:
        network.compile(dynamic=False)
    resident = itertools.repeat({name: field.clone() for name, field in next(fed).items()})

    fdsl_gen.export(data, bench.folder / "pngs")
    transform = v2.Compose([v2.RandomCrop(stage.crop), v2.PILToTensor()])  # bytes, to be normalised on the device
    loader = _loader(datasets.ImageFolder(bench.folder / "pngs" / "train", transform), stage.batch, steps, machine)
    last = (
        (images.to(machine.device, non_blocking=True).contiguous(memory_format=torch.channels_last), labels)
        for images, labels in loader
    )
    runners = (
        _stepping(trainer, fed, steps),
        _stepping(trainer, resident, steps),
        _plain_loop(network, stage, machine, last, steps),
    )
    formula, memory, theirs = bench.race(steps * stage.batch, *runners, rounds=3)
    path = f"ResNet-50 at {stage.crop} px on {machine.describe().device}, from the formula"
    yield Row(path, formula, "the same, fed from device memory", memory, 0.95)
    yield Row(path, formula, f"a compiled 16-bit loop over `ImageFolder`, {machine.readers} workers", theirs)


def augmentation(bench: Bench) -> Iterator[Row]:
    """Both sides read the same formula with all cores, and end with float batches on the device."""
    machine = Machine.start()
    for size, crop in ((32, 32),) if bench.brief else ((40, 32), (256, 224)):
        batch = bench.sized(128 if crop < 100 or machine.cuda else 32, 4)
        steps = bench.sized(4 * machine.readers if machine.cuda else 16, 1)
        data = fdsl_gen.TileDB(categories=100, instances=bench.sized(1000, 1), size=size)
        for recipe, peer, loader in (
            ("deit", "timm", _timm_loader),
            ("contrastive", "torchvision", _contrastive_loader),
        ):
            stage = suite_of("speed", {"row": [{"use": f"{recipe}-pretrain"}]}, "paper", 1).rows[0].stages[0]
            terms = {name: changed(term) for name, term in terms_of(stage).items() if name != "blend"}  # no peer has it
            stage = dataclasses.replace(
                stage, model="tiny", size=size, crop=crop, batch=batch, drop_path=0, terms=terms
            )
            trainer, fed = _ours(stage, data, machine)
            ours = (trainer.transformed(read, number, 1.0)["image"] for number, read in enumerate(fed))
            runners = (_draining(batches, steps) for batches in (ours, loader(data, stage, steps, machine)))
            times = bench.race(steps * batch, *runners, rounds=3)
            path = f"{recipe} augmentation at {crop} px on {machine.describe().device}"
            yield Row(path, times[0], f"{peer} in a `DataLoader`, {machine.readers} workers", times[1])


def _draining(batches: Iterator[torch.Tensor], steps: int) -> Callable[[], float]:
    return lambda: [next(batches)[0, 0, 0, 0] for _ in range(steps)][-1].item()


def _timm_loader(data: fdsl_gen.TileDB, stage: Stage, steps: int, machine: Machine) -> Iterator[torch.Tensor]:
    """timm's quickest way: bytes from the workers, mixed as they are collated, then erased on the device."""
    transform = timm.data.create_transform(
        stage.crop, True, hflip=0, auto_augment="rand-m9-mstd0.5-inc1", interpolation="bilinear", use_prefetcher=True
    )
    mixup = timm.data.FastCollateMixup(mixup_alpha=0.8, cutmix_alpha=1.0, num_classes=data.categories)
    erase = timm.data.random_erasing.RandomErasing(0.25, mode="pixel", device=machine.device)
    loader = _loader(dataclasses.replace(data, transform=transform), stage.batch, steps, machine, collate_fn=mixup)
    return (erase(images.to(machine.device, non_blocking=True).div(255)) for images, _ in loader)


def _contrastive_loader(data: fdsl_gen.TileDB, stage: Stage, steps: int, machine: Machine) -> Iterator[torch.Tensor]:
    scale = stage.crop / 224
    view = v2.Compose(
        [
            v2.RandomResizedCrop(stage.crop, (0.2, 1)),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomHorizontalFlip(),
            v2.PILToTensor(),
            v2.RandomApply([v2.GaussianBlur(2 * math.ceil(5 * scale) + 1, (0.1 * scale, 2 * scale))], 0.5),
        ]
    )
    loader = _loader(
        dataclasses.replace(data, transform=lambda image: (view(image), view(image))), stage.batch, steps, machine
    )
    return (torch.cat([one.to(machine.device, non_blocking=True) for one in views]).div(255) for views, _ in loader)
