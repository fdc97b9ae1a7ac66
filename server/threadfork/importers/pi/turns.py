"""A path of entries as turns, and their records."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from threadfork.history.actions import CommandRun
from threadfork.history.items import (
    AgentMessage,
    Entry,
    Message,
    Reasoning,
    ToolCall,
    ToolResult,
    UserMessage,
)
from threadfork.history.parts import Text
from threadfork.history.records import Context, Draft, Failure, TurnEnded
from threadfork.importers.content import parts_of
from threadfork.importers.jsonl import Reader
from threadfork.importers.pi.tree import Node, body_of
from threadfork.importers.recording import Recording, as_json, lasting_counts
from threadfork.importers.source import SourceTurn
from threadfork.importers.unpacking import bad_source
from threadfork.importers.values import count, id_from_key, table, tables, text
from threadfork.jsontext import JsonObject

_Edits = Mapping[Node | None, JsonObject]
"""What the model is told in place of an entry's content. Nothing, if it is empty."""


@dataclass(slots=True, eq=False, repr=False, kw_only=True)
class PiTurn(SourceTurn):
    path: Path
    last: Node

    def drafts(self, reader: Reader) -> list[Draft]:
        nodes = turn_ending_at(self.last)
        bodies = self._read(nodes, reader)
        edits = _edits(bodies)
        if any(each not in bodies or _is_shown(bodies[each]) for each in edits if each):
            reader.warn("Some context edits are not applied: the model is told the first wording.")
        out = Recording(self.id, nodes[0].at_ms, self.cwd)
        ending = TurnEnded("completed")
        counts = lasting_counts([(n.has_count, n.kind == "errand") for n in nodes])
        for index, (node, body) in enumerate(bodies.items()):
            out.at_ms = max(out.at_ms, node.at_ms)
            match body.get("role") or body.get("type"):
                case "user":
                    out.show(UserMessage(out.item_id(), parts_of(body.get("content"), reader)))
                    ending = TurnEnded("interrupted")
                case "assistant":
                    _reply(out, body)
                    ending = _ending(body)
                    if index in counts:
                        out.add(node.tokens)
                case "toolResult":
                    result = _result(body, reader)
                    out.show_result(result, failed=body.get("isError") is True)
                    if node in edits:
                        result = _result(_edited(body, edits[node]), reader)
                    out.add(Context(result))
                case "compaction":
                    self._compaction(out, node, body, reader)
                case role:
                    if role == "bashExecution":
                        out.show(_user_command(out, body))
                    for entry in _told(_edited(body, edits.get(node)), reader):
                        out.add(Context(entry))
        return out.end(ending)

    def _compaction(self, out: Recording, node: Node, body: JsonObject, reader: Reader) -> None:
        tail, older = [], node.parent
        while older and node.kept_from is not None and older.depth >= node.kept_from:
            tail.append(older)
            older = older.parent
        bodies = self._read(tail[::-1], reader)
        edits = _edits(bodies)
        kept = [e for n, b in bodies.items() for e in _told(_edited(b, edits.get(n)), reader)]
        before = count(body.get("tokensBefore")) or node.tokens.last.total
        tokens = replace(node.tokens, last=replace(node.tokens.last, total=before))
        out.compacted(text(body.get("summary")), (), kept, tokens, by_itself=False)

    def _read(self, nodes: list[Node], reader: Reader) -> dict[Node, JsonObject]:
        bodies = {
            node: body_of(entry)
            for node in nodes
            for _, end, entry in reader.lines(self.path, node.start, node.end)
            if end >= node.end
        }
        if len(bodies) < len(nodes):
            raise bad_source("it was rewritten while it was read; import it again")
        return bodies


def turn_ending_at(last: Node) -> list[Node]:
    """A turn is a prompt with the news before it and the replies after it, or else errands."""
    nodes = [last]
    while nodes[-1].kind in ("errand", "news") and (parent := nodes[-1].parent):
        if parent.kind not in ("errand", "news") and any(n.kind == "errand" for n in nodes):
            return nodes[::-1]
        nodes.append(parent)
    while nodes[-1].kind != "prompt" and (parent := nodes[-1].parent):
        nodes.append(parent)
    while (parent := nodes[-1].parent) and parent.kind == "news":
        nodes.append(parent)
    return nodes[::-1]


def turn_at(
    leaf: Node | None, known: dict[Node | None, PiTurn | None], path: Path, cwd: str
) -> PiTurn | None:
    """`known` holds the turns that were made so far, by their last entries."""
    ends, last = [], leaf
    while last and last not in known:
        ends.append((last, first := turn_ending_at(last)[0]))
        last = first.parent
    for last, first in reversed(ends):
        before, turn_id = known.get(first.parent), id_from_key(first.key)
        known[last] = PiTurn(before=before, key=last.key, id=turn_id, cwd=cwd, path=path, last=last)
    return known.get(leaf)


def _blocks(body: JsonObject) -> list[JsonObject]:
    content = body.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else tables(content)


def _reply(out: Recording, body: JsonObject) -> None:
    for block in _blocks(body):
        match block:
            case {"type": "text", "text": str(words)} if words:
                out.show(AgentMessage(out.item_id(), words))
            case {"type": "thinking", "thinking": str(words)} if words:
                out.show(Reasoning(out.item_id(), (words,)))
            case {"type": "toolCall"}:
                out.call(_call(block))


def _call(block: JsonObject) -> ToolCall:
    name, arguments = text(block.get("name")) or "tool", block.get("arguments") or {}
    return ToolCall(text(block.get("id")), name, as_json(arguments))


def _result(body: JsonObject, reader: Reader) -> ToolResult:
    return ToolResult(text(body.get("toolCallId")), parts_of(body.get("content"), reader))


def _ending(reply: JsonObject) -> TurnEnded:
    match reply.get("stopReason"):
        case "error":
            return TurnEnded("failed", Failure(text(reply.get("errorMessage")) or "It failed."))
        case "aborted" | "toolUse":
            return TurnEnded("interrupted")
    return TurnEnded("completed")


def _user_command(out: Recording, body: JsonObject) -> CommandRun:
    code = count(body.get("exitCode")) % 2**31 if type(body.get("exitCode")) is int else None
    command, output = text(body.get("command")), Text(text(body.get("output")))
    if code == 0:
        return CommandRun(out.item_id(), command, out.cwd, "completed", output, 0, by_user=True)
    return CommandRun(out.item_id(), command, out.cwd, "failed", output, code, by_user=True)


def _told(body: JsonObject, reader: Reader) -> Iterator[Entry]:
    match body.get("role") or body.get("type"):
        case "assistant":
            for block in _blocks(body):
                if block.get("type") == "toolCall":
                    yield _call(block)
                elif words := text(block.get("text")):
                    yield Message("assistant", (Text(words),))
        case "toolResult":
            yield _result(body, reader)
        case "bashExecution" if not body.get("excludeFromContext"):
            command, output = text(body.get("command")), text(body.get("output"))
            yield Message("user", (Text(f"The user ran `{command}`, which printed:\n{output}"),))
        case "branch_summary" | "branchSummary" if summary := text(body.get("summary")):
            yield Message("user", (Text(f"A summary of a branch that was left:\n\n{summary}"),))
        case "user" | "custom" | "hookMessage" | "custom_message":
            yield Message("user", parts_of(body.get("content"), reader))


def _is_shown(body: JsonObject) -> bool:
    return body.get("role") in ("user", "assistant") and bool(body.get("content"))


def _edits(bodies: Mapping[Node, JsonObject]) -> _Edits:
    return {
        node.points_at: table(body.get("replacement"))
        for node, body in bodies.items()
        if body.get("type") == "context_edit"
    }


def _edited(body: JsonObject, edit: JsonObject | None) -> JsonObject:
    if edit is None:
        return body
    hidden = {"summary": None, "excludeFromContext": True} if not edit else {}
    return body | hidden | {"content": edit.get("content")}
