"""An EM fit as small tables, which the terminal and the page both show."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from clickwise.em.beta_mixture import Prior, PriorFit
from clickwise.em.coin_mixture import CoinFit
from clickwise.em.delay_result import DelayResult
from clickwise.em.position_model import PositionFit


class Sheet(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]


@functools.singledispatch
def sheets(fit: Any) -> list[Sheet]:
    raise TypeError(f"no tables for {type(fit).__name__}")


@sheets.register
def _coins(fit: CoinFit) -> list[Sheet]:
    found = []
    if fit.steps:
        headings = [f"{what} {name}" for what in ("rate", "weight") for name in fit.names]
        headings += [f"{what} {name}" for name in fit.names for what in ("heads", "tails")]
        rows = [
            [
                number,
                *(f"{value:.4f}" for value in (*step.rates, *step.weights)),
                *(
                    f"{value:.2f}"
                    for pair in zip(step.successes, step.failures, strict=True)
                    for value in pair
                ),
                f"{step.log_likelihood:.6f}",
            ]
            for number, step in enumerate(fit.steps)
        ]
        title = "Steps: a line's expected heads and tails give the next line's rates"
        found.append(Sheet(title, ["step", *headings, "log-likelihood"], rows))
    coins = list(zip(fit.names, fit.rates.tolist(), fit.weights.tolist(), strict=True))
    return [
        *found,
        Sheet("Coins", ["coin", "rate", "weight"], coins),
        *_bic(fit.bic),
        _verdict(fit, rows=fit.rows),
    ]


@sheets.register
def _priors(fit: PriorFit) -> list[Sheet]:
    headings = ["component", "alpha", "beta", "mean", "strength", "weight"]

    def lines(prior: Prior) -> list[list[Any]]:
        parts = enumerate(zip(prior.components, prior.weights.tolist(), strict=True), 1)
        return [[number, *part, part.mean, part.strength, weight] for number, (part, weight) in parts]

    found = [Sheet("Prior", headings, lines(fit.overall))]
    if fit.categories:
        names = sorted(fit.categories, key=lambda name: -fit.sizes[name])
        rows = [[name, fit.sizes[name], *line] for name in names for line in lines(fit.categories[name])]
        found.append(Sheet("Categories, largest first", ["category", "items", *headings], rows))
    return [*found, *_bic(fit.bic), _verdict(fit, items=fit.rows)]


@sheets.register
def _position(fit: PositionFit) -> list[Sheet]:
    rows = [
        [
            name,
            f"{seen:.3f}",
            f"{low:.3f} to {high:.3f}",
            int(views),
            int(clicks),
            clicks / views if views else None,
        ]
        for name, seen, low, high, views, clicks in zip(*fit.curve().values(), strict=True)
    ]
    headings = ["position", "examination", "95% interval", "views", "clicks", "click rate"]
    found = [Sheet("Examination, relative to the first position", headings, rows)]
    if fit.test:
        names = ["position and item", "position alone", "item alone"]
        found.append(
            Sheet("On the test rows", ["model", "log loss"], list(zip(names, fit.test.values(), strict=True)))
        )
    figures = {
        "items": len(fit.attraction),
        "clicked items that moved": fit.moved,
        "prior": f"Beta({fit.prior.alpha:.4g}, {fit.prior.beta:.4g})",
        "attraction of an unseen item": fit.unseen,
    }
    return [*found, _verdict(fit, **figures)]


@sheets.register
def _delay(fit: DelayResult) -> list[Sheet]:
    unit, seconds = fit.unit(fit.median_delay or 0.0)
    pieces = len(fit.fit.baseline.knots)
    found = [
        ("clicks", fit.rows),
        ("cut-off", fit.figures()["cutoff"]),
        ("rate so far", fit.observed_rate),
        ("eventual rate", fit.eventual_rate),
        ("conversions still to come", f"{fit.pending:.1%}"),
        (
            "median delay",
            "longer than the log" if fit.median_delay is None else f"{fit.median_delay / seconds:.3g} {unit}",
        ),
        ("shape of delays", "exponential" if pieces == 1 else f"exponential in {pieces} pieces"),
    ]
    effects = [[name, f"{odds:.3g}x", f"{speed:.3g}x"] for name, odds, speed in fit.effects[:12]]
    features = [Sheet("Most influential features", ["feature", "odds of converting", "speed"], effects)]
    return [
        Sheet("Conversions", ["", ""], found),
        *features * bool(effects),
        _verdict(fit, features=len(fit.fit.rate_weights) - 1),
    ]


def _bic(scores: dict[int, float]) -> list[Sheet]:
    rows = [
        [size, f"{score:,.1f}", "chosen" * (score == min(scores.values()))] for size, score in scores.items()
    ]
    return [Sheet("Components tried", ["components", "BIC", ""], rows)] if len(rows) > 1 else []


def _verdict(fit: Any, **figures: Any) -> Sheet:
    ending = fit.run.verdict if fit.converged == fit.run.converged else "not converged"
    return Sheet(
        "Fit",
        ["", ""],
        [*figures.items(), ("log-likelihood", f"{fit.log_likelihood:,.3f}"), ("verdict", ending)],
    )
