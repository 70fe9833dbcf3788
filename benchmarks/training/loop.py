"""The one training loop."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import nn

from benchmarks.parts import Batch
from benchmarks.results.types import Training
from benchmarks.training.curves import Curves
from benchmarks.training.feed import Feed
from benchmarks.training.trainer import Trainer
from benchmarks.weights import files
from fdsl_gen.progress import progress_bar

CHECKPOINT_SECONDS = float(os.environ.get("BENCH_CHECKPOINT_SECONDS", 60))
_CURVE_POINTS = 50
_WRITE_SECONDS = 2  # between writings of the curves


def train(
    trainer: Trainer,
    title: str,
    checkpoint: Path | None = None,
    accuracy: Callable[[], float] | None = None,
    curves: Callable[[int], Curves] | None = None,
) -> Training:
    """Run a stage to its end, from its checkpoint if it has one. `curves` is given the step that it starts from."""
    stage, machine = trainer.stage, trainer.machine
    feeds = _feeds(trainer)
    steps = stage.steps or stage.epochs * len(feeds[0])
    log, testing, waited = Training(), 0.0, 0.0
    sums: dict[str, Any] = {}
    if checkpoint and (saved := files.read_checkpoint(checkpoint)):
        trainer.restore(saved["trainer"])
        log, (testing, waited) = msgspec.convert(saved["log"], Training), saved["clocks"]
        sums = {name: value.to(machine.device) for name, value in saved["sums"].items()}
    if not steps:
        return log
    first, earlier = log.steps, log.seconds
    trainer.fit_to_device(
        feeds[0].batches.batch_size, sum(feed.batches.batch_size for feed in feeds[1:]), steps - first
    )
    trainer.data.read([0])  # loads or compiles its kernels before the clock starts
    machine.wait()
    batches = _batches(feeds, first)

    def due(times: int) -> bool:
        return log.steps * times // steps > (log.steps - 1) * times // steps

    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar(steps, "step", machine.leads, desc=title, initial=first, leave=False))
        drawn = stack.enter_context(closing(curves(first))) if curves and machine.leads else None
        started = saved_at = drawn_at = time.perf_counter()
        for number in range(first, steps):
            if (fresh := number % len(feeds[0]) == 0) or number == first:
                trainer.reseed("epoch", number)
                for term in trainer.terms.values():
                    term.begin_epoch(fresh)
            for name, loss in trainer.step(number, steps, next(batches)).items():
                sums[name] = sums.get(name, 0) + loss.float()
            log.steps = number + 1
            if due(_CURVE_POINTS):  # only here does the loop wait for the device
                machine.average(sums.values())
                span = log.steps - (log.losses[-1][0] if log.losses else 0)
                means, sums = {name: value.item() / span for name, value in sums.items()}, {}
                if not all(map(math.isfinite, [*means.values(), _length(trainer.network)])):
                    log.failure = f"diverged by step {log.steps}"
                    break
                log.losses.append((log.steps, means))
                bar.set_postfix(loss=f"{sum(means.values()):.3f}", refresh=False)
            if due(stage.evaluations):
                machine.average(trainer.modules.buffers())
                if accuracy:
                    began = time.perf_counter()
                    log.accuracies.append((log.steps, accuracy()))
                    testing += time.perf_counter() - began
            now = time.perf_counter()
            log.seconds = earlier + now - started
            if drawn and (log.steps == steps or (due(_CURVE_POINTS) and now - drawn_at > _WRITE_SECONDS)):
                drawn.update(log)
                drawn_at = now
            if checkpoint and machine.leads and now - saved_at > CHECKPOINT_SECONDS:
                clocks = testing, waited + sum(feed.waited for feed in feeds)
                content = {"trainer": trainer.state(), "log": msgspec.to_builtins(log), "clocks": clocks, "sums": sums}
                files.save_checkpoint(checkpoint, content)
                saved_at = time.perf_counter()
            bar.update()
    log.data_wait = (waited + sum(feed.waited for feed in feeds)) / max(log.seconds - testing, 1e-9)
    return log


def _feeds(trainer: Trainer) -> list[Feed]:
    stage, machine, unlabelled = trainer.stage, trainer.machine, trainer.setup.unlabelled
    masks = any("mask" in term.needs for term in trainer.terms.values())
    feeds = [Feed(trainer.data, stage.batch, machine, 2 * trainer.seed, masks)]
    if unlabelled is not None:
        feeds.append(Feed(unlabelled, stage.unlabelled_batch, machine, 2 * trainer.seed + 1))
    return feeds


def _batches(feeds: list[Feed], first: int) -> Iterator[Batch]:
    """The feeds' tensors under their fields' names."""
    for labelled, *others in zip(*(feed.endless(first) for feed in feeds), strict=True):
        batch = dict(zip(("image", "label", "mask"), labelled, strict=False))
        yield batch | dict(zip(("unlabelled", "row"), others[0], strict=True)) if others else batch


def _length(network: nn.Module) -> float:
    return float(torch.stack(torch._foreach_norm([p.detach() for p in network.parameters()])).sum())
