"""Perlin's fade, and his noise in one dimension."""

from typing import Any

import numpy as np

from fdsl_gen.raster.jit import inner
from fdsl_gen.raster.random import bits32


@inner
def fade(t: Any) -> Any:
    """6t^5 - 15t^4 + 10t^3."""
    return t * t * t * (t * (t * np.float32(6) - np.float32(15)) + np.float32(10))


@inner
def noise_1d(key: int, counter: int) -> np.float32:
    """One-dimensional noise at a random place: a random point of a cell, between two random slopes in [-1, 1]."""
    bits = bits32(key, counter)
    t = np.float32(np.int32(bits & 0xFFF)) * np.float32(1 / 4096)
    left = np.float32(np.int32(bits >> 12 & 0x3FF)) * np.float32(2 / 1023) - np.float32(1)
    right = np.float32(np.int32(bits >> 22)) * np.float32(2 / 1023) - np.float32(1)
    return left * t + fade(t) * (right * (t - np.float32(1)) - left * t)
