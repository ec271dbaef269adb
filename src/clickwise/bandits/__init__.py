"""Beliefs about arms, the policies that act on them, simulation and off-policy estimates."""

import lazy_loader

# The names in __init__.pyi are imported on first use: a bandit should not wait for the readers or the learners.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
