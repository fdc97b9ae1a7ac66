"""`threadfork app-server`, with its `generate-json-schema` and `generate-ts`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click

from threadfork.cli import process
from threadfork.cli.options import config_source, feature_flags, home_options, ignored_server_flags
from threadfork.rpc.transports import listening
from threadfork.rpc.transports.listening import (
    ListenError,
    Stdio,
    Tcp,
    Token,
    parse_address,
    token_from_digest,
    token_from_file,
)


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
@feature_flags
@ignored_server_flags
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
    if stdio and listen != "stdio://":
        raise click.ClickException(f"--stdio cannot be combined with --listen {listen}")
    token_file = Path(ws_token_file).absolute() if ws_token_file else None
    config = replace(config_source(), token_file=token_file)
    try:
        token = _token(ws_auth, ws_token_file, ws_token_sha256)
        address = parse_address(listen, config.home)
        if token and not isinstance(address, Tcp):
            raise click.ClickException("a token guards only --listen ws://HOST:PORT")
        if isinstance(address, Stdio):
            process.serve_stdio(config)
            return
        process.check(config)
        with listening.listen(address, token) as bound:
            from threadfork.rpc.socket_server import serve_socket  # the whole server

            notice = f"threadfork: listening on: {bound.address}"
            process.run(serve_socket, config, bound, lambda: click.echo(notice, err=True))
    except ListenError as error:
        raise click.ClickException(str(error)) from None


def _token(mode: str | None, path: str | None, digest: str | None) -> Token | None:
    if mode is None and path is None and digest is None:
        return None
    if mode not in (None, "capability-token"):
        raise click.ClickException("--ws-auth supports only capability-token")
    if path is not None and digest is None:
        return token_from_file(path)
    if digest is not None and path is None:
        return token_from_digest(digest)
    raise click.ClickException("give exactly one of --ws-token-file and --ws-token-sha256")


def _output_options(command: Callable[[Path], None]) -> Callable[[Path], None]:
    out = click.option(
        "-o",
        "--out",
        metavar="DIR",
        required=True,
        type=click.Path(file_okay=False, path_type=Path),
        help="The folder to write to. Other files in it are left alone.",
    )
    # Codex leaves part of its protocol out without this. threadfork always writes all of its own.
    experimental = click.option("--experimental", is_flag=True, hidden=True, expose_value=False)
    return out(experimental(command))


@app_server.command("generate-json-schema")
@_output_options
def generate_json_schema(out: Path) -> None:
    """Write the protocol as JSON Schema."""
    from threadfork_protocol.schemas.json_schema import json_schema_files
    from threadfork_protocol.schemas.kinds import kinds_in_table

    _write(out, json_schema_files(kinds_in_table()))


@app_server.command("generate-ts")
@_output_options
def generate_ts(out: Path) -> None:
    """Write the protocol as TypeScript types."""
    from threadfork_protocol.schemas.kinds import kinds_in_table
    from threadfork_protocol.schemas.typescript import typescript_files

    _write(out, typescript_files(kinds_in_table()))


def _write(out: Path, files: dict[str, str]) -> None:
    from threadfork_protocol.schemas.files import write_files

    try:
        write_files(out, files)
    except OSError as error:
        raise click.ClickException(f"cannot write to {out}: {error.strerror}") from None
