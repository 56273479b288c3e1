"""A 16-lane SIMD vector type and its intrinsics, for Numba kernels.

The kernels work on short runs of pixels, where LLVM's loop vectoriser spends more time on alias
checks and remainder loops than on arithmetic, so they use explicit vectors. `SimdVector` is an LLVM
vector, which compiles on every processor. Loads and stores do not check bounds: callers pad their
arrays.

Each intrinsic receives Numba types and returns a signature and a code generator. Its docstring
describes the call as a kernel makes it, without `typing_context`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANE_COUNT = 16


class SimdVector(types.Type):
    """The Numba type of a vector of LANE_COUNT values of `dtype`. It supports +, - and *."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"SimdVector({dtype})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    """The Numba data model that represents a `SimdVector` as an LLVM vector."""

    def __init__(self, manager: Any, vector_type: SimdVector) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, LANE_COUNT))


def _emit_vector_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, lane_count: int
) -> Any:
    """Emit a pointer to the `lane_count` elements of `array` that start at the flat `offset`."""
    pointer = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    vector_type = ir.VectorType(context.get_value_type(array_type.dtype), lane_count)
    return builder.bitcast(pointer, vector_type.as_pointer())


def _emit_shuffle(builder: Any, vector: Any, lane_indices: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), LANE_COUNT), lane_indices)
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def load_vector(typing_context: Any, array: Any, offset: Any, stride: Any) -> Any:
    """Return `array.flat[offset::stride][:LANE_COUNT]` as a vector. `stride` must be 1 or 2."""

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        single_width, double_width = (
            builder.load(
                _emit_vector_pointer(context, builder, array, args[0], args[1], lane_count), align=1
            )
            for lane_count in (LANE_COUNT, 2 * LANE_COUNT)
        )
        is_contiguous = builder.icmp_signed("==", args[2], args[2].type(1))
        return builder.select(
            is_contiguous,
            single_width,
            _emit_shuffle(builder, double_width, list(range(0, 2 * LANE_COUNT, 2))),
        )

    return SimdVector(array.dtype)(array, types.intp, types.intp), emit_code


@intrinsic
def store_vector(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` to `array.flat[offset : offset + LANE_COUNT]`."""

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(
            args[2],
            _emit_vector_pointer(context, builder, array, args[0], args[1], LANE_COUNT),
            align=1,
        )

    return types.none(array, types.intp, SimdVector(array.dtype)), emit_code


@intrinsic
def broadcast_scalar(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero_vector = context.get_value_type(signature.return_type)(None)
        vector = builder.insert_element(zero_vector, args[0], ir.IntType(32)(0))
        return _emit_shuffle(builder, vector, [0] * LANE_COUNT)

    return SimdVector(scalar)(scalar), emit_code


@intrinsic
def cast_to_float(typing_context: Any, vector: Any) -> Any:
    """Convert a `vector` of signed integers to float32."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(signature.return_type))

    return SimdVector(types.float32)(vector), emit_code


@intrinsic
def compute_maximum(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the lane-wise maximum of the float vectors `left` and `right`."""

    def emit_code(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return left(left, right), emit_code


@intrinsic
def compare_greater(typing_context: Any, left: Any, right: Any) -> Any:
    """Compare two float vectors, and return an integer whose bit i is `left[i] > right[i]`."""

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(LANE_COUNT))
        return builder.zext(bits, context.get_value_type(types.intp))

    return types.intp(left, right), emit_code


@intrinsic
def compute_absolute_difference(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the lane-wise `abs(left - right)` of two uint8 vectors, as an int16 vector."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_greater = builder.icmp_unsigned(">", *args)
        difference = builder.sub(
            builder.select(is_greater, *args), builder.select(is_greater, *args[::-1])
        )
        return builder.zext(difference, context.get_value_type(signature.return_type))

    return SimdVector(types.int16)(left, right), emit_code


def _register_operator(operation: Callable[..., Any], instruction: str) -> None:
    """Overload `operation` for vectors of one type, as LLVM's `instruction` or its float form."""

    @intrinsic
    def apply_instruction(typing_context: Any, left: Any, right: Any) -> Any:
        opcode = "f" + instruction if isinstance(left.dtype, types.Float) else instruction
        return left(left, right), lambda _, builder, __, args: getattr(builder, opcode)(*args)

    # Numba requires this signature to equal the lambda's, so it cannot have annotations.
    @overload(operation, jit_options={"forceinline": True})
    def select_implementation(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, SimdVector) and left == right:
            return lambda left, right: apply_instruction(left, right)
        return None


_register_operator(operator.add, "add")
_register_operator(operator.sub, "sub")
_register_operator(operator.mul, "mul")
