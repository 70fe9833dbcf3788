"""A coat is a colour and a texture, as a record of `COAT`. At each point it shows

    colour + tint x pattern + grain x noise

The noise is a sum of ever finer waves, each bent by those before it, down to the size of a pixel. The pattern is two
crossed waves that the noise bends, clipped to [-1, 1]: stripes, checks, spots or blotches.
"""

from typing import Any

import numpy as np

from fdsl_gen.raster.curves import turn
from fdsl_gen.raster.draws import bell, chance, mostly_low
from fdsl_gen.raster.jit import inner
from fdsl_gen.raster.random import integer, uniform

COAT = np.dtype(
    [
        ("colour", "f4", 3),  # from 0 to 1
        ("tint", "f4", 3),  # what the pattern adds and takes away
        ("grain", "f4"),  # the same for the noise, in every channel
        ("coarse", "f4"),  # the frequency of the noise's first wave, in cycles a side
        ("stretch", "f4"),  # scales the noise's frequencies along u, to make fibres
        ("stripes", "c8"),  # the pattern's frequency and direction
        ("cross", "f4"),  # the weight of its second wave: 0 for stripes, 1 for checks or spots
        ("warp", "f4"),  # how many cycles the noise bends it
        ("bias", "f4"),  # turns checks into spots, and bands into lines
        ("sharp", "f4"),  # from 1, for soft waves, up
    ],
    align=True,
)


@inner
def add_colour(rgb: np.ndarray, light: float, warm: float, green: float) -> None:
    """Move a colour along three opponent axes: dark to light, blue to red, and purple to green."""
    rgb[0] += light + warm - green
    rgb[1] += light + green
    rgb[2] += light - warm - green


@inner
def flat_grey(coat: Any, light: float) -> None:
    for channel in range(3):
        coat.colour[channel], coat.tint[channel] = light, 0
    coat.grain, coat.coarse = 0, np.inf


@inner
def draw_texture(key: int, coat: Any) -> None:
    """Give a coat a random texture, and leave its colour alone."""
    contrast = mostly_low(key, 0, 0, 0.3) if chance(key, 1, 0.6) else 0.0
    for channel in range(3):
        coat.tint[channel] = 0
    add_colour(coat.tint, contrast, 0.25 * contrast * bell(key, 2), 0.12 * contrast * bell(key, 3))
    coat.grain, coat.coarse = mostly_low(key, 4, 0.02, 0.25), mostly_low(key, 5, 1, 5)
    coat.stretch = uniform(key, 6, 0.1, 1) if chance(key, 7, 0.4) else 1.0
    direction = uniform(key, 8, 0, 1) if chance(key, 9, 0.5) else integer(key, 8, 0, 1) / 4
    coat.stripes = mostly_low(key, 10, 1.5, 11) * turn(direction)
    coat.cross = uniform(key, 11, 0.5, 1) if chance(key, 12, 0.5) else 0.0
    coat.warp, coat.bias, coat.sharp = (
        mostly_low(key, 13, 0, 1.2),
        uniform(key, 14, -0.8, 0.8),
        mostly_low(key, 15, 1, 8),
    )


@inner
def regrade(coat: Any, gain: float, saturation: float, light: float, warm: float, green: float) -> None:
    """What a camera does to every coat of a picture: scale its colourfulness, then all of it, then add a colour."""
    for rgb in (coat.colour, coat.tint):
        grey = (rgb[0] + rgb[1] + rgb[2]) * (1 / 3)
        for channel in range(3):
            rgb[channel] = (grey + (rgb[channel] - grey) * saturation) * gain
    coat.grain *= gain
    add_colour(coat.colour, light, warm, green)
