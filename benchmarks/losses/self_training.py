"""The second half of our own method, `edge-match`: self-training on the sketches."""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.losses import look_alikes
from benchmarks.parts import Batch, Loss, Outputs, Setup, Transform
from benchmarks.stage import NEARLY_ONE
from benchmarks.training.inference import over_images
from benchmarks.transforms.images import cut_out, distort
from fdsl_gen import UsageError, option

_DOUBT = (0.05, 0.11)  # nats between the guesses' shares and even ones: where doubt of even classes starts, and is full
_LEEWAY = (0.4, 1.3)  # under full doubt, the shares that are left alone, as multiples of an even share


class SelfTraining(Transform, Loss, name="self_training"):
    """-log p(guess | strongly distorted sketch), where

        own   = p(lightly distorted sketch) / excess ^ evenness, normalised, over the classes that have sketches
        guess = argmax of (1 - trust) own + trust (mean of the last `own` of its `k` most similar sketches)

    A model that has seen only photos errs at random among look-alike sketches, so their vote beats its own guess. With
    `flip`, mirror images count as alike. Photos and sketches go through one pass, so batch norm treats them alike.

    Left alone, clear classes swallow vague ones, so each is held back by the excess of its running share of p over an
    even share. If the shares stay uneven all the same, the classes are taken to be uneven, and only the part of a share
    outside 0.4 to 1.3 times an even one counts.
    """

    place = 90
    needs = ("unlabelled",)

    absent: tuple[str, ...] = option((), "Classes never to guess, besides those that the sketches' folder lacks.")
    k: int = option(10, "Similar sketches that vote.", 1)
    trust: float = option(0.7, "Their share of the vote.", 0, NEARLY_ONE)
    evenness: float = option(2.0, "How hard a class is held back by its excess.", 0)
    strength: float = option(1.0, "Of the strong distortion.", 0)
    cut: float = option(0.3, "Side of the square that is blacked out, as a share of the image's.", 0, NEARLY_ONE)
    ramp: float = option(0.7, "Share of the stage over which the loss fades in.", 0, NEARLY_ONE)

    def build(self, setup: Setup) -> None:
        assert setup.unlabelled is not None
        describe = functools.partial(look_alikes.descriptors, mirrored=setup.stage.flip)
        described = over_images(describe, setup.unlabelled, setup.stage, setup.machine)
        self.graph = look_alikes.neighbours(described, self.k)
        absent = [name.casefold() for name in (*self.absent, *getattr(setup.unlabelled, "empty_classes", ()))]
        present = [label for label, name in enumerate(setup.train.classes) if name.casefold() not in absent]
        if not present:
            raise UsageError("self_training has no class left to guess: take some out of `absent`")
        self.present = nn.Buffer(torch.tensor(present))
        self.mean = nn.Buffer(torch.full((len(present),), 1 / len(present)))
        self.memory = nn.Buffer(self.mean.repeat(len(self.graph), 1))
        self._machine = setup.machine

    def transform(self, batch: Batch, progress: float) -> Batch:
        grey = batch["unlabelled"][:, :1]
        light, strong = distort(grey, 0.3 * self.strength), cut_out(distort(grey, self.strength), self.cut)
        return batch | {"light": light.expand(-1, 3, -1, -1), "beside": strong.expand(-1, 3, -1, -1)}

    def loss(self, outputs: Outputs, batch: Batch, progress: float) -> Tensor:
        rows = batch["row"]
        with torch.no_grad():
            own = self._machine.gather(outputs.run(batch["light"], track=True).logits[:, self.present].softmax(1))
            self.mean.lerp_(own.mean(0), 0.05)
            self.memory[self._machine.gather(rows)] = F.normalize(own / excess(self.mean) ** self.evenness, 1)
            votes = torch.lerp(self.memory[rows], self.memory[self.graph[rows]].mean(1), self.trust)
        fade_in = (1 - math.cos(math.pi * min(progress / max(self.ramp, 1e-9), 1))) / 2
        return fade_in * F.cross_entropy(outputs.beside.logits, self.present[votes.argmax(1)])


def excess(shares: Tensor) -> Tensor:
    """Each class's share over the nearest that is expected of it. The range widens as the shares prove uneven."""
    relative = (shares * len(shares)).clamp(min=1e-6)
    divergence = (shares * relative.log()).sum()
    doubt = ((divergence - _DOUBT[0]) / (_DOUBT[1] - _DOUBT[0])).clamp(0, 1)
    return relative / relative.clamp(_LEEWAY[0] ** doubt, _LEEWAY[1] ** doubt)
