from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from clickwise.cli import output, training
from clickwise.cli.options import Data, Json, Panel, option, shares
from clickwise.cli.reading import reading

PANEL = Panel.PREDICT


@shares(outcome=training.outcome, columns=training.columns, learning=training.learning, read=reading)
def command(
    data: Data,
    out: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    outcome: dict[str, Any],
    columns: dict[str, Any],
    learning: dict[str, Any],
    read: dict[str, Any],
    resume: Annotated[Path | None, option("MODEL", "Go on from this model.")] = None,
    as_json: Json = False,
) -> None:
    """Learn a model from a log, in one pass."""
    from clickwise.model import describe
    from clickwise.storage import check_writable
    from clickwise.training.fit import fit

    check_writable(out, inputs=data)
    with output.progress("Training") as progress:
        run = fit(data, {**outcome, **columns, **learning, **read, "resume": resume}, progress=progress)
    model = run.model
    model.save(out)
    size = model.learner.size()
    if as_json:
        facts = {"bad_rows": run.source.bad_rows.count, "schema": model.schema, "settings": model.settings}
        output.print_json(asdict(run.metrics) | size._asdict() | facts)
        return
    output.print_table(*describe.columns(model.schema))
    output.print_table(*describe.settings(model))
    output.print_table(
        *describe.metrics("Progressive validation (each row scored before it was learned)", run.metrics)
    )
    print(f"Saved {output.plain(out)}: {size.features:,} features, {size.nonzero:,} with a weight.")
