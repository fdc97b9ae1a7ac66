"""`threadfork hooks`: list the hooks, and trust them."""

import click

from threadfork.cli.client import fresh_settings, served
from threadfork.cli.errors import Failure
from threadfork.cli.text import one_line
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import can_ask, note, paint, say, yes_or_no
from threadfork.cli.ui.transcript import lines_of
from threadfork_client import Client
from threadfork_protocol import methods
from threadfork_protocol.config import ConfigValueWriteParams
from threadfork_protocol.hooks import HookMetadata, HooksListParams


@click.command("hooks")
@click.option("--trust-all", is_flag=True, help="Trust every hook that is listed, without asking.")
@served
async def hooks_(client: Client, trust_all: bool) -> None:
    """List the hooks that a thread in this folder has, and trust those that are new or changed.

    A hook runs outside the sandbox, and only once you have trusted it. On a terminal, you are asked
    about each.
    """
    params = HooksListParams(cwds=[str(fresh_settings()["cwd"])])
    (found,) = (await client.request(methods.HOOKS_LIST, params)).data
    for error in found.errors:
        raise Failure(error.message)
    for warning in (each for each in found.warnings if "`threadfork hooks`" not in each):
        screen().warn(warning)
    if not found.hooks:
        note("There are no hooks.")
    for hook in found.hooks:
        say(*_lines(hook))
        is_due = hook.enabled and hook.trust_status in ("untrusted", "modified")
        if is_due and (trust_all or (can_ask() and yes_or_no("Trust this hook?"))):
            state = {hook.key: {"trusted_hash": hook.current_hash}}
            edit = ConfigValueWriteParams(
                key_path="hooks.state", value=state, merge_strategy="upsert"
            )
            await client.request(methods.CONFIG_VALUE_WRITE, edit)
            note("Trusted.")


def _lines(hook: HookMetadata) -> list[str]:
    when = " ".join(filter(None, (hook.event_name, hook.matcher)))
    state = hook.trust_status if hook.enabled else "switched off"
    heading = f"{paint(one_line(when), 'cyan')}, {state}, in {one_line(hook.source_path)}"
    return [heading, *(f"  {line}" for line in lines_of(hook.command))]
