"""The options by which `train` allows for what a log hides; see `training.maturity` and `training.examination`."""

from typing import Annotated

from clickwise.cli.options import option

PANEL = "Late conversions and position bias"
Text = str | None
Cutoff = Annotated[Text, option("TIME", "When the log was taken. Default: its latest time.", PANEL)]


def biases(
    converted_at: Annotated[Text, option("COL", "When the event came, in place of a label.", PANEL)] = None,
    window: Annotated[
        Text, option("7d", "How long it may take. Younger clicks wait for a later run.", PANEL)
    ] = None,
    cutoff: Cutoff = None,
    examination: Annotated[
        Text, option("FILE", "Learn appeal, given this curve from em position.", PANEL)
    ] = None,
    position: Annotated[Text, option("COL", "Where each row was shown. Default: position.", PANEL)] = None,
) -> None:
    """Declares the options; see `options.shares`."""
