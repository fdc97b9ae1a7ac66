"""`threadfork app-server`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from threadfork.cli import codex_flags, process
from threadfork.cli.options import config_source, home_options
from threadfork.cli.schemas import generate_json_schema, generate_ts

if TYPE_CHECKING:
    from threadfork.config.source import ConfigSource
    from threadfork.rpc.tokens import Token


@click.group("app-server", invoke_without_command=True, subcommand_metavar="[COMMAND]")
@home_options
@click.option(
    "--listen",
    metavar="URL",
    default="stdio://",
    help="stdio:// (the default), ws://HOST:PORT or unix://[PATH].",
)
@click.option("--stdio", is_flag=True, help="The same as --listen stdio://.")
@click.option("--ws-auth", metavar="capability-token", help="Implied by either token option.")
@click.option("--ws-token-file", metavar="PATH", help="The bearer token that ws:// clients need.")
@click.option("--ws-token-sha256", metavar="HEX", help="That token's digest, in place of a file.")
@codex_flags.on_either_side
@codex_flags.after_subcommand
def app_server(
    listen: str,
    stdio: bool,
    ws_auth: str | None,
    ws_token_file: str | None,
    ws_token_sha256: str | None,
) -> None:
    """Serve the Codex app-server protocol."""
    if click.get_current_context().invoked_subcommand:
        return
    process.begin()

    from threadfork.rpc.addresses import ListenError

    if stdio and listen != "stdio://":
        raise click.ClickException(f"--stdio cannot be combined with --listen {listen}")
    source = replace(
        config_source(), token_file=Path(ws_token_file).absolute() if ws_token_file else None
    )
    try:
        _serve(source, listen, _token(ws_auth, ws_token_file, ws_token_sha256))
    except ListenError as error:
        raise click.ClickException(str(error)) from None


app_server.add_command(generate_json_schema)
app_server.add_command(generate_ts)


def _token(mode: str | None, path: str | None, digest: str | None) -> "Token | None":
    if mode is None and path is None and digest is None:
        return None

    from threadfork.rpc.tokens import token_from_digest, token_from_file

    if mode not in (None, "capability-token"):
        raise click.ClickException("--ws-auth supports only capability-token")
    if path is not None and digest is None:
        return token_from_file(path)
    if digest is not None and path is None:
        return token_from_digest(digest)
    raise click.ClickException("give exactly one of --ws-token-file and --ws-token-sha256")


def _serve(config: "ConfigSource", url: str, token: "Token | None") -> None:
    from threadfork.rpc.addresses import Stdio, Tcp, parse_address

    address = parse_address(url, config.home)
    if token and not isinstance(address, Tcp):
        raise click.ClickException("a token guards only --listen ws://HOST:PORT")
    if isinstance(address, Stdio):
        process.serve_stdio(config)
        return

    from threadfork.rpc.listener import listen

    process.check(config)
    with listen(address, token) as listener:
        from threadfork.rpc.socket_server import serve_socket

        notice = f"threadfork: listening on: {listener.address}"
        process.run(serve_socket, config, listener, lambda: click.echo(notice, err=True))
