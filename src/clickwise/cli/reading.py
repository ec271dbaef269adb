"""The reading options of every command that takes DATA; they mirror `data.options.ReadOptions`."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from clickwise.cli.options import option

PANEL = "Reading"
Text = str | None


def reading(
    format: Annotated[
        Text,
        option(
            "NAME", "csv, tsv, parquet, arrow, jsonl, xlsx, vw or libsvm, if the name does not say.", PANEL
        ),
    ] = None,
    names: Annotated[Text, option("COLS", "Column names, for a file with no header.", PANEL)] = None,
    separator: Annotated[
        Text, option("CHAR", "What parts the cells: a character, tab or space.", PANEL)
    ] = None,
    quotes: Annotated[
        bool | None,
        option("", "Trust double quotes, or read them as plain text.", PANEL, "--quotes/--no-quotes"),
    ] = None,
    encoding: Annotated[
        Text, option("NAME", "The text's encoding, if not UTF-8: cp1252, say.", PANEL)
    ] = None,
    decimal: Annotated[Text, option("MARK", "The decimal mark: a point or a comma.", PANEL)] = None,
    sheet: Annotated[Text, option("NAME", "The sheet of a workbook, by name or number.", PANEL)] = None,
    day_first: Annotated[
        bool | None, option("", "How to read a date such as 01/02/2024.", PANEL, "--day-first/--month-first")
    ] = None,
    skip_bad_rows: Annotated[
        bool, option("", "Go on past bad rows, and list them in a side file.", PANEL, "--skip-bad-rows")
    ] = False,
    bad_rows: Annotated[Text, option("FILE", "Skip bad rows, and list them in this CSV file.", PANEL)] = None,
) -> None:
    """Declares the options; see `options.shares`."""


def check_output(out: Path, data: Sequence[str], *others: Path) -> None:
    """Refuse an output that cannot be written, or that is an input, also by way of a folder or a wildcard."""
    from clickwise.data.files import format_by_name
    from clickwise.storage import check_writable

    inputs: list[str | Path] = [*data, *others]
    for given in map(os.path.expanduser, data) if out.is_file() else ():
        for path in [given] if Path(given).exists() else glob.glob(given, recursive=True):  # noqa: PTH207
            inputs.append(path)
            # A model may live among the logs, since a folder's files of no known format are passed over.
            if Path(path).resolve() in out.resolve().parents and format_by_name(str(out)):
                inputs.append(out)
    check_writable(out, inputs)
