"""Makes clean formula images more like photos."""

import torch
import torch.nn.functional as F

from benchmarks.parts import Batch, Transform
from benchmarks.transforms.images import affine_grid, between, blur, resampled
from fdsl_gen import option


class Augment(Transform, name="augment"):
    """Turns, enlarges, overlays, blurs and fades the labelled images. Each draws its own amounts, up to these limits.

    All of that grows from nothing at first, as a network that starts on hard images stalls at chance.
    """

    place = 45

    degrees: float = option(90.0, "Of turn, either way.", 0, 180)
    zoom: float = option(2.5, "Enlargement along each axis.", 1, 16)
    overlay: float = option(0.4, "How much of another image shows through.", 0, 1)
    soften: float = option(1.0, "How much of a 3x3 blur.", 0, 1)
    fade: float = option(0.6, "How far it fades towards a random colour.", 0, 1)
    ramp: float = option(0.3, "Share of the stage over which the amounts grow.", 0, 1)

    def transform(self, batch: Batch, progress: float) -> Batch:
        x, strength = batch["image"], min(progress / self.ramp, 1) if self.ramp else 1
        angle = between(-strength, strength, x, 1).squeeze(1).mul(self.degrees).deg2rad()
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
        matrix = F.pad(turn / self.zoom ** between(0, strength, x, 1, 2), (0, 1))
        batch = resampled(batch, affine_grid(matrix, x.shape[2]), "reflection")
        x = batch["image"]
        x = x.lerp(x.roll(1, 0), between(0, strength * self.overlay, x))
        x = x.lerp(blur(x), between(0, strength * self.soften, x))
        return batch | {"image": x.lerp(between(0, 1, x, 3, 1, 1), between(0, strength * self.fade, x))}
