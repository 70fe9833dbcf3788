"""Operations on whole numbers that are a few instructions each, and that Numba has no way to say.

Indices are flat positions in C-contiguous arrays; `NUMBA_BOUNDSCHECK=1` checks them.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fdsl_gen.raster.simd import _BYTES, _INTS, LANES, _pointer


@intrinsic
def all_equal(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Whether the sixteen int32 or float32 values from `index` on all have the bits of `value`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(_pointer(context, builder, array, args[0], args[1], _INTS, LANES), align=4)
        first = builder.insert_element(_INTS(None), builder.bitcast(args[2], ir.IntType(32)), ir.IntType(32)(0))
        differ = builder.icmp_unsigned("!=", values, builder.shuffle_vector(first, first, _INTS(None)))
        flags = builder.bitcast(differ, ir.IntType(LANES))
        return builder.icmp_unsigned("==", flags, flags.type(0))

    return types.boolean(array, types.intp, array.dtype), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set. There must be one."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def add_pair(typing: Any, array: Any, index: Any, word: Any) -> Any:
    """Add the halves of an int64 to the two int32 values from `index` on. The first sum must not carry."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, array, args[0], args[1], ir.IntType(64), 2)
        builder.store(builder.add(builder.load(pointer, align=4), args[2]), pointer, align=4)

    return types.void(array, types.intp, types.int64), generate


@intrinsic
def darken(typing: Any, pixels: Any, index: Any, shades: Any, start: Any) -> Any:
    """Turn each byte b of sixteen RGB pixels into (b s + 255) // 256, with one uint8 shade s for each pixel."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        light = builder.load(_pointer(context, builder, shades, args[2], args[3], _BYTES, LANES), align=1)
        for first, count in ((0, 32), (32, 16)):  # in 16-bit lanes, even bytes and odd ones need no unpacking
            words, places = ir.VectorType(ir.IntType(16), count // 2), ir.VectorType(ir.IntType(32), count)
            at = builder.add(args[1], args[1].type(first))
            pointer = _pointer(context, builder, pixels, args[0], at, words, count)
            both, low, eight = builder.load(pointer, align=1), words(255), words(8)
            products = []
            for odd, values in enumerate((builder.and_(both, low), builder.lshr(both, eight))):
                chosen = [LANES if byte % 2 else (first + byte + odd) // 3 for byte in range(count)]  # LANES is a zero
                factors = builder.bitcast(builder.shuffle_vector(light, _BYTES(None), places(chosen)), words)
                products.append(builder.add(builder.mul(values, factors), low))
            darkened = builder.or_(builder.lshr(products[0], eight), builder.and_(products[1], words(0xFF00)))
            builder.store(darkened, pointer, align=1)

    return types.void(pixels, types.intp, shades, types.intp), generate
