"""The state of a chat: which thread it is in."""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from functools import partial
from typing import Unpack

import click
from pydantic.alias_generators import to_snake

from threadfork import limits
from threadfork.cli import naming, running
from threadfork.cli.approving import echoing
from threadfork.cli.following import TurnView, follow
from threadfork.cli.reading import show_turns
from threadfork.cli.screen import screen
from threadfork.cli.terminal import can_ask, clip, hint, note, paint, path_for_people
from threadfork.cli.text import one_line
from threadfork_client import Client, RequestError, Settings, ThreadHandle, TurnFailed, TurnHandle

_LABEL_CELLS = 24


class Conversation:
    def __init__(self, client: Client, thread: ThreadHandle) -> None:
        self.client = client
        self.thread = thread
        self.over = False
        self._has_turns = False
        self._first = True

    @property
    def label(self) -> str:
        info = self.thread.info
        unnamed = naming.short(info.id) if info.forked_from_id else ""
        return clip(naming.own_name(info.name) or unnamed, _LABEL_CELLS)

    @property
    def stored(self) -> bool:
        """A new thread has no file until it has a turn or a name."""
        info = self.thread.info
        return self._has_turns or bool(info.preview or info.name or info.forked_from_id)

    @property
    def context(self) -> str | None:
        if not (usage := screen().usage.get(self.thread.id)):
            return None
        window = usage.model_context_window
        return f"{usage.last.total_tokens:,}{f' of {window:,}' if window else ''} tokens"

    async def relatives(self) -> list[str]:
        """Words for the threads of this family, to complete."""
        try:
            family = [node for node in await self.thread.tree() if not node.deleted]
        except RequestError:
            return []
        names = (one_line(naming.own_name(node.name) or "") for node in family)
        return sorted({*filter(None, names), *(naming.short(node.id) for node in family)})

    async def introduce(self, *, recap: bool = False) -> None:
        info, opened = self.thread.info, self.thread.opened
        if recap:
            await show_turns(self.client, self.thread, limits.CLI_RECAP_TURNS)
            note("")
        facts = [one_line(info.model or "no model")]
        facts += [to_snake(opened.sandbox.type).replace("_", "-")] if opened else []
        facts += [paint("unconfined", "red")] if info.unconfined else []
        facts += [path_for_people(info.cwd), *([self.context] if self.context else [])]
        note(f"{naming.mention(info)} · {' · '.join(facts)}")

    async def move_to(self, thread: ThreadHandle) -> None:
        """The thread that is left is released, so that an editor can open it."""
        if thread.id != self.thread.id:
            await self.thread.release()
            self._has_turns = False
        self.thread = thread

    async def change(self, **settings: Unpack[Settings]) -> None:
        if self.stored:
            await self.thread.resume(**settings)
        else:  # which cannot be resumed, and has nothing to lose
            await self.move_to(await running.open_thread(self.client, None, **settings))

    async def send(self, text: str) -> None:
        prompt, self._first = running.with_images(text) if self._first else text, False
        await self._take_turn(partial(self.thread.send, prompt))

    async def shell(self, command: str) -> None:
        await self._take_turn(partial(self.thread.shell, command))

    async def compact(self) -> None:
        await self._take_turn(self.thread.compact)
        if taken := await self.thread.checkpoints():
            note(f"Compacted from {taken[0].tokens_before:,} to {taken[0].tokens_after:,} tokens.")
            hint(f"`/fork --checkpoint {len(taken)}` branches from just before this.")

    async def _take_turn(self, begin: Callable[[], Awaitable[TurnHandle]]) -> None:
        view = TurnView(self.thread.info.cwd)
        with echoing(False) if can_ask() else nullcontext():  # keys wait for the next prompt
            turn = await follow(self.thread, begin, view)
        self._has_turns = True
        if turn.status == "failed":
            raise TurnFailed(turn)
        if turn.status == "interrupted":
            note(paint("Interrupted.", "yellow"))
            raise click.Abort
