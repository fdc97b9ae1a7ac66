"""One call's look at a process: its output as it comes, and then a result for the model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import anyio
from pydantic import Field

from threadfork import limits
from threadfork.history.actions import CommandRun, Progress
from threadfork.history.parts import Part, Text
from threadfork.tools.events import OutputDelta
from threadfork.tools.shell.terminals import Terminal, Terminals
from threadfork.tools.shell.transcript import Transcript
from threadfork.tools.tool import Arguments, Invocation

Count = Annotated[int, Field(ge=0, lt=2**53)]


class Patience(Arguments):
    yield_time_ms: Count | None = None
    max_output_tokens: Count | None = None

    def seconds(self, default_ms: int) -> float:
        wanted = default_ms if self.yield_time_ms is None else self.yield_time_ms
        return min(wanted, limits.COMMAND_YIELD_MAX_MS) / 1000

    @property
    def output_bytes(self) -> int:
        most = limits.TOOL_OUTPUT_BYTES - limits.COMMAND_HEADER_BYTES
        return min(most, limits.BYTES_PER_TOKEN * (self.max_output_tokens or most))


async def follow(
    call: Invocation,
    item: CommandRun,
    terminals: Terminals,
    terminal: Terminal,
    patience: Patience,
    typed: bytes = b"",
) -> Sequence[Part]:
    """Returns when the process ends or the yield time is over.

    Cancelling ends the process only if this call started it: a follow-up may be watching a server
    that an earlier turn left running.
    """
    began = anyio.current_time()
    default_ms = limits.COMMAND_INPUT_YIELD_MS if typed else limits.COMMAND_YIELD_MS
    delivered = not typed

    async def deliver() -> None:
        nonlocal delivered
        delivered = await terminal.type(typed)

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_stream, call, terminal.transcript)
            if typed:
                tasks.start_soon(deliver)
            with anyio.move_on_after(patience.seconds(default_ms)):
                await terminal.ended.wait()
            tasks.cancel_scope.cancel()
    except BaseException:
        if not item.is_follow_up:
            await terminals.close([terminal.info.item_id])
        call.track(replace(item, output=_take_output(call, terminal, patience)))
        raise

    output = _take_output(call, terminal, patience)
    ended = terminal.ended.is_set()
    code = terminal.exit_code if ended else None
    status: Progress = "failed" if ended and code != 0 else "completed"
    call.track(replace(item, status=status, output=output, exit_code=code))
    if ended:
        terminals.forget(terminal)
    return [Text(_header(terminal, anyio.current_time() - began, delivered)), output]


async def _stream(call: Invocation, transcript: Transcript) -> None:
    while True:
        await transcript.grown()
        await call.host.room()
        _emit(call, transcript)
        await anyio.sleep(limits.COMMAND_DELTA_SECONDS)


def _emit(call: Invocation, transcript: Transcript) -> None:
    for text in transcript.take_deltas():
        call.host.emit(OutputDelta(call.id, text))


def _take_output(call: Invocation, terminal: Terminal, patience: Patience) -> Text:
    transcript, terminal.transcript = terminal.transcript, Transcript()
    _emit(call, transcript)
    return Text(transcript.excerpt.text(patience.output_bytes))


def _header(terminal: Terminal, seconds: float, delivered: bool) -> str:
    lines = [f"Wall time: {seconds:.1f} seconds"]
    if not delivered:
        lines.append("The process did not take all of the input.")
    if not terminal.ended.is_set():
        lines.append(f"Process running with session ID {terminal.info.process_id}")
    elif terminal.exit_code is None:
        lines.append("The process was ended, because the server is stopping.")
    else:
        if terminal.process.timed_out:
            lines.append("The command timed out and was ended.")
        lines.append(f"Process exited with code {terminal.exit_code}")
    return "\n".join([*lines, "Output:"])
