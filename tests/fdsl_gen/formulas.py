"""Small formulas that several test modules share."""

import numpy as np

import fdsl_gen


class Squares(fdsl_gen.Formula):
    """A square whose colour and owner tell its category. Half of the draws are blank."""

    categories: int = 3
    instances: int = 8
    size: int = 32
    masks: bool = fdsl_gen.option(False, "Also store each pixel's owner.")

    def render(self, categories, instances, keys, out):
        self.render_masked(categories, instances, keys, out, np.empty(out.shape[:3], np.uint8))

    def render_masked(self, categories, instances, keys, out, masks):
        masks[:] = 0
        for mask, category, key in zip(masks, categories, keys.tolist(), strict=True):
            top, left = key % 19, key % 17
            mask[top : top + 12, left : left + 12] = (category + 1) * (key // 1000 % 2)
        out[:] = masks[..., None] * 60


class Speckles(fdsl_gen.Formula):
    """A formula with a `draw`, which therefore runs in processes."""

    channels = 1
    categories: int = 6
    instances: int = 400
    size: int = 128

    def draw(self, category, instance):
        return instance.integers(category.integers(20, 256), size=self.shape, dtype=np.uint8)


def owners(images):
    """The masks that belong to images of `Squares`."""
    return images[..., 0] // 60
