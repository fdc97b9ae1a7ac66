"""Makes steps of a session's entries, wherever they are stored."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from threadfork.history.items import Text, text_of
from threadfork.jsontext import JsonObject
from threadfork.models.fitting import parsed
from threadfork.models.responses import phase_of
from threadfork.transfer import content
from threadfork.transfer import events as e
from threadfork.transfer.content import blocks_of, exit_code, parts_of
from threadfork.transfer.events import LAST, Event, Reading, Step, Title
from threadfork.transfer.formats.pi import gateway
from threadfork.transfer.jsonl import DAMAGED, Reader
from threadfork.transfer.scratch import ScratchDict
from threadfork.transfer.values import count, table, tables, text, time_ms

_LATEST_VERSION = _OPENCLAW_VERSION = 4
_BOOKKEEPING = ("custom", "label", "model_change", "system", "thinking_level_change", "usage")
_EXITED = re.compile(r"Command exited with code (\d{1,9})\)?\s*\Z")
_FAILED = ("error", "failed", "forbidden", "timeout")
_EDIT = "oldText", "newText"


def readings_of(
    entries: Iterable[JsonObject], at_ms: int, cwd: str, media: Path, reader: Reader
) -> Iterator[Reading]:
    """`media` is the folder of OpenClaw's attachments."""
    translation, links = _Translation(cwd, media, reader), _Links(reader)
    version = 0
    for index, entry in enumerate(entries):
        kind = entry.get("type")
        body = table(entry.get("message")) if kind == "message" else entry
        at_ms = time_ms(entry.get("timestamp"), 0) or time_ms(body.get("timestamp"), at_ms)
        if kind == "session":
            if (version := count(entry.get("version"))) > _LATEST_VERSION:
                reader.warn(f"It is of version {version}, and was read as {_LATEST_VERSION}.")
            continue
        entry_id = text(entry.get("id")) or f"#{index}"  # version 1 counts its entries instead
        aside = kind != "leaf" and entry.get("appendMode") == "side"
        parent = links.parent_of(entry, entry_id, aside=aside)
        events: list[Event] = []
        if kind == "session_info":
            yield Title(text(entry.get("name")))
        elif gateway.is_delivery_copy(body):
            reader.pass_over("delivery copy")
            aside = True
        elif kind != "leaf":
            events = translation.events(body)
        # To pi, an entry whose parent is missing is a root. OpenClaw goes on from where it was.
        is_pis = version < _OPENCLAW_VERSION and kind != "leaf"
        root_if_lost = is_pis and not reader.passed_over[DAMAGED]
        yield Step(at_ms, [(at_ms, x) for x in events], (entry_id,), parent, aside, root_if_lost)


class _Links:
    """Which entry each follows. In OpenClaw, that is not always the one that it names."""

    def __init__(self, reader: Reader) -> None:
        self._scratch = reader.scratch
        self._side_end = ""  # the end of the file, if that is off the path
        self._since_reset: ScratchDict[bool] | None = None

    def parent_of(self, entry: JsonObject, entry_id: str, *, aside: bool) -> str | None:
        is_leaf = entry.get("type") == "leaf"
        field = "targetId" if is_leaf else "parentId"
        parent = (text(entry[field]) or None) if field in entry else LAST
        if not aside:
            is_before_reset = self._since_reset and not self._since_reset.get(parent or "")
            if is_before_reset or (parent == self._side_end and not is_leaf):
                parent = LAST
        self._side_end = entry_id if aside else text(entry.get("appendParentId"))
        if entry.get("type") == "reset":
            self._since_reset = ScratchDict(self._scratch)
        if self._since_reset:
            self._since_reset[entry_id] = True
        return parent


class _Translation:
    def __init__(self, cwd: str, media: Path, reader: Reader) -> None:
        self._cwd, self._media, self._reader = cwd, media, reader
        self._calls: dict[str, e.Call] = {}  # that wait for a result

    def events(self, body: JsonObject) -> list[Event]:
        reader = self._reader
        match kind := body.get("role") or body.get("type"):
            case "assistant":
                return self._response(body)
            case "toolResult":
                return [self._result(body)]
            case "user":
                return gateway.unwrapped(body, self._media, reader)
            case "bashExecution":
                code, is_told = exit_code(body.get("exitCode")), not body.get("excludeFromContext")
                command, output = text(body.get("command")), text(body.get("output"))
                return [e.UserCommand(command, output, code, code != 0, is_told)]
            case "custom" | "hookMessage" | "custom_message" if "content" in body:
                if not body.get("excludeFromContext"):
                    return [e.Told(parts_of(body["content"], reader))]
            case "branch_summary" | "branchSummary":
                words = f"A summary of a branch that was left:\n\n{text(body.get('summary'))}"
                return [e.Told((Text(words),))] if body.get("summary") else []
            case "compaction":
                first = text(body.get("firstKeptEntryId")) or f"#{body.get('firstKeptEntryIndex')}"
                summary, before = text(body.get("summary")), count(body.get("tokensBefore"))
                return [e.Compacted(summary, False, first_kept=first, tokens_before=before)]
            case "reset":
                return [e.Reset(text(body.get("firstKeptEntryId")))]
            case "context_edit":
                blocks = blocks_of(table(body.get("replacement")).get("content"))
                calls = tuple(self._call(b) for b in blocks if b.get("type") == "toolCall")
                rest = [b for b in blocks if b.get("type") not in ("toolCall", "thinking")]
                return [e.Edit(text(body.get("targetId")), parts_of(rest, reader), calls)]
        reader.pass_over_kind(kind, _BOOKKEEPING)
        return []

    def _response(self, body: JsonObject) -> list[Event]:
        events: list[Event] = []
        for block in blocks_of(body.get("content")):
            match block.get("type"):
                case "text":
                    if words := gateway.without_directives(text(block.get("text"))):
                        signature = text(block.get("textSignature"))
                        phase = signature and text(table(parsed(signature)).get("phase"))
                        events.append(e.Answer(words, phase_of({"phase": phase})))
                case "thinking" if words := text(block.get("thinking")):
                    events.append(e.Thought((words,)))
                case "toolCall":
                    events.append(call := self._call(block))
                    self._calls[call.id] = call
                case kind:
                    self._reader.pass_over_kind(kind, ("thinking",))
        was_stopped = table(body.get("openclawAbort")).get("aborted")
        match "aborted" if was_stopped else body.get("stopReason"):
            case "error":
                events.append(e.Ended("failed", text(body.get("errorMessage")) or "It failed."))
            case "aborted":
                events.append(e.Ended("interrupted"))
            case _ if not any(isinstance(each, e.Answer | e.Call) for each in events):
                events.append(e.Ended("completed"))
        usage = table(body.get("usage"))
        names = "input", "cacheRead", "cacheWrite", "output"
        fresh, cached, written, made = map(usage.get, names)
        return events + content.tokens(fresh, cached, written, made)

    def _call(self, block: JsonObject) -> e.Call:
        name, given = text(block.get("name")) or "tool", block.get("arguments") or {}
        call, arguments = e.Call(text(block.get("id")), name, content.as_json(given)), table(given)
        if name == "tool_call":
            name = text(arguments.get("id")).rpartition(":")[2]
            arguments = table(arguments.get("args"))
        path = content.absolute(arguments.get("path") or arguments.get("file_path"), self._cwd)
        match name:
            case "bash" | "exec":
                call.command = content.command_line(arguments.get("command"))
                call.cwd = text(arguments.get("workdir"))
            case "write":
                call.edits = content.written(path, arguments.get("content"))
            case "edit":
                old, new = ("old_string", "new_string") if "old_string" in arguments else _EDIT
                call.edits = content.replaced(
                    path, tables(arguments.get("edits")) or [arguments], old, new
                )
            case "apply_patch":
                call.edits = content.patched(arguments.get("input"), self._cwd)
        return call

    def _result(self, body: JsonObject) -> e.Result:
        """OpenClaw sets no `isError` for a command that failed, nor for most errors of a tool."""
        details = table(body.get("details"))
        result = e.Result(text(body.get("toolCallId")), parts_of(body.get("content"), self._reader))
        call, words = self._calls.pop(result.id, None), text_of(result.parts)
        if not details and words.startswith("{") and '"status"' in words[:40]:
            details = table(parsed(words))
        details = table(table(details.get("result")).get("details")) or details  # of a `tool_call`
        result.exit_code = exit_code(details.get("exitCode"))
        if call and call.command and result.exit_code is None:
            exited = _EXITED.search(words[-60:])
            result.exit_code = int(exited[1]) if exited else None
        if body.get("isError") is True or result.exit_code or details.get("status") in _FAILED:
            result.status = "failed"
        elif call and call.edits:
            result.edits = content.with_diff(call.edits[0].path, details.get("patch"))
        return result
