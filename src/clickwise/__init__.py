"""Predict clicks from logs, choose what to show, and learn from the result."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi are imported on first use, so that `clickwise --help` does not wait for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
