"""The skills that the settings turn on or off, in `[[skills.config]]` tables."""

import os
from pathlib import Path


def is_enabled(tables: object, name: str, path: Path) -> bool:
    """Whether a skill is on. The last table that gives its name, file or folder decides."""
    places = (os.path.realpath(path), os.path.realpath(path.parent))
    for table in reversed(tables) if isinstance(tables, list) else ():
        match table:
            case {"enabled": bool(enabled), "path": str(place)} if "\0" not in place:
                if os.path.realpath(os.path.expanduser(place)) in places:
                    return enabled
            case {"enabled": bool(enabled), "name": str(named)} if named == name:
                return enabled
    return True
