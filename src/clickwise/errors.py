"""How the library speaks to its user: one error type, and notices."""

import dataclasses
import difflib
import logging
from collections.abc import Iterable
from typing import Any

logger = logging.getLogger("clickwise")


class InputError(ValueError):
    """The data or the options cannot be used. The message says where, why and what to do."""


def notice(message: str) -> None:
    """Tell the user of something done on their behalf, on standard error unless logging is set up."""
    logger.warning("%s", message)


def suggest(name: str, known: Iterable[str]) -> str:
    """End a message about an unknown name with the nearest known one, or with what there is."""
    known = list(known)
    if near := difflib.get_close_matches(name, known, n=1):
        return f"did you mean {near[0]!r}?"
    more = f" and {len(known) - 12} more" if len(known) > 12 else ""
    return f"choose from {', '.join(map(repr, known[:12]))}{more}"


def refuse_unknown(keywords: Iterable[str], *groups: Any) -> None:
    """Refuse the keywords that are left once those of some dataclasses have been taken."""
    for name in keywords:
        known = [field.name for group in groups for field in dataclasses.fields(group)]
        raise InputError(f"there is no option {name!r}; {suggest(name, known)}")
