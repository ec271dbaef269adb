import contextlib
import itertools
from typing import Annotated, Any

import typer

from clickwise.cli import output
from clickwise.cli.options import Data, Json, ModelFile, Panel, shares
from clickwise.cli.reading import reading
from clickwise.errors import InputError

PANEL = Panel.UNDERSTAND


@shares(read=reading)
def command(
    model: ModelFile,
    data: Data,
    read: dict[str, Any],
    start: Annotated[int, typer.Option("--row", min=1, metavar="N", help="The first row to explain.")] = 1,
    rows: Annotated[int, typer.Option(min=1, metavar="N", help="How many rows to explain.")] = 5,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many features to show for each.")] = 10,
    as_json: Json = False,
) -> None:
    """Show what each feature adds to a row's prediction."""
    from clickwise.model import describe
    from clickwise.model.model import load_model
    from clickwise.model.scoring import probability_of

    with contextlib.closing(load_model(model).explanations(data, start=start - 1, **read)) as explanations:
        found = list(enumerate(itertools.islice(explanations, rows), start))
    if not found:
        raise InputError(f"the data has no row {start:,}")
    if as_json:
        listed = [
            {"row": row, "probability": probability_of(parts), "contributions": parts} for row, parts in found
        ]
        output.print_json({"rows": listed})
        return
    for row, parts in found:
        title = f"Row {row:,}: probability {output.plain(probability_of(parts))}"
        output.print_table(*describe.explanation(title, parts, top))
