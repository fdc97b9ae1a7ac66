"""What a command finds around it: its variables and its shell."""

import os
import shutil
from collections.abc import Collection

# Nobody is there to page through output, and colours are noise to a model.
UNATTENDED = {"TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat", "GIT_PAGER": "cat"}
_BOURNE_SHELLS = ("bash", "zsh")


def inherited_variables(hidden: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in hidden}


def default_shell() -> str:
    """The user's, if it takes the syntax that models write."""
    own = os.environ.get("SHELL", "")
    if os.path.basename(own) in _BOURNE_SHELLS and os.path.isabs(own) and os.access(own, os.X_OK):
        return own
    return shutil.which("bash", path=os.defpath) or "/bin/sh"
