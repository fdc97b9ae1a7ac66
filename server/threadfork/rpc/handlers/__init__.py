"""A file for each family of methods. Importing one registers its handlers."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module

_FIRST = ("starting", "opening", "listing", "history")  # what a client is likely to need at once


def loading() -> Iterator[None]:
    """Import the families, one for each step."""
    for family in _FIRST:
        import_module(f"{__name__}.{family}")
        yield
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
        yield
