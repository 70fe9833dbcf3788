"""The manual's example of a user's formula."""

import numpy as np

import fdsl_gen


class Rings(fdsl_gen.Formula):
    """Rings around a point. A category is their spacing and their squash."""

    channels = 1

    size: int = 64

    def draw(self, category: np.random.Generator, instance: np.random.Generator) -> np.ndarray:
        spacing, squash = category.uniform(3, 16), category.uniform(0.3, 3)
        y, x = np.mgrid[: self.size, : self.size] - instance.uniform(0, self.size, (2, 1, 1))
        phase = np.sqrt(squash * x * x + y * y / squash) / spacing % 1
        return (abs(2 * phase - 1) * 255).astype(np.uint8)

    def by_hand(self, row: int) -> tuple[np.ndarray, int]:
        """An image and its label, as a user would get them without the toolkit."""
        label = row // self.instances
        return self.draw(np.random.default_rng(label), np.random.default_rng(row))[..., None], label
