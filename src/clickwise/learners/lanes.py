"""Eight float32 numbers as one value in kernels.

Without fast-math the compiler may not reorder a sum, so it will not vectorise one. Here the order is spelled out,
and results are the same whatever vector instructions the machine has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = Lanes()


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """From a contiguous float32 array of any shape, counting `at` in its elements."""
    return _LANES(array, types.int64), lambda *given: given[1].load(_pointer(*given), align=4)


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args), align=4)

    return types.void(array, types.int64, _LANES), generate


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        single = context.cast(builder, args[0], signature.args[0], types.float32)
        first = builder.insert_element(_VECTOR(None), single, _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))

    return _LANES(value), generate


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, by halves."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, half = args[0], LANES // 2
        while half:
            swapped = ir.VectorType(_INDEX, LANES)([lane ^ half for lane in range(LANES)])
            sums, half = builder.fadd(sums, builder.shuffle_vector(sums, sums, swapped)), half // 2
        return builder.fpext(builder.extract_element(sums, _INDEX(0)), ir.DoubleType())

    return types.float64(_LANES), generate


@intrinsic
def root(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32"), args
        )

    return _LANES(_LANES), generate


@intrinsic
def where(_: Any, test: Any, lanes: Any) -> Any:
    """`lanes` where `test` is not zero, and zero elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("!=", args[0], _VECTOR(None)), args[1], _VECTOR(None))

    return _LANES(_LANES, _LANES), generate


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda _, builder, __, args: getattr(builder, instruction)(*args)

    @overload(symbol, jit_options={"forceinline": True})
    def choose(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: apply(left, right)) if left == right == _LANES else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
