"""Sixteen float32 values as one Numba value, for loops that the compiler won't vectorise by itself.

LLVM maps the lanes to whatever registers the CPU has. Only correctly rounded IEEE operations are offered, so the
results don't depend on that. Indices are flat positions in C-contiguous arrays; `NUMBA_BOUNDSCHECK=1` checks them.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
RAMP = np.arange(LANES, dtype=np.float32)
BLOCK = 3 * LANES  # bytes that `copy_block` moves

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Lanes as they are, or a scalar in every lane."""
    if kind == _lanes:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, target: Any, items: int) -> Any:
    view = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(items - 1))):
            cgutils.do_boundscheck(context, builder, end, view.nitems)
    return builder.bitcast(builder.gep(view.data, [index]), target.as_pointer())


def _lanewise(emit: Callable[..., Any]) -> Any:
    """An intrinsic that takes any mix of lanes and scalars, and returns lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[0])
        return emit(builder, *(_spread(context, builder, *p) for p in zip(values, signature.args[0], strict=True)))

    return intrinsic(lambda typing, *args: (_lanes(types.StarArgTuple.from_types(args)), generate))


def _overload(operation: Any, instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(operation, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply(a, b)) if _lanes in (a, b) else None
    )


def _sqrt(builder: Any, a: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.sqrt.v{LANES}f32"), [a])


def _nearer(builder: Any, a: Any, b: Any) -> Any:
    """The lesser of two distances. Written over one of them, `lesser` becomes a masked store, which is slow on AMD."""
    least = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_INTS, [_INTS] * 2), f"llvm.smin.v{LANES}i32"
    )
    return builder.bitcast(builder.call(least, [builder.bitcast(a, _INTS), builder.bitcast(b, _INTS)]), _FLOATS)


_overload(operator.add, "fadd")
_overload(operator.sub, "fsub")
_overload(operator.mul, "fmul")
splat = _lanewise(lambda builder, a: a)
sqrt = _lanewise(_sqrt)
nearer = _lanewise(_nearer)
where_less = _lanewise(lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered("<", a, b), yes, no))
lesser = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))  # b if a is NaN
greater = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))  # b if a is NaN


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The sixteen float32 or int32 values from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(_pointer(context, builder, array, args[0], args[1], _FLOATS, LANES), align=4)
        return values if array.dtype == types.float32 else builder.sitofp(builder.bitcast(values, _INTS), _FLOATS)

    fits = array.dtype in (types.float32, types.int32) and array.layout == "C"
    return (_lanes(array, types.intp), generate) if fits else None


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write the lanes from `index` on. An int32 or uint8 array takes their whole parts, which must fit it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = args[2] if array.dtype == types.float32 else builder.fptosi(args[2], _INTS)
        if array.dtype == types.uint8:
            value = builder.trunc(value, _BYTES)
        builder.store(value, _pointer(context, builder, array, args[0], args[1], value.type, LANES), align=1)

    fits = array.dtype in (types.float32, types.int32, types.uint8) and array.layout == "C"
    return (types.void(array, types.intp, _lanes), generate) if fits else None


def _quarters(context: Any, builder: Any, kind: Any, array: Any, index: Any, stride: Any) -> list[Any]:
    starts = [builder.add(index, builder.mul(stride, stride.type(k))) for k in range(4)]
    return [_pointer(context, builder, kind, array, start, ir.VectorType(ir.FloatType(), 4), 4) for start in starts]


def _lanes_of(builder: Any, a: Any, b: Any, chosen: range) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(chosen))(list(chosen)))


@intrinsic
def load_quarters(typing: Any, array: Any, index: Any, stride: Any) -> Any:
    """Four float32 values from each of four places, `stride` apart from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (builder.load(pointer, align=4) for pointer in _quarters(context, builder, array, *args))
        return _lanes_of(builder, _lanes_of(builder, a, b, range(8)), _lanes_of(builder, c, d, range(8)), range(LANES))

    return _lanes(array, types.intp, types.intp), generate


@intrinsic
def store_quarters(typing: Any, array: Any, index: Any, stride: Any, lanes: Any) -> Any:
    """The reverse of `load_quarters`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for k, pointer in enumerate(_quarters(context, builder, array, *args[:3])):
            builder.store(_lanes_of(builder, args[3], args[3], range(4 * k, 4 * k + 4)), pointer, align=4)

    return types.void(array, types.intp, types.intp, _lanes), generate


@intrinsic
def pick(typing: Any, array: Any, index: Any, which: Any, start: Any) -> Any:
    """Look up the sixteen int32 values from `which[start]` on, each 0 to 7, in the float32 values from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        eight, number = ir.VectorType(ir.FloatType(), 8), ir.IntType(32)
        table = builder.load(_pointer(context, builder, array, args[0], args[1], eight, 8), align=4)
        places = builder.load(_pointer(context, builder, which, args[2], args[3], _INTS, LANES), align=4)
        halves = [eight(None), eight(None)]
        for lane in range(LANES):  # LLVM makes one permutation of each half
            value = builder.extract_element(table, builder.extract_element(places, number(lane)))
            halves[lane // 8] = builder.insert_element(halves[lane // 8], value, number(lane % 8))
        return _lanes_of(builder, halves[0], halves[1], range(LANES))

    return _lanes(array, types.intp, which, types.intp), generate


@intrinsic
def copy_block(typing: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
    """Copy `BLOCK` bytes with no loop and no branch."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        items = [BLOCK * 8 // array.dtype.bitwidth for array in (target, source)]
        kind = ir.VectorType(ir.IntType(32), BLOCK // 4)
        block = builder.load(_pointer(context, builder, source, args[2], args[3], kind, items[1]), align=1)
        builder.store(block, _pointer(context, builder, target, args[0], args[1], kind, items[0]), align=1)

    return types.void(target, types.intp, source, types.intp), generate


@intrinsic
def load_word(typing: Any, array: Any, index: Any) -> Any:
    """The eight bytes from `index` on in a uint8 array, as one int64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, args[0], args[1], ir.IntType(64), 8), align=1)

    return types.int64(array, types.intp), generate


def _absolute(builder: Any, a: Any) -> Any:
    return builder.bitcast(builder.and_(builder.bitcast(a, _INTS), _INTS([0x7FFFFFFF] * LANES)), _FLOATS)


_overload(operator.truediv, "fdiv")
absolute = _lanewise(_absolute)


@intrinsic
def any_less(typing: Any, lanes: Any, other: Any) -> Any:
    """Whether any lane is less than `other`, which is lanes or a scalar."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        less = builder.fcmp_ordered("<", args[0], _spread(context, builder, args[1], other))
        return builder.icmp_unsigned("!=", builder.bitcast(less, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(_lanes, other), generate


@intrinsic
def store_square(typing: Any, array: Any, index: Any, stride: Any, channels: Any) -> Any:
    """Write a tuple of lanes as the channels of 4 x 4 pixels in a uint8 array, whose rows are `stride` bytes apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        words = _INTS(None)
        for channel, lanes in enumerate(cgutils.unpack_tuple(builder, args[3])):
            words = builder.or_(words, builder.shl(builder.fptosi(lanes, _INTS), _INTS([8 * channel] * LANES)))
        spaced = builder.bitcast(words, ir.VectorType(ir.IntType(8), 4 * LANES))
        for row in range(4):
            places = [16 * row + 4 * column + channel for column in range(4) for channel in range(len(channels))]
            packed = builder.shuffle_vector(spaced, spaced, ir.VectorType(ir.IntType(32), len(places))(places))
            start = builder.add(args[1], builder.mul(args[2], args[2].type(row)))
            builder.store(packed, _pointer(context, builder, array, args[0], start, packed.type, len(places)), align=1)

    return types.void(array, types.intp, types.intp, channels), generate


@intrinsic
def store_alternating(typing: Any, array: Any, index: Any, even: Any, odd: Any) -> Any:
    """Write 32 float32 values from `index` on, taken from two sets of lanes in turn."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        order = [lane + half for lane in range(LANES) for half in (0, LANES)]
        both = builder.shuffle_vector(args[2], args[3], ir.VectorType(ir.IntType(32), 2 * LANES)(order))
        builder.store(both, _pointer(context, builder, array, args[0], args[1], both.type, 2 * LANES), align=4)

    return types.void(array, types.intp, _lanes, _lanes), generate


@intrinsic
def store_four_bytes(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write an int32 from `index` on in a uint8 array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, args[0], args[1], ir.IntType(32), 4), align=1)

    return types.void(array, types.intp, types.int32), generate
