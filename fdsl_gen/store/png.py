"""A PNG writer on ISA-L, which is where Pillow's time would go."""

import struct

import numpy as np
from isal import isal_zlib

from fdsl_gen.store.chunks import deflate_repeatably

NONE, SUB, UP = FILTERS = (0, 1, 2)


def encode(image: np.ndarray, row_filter: int = NONE) -> bytes:
    """A uint8 (H, W, 1 or 3) image as a PNG file, with one filter for all rows."""
    height, width, channels = image.shape
    pixels = image.reshape(height, -1)
    rows = np.empty((height, 1 + pixels.shape[1]), np.uint8)
    rows[:, 0], rows[:, 1:] = row_filter, pixels
    if row_filter == SUB:
        rows[:, 1 + channels :] -= pixels[:, :-channels]
    elif row_filter == UP:
        rows[1:, 1:] -= pixels[:-1]
    header = struct.pack(">IIBBBBB", width, height, 8, 0 if channels == 1 else 2, 0, 0, 0)
    parts = [b"\x89PNG\r\n\x1a\n"]
    for kind, body in ((b"IHDR", header), (b"IDAT", deflate_repeatably(rows)), (b"IEND", b"")):
        parts += [
            struct.pack(">I", len(body)),
            kind,
            body,
            struct.pack(">I", isal_zlib.crc32(body, isal_zlib.crc32(kind))),
        ]
    return b"".join(parts)


def best_filter(images: np.ndarray) -> int:
    return min(FILTERS, key=lambda row_filter: sum(len(encode(image, row_filter)) for image in images))
