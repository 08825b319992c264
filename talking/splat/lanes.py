"""Sixteen floats as one Numba value, so that a kernel written as plain arithmetic runs on 4x4 pixels at once.

Numba's own vectoriser reaches less than half this speed. LLVM splits the type on narrower processors.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, overload, register_model

intrinsic: Any = _intrinsic  # callers leave out the typing context, which its annotations do not know

WIDTH = 16
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(_INTEGERS, order))


def _vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each number copied to all lanes."""

    def spread(value: Any, kind: Any) -> Any:
        number = context.cast(builder, value, kind, types.float32)
        first = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), number, ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * WIDTH)

    return [v if kind == _lanes else spread(v, kind) for v, kind in zip(arguments, signature.args, strict=True)]


def _emit(build: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: build(builder, *_vectors(context, builder, signature, values))


def _define(symbols: tuple[Any, ...], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, a: Any, b: Any) -> Any:
        return _lanes(a, b), _emit(lambda builder, p, q: getattr(builder, instruction)(p, q, flags=("contract",)))

    for symbol in symbols:
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _lanes in (a, b) else None)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul,), "fmul")
_define((operator.truediv,), "fdiv")


@intrinsic
def full(_typing: Any, number: Any) -> Any:
    """One number in every lane."""
    return _lanes(number), _emit(lambda _builder, value: value)


@intrinsic
def where_less(_typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def build(builder: Any, p: Any, q: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", p, q), yes, no)

    return _lanes(a, b, then, otherwise), _emit(build)


@intrinsic
def total(_typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def build(builder: Any, vector: Any) -> Any:
        for half in (8, 4, 2, 1):
            vector = builder.fadd(vector, _shuffle(builder, vector, [lane ^ half for lane in range(WIDTH)]))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float32(lanes), _emit(build)


@intrinsic
def times_two_to(_typing: Any, lanes: Any, shifted: Any) -> Any:
    """`lanes` * 2**n for whole n, given as `shifted` = n + ROUNDER."""

    def build(builder: Any, value: Any, whole: Any) -> Any:
        exponent = builder.shl(builder.bitcast(whole, _INTEGERS), ir.Constant(_INTEGERS, [23] * WIDTH))
        return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), exponent), _FLOATS)

    return _lanes(lanes, shifted), _emit(build)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [arguments[1]])


@intrinsic
def load(_typing: Any, array: Any, _index: Any) -> Any:
    """The sixteen floats from 16 * index on."""
    return _lanes(array, types.intp), lambda *given: given[1].load(_address(*given), align=4)


@intrinsic
def store(_typing: Any, array: Any, _index: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)
        return cgutils.get_null_value(context.get_value_type(types.none))

    return types.none(array, types.intp, lanes), build


ROUNDER = 1.5 * 2**23  # adding it rounds a float32 to a whole number, which is left in the low bits
