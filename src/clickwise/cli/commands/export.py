from pathlib import Path
from typing import Annotated, Any

import typer

from clickwise.cli import output
from clickwise.cli.options import Json, ModelFile, Panel, option, shares
from clickwise.cli.reading import check_output, reading
from clickwise.errors import InputError

PANEL = Panel.PREDICT


@shares(read=reading)
def command(
    model: ModelFile,
    out: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A model; or a table, if it ends in .csv or the like."
        ),
    ],
    read: dict[str, Any],
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATA]...", help="For a table: rows to take the names from."),
    ] = None,
    precision: Annotated[int | None, option("BITS", "Of each weight in a model: 32 (default) or 16.")] = None,
    as_json: Json = False,
) -> None:
    """Write a small model that only predicts, or a table of weights by name."""
    from clickwise.data.files import format_by_name
    from clickwise.model.export import export, named_weights
    from clickwise.model.model import load_model

    check_output(out, data or (), model)
    table = format_by_name(str(out)) is not None
    if (data or read) and not table:
        raise InputError(
            f"DATA only names the weights in a table; end {out} with .csv, .tsv, .jsonl or .parquet"
        )
    if precision is not None and table:
        raise InputError(f"--precision is for a model, and {out} would be a table")
    loaded = load_model(model)
    size = loaded.learner.size()
    if table:
        from clickwise.data.writer import table_writer

        with table_writer(out) as writer, output.progress("Naming") as progress:
            writer.write(columns := named_weights(loaded, data or None, progress=progress, **read))
        facts = {"named": len(columns["weight"]) - 1, "nonzero": size.nonzero}
        hint = (
            "" if facts["named"] == size.nonzero else f" {'More rows' if data else 'DATA'} would name more."
        )
        said = f"{facts['named']:,} of the {size.nonzero:,} weights.{hint}"
    else:
        served = export(loaded, precision=32 if precision is None else precision)
        served.save(out)
        kept, written, before = served.learner.size(), out.stat().st_size, model.stat().st_size
        facts = {"features": kept.features, "nonzero": kept.nonzero, "bytes": written, "model_bytes": before}
        said = f"{kept.features:,} of {size.features:,} features in {written:,} bytes"
        said += f", {written / before:.1%} of the model."
    if as_json:
        output.print_json(facts | {"output": str(out)})
    else:
        print(f"Wrote {output.plain(out)}: {said}")
