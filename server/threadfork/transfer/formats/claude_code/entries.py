"""Makes steps of the lines of a Claude Code session.

A response has a line for each block, and each result hangs from its own call. So that those do not
look like branches, one step holds a whole response, with its results and the bookkeeping around it.
Hooks and reports of progress hang from any earlier line, and never move the conversation.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from threadfork.history.items import Part, Text, text_of
from threadfork.jsontext import JsonObject
from threadfork.transfer import content
from threadfork.transfer import events as e
from threadfork.transfer.content import blocks_of, parts_of
from threadfork.transfer.events import LAST, Event, Reading, Step, Title
from threadfork.transfer.formats.claude_code.calls import Calls
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.scratch import ScratchDict
from threadfork.transfer.values import count, table, text, texts, time_ms

_NODES = ("user", "assistant", "system", "attachment", "progress")
_BOOKKEEPING = {
    *("system", "attachment", "progress", "summary", "last-prompt", "queue-operation", "tag"),
    *("file-history-snapshot", "file-history-delta", "mode", "permission-mode", "atis-latch"),
    *("api-request", "api-request-blob", "api-request-route", "api-request-shape", "cost-state"),
    *("tools-used", "call-started", "agent-name", "agent-color", "agent-setting", "pr-link"),
    *("worktree-state", "content-replacement", "attribution-snapshot", "bridge-session"),
    "frame-link",
}
_TAG = re.compile(r"\s*<([a-z_-]+)[ >]")
# What Claude Code and its editors put before or after the words of a prompt.
_AROUND = re.compile(r"\s*<(system-reminder|ide_[a-z_]+)>.*?</\1>\s*", re.DOTALL)
_LOCAL = ("local-command-stdout", "local-command-stderr", "local-command-caveat")
_RELAYED = re.compile(
    r"\s*(Another Claude session sent a message:\s*)?"
    r"<((task|bash)-notification|(teammate|agent|cross-session)-message|user-memory-input)[ >]"
)
_OTHER_SENDERS = ("task-notification", "peer", "observer", "observer-activity")
_REMINDERS = ("<system-reminder>", "<local-command-caveat>", "Caveat: The messages", "[Image")
_INTERRUPTED = re.compile(r"\[Request interrupted by user[^\]]*\]\s*")
_SUMMARY = re.compile(r"^Summary:\s*", re.MULTILINE)
_AFTER_SUMMARY = re.compile(
    r"\n(If you need specific details from before|(Please c|C)ontinue the conversation from where)"
)


def is_message(line: JsonObject) -> bool:
    """Whether the user or the model wrote it."""
    if line.get("type") != "user":
        return line.get("type") == "assistant" and not _is_synthetic(line)
    words = "".join(content.words_of(table(line.get("message")).get("content")))
    return not line.get("isMeta") and _tag_of(words) not in ("command-name", *_LOCAL)


def _is_synthetic(line: JsonObject) -> bool:
    return table(line.get("message")).get("model") == "<synthetic>"


def readings_of(
    lines: Iterable[JsonObject], at_ms: int, folder: Path, name: str, reader: Reader
) -> Iterator[Reading]:
    """`name` is one that a side file gives, and `folder` holds the side files."""
    steps, is_named = _Steps(at_ms, Calls(folder, reader), reader), bool(name)
    yield Title(name)
    for line in lines:
        kind = text(line.get("type"))
        if kind == "custom-title" or (kind == "ai-title" and not is_named):
            name = text(line.get("customTitle") or line.get("aiTitle"))
            is_named = kind == "custom-title" and bool(name)
            yield Title(name)
        elif kind not in _NODES and kind != "ai-title":
            reader.pass_over_kind(kind, _BOOKKEEPING)
        if kind in _NODES or "parentUuid" in line:
            yield from steps.take(line)
    yield from steps.finish()


class _Steps:
    """Gathers lines into the open step, until one comes that begins the next."""

    def __init__(self, at_ms: int, calls: Calls, reader: Reader) -> None:
        self._at_ms, self._calls, self._reader = at_ms, calls, reader
        self._events: list[e.Timed] = []
        self._ids: dict[str, None] = {}
        self._parent: str | None = LAST
        # By the id of each earlier line: that id, or for a line in no step, its parent's.
        self._earlier = ScratchDict[tuple[str | None]](reader.scratch)
        self._response: object = None  # the id of the open step's response
        self._usage: JsonObject = {}
        self._boundary: JsonObject | None = None  # of a compaction that is not yet in a step
        self._summary: str | None = None
        self._command: str | None = None  # that the user ran, whose output is yet to come

    def take(self, line: JsonObject) -> Iterator[Step]:
        uuid, kind = text(line.get("uuid")), line.get("type")
        ids = [each for each in (copied_id(line), uuid) if each]
        if self._is_repeated(uuid, parent_of(line)):
            return self._reader.pass_over("repeated line")
        if self._summary is not None and _preserved(self._boundary).keys().isdisjoint(ids):
            yield from self._compaction()
        self._at_ms = time_ms(line.get("timestamp"), self._at_ms)
        message, parent = table(line.get("message")), self._step_above(line)
        is_result = self._calls.is_awaited(message)
        events = self._events_of(line, message)
        follows = parent == LAST or parent in self._ids
        if kind == "assistant":
            joins = message.get("id") == self._response is not None
        else:
            joins = is_result or (follows and self._belongs_here(events))
        if not (joins or events or _can_move(line, parent)):
            return self._earlier.update((each, (parent,)) for each in ids)
        if not joins:
            yield from self._close()
            self._parent = parent
        if kind == "assistant":
            self._response, self._usage = message.get("id"), table(message.get("usage"))
        self._events += [(self._at_ms, event) for event in events]
        self._ids |= dict.fromkeys(ids)
        return None

    def finish(self) -> Iterator[Step]:
        if self._summary is not None:
            yield from self._compaction()
        yield from self._close()

    def _is_repeated(self, uuid: str, parent: str | None) -> bool:
        """A resume or a compaction can write earlier lines again."""
        may_be_old = parent not in self._ids or self._boundary is not None
        return uuid in self._ids or (may_be_old and self._earlier.get(uuid) is not None)

    def _step_above(self, line: JsonObject) -> str | None:
        """An id of the step that a line hangs from. Only a message misses a parent that is lost."""
        parent = parent_of(line)
        if not parent or parent in self._ids:
            return parent
        if known := self._earlier.get(parent):
            return known[0]
        return parent if line.get("type") in ("user", "assistant") else LAST

    def _belongs_here(self, events: list[Event]) -> bool:
        """Whether there are none, or they are what a call of the open step brought, as a skill."""
        if not all(isinstance(event, e.Told) for event in events):
            return False
        return not events or any(isinstance(event, e.Call) for _, event in self._events)

    def _close(self) -> Iterator[Step]:
        names = "input", "cache_read_input", "cache_creation_input", "output"
        fresh, cached, written, made = (self._usage.get(f"{name}_tokens") for name in names)
        at_ms = self._events[-1][0] if self._events else self._at_ms
        self._events += [(at_ms, each) for each in content.tokens(fresh, cached, written, made)]
        if self._ids or self._events:
            self._earlier.update((each, (each,)) for each in self._ids)
            yield Step(self._at_ms, self._events, tuple(self._ids), self._parent)
        self._events, self._ids, self._parent = [], {}, LAST
        self._response, self._usage = None, {}

    def _compaction(self) -> Iterator[Step]:
        """It waits for the entries that it keeps, which a fork has moved behind the summary."""
        facts = table(table(self._boundary).get("compactMetadata"))
        event = e.Compacted(self._summary, facts.get("trigger") == "auto")
        event.first_kept = next(iter(_preserved(self._boundary)), None)
        event.tokens_before = count(facts.get("preTokens"))
        # What hangs from the last line comes after the compaction, so that line names this step.
        last = next(reversed(self._ids), "")
        if len(self._ids) > 1 or not self._events:
            self._ids.pop(last, None)
        yield from self._close()
        self._events, self._ids = [(self._at_ms, event)], {last: None}
        self._boundary = self._summary = None

    def _events_of(self, line: JsonObject, message: JsonObject) -> list[Event]:
        kind, attachment = line.get("type"), table(line.get("attachment"))
        if kind == "assistant":
            return self._response_events(line, message)
        if kind == "user":
            return self._user_events(line, blocks_of(message.get("content")))
        if line.get("subtype") == "compact_boundary":
            self._boundary = line
        elif attachment.get("type") == "queued_command":  # it came while the model was at work
            parts = parts_of(attachment.get("prompt"), self._reader)
            is_users = _is_human(attachment, text_of(parts)) and not attachment.get("isMeta")
            return [e.Prompt(parts, steers=True) if is_users else e.Told(parts)]
        elif kind in _NODES:
            self._reader.pass_over(text(kind))
        return []

    def _response_events(self, line: JsonObject, message: JsonObject) -> list[Event]:
        blocks, events = blocks_of(message.get("content")), list[Event]()
        if _is_synthetic(line):
            if line.get("isApiErrorMessage") is True:
                return [e.Ended("failed", "".join(content.words_of(blocks)))]
            self._reader.pass_over("filler answer")
            return []
        for block in blocks:
            match block.get("type"):
                case "text" if (words := text(block.get("text"))).strip():
                    events.append(e.Answer(words))
                case "thinking" if words := text(block.get("thinking")):
                    events.append(e.Thought((words,)))
                case "thinking" | "redacted_thinking":
                    self._reader.pass_over("encrypted reasoning")
                case "tool_use" | "server_tool_use" | "mcp_tool_use":
                    events.append(self._calls.call(block, text(line.get("cwd"))))
                case _ if "tool_use_id" in block:
                    events.append(self._calls.result_of_server(block))
                case kind:
                    self._reader.pass_over_kind(kind, ("text",))
        return events

    def _user_events(self, line: JsonObject, blocks: list[JsonObject]) -> list[Event]:
        results = [block for block in blocks if block.get("type") == "tool_result"]
        details = table(line.get("toolUseResult")) if len(results) == 1 else {}
        events: list[Event] = [self._calls.result(block, details) for block in results]
        parts = parts_of([b for b in blocks if b.get("type") != "tool_result"], self._reader)
        if (
            parts
            and isinstance(first := parts[0], Text)
            and (cut := _INTERRUPTED.match(first.text))
        ):
            events.append(e.Ended("interrupted"))
            rest = first.text[cut.end() :]  # the next prompt can be in the same line
            parts, results = (Text(rest), *parts[1:]) if rest else parts[1:], []
        words = text_of(parts)
        if line.get("isCompactSummary") is True:
            begins = _SUMMARY.search(words)
            self._summary = _AFTER_SUMMARY.split(words[begins.end() if begins else 0 :])[0].strip()
        elif line.get("isMeta") is True and words.lstrip().startswith(_REMINDERS):
            self._reader.pass_over("reminder")
        elif parts and (results or line.get("isMeta") is True):
            events.append(e.Told(parts))
        elif parts:
            events += self._typed(parts, words, is_human=_is_human(line, words))
        return events

    def _typed(self, parts: e.Parts, words: str, *, is_human: bool) -> list[Event]:
        """A user's line that is a prompt, a command of theirs, or a report from the background."""
        match tag := _tag_of(words):
            case "bash-input":
                self._command = _inside(tag, words).strip()
                return [e.Cue()]
            case "bash-stdout" | "bash-stderr":
                output, errors = _inside("bash-stdout", words), _inside("bash-stderr", words)
                command, self._command = self._command or "", None
                both = "\n".join(filter(None, (output, errors)))
                return [e.UserCommand(command, both, None, bool(errors and not output))]
            case "command-name" | "command-message":
                typed = f"{_inside('command-name', words)} {_inside('command-args', words)}".strip()
                if tag == "command-message" and typed:  # it stands for a prompt, as a skill does
                    return [e.Prompt((Text(typed), *(p for p in parts if not isinstance(p, Text))))]
                self._reader.pass_over("slash command")
                return [e.Cue((Text(typed),))]
        if tag in _LOCAL:
            self._reader.pass_over("output of a slash command")
            return []
        if tag.endswith("-hook") or words.startswith("Stop hook feedback:"):
            return [e.Told(parts)]
        if not is_human:
            return [e.Cue(), e.Told(parts)]
        return _without_context(parts)


def _without_context(parts: e.Parts) -> list[Event]:
    """The prompt, after what the editor or a hook put around it."""
    around: list[Part] = []
    own: list[Part] = []
    for part in parts:
        start = 0
        while isinstance(part, Text) and (found := _AROUND.match(part.text, start)):
            start = found.end()
        if isinstance(part, Text) and start:
            around.append(Text(part.text[:start].strip()))
            own += [Text(part.text[start:])] if part.text[start:] else []
        else:
            own.append(part)
    told: list[Event] = [e.Told(tuple(around))] if around else []
    return [*told, e.Prompt(tuple(own))] if own else told


def _can_move(line: JsonObject, parent: str | None) -> bool:
    """Whether a line with no events still shows where the user is, as a rename after a rewind."""
    kind = line.get("type")
    return kind in ("user", "assistant") or (kind == "system" and parent is not None)


def parent_of(line: JsonObject) -> str | None:
    """A boundary's logical parent counts only if it has no other. In a fork, it points forward."""
    if parent := text(line.get("parentUuid")):
        return parent
    if line.get("subtype") == "compact_boundary":
        return text(line.get("logicalParentUuid")) or LAST
    return None if "parentUuid" in line and not line.get("isCompactSummary") else LAST


def copied_id(line: JsonObject) -> str:
    """The id that a line of a fork had in its parent."""
    return text(table(line.get("forkedFrom")).get("messageUuid"))


def _preserved(boundary: JsonObject | None) -> dict[str, None]:
    facts = table(table(boundary).get("compactMetadata"))
    head = table(facts.get("preservedSegment")).get("headUuid")
    return dict.fromkeys(texts(table(facts.get("preservedMessages")).get("uuids") or [head]))


def _is_human(line: JsonObject, words: str) -> bool:
    is_others = table(line.get("origin")).get("kind") in _OTHER_SENDERS or _RELAYED.match(words)
    return not is_others and line.get("promptSource") != "system"


def _tag_of(words: str) -> str:
    return found[1] if (found := _TAG.match(words)) else ""


def _inside(tag: str, words: str) -> str:
    return words.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0]
