"""The key of one cell: a 64-bit fingerprint of its column and its value.

Saved models hold these keys, so a change here is a change of file format. `salt` stands for the column.
"""

import functools
import hashlib

import numpy as np

from clickwise.data.cells import byte, folded, is_missing, pack, parse_number, trimmed
from clickwise.jit import inline, peek, reinterpret, subroutine

U = np.uint64
Key = np.uint64

# What a feature makes of its cell. A name is a key of a sparse column: taken letter for letter.
ID, NAME, BIN, HOUR, WEEKDAY, REAL = range(6)
# What a cell may need before its key is right.
NEEDS_NORMALISING, NEEDS_READING = 1, 2

EDGES = 32
HUGE = 2.0**31  # a real value this large would freeze its weight, so it becomes a feature of its own

_HIGH_BITS, _DIGIT_ZERO = U(0x8080808080808080), U(0x3030303030303030)
_MISSING, _FLOAT, _HUGE = U(0xFF01), U(0xFF02), U(0xFF03)  # 0xFF is in no UTF-8 text
_BLANK = np.array([0.0, np.nan])  # looked up, because gaps come at random and a branch would miss
_TRUE, _FALSE = pack("true"), pack("false")
_ZERO, _MINUS, _DOT, _N, _T, _F = b"0-.ntf"
# First bytes of the characters that normalising never changes: accented Latin, Cyrillic and Chinese.
_STABLE = np.isin(np.arange(256), [*range(0xC0), *range(0xC3, 0xCC), 0xD0, 0xD1, *range(0xE4, 0xEA)])


@functools.lru_cache(1 << 15)
def salt_of(column: str, part: int) -> int:
    part = ID if part == NAME else part
    return int.from_bytes(hashlib.blake2b(column.encode(), digest_size=8, person=bytes([part])).digest())


@inline
def mix(h: Key) -> Key:
    """SplitMix64's finaliser. It is one to one, so values of up to eight bytes never collide in a column."""
    h = (h ^ (h >> U(30))) * U(0xBF58476D1CE4E5B9)
    h = (h ^ (h >> U(27))) * U(0x94D049BB133111EB)
    return h ^ (h >> U(31))


@inline
def missing_key(salt: Key) -> Key:
    return mix(salt ^ _MISSING)


@inline
def cross_key(first: Key, second: Key) -> Key:
    """Symmetric, so that the order of a list does not matter."""
    h = (first + second) * U(0x9E3779B97F4A7C15)
    return h ^ (h >> U(32))


@inline
def _hash(salt: Key, start: int, end: int, limit: int) -> tuple[Key, Key]:
    """The key of some bytes, and flags for those below "0" or beyond ASCII. Nothing from `limit` is read.

    Words are taken from the end, which lets `integer_key` give the same key without writing digits out.
    """
    odd = U(0)
    while end - start > 8:
        end -= 8
        word = peek(end, np.uint64)
        odd |= (word - _DIGIT_ZERO) | word
        salt = mix(salt ^ word)
    mask = ((U(1) << U(4 * (end - start))) << U(4 * (end - start))) - U(1)
    if start + 8 <= limit:
        word = peek(start, np.uint64) & mask
    else:
        word = U(0)
        while end > start:
            end -= 1
            word = word << U(8) | U(byte(end))
    odd |= ((word - _DIGIT_ZERO) | word) & mask
    return mix(salt ^ word), odd & _HIGH_BITS


@subroutine
def _unstable(start: int, end: int) -> bool:
    """Whether normalising might change this text."""
    found = False
    for address in range(start, end):
        found |= not _STABLE[byte(address)]
    return found


@subroutine
def integer_key(salt: Key, value: int) -> Key:
    """The key of the integer's digits as text."""
    rest = U(-value if value < 0 else value)
    word, length = U(0), 0
    while True:
        word = word << U(8) | (U(_ZERO) + rest % U(10))
        rest //= U(10)
        length += 1
        if rest == 0 and value >= 0:
            return mix(salt ^ word)
        if length == 8:
            salt, word, length = mix(salt ^ word), U(0), 0
        if rest == 0:
            return mix(salt ^ (word << U(8) | U(_MINUS)))


@subroutine
def float_key(salt: Key, value: float) -> Key:
    """The key of a number used as an id: 123.0 is 123, and NaN is missing."""
    if value != value:
        return missing_key(salt)
    if abs(value) < 2.0**63 and value == np.floor(value):
        return integer_key(salt, np.int64(value))
    return mix(mix(salt ^ _FLOAT) ^ reinterpret(value, np.uint64))


@subroutine
def _careful_key(salt: Key, start: int, end: int, limit: int) -> Key:
    """The key of text that may be padded, missing, a truth value or a decimal number."""
    start, end = trimmed(start, end)
    if is_missing(start, end):
        return missing_key(salt)
    word = folded(start, end)
    if word == _TRUE or word == _FALSE:
        return mix(salt ^ U(word))
    point = start + (byte(start) == _MINUS)
    while point < end and 0 <= byte(point) - _ZERO <= 9:
        point += 1
    if start < point < end - 1 and end - start <= 24:
        zeros = end
        while byte(zeros - 1) == _ZERO:
            zeros -= 1
        if zeros == point + 1 and byte(point) == _DOT:
            end = point
        elif (zeros == end and byte(point) == _DOT) or byte(max(start, end - 3)) < _DOT:
            # Only as programs print floats (1.5, 1e-05), so that versions 1.10 and 1.1 stay apart.
            value = parse_number(start, end)
            if value == value:
                return float_key(salt, value)
    return _hash(salt, start, end, limit)[0]


@inline
def text_key(salt: Key, part: int, start: int, end: int, limit: int) -> tuple[Key, int]:
    """The key of text as an `ID` or a `NAME`, and what it still needs."""
    if start == end:
        return missing_key(salt), 0
    key, odd = _hash(salt, start, end, limit)
    initial = byte(start) | 0x20
    worded = (end - start <= 5) & ((initial == _N) | (initial == _T) | (initial == _F) | (initial > 0x7A))
    if odd == 0 and not worded:
        return key, 0
    if part == ID:
        key = _careful_key(salt, start, end, limit)
    return key, NEEDS_NORMALISING if _unstable(start, end) else 0


@subroutine
def _careful_number(start: int, end: int) -> tuple[float, int]:
    start, end = trimmed(start, end)
    value = parse_number(start, end)
    return value, 0 if np.isfinite(value) or is_missing(start, end) else NEEDS_READING


@inline
def text_number(start: int, end: int, limit: int) -> tuple[float, int]:
    """Text as a number (NaN if missing), and `NEEDS_READING` if it is not a plain, finite one."""
    length = end - start
    if length <= 8 and start + 8 <= limit:
        # Up to eight digits at once, with no branch on how many there are.
        shift = U(32 - 4 * length)
        word = ((peek(start, np.uint64) ^ _DIGIT_ZERO) << shift) << shift
        if ((word + U(0x7676767676767676)) | word) & _HIGH_BITS == 0:
            word = (word * U(10) + (word >> U(8))) & U(0x00FF00FF00FF00FF)
            word = (word * U(100) + (word >> U(16))) & U(0x0000FFFF0000FFFF)
            word = (word * U(10000) + (word >> U(32))) & U(0xFFFFFFFF)
            return _BLANK[np.int64(length == 0)] + np.int64(word), 0
    return _careful_number(start, end)


@inline
def bin_of(value: float, edges: np.ndarray, feature: int) -> int:
    """How many of the feature's edges are at or below `value`; without edges, four bins to a doubling.

    Numbers are compared in single precision, so that every format's 0.1 lands in the same bin.
    """
    single = np.float32(value) + np.float32(0.0)
    if edges[feature, 0] != edges[feature, 0]:
        return np.int64(reinterpret(single, np.uint32) >> 21)  # type: ignore[return-value]
    at = U(0)
    for step in (16, 8, 4, 2, 1):
        at += U(step) * U(single >= edges[U(feature), at + U(step - 1)])
    return np.int64(at)  # type: ignore[return-value]


@inline
def number_key(salt: Key, part: int, value: float, edges: np.ndarray, feature: int) -> Key:
    """The key of a number (NaN if missing) as a `BIN`, or of a time in seconds as an `HOUR` or a `WEEKDAY`."""
    if part == BIN:
        code = bin_of(value, edges, feature)
    elif value == value:
        hours = np.int64(np.floor(value / 3600))
        code = hours % 24 if part == HOUR else (hours // 24 + 3) % 7
    else:
        code = 0
    return mix(salt ^ (U(code) if value == value else _MISSING))


@inline
def real_feature(key: Key, value: float) -> tuple[Key, float]:
    """A real-valued feature; or in its place an indicator, if its value is missing or absurdly large."""
    if abs(value) < HUGE:
        return key, value
    return mix(key ^ (_HUGE if value == value else _MISSING)), 1.0
