"""A tuple of arrays handed to kernels as one pointer. Unpacking each array anew would take a microsecond a call."""

from typing import Any

from numba import types
from numba.experimental import structref
from numba.extending import intrinsic


@structref.register
class BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    """Made in a kernel, by `Box(value)`."""

    value: Any
    owned: Any  # keeps alive what `value` has borrowed


structref.define_proxy(Box, BoxType, ["value"])


@intrinsic
def borrowed(_: Any, value: Any) -> Any:
    """Nested tuples of arrays, whose references are no longer counted. The caller keeps the arrays alive."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def borrow(kind: Any, held: Any) -> Any:
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, held)
                array.meminfo = array.meminfo.type(None)
                return array._getvalue()
            for at, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
                held = builder.insert_value(held, borrow(member, builder.extract_value(held, at)), at)
            return held

        return borrow(value, args[0])

    return value(value), generate
