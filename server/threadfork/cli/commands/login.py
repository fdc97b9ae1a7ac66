"""`threadfork login` and `logout`, for an OpenAI API key. They print on stderr, as Codex does."""

import os
import sys

import click

from threadfork.cli.client import with_server
from threadfork.cli.errors import FAILED, Failure
from threadfork.cli.options import config_source, feature_flags, home_options
from threadfork.cli.ui.prompts import read_stdin
from threadfork.cli.ui.terminal import hint, note
from threadfork.config.login import KEY_VARIABLE
from threadfork.config.schema import Config
from threadfork.refusal import Refusal


@click.group(invoke_without_command=True, subcommand_metavar="[COMMAND]")
@click.option("--with-api-key", "is_piped", is_flag=True, help="Read the key from standard input.")
@home_options
@feature_flags
def login(is_piped: bool) -> None:
    """Store an OpenAI API key, which only you can read.

    \b
    printenv OPENAI_API_KEY | threadfork login --with-api-key
    """
    if click.get_current_context().invoked_subcommand:
        return
    if sys.stdin.isatty():
        key = click.prompt("OpenAI API key", hide_input=True, err=True)
    elif is_piped:
        key = read_stdin()
    else:
        raise click.UsageError("only an API key logs in: pipe it in, and pass --with-api-key")
    if (config := _config()).cli_auth_credentials_store == "ephemeral":
        raise Failure("`cli_auth_credentials_store` is `ephemeral`, so no key can be stored")
    with_server(lambda client: client.login(key))
    note("Logged in. The key is checked by the first turn that uses it.")
    _mention_variable()
    if not config.has_model:
        hint(f"The model is {_config().model or 'not chosen yet'}. To choose one: threadfork init")


@login.command()
@home_options
@feature_flags
def status() -> None:
    """Say whether a key is stored. The exit code is 1 if none is."""
    if not _config().login_key:
        note("Not logged in")
        click.get_current_context().exit(FAILED)
    note("Logged in using an API key - ***")  # OpenClaw looks for these words, and the dash
    _mention_variable()


@click.command()
@home_options
def logout() -> None:
    """Remove the stored OpenAI API key."""
    with_server(lambda client: client.logout())
    note("Logged out.")
    _mention_variable()


def _config() -> Config:
    try:
        return config_source().load()
    except Refusal as refusal:
        raise Failure(refusal.message) from None


def _mention_variable() -> None:
    if os.environ.get(KEY_VARIABLE, "").strip():
        hint(f"{KEY_VARIABLE} is set, and is used in place of a stored key.")
