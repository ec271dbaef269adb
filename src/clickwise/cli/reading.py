"""The reading options of every command that takes DATA; they mirror `data.options.ReadOptions`."""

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
