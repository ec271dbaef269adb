"""Find the words of VW and LIBSVM text, 64 bytes at a time, for kernels.

One vector comparison turns a window of text into a mask with a bit for each separator, so a parser steps
from separator to separator and never visits the letters between (Langdale and Lemire, "Parsing Gigabytes
of JSON per Second", 2019). The text must end with a line break and then `WINDOW` bytes of padding.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from clickwise.data.cells import byte, folded, pack, parse_number
from clickwise.jit import address_of, inline, lean_kernel, subroutine

WINDOW = 64
STRIDE = 16
TAB, LF, CR, SPACE, COLON, ZERO = b"\t\n\r :0"
FLOAT32_MAX = float(np.finfo(np.float32).max)
_PLUS, _MINUS = b"+-"
_NAN, _INF, _INFI, _NITY = map(pack, ("nan", "inf", "infi", "nity"))


def _bytes_at(builder: Any, address: Any, count: int) -> Any:
    return builder.inttoptr(address, ir.VectorType(ir.IntType(8), count).as_pointer())


@intrinsic
def _matches(_: Any, address: Any, letter: Any) -> Any:
    """A mask whose bit i says whether the byte at `address + i` is `letter`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        window = builder.load(_bytes_at(builder, args[0], WINDOW), align=1)
        blank, lanes = ir.Constant(window.type, None), ir.VectorType(ir.IntType(32), WINDOW)
        first = builder.insert_element(blank, builder.trunc(args[1], ir.IntType(8)), ir.IntType(32)(0))
        letters = builder.shuffle_vector(first, blank, ir.Constant(lanes, None))
        return builder.bitcast(builder.icmp_unsigned("==", window, letters), ir.IntType(WINDOW))

    return types.int64(types.int64, types.int64), generate


@intrinsic
def _lowest_bit(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def _count_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def _copy_stride(_: Any, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stride = builder.load(_bytes_at(builder, args[0], STRIDE), align=1)
        builder.store(stride, _bytes_at(builder, args[1], STRIDE), align=1)

    return types.void(types.int64, types.int64), generate


@inline
def copy(start: int, end: int, target: int) -> int:
    """Copy bytes and return the address after them. Reads and writes up to `STRIDE` bytes too many."""
    _copy_stride(start, target)
    done = STRIDE
    while start + done < end:
        _copy_stride(start + done, target + done)
        done += STRIDE
    return target + end - start


@inline
def _separators(window: int, special: int) -> int:
    blanks = _matches(window, SPACE) | _matches(window, TAB) | _matches(window, LF) | _matches(window, CR)
    return blanks | _matches(window, COLON) | _matches(window, special)


@inline
def scan(address: int) -> tuple[int, int, int]:
    """A cursor at the start of the text: where the next word starts, a window, and its unused separators."""
    return address, address - WINDOW, 0


@inline
def next_word(cursor: tuple[int, int, int], special: int) -> tuple[int, int, int, tuple[int, int, int]]:
    """The start, first colon and end of a word, and the cursor after it.

    A word, perhaps an empty one, ends at white space or the byte `special`. With no colon, colon == end.
    """
    start, window, mask = cursor
    colon = 0
    while True:
        while mask == 0:
            window += WINDOW
            mask = _separators(window, special)
        end = window + _lowest_bit(mask)
        mask &= mask - 1
        colon = colon or end
        if byte(end) != COLON:
            return start, colon, end, (end + 1, window, mask)


@inline
def is_blank(address: int) -> bool:
    return byte(address) == SPACE or byte(address) == TAB


@inline
def lines_ended(address: int) -> int:
    """How many lines the line break at `address` ends: none for the first half of a CRLF."""
    return 0 if byte(address) == CR and byte(address + 1) == LF else 1


@lean_kernel
def survey(text: np.ndarray, special: int) -> tuple[int, int, int, int]:
    """Count line breaks, separators, colons and `special` bytes, which bound all that a parser writes."""
    breaks = separators = colons = specials = 0
    for window in range(address_of(text), address_of(text) + len(text) - WINDOW, WINDOW):
        breaks += _count_bits(_matches(window, LF) | _matches(window, CR))
        separators += _count_bits(_separators(window, special))
        colons += _count_bits(_matches(window, COLON))
        specials += _count_bits(_matches(window, special))
    return breaks, separators, colons, specials


@inline
def read_value(start: int, end: int) -> tuple[float, bool]:
    """The number after a feature's colon, and whether it is one. NaN is missing, so it reads as zero."""
    if end - start == 1 and 0 <= byte(start) - ZERO <= 9:
        return float(byte(start) - ZERO), True
    value = parse_number(start, end)
    if value != value:
        value = _spelled_number(start, end)
    return value, value == value


@subroutine
def _spelled_number(start: int, end: int) -> float:
    """Only the whole words count, so that `nancy` and `info` stay text."""
    if byte(start) == _PLUS or byte(start) == _MINUS:
        start += 1
    if end - start == 3 and folded(start, end) == _NAN:
        return 0.0
    if end - start == 3 and folded(start, end) == _INF:
        return np.inf
    if end - start == 8 and folded(start, start + 4) == _INFI and folded(start + 4, end) == _NITY:
        return np.inf
    return np.nan
