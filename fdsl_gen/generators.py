"""NumPy generators for a user's `draw`: the very ones that `default_rng(key)` gives, at a fraction of its cost.

NumPy spends longer on hashing a seed than a small picture takes to draw, so a kernel does that for a whole batch.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from fdsl_gen.raster.jit import kernel

_WORD = 0xFFFFFFFF


def generators(keys: np.ndarray) -> Iterator[np.random.Generator]:
    for key, state in zip(keys.tolist(), _states(keys).view(np.uint64), strict=True):
        yield np.random.Generator(np.random.PCG64(_Hashed(key % 2**64, state)))  # type: ignore[arg-type]


class _Hashed(ISpawnableSeedSequence):
    """A seed sequence whose first answer, the one that PCG64 asks for, is already known."""

    def __init__(self, entropy: int, state: np.ndarray) -> None:
        self.entropy, self._known = entropy, [state]

    @cached_property
    def _real(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.entropy)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return self._known.pop() if self._known else self._real.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        return self._real.spawn(n_children)


@kernel
def _states(keys: np.ndarray) -> np.ndarray:
    """`SeedSequence(key).generate_state(8)` for each key. NumPy promises that this hash never changes."""
    states, pool = np.empty((len(keys), 8), np.uint32), np.empty(4, np.int64)
    for i in range(len(keys)):
        factor = 0x43B0D7E5
        for j, word in enumerate((keys[i] & _WORD, keys[i] >> 32 & _WORD, 0, 0)):
            pool[j], factor = _scrambled(word, factor, 0x931E8875)
        for source in range(4):
            for target in range(4):
                if source != target:
                    word, factor = _scrambled(pool[source], factor, 0x931E8875)
                    mixed = (0xCA01F9DD * pool[target] - 0x4973F715 * word) & _WORD
                    pool[target] = mixed ^ mixed >> 16
        factor = 0x8B51F9DD
        for j in range(8):
            states[i, j], factor = _scrambled(pool[j % 4], factor, 0x58F38DED)
    return states


@kernel
def _scrambled(word: int, factor: int, step: int) -> tuple[int, int]:
    """A hashed 32-bit word, and the factor for the next."""
    following = factor * step & _WORD
    word = (word ^ factor) * following & _WORD
    return word ^ word >> 16, following
