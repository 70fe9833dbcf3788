"""Chunks for HDF5's standard gzip filter, coded outside HDF5's global lock.

Of the libraries, ISA-L compresses these images fastest, and libdeflate inflates them fastest.
"""

import functools
import struct
from collections.abc import Callable

import deflate as libdeflate
import numpy as np
from isal import isal_zlib

CHUNK_BYTES = 16_384  # smaller images share a chunk
_LEVEL = 2
_WORTHWHILE = 0.6  # above this ratio, stored blocks serve better: they are written and read at the speed of a copy
_AS_SMALL = 1.05  # our own coder is so much faster that it may be this much larger
_TRUSTED_BLOCKS = 15  # that it then codes with no trial, which costs as much as four of its chunks
_STORED_BLOCK = 0xFFFF


def images_per_chunk(image_bytes: int) -> int:
    return max(CHUNK_BYTES // image_bytes, 1)


def deflate(data: np.ndarray) -> bytes:
    return isal_zlib.compress(data.data, _LEVEL)


def deflate_repeatably(data: np.ndarray) -> bytes:
    """As `deflate`, up to a tenth slower, but with the same bytes on every call.

    At the start of a stream with no history, ISA-L hashes its own address in memory, which now and then changes a
    match. So the first byte goes into a stored block, and is the history of the rest.
    """
    flat = data.ravel().data
    rest = isal_zlib.compressobj(_LEVEL, wbits=-isal_zlib.MAX_WBITS, zdict=flat[:1])
    return _stream(flat, [*_stored_block(flat[:1], last=False), rest.compress(flat[1:]), rest.flush()])


class Encoder:
    """Codes one array of a shard, block by block. `many` says that enough images follow to repay compiling `runs`."""

    def __init__(self, per_chunk: int, many: bool = False) -> None:
        self._per_chunk, self._many = per_chunk, many
        self._coder: Callable[[np.ndarray], bytes] = deflate
        self._blocks_to_trial = 0

    def encode(self, images: np.ndarray) -> list[bytes]:
        """Zlib streams of `per_chunk` images each, the last one padded."""
        if short := -len(images) % self._per_chunk:
            images = np.concatenate([images, np.zeros((short, *images.shape[1:]), np.uint8)])
        pieces = images.reshape(len(images) // self._per_chunk, -1)
        if self._blocks_to_trial:
            self._blocks_to_trial -= 1
            return list(map(self._coder, pieces))
        return [self._trial(pieces[0], images.shape[1:]), *map(self._coder, pieces[1:])]

    def _trial(self, piece: np.ndarray, shape: tuple[int, ...]) -> bytes:
        """Code one chunk, and choose by it the coder for those that follow."""
        chunk = deflate(piece)
        self._coder = deflate if len(chunk) < _WORTHWHILE * len(piece) else _store
        if self._coder is deflate and self._many and shape[2:] == (3,):
            from fdsl_gen.store import runs

            if shape[1] in runs.WIDTHS and len(runs.compress(piece, shape[1])) < _AS_SMALL * len(chunk):
                self._coder, self._blocks_to_trial = functools.partial(runs.compress, width=shape[1]), _TRUSTED_BLOCKS
        return chunk


def likely_size(image: np.ndarray) -> int:
    size = len(deflate(image))
    return size if size < _WORTHWHILE * image.size else image.size


def _store(data: np.ndarray) -> bytes:
    """A zlib stream of stored blocks. ISA-L has no such level, and zlib's spends its time on the checksum."""
    parts: list[bytes | memoryview] = []
    for start in range(0, len(data), _STORED_BLOCK):
        parts += _stored_block(data.data[start : start + _STORED_BLOCK], last=start + _STORED_BLOCK >= len(data))
    return _stream(data.data, parts)


def _stored_block(block: memoryview, last: bool) -> tuple[bytes, memoryview]:
    return struct.pack("<?HH", last, len(block), len(block) ^ 0xFFFF), block


def _stream(data: memoryview, blocks: list[bytes | memoryview]) -> bytes:
    return b"".join([b"\x78\x01", *blocks, struct.pack(">I", isal_zlib.adler32(data))])


def decode(chunk: bytes, size: int) -> np.ndarray:
    """The chunk's `size` bytes. Raises ValueError if its checksum or length is wrong."""
    try:
        data = libdeflate.zlib_decompress(chunk, size)
    except libdeflate.DeflateError as error:
        raise ValueError("a chunk fails its checksum") from error
    if len(data) != size:
        raise ValueError("a chunk has the wrong length")
    return np.frombuffer(data, np.uint8)
