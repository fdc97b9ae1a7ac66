"""The handlers, in a file for each method prefix. Importing a file registers its handlers."""

import pkgutil
from importlib import import_module


def load_all() -> None:
    """Import every file. `session.py` imports `thread` and `turn`; the others wait for this."""
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
