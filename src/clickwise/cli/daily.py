"""The options of a job that runs every day; they mirror `model.period.Period` and `training.fit.Routine`."""

from typing import Annotated

from clickwise.cli.options import option

PANEL = "Day after day"
Text = str | None
Since = Annotated[Text, option("TIME", "Only rows from this time on; 7d is the data's last week.", PANEL)]
Until = Annotated[Text, option("TIME", "Only rows before this time.", PANEL)]
Order = Annotated[
    Text, option("HOW", "auto (default) shuffles a log that comes in groups; keep; shuffle.", PANEL)
]


def selection(since: Since = None, until: Until = None, order: Order = None) -> None:
    """Declares the options; see `options.shares`."""


def period(
    since: Since = None,
    until: Until = None,
    time: Annotated[Text, option("COL", "When each row happened, if the model does not say.", PANEL)] = None,
) -> None:
    """Declares the options; see `options.shares`."""


def routine(
    resume: Annotated[Text, option("MODEL", "Go on from this model.", PANEL)] = None,
    add: Annotated[Text, option("COLS", "With --resume, take in these new columns.", PANEL)] = None,
    again: Annotated[
        bool, option("", "With --resume, learn rows that the model has learned before.", PANEL, "--again")
    ] = False,
    since: Since = None,
    until: Until = None,
    test_last: Annotated[
        Text, option("1d", "Score the newest rows as a test, and then learn them too.", PANEL)
    ] = None,
    order: Order = None,
) -> None:
    """Declares the options; see `options.shares`."""
