"""A whole search, from the user's options to a model."""

import functools
import math
import time
from dataclasses import dataclass, fields, replace
from typing import Any

from threadpoolctl import threadpool_limits

from clickwise.data.attached import with_arrays
from clickwise.data.options import ReadOptions, column_list
from clickwise.data.source import Progress, Source, open_source
from clickwise.data.times import parse_duration
from clickwise.errors import InputError, notice, refuse_unknown
from clickwise.features.layout import Layout
from clickwise.features.schema import Schema
from clickwise.learners import trees
from clickwise.learners.settings import Settings, flag
from clickwise.model import drift, history
from clickwise.model.model import Model
from clickwise.model.period import Period
from clickwise.model.stored import Contents
from clickwise.storage import PathLike, check_writable
from clickwise.training import prepare
from clickwise.training.feed import Feed
from clickwise.training.fit import selected
from clickwise.training.search import imbalance
from clickwise.training.search.contest import Outcome, Rules
from clickwise.training.search.sample import Sample
from clickwise.training.search.space import ONLINE, TREES, Branch, check_families, read_space
from clickwise.training.search.trial import Journal
from clickwise.training.search.winners import Winners
from clickwise.training.window import read_window

BUDGET = 60.0
# Features held in memory, at about 14 bytes each: what so many seconds can search, within bounds.
FEATURES_A_SECOND, FEWEST_FEATURES, MOST_FEATURES = 400_000, 8_000_000, 150_000_000
CLOSING, CLOSING_SHARE = 0.3, 0.03  # seconds, and share of the budget, kept for calibrating and saving


@dataclass(frozen=True)
class Search:
    """The options of the search itself. Lists may be "a,b" or a sequence."""

    by: str | None = None
    budget: float | str | None = None  # seconds, or a time such as "5m"
    space: Any = None  # a TOML file, or a dict of the same shape
    grid: bool = False
    families: Any = ()
    online: bool = False
    imbalance: Any = ()
    validation: Any = ()
    blend: bool = True
    order: str = "auto"
    output: PathLike | None = None
    checkpoint: PathLike | None = None

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> "Search":
        given = {field.name: keywords.pop(field.name, None) for field in fields(cls)}
        return cls(**{name: value for name, value in given.items() if value is not None})

    def seconds(self) -> float:
        """A grid has no limit unless it is given one."""
        if self.budget is None:
            return math.inf if self.grid else BUDGET
        try:
            seconds = float(self.budget)
        except ValueError:
            seconds = parse_duration(str(self.budget))
        if not seconds > 0:
            raise InputError(f"--budget {self.budget}: give a time above 0, such as 60s or 10m")
        return seconds

    def branches(self) -> list[Branch]:
        check_families(wanted := column_list(self.families))
        try:
            shares = column_list(self.validation) if isinstance(self.validation, str) else self.validation
            shares = [float(share) for share in (shares if isinstance(shares, list | tuple) else [shares])]
        except ValueError:
            raise InputError(f"--validation {self.validation}: give a share between 0 and 1") from None
        common: dict[str, Any] = {"imbalance": column_list(self.imbalance), "validation": shares}
        branches = read_space(
            self.space, {name: values for name, values in common.items() if values}, self.grid
        )
        branches = [
            b
            for b in branches
            if b.family in (wanted or [b.family]) and (b.family in ONLINE or not self.online)
        ]
        if any(branch.family in TREES for branch in branches) and (reason := trees.missing()):
            if not (branches := [branch for branch in branches if branch.family not in TREES]):
                raise InputError(reason)
            notice(f"Trees are left out. {reason}")
        if not branches:
            raise InputError(
                f"the options leave no family to try; those that learn online are {', '.join(ONLINE)}"
            )
        return branches


def select(
    data: Any, options: dict[str, Any], progress: Progress | None = None, started: float | None = None
) -> Model:
    """`options` are the keywords of `cw.select`. The budget runs from `started`, by `time.monotonic`."""
    started, options = started or time.monotonic(), dict(options)
    search = Search.take(options)
    budget, branches = search.seconds(), search.branches()
    if search.output is not None:
        check_writable(search.output)
    journal = Journal(search.checkpoint or (search.output and f"{search.output}.search"))
    feed, layout, labels, settings = _open(data, options, search, progress)
    recorder = history.Recorder({}, feed.schema, feed.clock, False)
    feed.see = recorder.see
    feed.settle(ahead=True)
    _refuse_leaks(feed, layout, labels[1:])
    schema = replace(feed.schema, open=False, dense=any(branch.family not in ONLINE for branch in branches))
    by = search.by and _event_column(search.by, feed.source, schema)
    _check_space(branches, schema)
    sample, recent = Sample(schema, labels[1:], by, settings), feed.window.batch
    sample.read(feed, min(max(budget * FEATURES_A_SECOND, FEWEST_FEATURES), MOST_FEATURES))
    held = sample.whole.rows
    if sample.streamed:
        notice(
            f"The search uses a sample of {held.size:,} of the {sample.total:,} rows; the streamed FTRL model "
            "among the trials has learned them all. A larger --budget holds more."
        )
    if held.base.any() and search.space is None and not search.families:
        branches = [branch for branch in branches if branch.family != "svm"]
    shares = sorted({share for branch in branches for share in branch.values["validation"]})
    arrays = (held.keys, held.values, held.numbers, held.weights, held.base, sample.whole.labels)
    journal.start((replace(schema, dense=True), settings, shares[0], by), arrays)

    def tick() -> None:
        if progress:
            progress(sample.total, min((time.monotonic() - started) / budget, 1) or None)

    rules = Rules(branches, search.grid, search.blend, journal, tick)
    treat = search.space is None and not (search.imbalance or search.grid)
    winners = Winners(sample, rules, started + budget * (1 - CLOSING_SHARE) - CLOSING, treat)
    import scipy.optimize  # noqa: F401  (so that the limit reaches its BLAS too)

    with threadpool_limits(1):  # the trials fill the cores
        winners.warm_up()
        outcome = (
            winners.by_label(labels) if labels[1:] else winners.by_column(by) if by else winners.single()
        )
    model = _model(outcome, winners, by)
    notes, total = model.contents.notes, feed.rows if feed.cut else sample.total
    if (profiled := drift.recent(model.encoder, recent)).size >= drift.FEWEST:
        notes["profile"] = drift.profile(model.encoder, profiled, model.learner)
    recorder.write(notes, feed.given, total, None, None)
    seconds = time.monotonic() - started
    facts = {"source": notes["history"][-1]["inputs"][0], "rows": total, "searched_rows": held.size}
    facts |= {"validation_rows": len(winners.later), "budget": budget if budget < math.inf else None}
    notes["selection"] |= facts | {"seconds": round(seconds, 2)}
    if seconds > 1.1 * budget:
        notice(f"This took {seconds:.1f} s: whatever the budget, every row is read and a model is fitted.")
    if search.output is not None:
        model.save(search.output)
    journal.close()
    return model


def _open(
    data: Any, options: dict[str, Any], search: Search, progress: Progress | None
) -> tuple[Feed, Layout, list[str], Settings]:
    """The rows in training's order. Of several labels, the first shapes the schema and none is a feature."""
    label = options.get("label")
    several = isinstance(label, list | tuple) and bool(label) and all(isinstance(name, str) for name in label)
    labels = column_list(label) if several or isinstance(label, str) else []
    options["label"] = labels[0] if labels else label
    data, reading, period = with_arrays(data, options), ReadOptions.take(options), Period.take(options)
    layout, given = Layout.take(options), Settings.given(options)
    refuse_unknown(options, ReadOptions, Layout, Period, Search)
    for name in sorted(given.keys() - {"seed", "sampled_at"}):
        raise InputError(f"select chooses {flag(name)} itself; list the values to try in --space FILE")
    source = open_source(data, reading, expect=layout.named())
    labels = [label] if isinstance(label, str) and label in source.columns else labels
    if labels := list(dict.fromkeys(map(source.find, labels))):
        layout = replace(layout, label=labels[0], ignore=[*layout.ignore, *labels[1:]])
    if search.by is not None:
        if labels[1:]:
            raise InputError("give either --by COL, or --label with a column for each event, not both")
        layout = replace(layout, categorical=[*layout.categorical, source.find(search.by)])
    settings, survey = Settings(**given), functools.partial(prepare.survey, layout=layout)
    feed = Feed(selected(source, layout, period), survey, search.order, settings.seed, progress)
    return feed, layout, labels, settings


def _event_column(by: str, source: Source, schema: Schema) -> str:
    if (name := source.find(by)) not in schema.column_names:
        why = next((why for left, why in schema.left_out if left == name), "not a feature")
        raise InputError(f"cannot select by {name!r} ({why}): it must be known before the event, and vary")
    return name


def _check_space(branches: list[Branch], schema: Schema) -> None:
    """Refuse a column that the data lacks now, since every trial that names it would fail."""
    for branch in branches:
        for patterns in branch.values.get("cross", ()):
            replace(schema, cross=() if isinstance(patterns, int) else tuple(patterns)).crosses()
        for column in (imbalance.parse(text).column for text in branch.values["imbalance"]):
            if column and column not in schema.column_names:
                raise InputError(f"cannot stratify by {column!r}, which is not among the features")


def _refuse_leaks(feed: Feed, layout: Layout, others: list[str]) -> None:
    prepare.refuse_leaks(feed.schema, feed.window, layout)
    for label in others:
        schema = replace(feed.schema, roles=feed.schema.roles.labelled(label))
        columns = list(dict.fromkeys([*schema.column_names, *schema.roles.columns()]))
        prepare.refuse_leaks(schema, read_window(feed.source, schema.roles, columns), layout)


def _model(outcome: Outcome, winners: Winners, by: str | None) -> Model:
    sample, (learner, settings), record = winners.sample, outcome.member, outcome.record
    crosses = tuple(dict.fromkeys([*sample.schema.cross, *outcome.crosses]))
    schema = replace(sample.schema, cross=crosses, roles=replace(sample.schema.roles, slice=by))
    notes = {"finalists": record.pop("finalists"), "selection": record}
    settings = replace(settings, sampled_at=sample.given.sampled_at)
    model = Model.of(
        Contents(schema, settings, learner, winners.first.judge.metrics(outcome.margins), notes=notes)
    )
    model.contents.names.glance(sample.glimpse._replace(encoder=model.encoder), learner)
    return model
