"""Makes a thread of a session file, a fork of each other branch, and records of their turns."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from threadfork.history.items import (
    AgentMessage,
    CommandRun,
    Entry,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from threadfork.history.records import Context, Failure, NewRecord, Retold, TurnEnded
from threadfork.jsontext import JsonObject
from threadfork.transfer.formats.pi.tree import Node, Tree, body_of
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.recording import Recording, as_json, parts_of
from threadfork.transfer.source import Conversation, Source, SourceTurn
from threadfork.transfer.values import (
    bad_source,
    count,
    id_from_key,
    table,
    tables,
    text,
    thread_id_for,
    time_ms,
)

_Edits = Mapping[int | None, JsonObject]
"""By a node's number, what the model is told in place of its content. Nothing, if it is empty."""


@dataclass(slots=True, eq=False, repr=False)
class PiTurn(SourceTurn):
    tree: Tree
    before_at: int | None

    def before(self) -> SourceTurn | None:
        return turn_at(self.tree, self.tree.node(self.before_at), self.cwd)

    def numbered(self, number: int) -> SourceTurn:
        return _turn_with(self.tree, self.tree.nodes[number], self.cwd)

    def records(self, reader: Reader) -> list[NewRecord]:
        nodes = _turn_ending_at(self.tree, self.tree.nodes[self.number])
        bodies = self._read(nodes, reader)
        edits = _edits(nodes, bodies)
        out = Recording(self.id, nodes[0].at_ms, self.cwd)
        last_said: JsonObject = {}
        for node in nodes:
            body = bodies[node.number]
            if node.at_ms > out.at_ms:
                out.at_ms = node.at_ms
            match body.get("role") or body.get("type"):
                case "user":
                    out.show(UserMessage(_message_id(node), parts_of(body.get("content"), reader)))
                    last_said = body
                case "assistant":
                    _reply(out, node, body)
                    last_said = body
                    if node.has_count:
                        out.add(node.tokens)
                case "toolResult":
                    result = _result(body, reader)
                    out.show_result(result, failed=body.get("isError") is True)
                    out.add(Context(result))
                case "compaction":
                    self._compaction(out, node, body, reader)
                case "context_edit":
                    self._edit(out, node, table(body.get("replacement")), bodies, reader)
                case role:
                    if role == "bashExecution":
                        out.show(_user_command(out, body))
                    for entry in _model_entries(_edited(body, edits.get(node.number)), reader):
                        out.add(Context(entry))
        return out.end(_ending(last_said))

    def _edit(
        self, out: Recording, node: Node, edit: JsonObject, own: Container[int], reader: Reader
    ) -> None:
        if not (target := node.target and self.tree.node(node.target[0])):
            return
        body, parts = (
            self._read([target], reader)[target.number],
            parts_of(edit.get("content"), reader),
        )
        match body.get("role"):
            case "user":
                out.add(Retold(_message_id(target), parts))
            case "toolResult":
                out.add(Retold(text(body.get("toolCallId")), parts))
            case "assistant":
                said = tuple(part for part in parts if isinstance(part, Text))
                for number, block in enumerate(_blocks(body)):
                    if block.get("type") == "text" and text(block.get("text")):
                        out.add(Retold(_message_id(target, number), said))
                        said = ()
            case _ if target.number not in own:
                reader.warn("An edit of an earlier turn's extension message is not applied.")

    def _compaction(self, out: Recording, node: Node, body: JsonObject, reader: Reader) -> None:
        tail = _kept_by(self.tree, node)
        bodies = self._read(tail, reader)
        edits = _edits(tail, bodies)
        kept = [
            e for n, b in bodies.items() for e in _model_entries(_edited(b, edits.get(n)), reader)
        ]
        before = count(body.get("tokensBefore")) or node.tokens.last.total
        tokens = replace(node.tokens, last=replace(node.tokens.last, total=before))
        out.compacted(text(body.get("summary")), (), kept, tokens, by_itself=False)

    def _read(self, nodes: list[Node], reader: Reader) -> dict[int, JsonObject]:
        runs: list[list[Node]] = []  # of entries that follow one another in the file
        for node in nodes:
            if not (runs and runs[-1][-1].end == node.start):
                runs.append([])
            runs[-1].append(node)
        found = {
            start: entry
            for run in runs
            for start, _, entry in reader.lines(self.tree.path, run[0].start, run[-1].end)
        }
        bodies = {node.number: body_of(found[node.start]) for node in nodes if node.start in found}
        if len(bodies) < len(nodes):
            raise bad_source("it was rewritten while it was read; import it again")
        return bodies


def turn_at(tree: Tree, last: Node | None, cwd: str | None) -> PiTurn | None:
    return None if last is None else _turn_with(tree, last, cwd)


def _turn_with(tree: Tree, last: Node, cwd: str | None) -> PiTurn:
    # Replies need not be fetched to find where their turn begins.
    near = last if last.kind != "reply" or last.prompt is None else tree.nodes[last.prompt]
    first = _turn_ending_at(tree, near)[0]
    return PiTurn(last.key, id_from_key(first.key), cwd, None, last.number, tree, first.parent)


def _turn_ending_at(tree: Tree, last: Node) -> list[Node]:
    """A turn is a prompt with the news before it and the replies after it, or else errands."""
    nodes = [node := last]
    while node.kind in ("errand", "news") and (parent := tree.node(node.parent)):
        if parent.kind not in ("errand", "news") and any(n.kind == "errand" for n in nodes):
            return nodes[::-1]
        nodes.append(node := parent)
    while node.kind != "prompt" and node.parent is not None:
        nodes.append(node := tree.nodes[node.parent])
    while (parent := tree.node(node.parent)) and parent.kind == "news":
        nodes.append(node := parent)
    return nodes[::-1]


def _kept_by(tree: Tree, compaction: Node) -> list[Node]:
    """Nothing, if the first entry that it names is not on its path."""
    if compaction.target is None:
        return []
    (first, depth), tail, older = compaction.target, [], tree.node(compaction.parent)
    while older and older.depth >= depth:
        tail.append(older)
        older = tree.node(older.parent)
    return tail[::-1] if tail and first in (tail[-1].number, tail[-1].parent) else []


def _blocks(body: JsonObject) -> list[JsonObject]:
    content = body.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else tables(content)


def _message_id(node: Node, block: int = 0) -> str:
    """An edit in a later turn can tell it from the entry alone."""
    return f"{node.key[:32]}-{block}"


def _reply(out: Recording, node: Node, body: JsonObject) -> None:
    for number, block in enumerate(_blocks(body)):
        match block.get("type"):
            case "text" if words := text(block.get("text")):
                out.show(AgentMessage(_message_id(node, number), words))
            case "thinking" if words := text(block.get("thinking")):
                out.show(Reasoning(out.item_id(), (words,)))
            case "toolCall":
                out.call(_call(block))


def _call(block: JsonObject) -> ToolCall:
    name, arguments = text(block.get("name")) or "tool", block.get("arguments") or {}
    return ToolCall(text(block.get("id")), name, as_json(arguments))


def _result(body: JsonObject, reader: Reader) -> ToolResult:
    return ToolResult(text(body.get("toolCallId")), parts_of(body.get("content"), reader))


def _ending(last_said: JsonObject) -> TurnEnded:
    if last_said.get("role") == "user":
        return TurnEnded("interrupted")
    match last_said.get("stopReason"):
        case "error":
            return TurnEnded("failed", Failure(text(last_said.get("errorMessage")) or "It failed."))
        case "aborted" | "toolUse":
            return TurnEnded("interrupted")
    return TurnEnded("completed")


def _user_command(out: Recording, body: JsonObject) -> CommandRun:
    code = count(body.get("exitCode")) % 2**31 if type(body.get("exitCode")) is int else None
    command, output = text(body.get("command")), Text(text(body.get("output")))
    if code == 0:
        return CommandRun(out.item_id(), command, out.cwd, "completed", output, 0, by_user=True)
    return CommandRun(out.item_id(), command, out.cwd, "failed", output, code, by_user=True)


def _model_entries(body: JsonObject, reader: Reader) -> Iterator[Entry]:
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


def _edits(nodes: list[Node], bodies: Mapping[int, JsonObject]) -> _Edits:
    return {
        node.target[0]: table(bodies[node.number].get("replacement"))
        for node in nodes
        if node.target and bodies[node.number].get("type") == "context_edit"
    }


def _edited(body: JsonObject, edit: JsonObject | None) -> JsonObject:
    if edit is None:
        return body
    hidden = {"summary": None, "excludeFromContext": True} if not edit else {}
    return body | hidden | {"content": edit.get("content")}


_LATEST_VERSION = 3
_RETIRED = re.compile(r"\.jsonl\.(reset|deleted)\.")  # OpenClaw's names for ended sessions


def is_header(line: JsonObject) -> bool:
    return line.get("type") == "session" and bool(text(line.get("id")))


def thread_id_of(header: JsonObject) -> str:
    """An id such as `main` recurs in unrelated sessions, so their times tell them apart."""
    return thread_id_for(header["id"], header.get("timestamp"))


def parent_path(header: JsonObject) -> str:
    return text(header.get("parentSession")) or text(header.get("branchedFrom"))


def session(
    path: Path, size: int, mtime_ms: int, header: JsonObject, parent_id: str | None
) -> Source:
    created_at_ms, cwd = time_ms(header.get("timestamp"), mtime_ms), text(header.get("cwd"))
    return Source(
        id=header["id"],
        thread_id=thread_id_of(header),
        path=path,
        size=size,
        created_at_ms=created_at_ms,
        cwd=cwd,
        parent_id=parent_id,
        archived=bool(_RETIRED.search(path.name)),
        originator="pi",
        read=partial(_read, path, created_at_ms, cwd, count(header.get("version"))),
    )


def _read(path: Path, created_at_ms: int, cwd: str, version: int, reader: Reader) -> Conversation:
    if version > _LATEST_VERSION:
        reader.warn(f"It is of version {version}, and was read as version {_LATEST_VERSION}.")
    tree = Tree(reader, path, created_at_ms)
    tip = turn_at(tree, tree.leaf, cwd)
    ends = {node.key: end for node in tree.childless.values() if (end := turn_at(tree, node, cwd))}
    branches = [(key, end) for key, end in ends.items() if not (tip and key == tip.key)]
    return Conversation(tip, tree.updated_at_ms, tree.name, branches)
