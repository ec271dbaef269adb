"""Predict clicks from logs, choose what to show, and learn from the result."""

import importlib
from typing import Any

from clickwise.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError"]

# Imported on first use, so that `clickwise --help` does not wait for numba.
_HOMES = {
    "allocate": "bandits.allocation",
    "beta_prior": "bandits.prior",
    "simulate": "bandits.simulation",
    "sample_log": "data.synthetic",
    "Bandit": "bandits.bandit",
    "ContextualBandit": "bandits.contextual",
    "offpolicy": "bandits.logs",
    "Calibrator": "evaluation.calibration",
    "ablate": "training.ablation",
    "export": "model.export",
    "named_weights": "model.export",
    "calibrate": "model.calibrated_fit",
    "Model": "model.model",
    "SignalIndex": "training.signal_index",
    "check_signals": "training.signal_tests",
    "compare": "training.compare",
    "load": "api",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"clickwise.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'clickwise' has no attribute {name!r}")
