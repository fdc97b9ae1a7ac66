"""`threadfork app-server`."""

import logging
import signal
import sys

import click

from threadfork.cli.options import config_source, home_options


@click.command("app-server")
@home_options
@click.option(
    "--listen",
    type=click.Choice(["stdio://"]),
    default="stdio://",
    expose_value=False,
    help="The transport.",
)
# Editors pass this to Codex. threadfork collects no analytics.
@click.option("--analytics-default-enabled", is_flag=True, hidden=True, expose_value=False)
def app_server() -> None:
    """Serve the Codex app-server protocol, one JSON message a line."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until there is something to save
    logging.basicConfig(format="threadfork: %(message)s", level=logging.WARNING)

    import anyio

    from threadfork.config.toml_file import ConfigError
    from threadfork.rpc.server import serve_stdio

    config = config_source()
    try:
        config.load()
    except ConfigError as error:  # an editor shows the warning; a terminal needs this
        logging.error("%s", error.message)
    anyio.run(serve_stdio, config)
