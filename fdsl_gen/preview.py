"""Contact sheets."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fdsl_gen.dataset import Dataset
from fdsl_gen.store import png

_GAP, _CAPTION = 4, 96


def contact_sheet(data: Dataset, rows: int | None = None, columns: int | None = None) -> bytes:
    """A PNG file with one row of images for each of several classes from all over the dataset."""
    side, row_count, column_count = (64, 10, 14) if data.shape[0] <= 64 else (min(data.shape[0], 192), 4, 6)
    # Labels come from a few stretches of rows, so that a huge dataset needn't open every shard.
    starts = np.linspace(0, max(len(data) - 512, 0), 16, dtype=int)
    candidates = np.unique(np.minimum(starts[:, None] + np.arange(512), len(data) - 1))
    labels = data.labels(candidates)
    present = np.unique(labels)
    chosen = present[np.linspace(0, len(present) - 1, min(rows or row_count, len(present)), dtype=int)]
    grid = [candidates[labels == label][: columns or column_count] for label in chosen]

    step = side + _GAP
    sheet = Image.new("RGB", (_CAPTION + max(map(len, grid)) * step, _GAP + len(grid) * step), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    resample = Image.Resampling.NEAREST if data.shape[0] <= side else Image.Resampling.BOX
    for y, (label, indices) in enumerate(zip(chosen, grid, strict=True)):
        lines = [line[:12] for line in data.classes[label].split("/")[-2:]]  # a mixture's part, and its class
        pen.text((_GAP, _GAP + y * step + side // 2 - 8 * len(lines)), "\n".join(lines), "black", font)
        for x, index in enumerate(indices):
            picture = Image.fromarray(data.read([index])[0].squeeze()).resize((side, side), resample)
            sheet.paste(picture, (_CAPTION + x * step, _GAP + y * step))
    return png.encode(np.asarray(sheet))
