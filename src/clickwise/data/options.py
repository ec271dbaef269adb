"""How to read, and the limits of what is read."""

import codecs
import dataclasses
import os
import unicodedata
from collections.abc import Sequence
from typing import Any

from clickwise.errors import InputError

MAX_LINE = 32 << 20
MAX_COLUMNS = 100_000
MAX_NESTING = 32
MAX_CELLS = 1 << 26  # rows times columns in one batch, which only empty cells can reach

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


def column_list(cols: str | Sequence[str] | None) -> list[str]:
    """Column names from "a,b" or from a sequence."""
    if isinstance(cols, str):
        return [name.strip() for name in cols.split(",") if name.strip()]
    return [] if cols is None else [str(name) for name in cols]


def loose(name: str) -> str:
    """What two spellings of one name share: `Ad ID` is `ad_id`."""
    return "_".join(unicodedata.normalize("NFC", name).casefold().split())


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """What the user says about the input. None leaves a matter to the file."""

    format: str | None = None
    names: Sequence[str] = ()
    separator: str | None = None
    quotes: bool | None = None
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    day_first: bool | None = None
    skip_bad_rows: bool = False
    bad_rows: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        separator = _SEPARATORS.get(self.separator or "", self.separator)
        object.__setattr__(self, "separator", separator)
        object.__setattr__(self, "names", tuple(column_list(self.names)))
        object.__setattr__(self, "skip_bad_rows", self.skip_bad_rows or self.bad_rows is not None)
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n\0'):
            raise InputError(f"--separator takes one ASCII character, or tab or space, not {separator!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes '.' or ',', not {self.decimal!r}")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(f"there is no encoding {self.encoding!r}; try cp1252 or utf-16") from None

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> "ReadOptions":
        """Remove the reading options from `keywords`, and return them."""
        given = {field.name: keywords.pop(field.name, None) for field in dataclasses.fields(cls)}
        return cls(**{name: value for name, value in given.items() if value is not None})
