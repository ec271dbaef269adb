"""Recognise VW and LIBSVM text by how it starts, since such files often have no telling extension."""

import re

_NUMBER = rb"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
# Spaces only before the bar, and one after it: tables hold bars too, as separators or inside cells.
_LABELLED_VW = re.compile(rb" *(?:" + _NUMBER + rb" +){1,3}(?:'[^\s|]* *|[^\s|]*)\|\S*[ \t]")
_UNLABELLED_VW = re.compile(rb" *(?:'[^\s|',;]* *)?\|\S*+[ \t].*[^|]$")
_LABEL = re.compile(_NUMBER)
_PAIR = re.compile(rb"qid:\S+|\d+:" + _NUMBER)


def sniff(start: bytes) -> str | None:
    """The format that a file's first bytes show: "vw", "libsvm", or None if it is neither."""
    for line in start.removeprefix(b"\xef\xbb\xbf").splitlines():
        if _LABELLED_VW.match(line) or _UNLABELLED_VW.match(line.rstrip()):
            return "vw"
        # Fifty words are evidence enough, and the last word of a very long line may be cut short.
        words = line.partition(b"#")[0].split(maxsplit=50)[:50]
        pairs = words[1:] if words and _LABEL.fullmatch(words[0]) else words
        if pairs:
            return "libsvm" if all(map(_PAIR.fullmatch, pairs)) else None
    return None
