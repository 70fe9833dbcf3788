"""Random numbers of other distributions than the uniform, made without logarithms so that every CPU agrees."""

from fdsl_gen.raster.jit import inner
from fdsl_gen.raster.random import subkey, uniform


@inner
def chance(key: int, counter: int, probability: float) -> bool:
    return uniform(key, counter, 0.0, 1.0) < probability


@inner
def bell(key: int, counter: int) -> float:
    """Nearly normal, with mean 0 and deviation 1, and within 3 of 0: the sum of three uniform numbers."""
    bits = subkey(key, counter)
    return ((bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) - 98302.5) * (2 / 65536)


@inner
def mostly_low(key: int, counter: int, low: float, high: float) -> float:
    """A float in [low, high), in the lowest quarter of that range half of the time."""
    t = uniform(key, counter, 0.0, 1.0)
    return low + (high - low) * t * t
