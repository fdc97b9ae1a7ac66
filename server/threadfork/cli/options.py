"""`--home` and `-c`, which may stand before or after a subcommand."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from threadfork.cli.codex_flags import with_codex_flags

if TYPE_CHECKING:
    from threadfork.config.source import ConfigSource

F = TypeVar("F", bound=Callable[..., Any])


def home_options(command: F) -> F:
    home = click.option(
        "--home",
        metavar="DIR",
        multiple=True,
        expose_value=False,
        callback=_collect,
        help="Where threads are kept [default: $THREADFORK_HOME, else $CODEX_HOME/threadfork, "
        "else ~/.threadfork].",
    )
    config = click.option(
        "-c",
        "--config",
        metavar="KEY=VALUE",
        multiple=True,
        expose_value=False,
        callback=_collect,
        help="Override config.toml. The key may be dotted; the value is TOML or bare text.",
    )
    return home(config(command))


def config_source() -> "ConfigSource":
    from threadfork.config.home import find_home
    from threadfork.config.overrides import from_flags
    from threadfork.config.source import ConfigSource

    given = click.get_current_context().meta
    try:
        flags = with_codex_flags(from_flags(given["config"]))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="-c") from None
    return ConfigSource(find_home(given["home"][-1] if given["home"] else None), flags)


def _collect(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> None:
    context.meta.setdefault(str(option.name), []).extend(values)
