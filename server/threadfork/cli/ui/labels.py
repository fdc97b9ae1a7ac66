"""How ids, names, paths, times and counts are shown to people."""

import os
import sys
import time
from datetime import datetime

from threadfork import limits
from threadfork.cli.text import one_line
from threadfork.cli.ui.terminal import clip, paint
from threadfork.ids import is_uuid
from threadfork_protocol.threads import Thread

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def path_for_people(path: str) -> str:
    home = os.path.expanduser("~")
    inside = sys.stdout.isatty() and f"{path}/".startswith(f"{home}/")
    return one_line(f"~{path.removeprefix(home)}" if inside else path)


def short_id(full_id: str) -> str:
    """The short form of an id: its random end. A UUIDv7 starts with the time, which many share."""
    return full_id[-limits.CLI_SHORT_ID_CHARS :] if is_uuid(full_id) else one_line(full_id)


def shown_id(full_id: str) -> str:
    return short_id(full_id) if sys.stdout.isatty() else one_line(full_id)


def own_name(name: str | None) -> str | None:
    """The name that a fork was given: `plan B` of `cats (fork: plan B)`."""
    if name and name.endswith(")") and " (fork: " in name:
        return name[:-1].rpartition(" (fork: ")[2]
    return name and name.removeprefix("fork: ")


def mention(thread: Thread) -> str:
    title = clip(thread.name or thread.preview, limits.CLI_TITLE_CELLS)
    return paint(shown_id(thread.id), "yellow") + (f' "{title}"' if title else "")


def time_for_people(seconds: int) -> str:
    moment = datetime.fromtimestamp(seconds).astimezone()
    if not sys.stdout.isatty():
        return moment.isoformat()
    if (age := int(time.time()) - seconds) >= 14 * 86400:
        return f"{moment:%Y-%m-%d}"
    spans = (f"{count(age // size, unit)} ago" for unit, size in _UNITS if age >= size)
    return next(spans, "just now")
