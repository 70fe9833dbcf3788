"""Our own method, `edge-match`: learn from the edge maps of photos, then self-train on the sketches."""

import math
from typing import Annotated

import torch
import torch.nn.functional as F
from msgspec import Meta
from torch import Tensor

from benchmarks.suite import Count, Share
from benchmarks.training.evaluation import outputs
from benchmarks.training.models import Output
from benchmarks.training.step import Setup, Step, Term
from benchmarks.training.views import between, blur, cut_out, distort, gradients

_FOCUS = 1.5  # how strongly edges fade towards the frame: a sketch has no background
_CELLS, _DIRECTIONS, _COMPONENTS = 6, 8, 64  # of the descriptor that finds similar sketches


def edge_maps(photos: Tensor) -> Tensor:
    """White lines on black, (n, 1, H, W). Half are thin ridges as in Canny's detector, and half are soft bands.

    Each image gets a random blur and a random amount of ink, so that neither can tell its class.
    """
    once, half, side = blur(photos.contiguous()), len(photos) // 2, photos.shape[2]
    dx, dy = gradients(torch.cat([once[:half], torch.lerp(once[half:], blur(once[half:]), between(0, 1, once[half:]))]))
    xx, yy, xy = (dx * dx).sum(1, True), (dy * dy).sum(1, True), (dx * dy).sum(1, True)
    places = torch.linspace(-1, 1, side, device=photos.device) ** 4
    strength, fade = (xx + yy).sqrt(), (-_FOCUS * (places[:, None] + places)).exp()
    bands = strength[:half] * fade
    ridges = strength[half:] * fade * _is_ridge(strength[half:], xx[half:], yy[half:], xy[half:])
    soft = (bands / (_level(bands, 0.12, 0.33) + 1e-6) - 0.85) * 2
    thin = (blur((ridges > _level(ridges, 0.06, 0.18)).float()) - 0.12) * 2.6  # about as wide as the sketches' pen
    return torch.cat([soft, thin]).clamp(0, 1)


def _level(scores: Tensor, least: float, most: float) -> Tensor:
    """For each image, the score that a random share of its pixels, from `least` to `most`, exceeds."""
    pixels = scores.shape[2] * scores.shape[3]
    ranked = scores.flatten(1).topk(int(most * pixels) + 1).values
    return ranked.gather(1, (between(least, most, scores, 1) * pixels).long())[..., None, None]


def _is_ridge(strength: Tensor, xx: Tensor, yy: Tensor, xy: Tensor) -> Tensor:
    """Whether a pixel beats its two neighbours across the edge."""
    padded, side = F.pad(strength, (1, 1, 1, 1)), strength.shape[2]

    def beats(y: int, x: int) -> Tensor:
        ahead, behind = (padded[..., 1 + s * y :, 1 + s * x :][..., :side, :side] for s in (1, -1))
        return (strength >= ahead) & (strength > behind)

    straight = torch.where(xx > yy, beats(0, 1), beats(1, 0))
    return torch.where((xx - yy).abs() > 2 * xy.abs(), straight, torch.where(xy > 0, beats(1, 1), beats(1, -1)))


class Edges(Term):
    """Replaces a `share` of each batch of photos by their edge maps, distorted by `strength`. It adds no loss."""

    def __init__(self, setup: Setup, share: Annotated[float, Meta(gt=0, le=1)] = 0.67, strength: float = 0.6) -> None:
        super().__init__(setup)
        self.share, self.strength = share, strength

    def prepare(self, step: Step) -> None:
        count = math.ceil(self.share * len(step.photos))
        lines = distort(edge_maps(step.photos[:count]), self.strength)
        step.photos = torch.cat([lines.expand(-1, 3, -1, -1), step.photos[count:]])


def orientations(images: Tensor) -> Tensor:
    """Histograms of gradient orientation on a coarse grid of soft cells. Nothing in them is learned."""
    with torch.autocast(images.device.type, enabled=False):
        (dx, dy), side, device = gradients(images[:, :1]), images.shape[2], images.device
        directions = torch.arange(_DIRECTIONS, device=device).view(-1, 1, 1) * (math.pi / _DIRECTIONS)
        along, energy = (dx * directions.cos() + dy * directions.sin()).square(), dx * dx + dy * dy + 1e-6
        votes = energy.sqrt() * (along / energy + 1e-3).square().square()
        places, centres = (
            (torch.arange(side, device=device) + 0.5) / side,
            torch.linspace(0.14, 0.86, _CELLS).to(device),
        )
        cells = (-0.5 * ((places - centres[:, None]) * _CELLS / 0.44).square()).clamp(min=-20).exp()
        return (cells @ votes @ cells.T).flatten(1).sqrt()


def neighbours(descriptors: Tensor, count: int) -> Tensor:
    """Each row's `count` nearest others, by the cosine of their half-whitened principal components."""
    centred = descriptors - descriptors.mean(0)
    variances, axes = torch.linalg.eigh(centred.T @ centred)
    points = F.normalize(centred @ (axes / variances.clamp(min=1e-3) ** 0.25)[:, -_COMPONENTS:])
    return torch.cat([(part @ points.T).topk(min(count + 1, len(points))).indices[:, 1:] for part in points.split(256)])


class SelfTraining(Term):
    """-log p(guess | strongly distorted sketch), where

        own   = p(lightly distorted sketch) / (running mean of p) ^ evenness, normalised, over the classes not `absent`
        guess = argmax of (1 - trust) own + trust (mean of the last `own` of its `k` most similar sketches)

    A model that has seen only photos errs at random among look-alike sketches, so their vote beats its own guess.
    Every guess counts: on the validation split, confidence thresholds did harm. The loss fades in over the share `ramp`
    of the stage. Photos and sketches go through one pass, so batch norm treats them alike.
    """

    needs_sketches = True
    present: Tensor
    memory: Tensor
    mean: Tensor

    def __init__(
        self,
        setup: Setup,
        absent: tuple[str, ...] = (),
        k: Count = 10,
        trust: Share = 0.7,
        evenness: float = 2.0,
        strength: float = 1.0,
        cut: Share = 0.3,
        ramp: Share = 0.7,
    ) -> None:
        super().__init__(setup)
        assert setup.unlabelled is not None
        self.trust, self.evenness, self.strength, self.cut, self.ramp = trust, evenness, strength, cut, ramp
        self.graph = neighbours(outputs(orientations, setup.unlabelled, setup.stage, setup.machine), k)
        present = [label for label, name in enumerate(setup.train.classes) if name.casefold() not in absent]
        self.register_buffer("present", torch.tensor(present))
        self.register_buffer("mean", torch.full((len(present),), 1 / len(present)))
        self.register_buffer("memory", self.mean.repeat(len(self.graph), 1))
        self._machine = setup.machine

    def prepare(self, step: Step) -> None:
        grey, count = step.sketches[:, :1], len(step.photos)
        with torch.no_grad(), self._machine.autocast():
            light = distort(grey, 0.3 * self.strength).expand(-1, 3, -1, -1)
            own = step.run(light, track=True).result[:, self.present].softmax(1)
            own, rows = self._machine.gather(own), self._machine.gather(step.rows)
            self.mean.lerp_(own.mean(0), 0.05)
            self.memory[rows] = F.normalize(own / self.mean**self.evenness, 1)
            votes = torch.lerp(self.memory[step.rows], self.memory[self.graph[step.rows]].mean(1), self.trust)
        strong = cut_out(distort(grey, self.strength), self.cut).expand(-1, 3, -1, -1)
        with self._machine.autocast():
            both = step.run(torch.cat([step.photos, strong]))
        step.source = Output(both.result[:count], both.map[:count])
        self._logits, self._guesses = both.result[count:], self.present[votes.argmax(1)]

    def loss(self, step: Step) -> Tensor:
        fade_in = (1 - math.cos(math.pi * min(step.progress / max(self.ramp, 1e-9), 1))) / 2
        return fade_in * F.cross_entropy(self._logits, self._guesses)
