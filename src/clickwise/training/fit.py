"""One training run: a new model from data, or more data for an earlier one."""

import collections
import copy
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from clickwise.data.attached import with_arrays
from clickwise.data.options import ReadOptions
from clickwise.data.source import Progress, Source, open_source
from clickwise.errors import InputError, notice, refuse_unknown
from clickwise.evaluation.metrics import Metrics, Summary
from clickwise.features.layout import Layout
from clickwise.learners import kinds
from clickwise.learners.settings import Settings, flag
from clickwise.model.learning import learn_pieces
from clickwise.model.model import Model, load_model
from clickwise.model.pieces import Watch, to_learn
from clickwise.model.stored import Contents
from clickwise.training.prepare import choose_settings, infer_schema

# These describe a day's file rather than the model, so they may differ from run to run.
PER_RUN = ("negative_rate", "sampled_at")


class Run(NamedTuple):
    model: Model
    metrics: Summary  # progressive, over this run's rows alone
    source: Source


def fit(
    data: Any, options: dict[str, Any], watch: Watch | None = None, progress: Progress | None = None
) -> Run:
    """`options` are the keywords of `cw.train`."""
    options = dict(options)
    data = with_arrays(data, options)
    resume, reading = options.pop("resume", None), ReadOptions.take(options)
    layout, given = Layout.take(options), Settings.given(options)
    refuse_unknown(options, ReadOptions, Layout, Settings)
    if resume is None:
        settings = Settings(**given)
        source = open_source(data, reading, expect=layout.named())
        model = _start(source, layout, settings)
    else:
        model = copy.deepcopy(resume) if isinstance(resume, Model) else load_model(resume)
        if layout.policy:
            model.contents.schema = layout.policy.at_home(model.schema).recorded(model.schema)
        expected = [*layout.named(), *model.encoder.columns(outcomes=True)]
        source = open_source(data, reading, expect=expected, fallback_names=model.schema.names)
        _resume(model, source, layout, given)
    if watch is not None:
        watch.start(source, model.schema)
    metrics = None if resume is None else Metrics()
    pieces = to_learn(source, model.encoder, watch, progress)
    collections.deque(learn_pieces(model.contents, pieces, watch, metrics), maxlen=0)
    summary = model.metrics if metrics is None else metrics.summary()
    if not summary.weight:
        raise InputError(f"{source.name} has no rows to learn from")
    if summary.auc is None:
        notice(
            f"{'Every' if summary.positives else 'No'} row of {source.name} has the event; check the label."
        )
    return Run(model, summary, source)


def _start(source: Source, layout: Layout, given: Settings) -> Model:
    schema, window = infer_schema(source, layout)
    settings, tuning = choose_settings(window, schema, given)
    return Model.of(Contents(schema, settings, kinds.create(settings), notes={"tuning": tuning}))


def _resume(model: Model, source: Source, layout: Layout, given: dict[str, Any]) -> None:
    """Let the options of the first run be repeated, and refuse any that would now mean something else."""
    contents = model.contents
    settings = replace(contents.settings, **given)
    for name, value in asdict(contents.settings).items():
        if getattr(settings, name) != value and name not in PER_RUN:
            raise InputError(f"the model was trained with {flag(name)} {value}, which --resume cannot change")
    contents.settings, contents.schema = settings, layout.resumed(contents.schema, source)
