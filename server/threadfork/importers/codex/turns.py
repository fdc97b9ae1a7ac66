"""A turn of a rollout, and its records."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from threadfork.history.items import (
    AgentMessage,
    Entry,
    Message,
    Reasoning,
    ToolCall,
    ToolResult,
    UserMessage,
)
from threadfork.history.parts import Mention, Part, Text
from threadfork.history.records import Context, Draft, Failure, TokensUsed, TurnEnded, Usage
from threadfork.importers.codex import actions
from threadfork.importers.codex.events import Event, events_in, model_item, without_surroundings
from threadfork.importers.content import parts_of, words_of
from threadfork.importers.jsonl import Reader
from threadfork.importers.recording import NO_TOKENS, Recording, lasting_counts
from threadfork.importers.source import SourceTurn
from threadfork.importers.values import count, tables, text
from threadfork.jsontext import JsonObject
from threadfork.providers.responses_items import phase_of

_IMAGE_FRAME = re.compile(r"</?image( name=.*)?>")
_SEALED = ("compaction", "compaction_summary")


class Extent(NamedTuple):
    """Some lines of one file."""

    path: Path
    has_events: bool
    start: int
    end: int
    at_ms: int

    def events(self, reader: Reader) -> Iterator[Event]:
        lines = reader.lines(self.path, self.start, self.end)
        return events_in(lines, self.at_ms, has_events=self.has_events)


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class CodexTurn(SourceTurn):
    extents: tuple[Extent, ...]  # several if a fork was cut inside the turn
    prompts: int  # in the history, up to its end
    is_cut: bool  # it has a start and no end

    def drafts(self, reader: Reader) -> list[Draft]:
        events = self._events(reader)
        began = next((e for e in events if e.kind == "started"), self.extents[0]).at_ms
        recording = Recording(self.id, began, self.cwd)
        recording.shown_calls = {actions.call_id(*e.value) for e in events if e.kind == "action"}
        compacts = any(event.kind == "compacted" for event in events)
        tokens = self._tokens_before(reader) if compacts else NO_TOKENS
        return _Translation(recording, reader, events, tokens).drafts(is_cut=self.is_cut)

    def _events(self, reader: Reader) -> list[Event]:
        return [event for extent in self.extents for event in extent.events(reader)]

    def _tokens_before(self, reader: Reader) -> TokensUsed:
        turn = self.before
        while isinstance(turn, CodexTurn):
            for event in reversed(turn._events(reader)):
                if event.kind in ("tokens", "compacted"):
                    return _tokens(*event.value) if event.kind == "tokens" else NO_TOKENS
            turn = turn.before
        return NO_TOKENS


def _tokens(last: JsonObject, total: JsonObject) -> TokensUsed:
    return TokensUsed(_usage(last), _usage(total))


class _Translation:
    def __init__(
        self, recording: Recording, reader: Reader, events: Sequence[Event], tokens: TokensUsed
    ) -> None:
        self._out = recording
        self._reader = reader
        self._events = events
        self._tokens = tokens
        self._answers = {event.value[0] for event in events if event.kind == "answer"}
        self._has_prompt = any(event.kind == "prompt" for event in events)
        self._asked = False

    def drafts(self, *, is_cut: bool) -> list[Draft]:
        ending = TurnEnded("interrupted" if is_cut else "completed")
        summaries = [event.value[0] for event in self._events if event.kind == "compacted"]
        counts = lasting_counts([(e.kind == "tokens", e.kind == "compacted") for e in self._events])
        for index, event in enumerate(self._events):
            if event.kind == "tokens" and index not in counts:
                continue
            self._out.at_ms = max(self._out.at_ms, event.at_ms)
            if event.kind == "ended":
                outcome, message = event.value
                failure = Failure(message or "The turn failed.") if outcome == "failed" else None
                ending = TurnEnded(outcome, failure)
            elif event.kind != "unshown" or not any(s.endswith(event.value[0]) for s in summaries):
                self._add(event)
        return self._out.end(ending)

    def _add(self, event: Event) -> None:
        out, value = self._out, event.value
        match event.kind:
            case "prompt":
                self._asked = True
                out.show(UserMessage(out.item_id(), self._prompt(*value)))
            case "unshown" if value[0] in self._answers:
                pass
            case "unshown" if self._answers or not self._asked:
                out.add(Context(Message("assistant", (Text(value[0]),))))
            case "answer" | "unshown" if value[0]:
                out.show(AgentMessage(out.item_id(), value[0], phase_of({"phase": value[1]})))
            case "thought" if any(value):  # its encrypted state works only for the account's key
                out.show(Reasoning(out.item_id(), tuple(value[0]), tuple(value[1])))
            case "told":
                out.add(Context(Message("user", parts_of(value, self._reader))))
            case "call":
                out.call(ToolCall(*value))
            case "result":
                result = self._result(*value)
                shell = actions.shell_output(result)
                out.show_result(result, failed=bool(shell and shell[1]), shell=shell)
                out.add(Context(result))
            case "action":
                out.show(actions.action(out, self._reader, *value))
            case "tokens" if (tokens := _tokens(*value)) != self._tokens:
                self._tokens = tokens
                out.add(tokens)
            case "compacted":
                self._compacted(*value)

    def _prompt(self, shown: list[JsonObject] | None, sent: object) -> tuple[Part, ...]:
        """The words are the client's. Only the model's copy holds the bytes of a local image."""
        if shown is None:
            return self._unframed(sent)
        images = iter([block for block in tables(sent) if "image_url" in block])
        parts: list[Part] = []
        for block in shown:
            match block:
                case {"text": str(words)}:
                    parts += [Text(words)] if words else []
                case {"type": "mention" | "skill", "name": str(name), "path": str(path)}:
                    parts.append(Mention(name, path))
                case {"type": "local_image"} | {"image_url": _}:
                    parts += parts_of([next(images, block)], self._reader)
                case _:
                    parts += parts_of([block], self._reader)
        return (*parts, *parts_of(list(images), self._reader))

    def _unframed(self, content: object) -> tuple[Part, ...]:
        parts = parts_of(content, self._reader)
        return tuple(p for p in parts if not (type(p) is Text and _IMAGE_FRAME.fullmatch(p.text)))

    def _result(self, call_id: str, output: object) -> ToolResult:
        content = output.get("content") if isinstance(output, dict) else output
        return ToolResult(call_id, parts_of(content, self._reader))

    def _compacted(self, message: str, history: list[JsonObject]) -> None:
        if not message and any(item.get("type") in _SEALED for item in history):
            self._reader.warn(
                "A compaction's summary is encrypted, so it has no checkpoint and the model is "
                "told the turns before it instead."
            )
            return
        request: list[Part] = []
        kept: list[Entry] = []
        for event in filter(None, map(model_item, history)):
            if event.kind == "told" and "".join(words_of(event.value)) != message:
                parts = self._unframed(without_surroundings(event.value))
                if kept:
                    kept.append(Message("user", parts))
                else:
                    request += parts
            elif event.kind == "unshown":
                kept.append(Message("assistant", (Text(text(event.value[0])),)))
            elif event.kind == "call":
                kept.append(ToolCall(*event.value))
            elif event.kind == "result":
                kept.append(self._result(*event.value))
        # Releases that write a replacement history put a fixed line before the summary.
        summary = (message.partition("\n")[2] if history else "") or message
        self._out.compacted(summary, tuple(request), kept, self._tokens, by_itself=self._has_prompt)


def _usage(usage: JsonObject) -> Usage:
    return Usage(
        count(usage.get("input_tokens")),
        count(usage.get("cached_input_tokens")),
        count(usage.get("cache_write_input_tokens")),
        count(usage.get("output_tokens")),
        count(usage.get("reasoning_output_tokens")),
        count(usage.get("total_tokens")),
    )
