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
def store_three(typing: Any, array: Any, index: Any, word: Any) -> Any:
    """Write the three lowest bytes of a whole number into a uint8 array, from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        three = builder.trunc(args[2], ir.IntType(24))
        builder.store(three, _pointer(context, builder, array, args[0], args[1], three.type, 3), align=1)

    return types.void(array, types.intp, types.int64), generate


@intrinsic
def darken(typing: Any, pixels: Any, index: Any, shades: Any, start: Any) -> Any:
    """Turn each byte b of sixteen RGB pixels into (b s + 255) // 256, with one uint8 shade s for each pixel."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        narrow, wide, places = (ir.VectorType(ir.IntType(bits), 3 * LANES) for bits in (8, 16, 32))
        pointer = _pointer(context, builder, pixels, args[0], args[1], narrow, 3 * LANES)
        light = builder.load(_pointer(context, builder, shades, args[2], args[3], _BYTES, LANES), align=1)
        light = builder.shuffle_vector(light, light, places([byte // 3 for byte in range(3 * LANES)]))
        product = builder.mul(builder.zext(builder.load(pointer, align=1), wide), builder.zext(light, wide))
        rounded = builder.lshr(builder.add(product, wide([255] * 3 * LANES)), wide([8] * 3 * LANES))
        builder.store(builder.trunc(rounded, narrow), pointer, align=1)

    return types.void(pixels, types.intp, shades, types.intp), generate
