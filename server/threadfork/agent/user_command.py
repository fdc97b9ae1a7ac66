"""A command that the user typed. It runs as the user, unconfined, and the model hears of it."""

import codecs
from dataclasses import replace

import anyio

from threadfork import limits
from threadfork.agent.channel import Channel, ItemStarted
from threadfork.config.schema import Config
from threadfork.history.items import CommandRun, Message, Text
from threadfork.history.records import Context, ItemDone
from threadfork.ids import new_id, now_ms
from threadfork.tools.events import OutputDelta
from threadfork.tools.results import Transcript
from threadfork.tools.shell.environment import UNATTENDED, default_shell, variables_for
from threadfork.tools.shell.process import CannotStart, Launch, Stream, spawn


async def run_user_command(
    command: str, timeout_ms: int, cwd: str, config: Config, channel: Channel
) -> None:
    item, began = CommandRun(new_id(), command, cwd, by_user=True), now_ms()
    transcript, decoder = Transcript(), codecs.getincrementaldecoder("utf-8")("replace")

    async def send_event(_: Stream, data: bytes) -> None:
        transcript.add(decoder.decode(data, final=not data))
        for text in transcript.take_deltas():
            channel.emit(OutputDelta(item.id, text))

    env = variables_for(config, "approved") | UNATTENDED | {"PWD": cwd}
    launch = Launch((default_shell(), "-c", command), cwd, env, None, timeout_ms)
    channel.emit(ItemStarted(item, began))
    code = None
    try:
        async with spawn(launch) as process:
            code = await process.run(send_event)
        await send_event("stdout", b"")
    except CannotStart as error:
        transcript.add(f"The command could not start: {error}")
    finally:
        output = Text(transcript.excerpt.text(limits.TOOL_OUTPUT_BYTES))
        item = replace(
            item, status="completed" if code == 0 else "failed", output=output, exit_code=code
        )
        ending = "did not finish" if code is None else f"exited with code {code}"
        report = Message(
            "user", (Text(f"<I ran `{command}`, which {ending}. Its output:>\n"), output)
        )
        with anyio.CancelScope(shield=True):
            await channel.record(Context(report), ItemDone(item, began))
