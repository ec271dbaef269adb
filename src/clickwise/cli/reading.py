"""The reading options of every command that takes DATA; they mirror `data.options.ReadOptions`."""

from typing import Annotated

from clickwise.cli.options import option

PANEL = "Reading"


def reading(
    names: Annotated[str | None, option("COLS", "Column names, for a file with no header.", PANEL)] = None,
) -> None:
    """Declares the options; see `options.shares`."""
