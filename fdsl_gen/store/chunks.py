"""Chunks for HDF5's standard gzip filter, coded outside HDF5's global lock.

ISA-L compresses these images fastest, and libdeflate inflates them fastest.
"""

import struct
from collections.abc import Iterator

import deflate as libdeflate
import numpy as np
from isal import isal_zlib

CHUNK_BYTES = 16_384  # smaller images share a chunk
_LEVEL = 2
_WORTHWHILE = 0.6  # above this ratio, stored blocks serve better: they are written and read at the speed of a copy
_STORED_BLOCK = 0xFFFF


def images_per_chunk(image_bytes: int) -> int:
    return max(CHUNK_BYTES // image_bytes, 1)


def deflate(data: np.ndarray) -> bytes:
    return isal_zlib.compress(data.data, _LEVEL)


def encode(images: np.ndarray, per_chunk: int) -> Iterator[bytes]:
    """Zlib streams of `per_chunk` images each, the last one padded. The first shows whether compression pays."""
    if short := -len(images) % per_chunk:
        images = np.concatenate([images, np.zeros((short, *images.shape[1:]), np.uint8)])
    pieces = images.reshape(len(images) // per_chunk, -1)
    first = deflate(pieces[0])
    yield first
    yield from map(deflate if len(first) < _WORTHWHILE * pieces.shape[1] else _store, pieces[1:])


def likely_size(image: np.ndarray) -> int:
    size = len(deflate(image))
    return size if size < _WORTHWHILE * image.size else image.size


def _store(data: np.ndarray) -> bytes:
    """A zlib stream of stored blocks. ISA-L has no such level, and zlib's spends its time on the checksum."""
    parts: list[bytes | memoryview] = [b"\x78\x01"]
    for start in range(0, len(data), _STORED_BLOCK):
        block = data.data[start : start + _STORED_BLOCK]
        parts += [struct.pack("<?HH", start + len(block) == len(data), len(block), len(block) ^ 0xFFFF), block]
    return b"".join([*parts, struct.pack(">I", isal_zlib.adler32(data.data))])


def decode(chunk: bytes, size: int) -> np.ndarray:
    """The chunk's `size` bytes. Raises ValueError if its checksum or length is wrong."""
    try:
        data = libdeflate.zlib_decompress(chunk, size)
    except libdeflate.DeflateError as error:
        raise ValueError("a chunk fails its checksum") from error
    if len(data) != size:
        raise ValueError("a chunk has the wrong length")
    return np.frombuffer(data, np.uint8)
