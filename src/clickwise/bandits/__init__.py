"""Beliefs about arms, the policies that act on them, simulation and off-policy estimates."""

import importlib
from typing import Any

# Imported on first use: a bandit should not wait for the readers or the learners.
_HOMES = {
    "Bandit": "bandit",
    "Belief": "bandit",
    "Choice": "draw",
    "ContextualBandit": "contextual",
    "allocate": "allocation",
    "best_chances": "best",
    "beta_prior": "prior",
    "estimate": "estimators",
    "lai_robbins": "simulation",
    "offpolicy": "logs",
    "replay": "estimators",
    "simulate": "simulation",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_HOMES)
