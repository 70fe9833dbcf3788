"""Deflate (RFC 1951) for RGB pictures of flat colours with shaded outlines, such as TileDB's.

A general compressor spends its time searching. Here a pixel repeats the one to its left, repeats the one above, or is
new, and one fixed Huffman code serves every picture. So there is nothing to search, and no loop has a branch in it.
"""

import functools
import struct
from typing import Any

import numpy as np
from isal import isal_zlib
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from fdsl_gen.raster.jit import inner, kernel
from fdsl_gen.raster.simd import _pointer, load_word

WIDTHS = range(2, 2049)  # so that a distance takes at most 12 bits
_MOST_NEW, _MOST_RUN = 10, 43  # pixels of one step; together they fit the 57 bits that one load gives
# Symbols below 256 are bytes, and _RUN + n is a run of n pixels.
_LEFT, _ABOVE, _END, _NOTHING, _RUN = range(256, 261)

# The Huffman code's lengths, fitted to TileDB: for each byte, where shading makes dark ones likelier, and then for the
# end and for deflate's length codes up to 130 bytes. No symbol passes 14 bits, so any four fit one store.
_BYTE_BITS = [6] * 8 + [7] * 40 + [8] * 64 + [9] * 64 + [10] * 80
_LENGTH_BITS = [9, 6, 0, 0, 8, 0, 0, 8, 0, 8, 0, 8, 9, 8, 8, 8, 9, 8, 8, 7, 7, 6, 6, 8, 9]
_LENGTH_EXTRA = [0] * 8 + [1] * 4 + [2] * 4 + [3] * 4 + [4] * 4


def compress(pixels: np.ndarray, width: int) -> bytes:
    """A zlib stream of flat RGB bytes, whose rows are `width` pixels long."""
    header, used, codes, bits = _code(width)
    out = np.empty(len(header) + 2 * len(pixels) + 16, np.uint8)
    out[: len(header)] = header
    size = _write(_symbols(pixels, width), codes, bits, out, used)
    return b"".join([out.data[:size], struct.pack(">I", isal_zlib.adler32(pixels.data))])


@functools.cache
def _code(width: int) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
    """The stream's header and its length in bits, and each symbol's code and number of bits."""
    lengths = _BYTE_BITS + _LENGTH_BITS
    huffman = _canonical(lengths)
    extra = (3 * width - 1).bit_length() - 2
    above, offset = divmod(3 * width - 1, 1 << extra)
    distances = [int(code in (2, 2 * extra + above)) for code in range(30)]  # code 2 is three bytes back
    symbols = [*huffman[:256], (0, 1), _joined([(1, 1), (offset, extra)]), huffman[256], (0, 0), (0, 0)]
    starts = np.cumsum([3, *(1 << count for count in _LENGTH_EXTRA)]).tolist()
    for run in range(3, 3 * _MOST_RUN + 1, 3):
        code = sum(start <= run for start in starts) - 1
        symbols.append(_joined([huffman[257 + code], (run - starts[code], _LENGTH_EXTRA[code])]))

    plain = _canonical([4] * 16)  # the code in which the header lists lengths: four bits each, and no repeats
    fields = [(0x0178, 16), (1, 1), (2, 2), (len(lengths) - 257, 5), (len(distances) - 1, 5), (15, 4)]
    fields += [(0, 3)] * 3 + [(4, 3)] * 16 + [plain[length] for length in lengths + distances]
    header, used = _joined(fields)
    codes, bits = np.array(symbols, np.int64).T.copy()
    return np.frombuffer(header.to_bytes(used // 8 + 1, "little"), np.uint8), used, codes, bits


def _canonical(lengths: list[int]) -> list[tuple[int, int]]:
    """Each symbol's canonical Huffman code, with its first bit lowest, and its length."""
    codes, place = [(0, 0)] * len(lengths), 0
    for length, symbol in sorted((length, symbol) for symbol, length in enumerate(lengths) if length):
        codes[symbol] = int(f"{place:015b}"[:length][::-1], 2), length
        place += 1 << (15 - length)
    return codes


def _joined(fields: list[tuple[int, int]]) -> tuple[int, int]:
    """Several (value, bits) as one."""
    value = used = 0
    for field, bits in fields:
        value, used = value | field << used, used + bits
    return value, used


@kernel
def _symbols(pixels: np.ndarray, width: int) -> np.ndarray:
    """Each step takes the new pixels that come next, and then the longer of the two runs that follow them."""
    count = len(pixels) // 3
    left, above = _repeats(pixels, 1), _repeats(pixels, width)
    symbols = np.empty(len(pixels) + 40, np.uint16)
    at = made = 0
    while at + _MOST_NEW + 1 <= count:
        from_left, from_above = load_word(left, at >> 3) >> (at & 7), load_word(above, at >> 3) >> (at & 7)
        new = trailing_zeros(from_left | from_above | 1 << _MOST_NEW)
        _widen(symbols, made, pixels, 3 * at)
        made += 3 * new
        left_run = trailing_zeros(~(from_left >> new) | 1 << _MOST_RUN)
        above_run = trailing_zeros(~(from_above >> new) | 1 << _MOST_RUN)
        run = max(left_run, above_run)
        symbols[np.uintp(made)], symbols[np.uintp(made + 1)] = _RUN + run, _LEFT + (above_run > left_run)
        made += 2 * (run > 0)
        at += new + run
    for i in range(3 * at, len(pixels)):
        symbols[made] = pixels[i]
        made += 1
    for i in range(4):
        symbols[made + i] = _NOTHING if i else _END
    return symbols[: made + 4]


@kernel
def _repeats(pixels: np.ndarray, distance: int) -> np.ndarray:
    """One bit for each pixel: whether it equals the one `distance` before it. The first and last few count as new."""
    groups = len(pixels) // 48
    equal, found = np.zeros(groups, np.int64), np.zeros(groups + 8, np.uint16)
    for group in range(-(-distance // 16), groups - 1):
        equal[np.uintp(group)] = _equal_bytes(pixels, 48 * group, 48 * group - 3 * distance)
    for group in range(groups):
        found[group] = _every_third_bit(equal[group] & equal[group] >> 1 & equal[group] >> 2)
    return found.view(np.uint8)


@inner
def _every_third_bit(bits: int) -> int:
    bits &= 0x249249249249
    bits = (bits | bits >> 2) & 0x0C30C30C30C3
    bits = (bits | bits >> 4) & 0x00F00F00F00F
    bits = (bits | bits >> 8) & 0x0000FF0000FF
    return (bits | bits >> 16) & 0xFFFF


@kernel
def _write(symbols: np.ndarray, codes: np.ndarray, bits: np.ndarray, out: np.ndarray, used: int) -> int:
    """Append the symbols' codes to the first `used` bits of `out`, four to a store. Returns its length in bytes."""
    at, used = used >> 3, used & 7
    waiting = np.int64(out[at])
    for group in range(len(symbols) // 4):
        word = length = 0
        for i in range(4):
            symbol = symbols[np.uintp(4 * group + i)]
            word |= codes[symbol] << length
            length += bits[symbol]
        waiting |= word << used
        used += length
        _store_word(out, at, waiting)
        at, waiting, used = at + (used >> 3), waiting >> (used & 56), used & 7
    return at + (used > 0)


@intrinsic
def _equal_bytes(typing: Any, array: Any, first: Any, second: Any) -> Any:
    """One bit for each of the 64 bytes from `first` on: whether it equals its fellow from `second` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block = ir.VectorType(ir.IntType(8), 64)
        a, b = (builder.load(_pointer(context, builder, array, args[0], at, block, 64), align=1) for at in args[1:])
        return builder.bitcast(builder.icmp_unsigned("==", a, b), ir.IntType(64))

    return types.int64(array, types.intp, types.intp), generate


@intrinsic
def _widen(typing: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
    """Copy 32 bytes into a uint16 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 32) for bits in (8, 16))
        block = builder.load(_pointer(context, builder, source, args[2], args[3], narrow, 32), align=1)
        builder.store(
            builder.zext(block, wide), _pointer(context, builder, target, args[0], args[1], wide, 32), align=1
        )

    return types.void(target, types.intp, source, types.intp), generate


@intrinsic
def _store_word(typing: Any, array: Any, index: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, args[0], args[1], ir.IntType(64), 8), align=1)

    return types.void(array, types.intp, types.int64), generate
