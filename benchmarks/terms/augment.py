"""Makes clean formula images more like photos."""

from typing import Annotated

import torch
import torch.nn.functional as F
from msgspec import Meta

from benchmarks.training.step import Setup, Step, Term
from benchmarks.training.views import between, blur

Amount = Annotated[float, Meta(ge=0, le=1)]


class Augment(Term):
    """Changes the labelled images, and adds no loss. Each image draws its own amounts, up to these:

    It is turned by `degrees` either way and enlarged `zoom` times along each axis; `overlay` of another image shows
    through it; it is blurred by `soften` of a 3x3 filter; and it fades by `fade` towards a random colour. All of that
    grows from nothing over the first `ramp` of the stage, as a network that starts on hard images stalls at chance.
    """

    def __init__(
        self,
        setup: Setup,
        degrees: Annotated[float, Meta(ge=0, le=180)] = 90.0,
        zoom: Annotated[float, Meta(ge=1, le=16)] = 2.5,
        overlay: Amount = 0.4,
        soften: Amount = 1.0,
        fade: Amount = 0.6,
        ramp: Amount = 0.3,
    ) -> None:
        super().__init__(setup)
        self.degrees, self.zoom, self.ramp = degrees, zoom, ramp
        self.overlay, self.soften, self.fade = overlay, soften, fade

    def prepare(self, step: Step) -> None:
        x, strength = step.photos, min(step.progress / self.ramp, 1) if self.ramp else 1
        angle = between(-strength, strength, x, 1).squeeze(1).mul(self.degrees).deg2rad()
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
        matrix = F.pad(turn / self.zoom ** between(0, strength, x, 1, 2), (0, 1))
        grid = F.affine_grid(matrix, list(x.shape), align_corners=False)
        x = F.grid_sample(x, grid, padding_mode="reflection", align_corners=False)
        x = x.lerp(x.roll(1, 0), between(0, strength * self.overlay, x))
        x = x.lerp(blur(x), between(0, strength * self.soften, x))
        step.photos = x.lerp(between(0, 1, x, 3, 1, 1), between(0, strength * self.fade, x))
