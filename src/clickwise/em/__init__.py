"""Expectation-maximisation for what click logs hide: groups, priors, position bias, late conversions.

`coins`, `priors`, `position` and `delay` take a file or a frame, as the commands do. The `fit_`
functions take arrays, and `run` takes a model of your own.
"""

import importlib
from typing import Any

# Imported on first use: a bandit that needs only `fit_beta` should not wait for the readers.
_HOMES = {
    "Beta": "beta",
    "coins": "tables",
    "position": "tables",
    "priors": "tables",
    "fit_delay": "delay_model",
    "fit_beta": "beta",
    "fit_coins": "coin_mixture",
    "fit_position": "position_model",
    "fit_priors": "beta_mixture",
    "Prior": "beta_mixture",
    "Problem": "loop",
    "Run": "loop",
    "posterior": "loop",
    "run": "loop",
}


def __getattr__(name: str) -> Any:
    if name == "delay":  # it infers a schema and makes a model, so it lives with the rest of training
        return importlib.import_module("clickwise.training.delayed").delay
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, "delay"])
