"""Expectation-maximisation for what click logs hide: groups, priors, position bias, late conversions.

`coins`, `priors`, `position` and `delay` take a file or a frame, as the commands do. The `fit_`
functions take arrays, and `run` takes a model of your own.
"""

import importlib
from typing import Any

import lazy_loader

# The names in __init__.pyi are imported on first use, so that `fit_beta` does not wait for the readers.
_own, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [*__all__, "delay"]


def __getattr__(name: str) -> Any:
    if name == "delay":  # it infers a schema and makes a model, so it lives with the rest of training
        return importlib.import_module("clickwise.training.delayed").delay
    return _own(name)


def __dir__() -> list[str]:
    return sorted(__all__)
