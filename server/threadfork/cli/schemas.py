"""`threadfork app-server generate-json-schema` and `generate-ts`."""

from collections.abc import Callable
from pathlib import Path

import click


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


@click.command("generate-json-schema")
@_output_options
def generate_json_schema(out: Path) -> None:
    """Write the protocol as JSON Schema."""
    from threadfork_protocol.schemas.json_schema import json_schema_files
    from threadfork_protocol.schemas.kinds import kinds_in_table

    _write(out, json_schema_files(kinds_in_table()))


@click.command("generate-ts")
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
