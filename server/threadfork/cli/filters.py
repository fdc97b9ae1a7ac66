"""The options that choose threads for `list` and `search`."""

import re
import time
from contextlib import suppress
from datetime import datetime

import click

from threadfork.cli.options import F

_AGE = re.compile(r"([0-9]{1,6}) ?([mhdw]|(?:min|minute|hour|day|week)s?)(?: ago)?")
_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DAYS_AGO = {"today": 0, "yesterday": 1}


def filter_options(command: F) -> F:
    """Adds `here`, and `since` in Unix seconds, which is 0 if it is not given."""
    here = click.option("--here", is_flag=True, help="Only this project's threads and their forks.")
    since = click.option(
        "--since",
        metavar="WHEN",
        callback=_moment,
        help="Only threads changed since then: 30m, 12h, 3d, 2w, today, yesterday or 2026-01-31.",
    )
    return here(since(command))


def _moment(_: click.Context, __: click.Parameter, given: str | None) -> int:
    if given is None:
        return 0
    word = given.strip().lower()
    if age := _AGE.fullmatch(word):
        return int(time.time()) - int(age[1]) * _SECONDS[age[2][0]]
    if word in _DAYS_AGO:
        day = datetime.now().astimezone().toordinal() - _DAYS_AGO[word]
        return int(datetime.fromordinal(day).timestamp())
    with suppress(ValueError, OverflowError, OSError):
        return int(datetime.fromisoformat(word.upper()).timestamp())
    raise click.BadParameter(f"{given!r} is not an age like 12h or 3d, or a date like 2026-01-31")
