"""Finds a file whose name was typed with characters that only look like its own.

macOS puts a narrow space and a curly apostrophe in a screenshot's name, and may store an accent
apart from its letter. Neither a model nor a person can see that.
"""

import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path


def as_on_disk(path: Path) -> Path:
    """Replace each missing name in an absolute path by its only look-alike, if any. Blocks."""
    if os.path.lexists(path):
        return path
    found = Path(path.anchor)
    for name in path.parts[1:]:
        if not os.path.lexists(found / name):
            with suppress(OSError, ValueError):
                wanted = _look(name)
                alike = [each for each in os.listdir(found) if _look(each) == wanted]
                name = alike[0] if len(alike) == 1 else name
        found /= name
    return found


def _look(name: str) -> str:
    return re.sub(r"[^\S\t-\r]", " ", unicodedata.normalize("NFC", name)).replace("\u2019", "'")
