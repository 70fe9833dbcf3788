"""One update: a batch through the transforms, the network, the losses and the optimisers."""

import copy
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from benchmarks.parts import Batch, Loss, Outputs, Setup, Term, Transform, terms_of
from benchmarks.stage import Stage
from benchmarks.training import fitting, optimizers
from benchmarks.training.machine import Machine
from benchmarks.training.network import Network
from benchmarks.transforms.crops import training_view
from fdsl_gen import Dataset
from fdsl_gen.store.manifest import fingerprint


class _Objective(nn.Module):
    """The network and its losses as one module, which is what `DistributedDataParallel` wraps."""

    def __init__(self, network: Network, losses: dict[str, Loss]) -> None:
        super().__init__()
        self.network, self.heads, self.losses = network, nn.ModuleDict(losses), losses

    def forward(self, outputs: Outputs, progress: float) -> dict[str, Tensor]:
        return {name: term.loss(outputs, outputs.batch, progress) for name, term in self.losses.items()}


class Trainer:
    """A network, its terms and their optimisers. Its random numbers depend on the seed and the step alone."""

    def __init__(
        self,
        network: Network,
        stage: Stage,
        machine: Machine,
        seed: int,
        train: Dataset,
        unlabelled: Dataset | None = None,
        examples: Dataset | None = None,
    ) -> None:
        self.network, self.stage, self.machine, self.seed = network.on(machine.device), stage, machine, seed
        self.average = copy.deepcopy(network).eval().requires_grad_(False) if stage.average else network
        self.setup = Setup(network, self.average, stage, machine, train, unlabelled, examples)
        self.terms: dict[str, Term] = terms_of(stage)
        self.data = train
        for term in self.terms.values():
            term.build(self.setup)
            self.data = term.training_data(self.data)
        self.transforms = [term for term in self.terms.values() if isinstance(term, Transform)]
        self.losses = {name: term for name, term in self.terms.items() if isinstance(term, Loss) and term.is_loss}
        self.modules = nn.ModuleDict({"network": network, "average": self.average, "terms": nn.ModuleDict(self.terms)})
        self.modules.to(machine.device)
        self.carried = nn.ModuleDict({name: term for name, term in self.terms.items() if term.carried})
        self.scaler = torch.amp.GradScaler(machine.device.type, enabled=machine.precision == torch.float16)
        self.objective: nn.Module = _Objective(network, self.losses)
        self.pieces = 1  # passes that a batch is cut into
        self.make_optimizers()

    def make_optimizers(self) -> None:
        stage, machine, network = self.stage, self.machine, self.network
        self._averaged = _floats(self.average), _floats(network)
        critics = [parameter for term in self.losses.values() for parameter in term.critics()]
        heads = [p for p in self.modules["terms"].parameters() if p.requires_grad and p not in set(critics)]
        self.optimizer = optimizers.create(stage, optimizers.groups_of(network.body, heads, stage), machine.device)
        self.critic_optimizer = optimizers.create(stage, [{"params": critics}], machine.device) if critics else None

    def fit_to_device(self, images: int, unlabelled: int, steps: int) -> None:
        """Get ready for `steps` batches, of which this process has so many labelled and unlabelled images."""
        machine, stage = self.machine, self.stage
        passes = 1 + sum(term.passes for term in self.losses.values())
        image_bytes = fitting.activation_bytes(self.network, stage.crop, machine) * passes * (1 + unlabelled / images)
        self.pieces = fitting.pieces_needed(self.network, stage, machine, images, image_bytes)
        self.pieces = min(self.pieces, max(unlabelled // 2, 1)) if unlabelled else self.pieces
        if self.pieces > 1:
            machine.say(
                f"each batch of {images} goes through in {self.pieces} passes, with their gradients added up; batch "
                f"norm, mixup and contrastive losses then see only {images // self.pieces} images at a time"
            )
        if not unlabelled and passes == 1:  # other stages make passes of too many kinds
            shape = (-(-images // self.pieces), 3, stage.crop, stage.crop)
            fitting.compile_if_worthwhile(self.network, shape, image_bytes * images * steps, machine)
        if machine.world > 1 and not self.critic_optimizer:
            self.objective = DistributedDataParallel(
                self.objective, broadcast_buffers=False, find_unused_parameters=True
            )

    def reseed(self, *place: object) -> None:
        seed = int(fingerprint([self.seed, *place]), 16)
        self.machine.generator.manual_seed(seed)
        self.setup.host = np.random.default_rng(seed)

    def step(self, number: int, steps: int, read: Batch) -> dict[str, Tensor]:
        """One update of the critics, if any, then one of everything else. Returns each loss."""
        for term in self.terms.values():
            term.begin_step(number)
        lr, progress = optimizers.rate(self.stage, number, steps), number / steps
        # One pass serves both updates. With several, keeping them would need the memory that they are there to save.
        kept = self._outputs(read, number, progress, 0) if self.pieces == 1 else None
        if self.critic_optimizer:
            for piece in range(self.pieces):
                outputs = kept or self._outputs(read, number, progress, piece)
                with self.machine.autocast():
                    judged = [
                        term.critic_loss(outputs, outputs.batch) for term in self.losses.values() if term.critics()
                    ]
                self._backward(torch.stack(judged).sum() * self._share(read, piece), self.critic_optimizer)
            self._update(self.critic_optimizer, lr)
        means: dict[str, Tensor] = {}
        for piece in range(self.pieces):
            outputs, share = kept or self._outputs(read, number, progress, piece), self._share(read, piece)
            with self._exchanging(piece == self.pieces - 1):
                with self.machine.autocast():
                    losses = self.objective(outputs, progress)
                self._backward(
                    sum(loss * (self.terms[name].weight * share) for name, loss in losses.items()), self.optimizer
                )
            with self.machine.autocast():
                outputs.finish()
            means = {name: means.get(name, 0) + loss.detach() * share for name, loss in losses.items()}
        self._update(self.optimizer, lr)
        self.scaler.update()
        if self.average is not self.network:
            torch._foreach_lerp_(*self._averaged, 1 - min(self.stage.average, (number + 1) / (number + 10)))
        return means

    def _outputs(self, read: Batch, number: int, progress: float, piece: int) -> Outputs:
        batch = self.transformed(read, number, progress, piece)
        by_a_loss = any(loss.tracks_statistics for loss in self.losses.values())
        return Outputs(self.network, batch, self.machine.generator, by_a_loss)

    def transformed(self, read: Batch, number: int, progress: float, piece: int = 0) -> Batch:
        """One piece of the batch as it was read, after the transforms."""
        self.reseed(number, self.machine.rank + piece * self.machine.world)
        batch = {name: field.tensor_split(self.pieces)[piece] for name, field in read.items()}
        batch = training_view(batch, self.stage, crop=not any(term.crops for term in self.transforms))
        for term in self.transforms:
            batch = term.transform(batch, progress)
        return batch

    def _share(self, read: Batch, piece: int) -> float:
        return len(range(piece, len(read["label"]), self.pieces)) / len(read["label"])

    def _exchanging(self, now: bool) -> Any:
        """Gradients go to the other processes during the backward pass of the last piece."""
        return (
            nullcontext()
            if now or not isinstance(self.objective, DistributedDataParallel)
            else self.objective.no_sync()
        )

    def _backward(self, loss: Any, optimizer: torch.optim.Optimizer) -> None:
        self.scaler.scale(loss).backward(inputs=optimizers.parameters_of(optimizer) if self.critic_optimizer else None)

    def _update(self, optimizer: torch.optim.Optimizer, lr: float) -> None:
        parameters = optimizers.parameters_of(optimizer)
        if self.critic_optimizer:  # two optimisers take turns, which `DistributedDataParallel` can't follow
            self.machine.average(parameter.grad for parameter in parameters)
        if self.stage.clip:
            self.scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(parameters, self.stage.clip)
        optimizers.set_rate(optimizer, lr)
        self.scaler.step(optimizer)
        optimizer.zero_grad()

    def _stateful(self) -> list[Any]:
        return [self.modules, self.optimizer, self.scaler, *filter(None, [self.critic_optimizer])]

    def state(self) -> list[dict[str, Any]]:
        return [owner.state_dict() for owner in self._stateful()]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for owner, saved in zip(self._stateful(), state, strict=True):
            owner.load_state_dict(saved)


def _floats(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
