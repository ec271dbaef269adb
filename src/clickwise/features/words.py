"""Text as a bag of words: runs of letters and digits in any case, and single Chinese characters."""

import re
import unicodedata

import numpy as np

from clickwise.data.cells import byte
from clickwise.features.keys import U, mix
from clickwise.jit import kernel, lean_kernel, peek

_PUNCTUATION = re.compile("[\u0080-\u00bf\u2000-\u206f\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f]")
_FOLDED = np.array([b if b > 127 else ord(chr(b).lower()) * chr(b).isalnum() for b in range(256)], np.uint8)


def simplified(text: str) -> str:
    """Do for other alphabets what the kernel does for ASCII."""
    return _PUNCTUATION.sub(" ", unicodedata.normalize("NFC", text).casefold())


@lean_kernel
def next_word(salt: np.uint64, start: int, end: int) -> tuple[np.uint64, int, int]:
    """The key, start and end of the first word between two addresses. It is empty if there is none."""
    while start < end and _FOLDED[byte(start)] == 0:
        start += 1
    stop = start
    while stop < end and _FOLDED[byte(stop)]:
        if stop > start and (
            0xE4 <= byte(stop) <= 0xE9 or (0xE4 <= byte(start) <= 0xE9 and stop == start + 3)
        ):
            break
        salt = (salt ^ U(_FOLDED[byte(stop)])) * U(0x100000001B3)
        stop += 1
    return mix(salt), start, stop


@kernel
def split(salt: np.uint64, data: int, ends: int, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For Arrow strings at these addresses: each row's offset, and each word's key and place in the data."""
    most = (peek(ends + 4 * rows, np.int32) - peek(ends, np.int32)) // 2 + rows
    offsets, keys, places = (
        np.zeros(rows + 1, np.int64),
        np.empty(most, np.uint64),
        np.empty((most, 2), np.int32),
    )
    count = 0
    for row in range(rows):
        at, end = data + peek(ends + 4 * row, np.int32), data + peek(ends + 4 * row + 4, np.int32)
        while at < end:
            key, start, at = next_word(salt, at, end)
            if at > start:
                keys[count], places[count, 0], places[count, 1] = key, start - data, at - data
                count += 1
        offsets[row + 1] = count
    return offsets, keys[:count], places[:count]
