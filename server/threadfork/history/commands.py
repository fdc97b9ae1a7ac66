"""Commands, as people type and read them."""

import re
import shlex

SLASH_COMMAND = re.compile(r"/([a-z?]+)(?:\s+(.*))?", re.DOTALL)  # not a path, such as /etc/hosts


def as_typed(command: str) -> str:
    """A command without the shell that runs it."""
    if re.match(r"\S*/(ba|z|da)?sh -l?c ", command):
        try:
            _, _, command = shlex.split(command)
        except ValueError:
            return command
    return command
