"""`threadfork link`, which gives threadfork the name `codex` for clients that look for no other."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import click

from threadfork.cli.errors import Failure
from threadfork.cli.text import one_line
from threadfork.cli.ui.terminal import hint, say


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def link(folder: Path) -> None:
    """Put a link named `codex` in DIR, for clients that only run that name.

    It replaces nothing but an earlier link to threadfork. To undo it, delete the link.

    \b
    threadfork link ~/.threadfork-bin
    PATH=~/.threadfork-bin:$PATH happy codex
    """
    path, target = folder.expanduser().absolute() / "codex", _own_program()
    if path.is_symlink() and Path(os.path.realpath(path)).name == "threadfork":
        path.unlink()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
    except FileExistsError:
        raise Failure(f"{path} exists, and is no link to threadfork; name another folder") from None
    except OSError as error:
        raise Failure(f"cannot make {path}: {error.strerror}; name another folder") from None
    say(one_line(str(path)))
    if os.path.realpath(shutil.which("codex") or "") != os.path.realpath(path):
        hint(one_line(f"Put {path.parent} first on the client's PATH."))


def _own_program() -> Path:
    """The installed `threadfork` script, which is not what runs under `python -m threadfork`."""
    for each in (os.path.realpath(sys.argv[0]), f"{sysconfig.get_path('scripts')}/threadfork"):
        if Path(each).name == "threadfork" and os.path.isfile(each):
            return Path(each)
    raise Failure("the `threadfork` program is not installed; install it with pip or pipx")
