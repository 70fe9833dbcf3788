"""Our own method, `edge-match`: learn from the edge maps of photos, then self-train on the sketches."""

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.suite import Count
from benchmarks.training.step import Setup, Step, Term
from benchmarks.training.views import between, blur, cut_out, distort, gradients


def edge_maps(photos: Tensor, least: float, most: float, focus: float, soft: float) -> Tensor:
    """White lines on black, (n, 1, H, W): the ridges of the colour gradient, as in Canny's detector.

    Each image keeps a random share, from `least` to `most`, of its pixels. `focus` favours the middle of the frame,
    since a sketch has no background.
    """
    once = blur(photos.contiguous())
    dx, dy = gradients(torch.lerp(once, blur(once), between(0, 1, photos)))
    xx, yy, xy = (dx * dx).sum(1, True), (dy * dy).sum(1, True), (dx * dy).sum(1, True)
    strength = (xx + yy).sqrt()
    padded, side = F.pad(strength, (1, 1, 1, 1)), photos.shape[2]

    def beats(y: int, x: int) -> Tensor:
        ahead, behind = (padded[..., 1 + s * y :, 1 + s * x :][..., :side, :side] for s in (1, -1))
        return (strength >= ahead) & (strength > behind)

    straight = torch.where(xx > yy, beats(0, 1), beats(1, 0))
    ridge = torch.where((xx - yy).abs() > 2 * xy.abs(), straight, torch.where(xy > 0, beats(1, 1), beats(1, -1)))
    places = torch.linspace(-1, 1, side, device=photos.device) ** 4
    score = strength * ridge * (-focus * (places[:, None] + places)).exp()
    ranked = score.flatten(1).topk(int(most * side**2) + 1).values
    threshold = ranked.gather(1, (between(least, most, photos, 1) * side**2).long())
    lines = (score > threshold[..., None, None]).float()
    hard = ((blur(lines) - 0.12) * 2.6).clamp(0, 1)
    if not soft:
        return hard
    dx, dy = gradients(once)
    s = (dx * dx + dy * dy).sum(1, True).sqrt() * (-focus * (places[:, None] + places)).exp()
    top = s.flatten(1).topk(side**2 // 3).values
    t = top.gather(1, (between(0.12, 0.33, photos, 1) * side**2).long())[..., None, None]
    return torch.where(between(0, 1, photos) < soft, ((s / (t + 1e-6) - 0.85) * 2).clamp(0, 1), hard)


class Edges(Term):
    """Replaces a `share` of each batch of photos by their edge maps, distorted by `strength`. It adds no loss."""

    def __init__(
        self,
        setup: Setup,
        share: float = 1.0,
        least: float = 0.06,
        most: float = 0.18,
        focus: float = 1.5,
        strength: float = 0.5,
        soft: float = 0.0,
    ) -> None:
        super().__init__(setup)
        self.share, self.ink, self.strength = share, (least, most, focus, soft), strength

    def prepare(self, step: Step) -> None:
        count = round(self.share * len(step.photos))
        lines = distort(edge_maps(step.photos[:count], *self.ink), self.strength)
        step.photos = torch.cat([lines.expand(-1, 3, -1, -1), step.photos[count:]])


def balance(probabilities: Tensor, rounds: int = 10) -> Tensor:
    """Sinkhorn's scaling: rows stay distributions, and every column comes to the same total."""
    for _ in range(rounds):
        probabilities = probabilities / probabilities.sum(0).clamp(min=1e-30)
        probabilities = probabilities / probabilities.sum(1, keepdim=True)
    return probabilities


class SelfTraining(Term):
    """-log p(guess | strongly distorted sketch), over the sketches whose guess is trusted.

    The guess is the prediction for the clean sketch, balanced over the last `memory` sketches so that all classes but
    the `absent` ones are equally common. Within each class the most confident guesses are trusted: a share that grows
    from `first` to `last` over the stage.
    """

    needs_sketches = True
    recent: Tensor
    present: Tensor

    def __init__(
        self,
        setup: Setup,
        absent: tuple[str, ...] = (),
        memory: Count = 2048,
        first: float = 0.3,
        last: float = 0.9,
        strength: float = 1.0,
        cut: float = 0.4,
        sharpness: float = 2.0,
        teacher: bool = False,
    ) -> None:
        super().__init__(setup)
        self.memory, self.first, self.last = memory, first, last
        self.strength, self.cut, self.sharpness, self.teacher = strength, cut, sharpness, teacher
        present = [label for label, name in enumerate(setup.train.classes) if name.casefold() not in absent]
        self.register_buffer("present", torch.tensor(present))
        self.register_buffer("recent", torch.zeros(memory, len(present)))

    def loss(self, step: Step) -> Tensor:
        with torch.no_grad():
            guesses, trusted = self.guess(
                step.average(step.sketches).result if self.teacher else step.target.result, step.number, step.progress
            )
        strong = cut_out(distort(step.sketches[:, :1], self.strength), self.cut).expand(-1, 3, -1, -1)
        return (
            F.cross_entropy(step.run(strong, track=self.teacher).result, guesses, reduction="none") * trusted
        ).mean()

    def guess(self, logits: Tensor, number: int, progress: float) -> tuple[Tensor, Tensor]:
        """Each sketch's guessed label, and whether to trust it."""
        count = len(logits)
        known = torch.cat([logits[:, self.present], self.recent])
        self.recent = known[: self.memory]
        confidence, best = balance((known[: (number + 1) * count] * self.sharpness).double().softmax(1)).max(1)
        peers = best[:count, None] == best
        outranked = (peers & (confidence > confidence[:count, None])).sum(1) / peers.sum(1)
        return self.present[best[:count]], outranked < self.first + (self.last - self.first) * progress
