from typing import Any

from clickwise.cli import output, training
from clickwise.cli.options import Data, Json, ModelFile, Panel, shares
from clickwise.cli.reading import reading

PANEL = Panel.PREDICT


@shares(outcome=training.outcome, read=reading)
def command(
    model: ModelFile, data: Data, outcome: dict[str, Any], read: dict[str, Any], as_json: Json = False
) -> None:
    """Score a model on labelled rows."""
    from clickwise.model import describe
    from clickwise.model.model import load_model

    with output.progress("Evaluating") as progress:
        summary = load_model(model).evaluate(data, progress=progress, **outcome, **read)
    if as_json:
        output.print_json(summary)
    else:
        output.print_table(*describe.metrics("Evaluation", summary))
