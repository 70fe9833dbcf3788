"""Counter-based random numbers: a draw is a hash of a key and a counter, so no order of work can change it."""

import numpy as np

from fdsl_gen.raster.jit import inner


@inner
def subkey(key: int, counter: int) -> int:
    """64 random bits, which also serve as a key of their own: output `counter` of SplitMix64 seeded with `key`."""
    z = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))


@inner
def uniform(key: int, counter: int, low: float, high: float) -> float:
    """A float in [low, high)."""
    return low + (high - low) * (((subkey(key, counter) >> 11) & (2**53 - 1)) * 2.0**-53)


@inner
def integer(key: int, counter: int, low: int, high: int) -> int:
    """A whole number from low to high, both included."""
    return low + (subkey(key, counter) & (2**63 - 1)) % (high - low + 1)


@inner
def bits32(key: int, counter: int) -> np.uint32:
    """32 random bits from 32-bit arithmetic alone, so that loops over the counter vectorise on any CPU.

    Numba's operators widen their operands to 64 bits, which halves the lanes. NumPy's functions don't.
    """
    z = np.add(np.multiply(np.uint32(counter), np.uint32(0x9E3779B9)), np.uint32(key))
    z = np.add(np.multiply(_fold(z, 16), np.uint32(0x85EBCA6B)), np.uint32(key >> 32))
    return _fold(np.multiply(_fold(z, 13), np.uint32(0xC2B2AE35)), 16)


@inner
def _fold(z: np.uint32, shift: int) -> np.uint32:
    return np.bitwise_xor(z, np.right_shift(z, np.uint32(shift)))
