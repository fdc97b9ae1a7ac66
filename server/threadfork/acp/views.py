"""Turns items into ACP's content blocks and tool calls."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from urllib.parse import quote

from threadfork import limits
from threadfork.history import items
from threadfork.history.commands import as_typed
from threadfork.history.items import Action, FileEdit, Part
from threadfork.history.records import PricedUsage, Usage
from threadfork.jsontext import JsonObject
from threadfork.store.queries import ThreadInfo
from threadfork.threads.events import TokensUpdated
from threadfork.tools.shell.actions import actions_of

_STATUSES = {"running": "in_progress", "completed": "completed"}
_COMMAND_KINDS = {"read": "read", "list": "search", "search": "search"}
_EDIT_VERBS = {"add": "Create", "update": "Edit", "delete": "Delete"}
_AGENT_TITLES = {
    "spawn": "Start a sub-agent",
    "send": "Message a sub-agent",
    "wait": "Wait for sub-agents",
    "close": "Close a sub-agent",
}
_ATTACHED = re.compile(r'<attached uri="([^"]*)">\n(.*)\n</attached>', re.DOTALL)


def item_key(turn_id: str | None, item_id: str) -> str:
    """The id of a message or a tool call. A model may use an item's id again in another turn."""
    return f"{turn_id}/{item_id}"


def text(words: str) -> JsonObject:
    return {"type": "text", "text": words}


def fenced(words: str, language: str = "") -> str:
    """Markdown that shows the words as they are."""
    fence = _backticks_for(words, 3)
    return f"{fence}{language}\n{words.rstrip()}\n{fence}"


def code(words: str) -> str:
    """Markdown that shows the words as they are, in one short line."""
    line = one_line(words)
    ticks = _backticks_for(line, 1)
    return f"`{line}`" if ticks == "`" else f"{ticks} {line} {ticks}"


def _backticks_for(words: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", words)), default=0))


def visible(words: str) -> str:
    """Replace each character that could hide or reorder text that the user is to approve."""
    return "".join(c if c.isprintable() or c in "\n\t" else "\ufffd" for c in words)


def one_line(words: str) -> str:
    most = limits.ACP_TITLE_CHARS
    line = visible(" ".join(words.split())[: most + 1])
    return line if len(line) <= most else f"{line[: most - 1]}…"


def verbatim(*texts: str | None) -> list[JsonObject]:
    """A tool call's content, with a block for each text that is not empty."""
    return [{"type": "content", "content": text(fenced(each))} for each in texts if each]


def as_attached(uri: str, content: str) -> str:
    """An embedded file, as the model gets it. `block` makes a file of it again."""
    return f'<attached uri="{uri.replace(chr(34), "%22")}">\n{content}\n</attached>'


def block(part: Part) -> JsonObject:
    match part:
        case items.Text() if found := _ATTACHED.fullmatch(part.text):
            return {"type": "resource", "resource": {"uri": found[1], "text": found[2]}}
        case items.Text():
            return text(part.text)
        case items.Image() if part.data:
            return {"type": "image", "data": part.data, "mimeType": part.media_type}
        case items.Image():
            return _link("image", part.url or part.path or "")
    return _link(part.name, part.path)


def _link(name: str, place: str) -> JsonObject:
    uri = f"file://{quote(place, errors='replace')}" if place.startswith("/") else place
    return {"type": "resource_link", "name": name, "uri": uri}


def title_of(info: ThreadInfo) -> str | None:
    return one_line(info.summary.name or info.preview.partition("<attached uri=")[0]) or None


def usage_update(update: TokensUpdated) -> JsonObject:
    total = update.tokens.total + (update.by_agents or Usage())
    shape: JsonObject = {"used": update.tokens.last.total, "size": update.window}
    if isinstance(total, PricedUsage):
        shape["cost"] = {"amount": total.nanodollars / 1e9, "currency": "USD"}
    return shape


def usage(used: Usage) -> JsonObject:
    return {
        "totalTokens": used.total,
        "inputTokens": used.input,
        "outputTokens": used.output,
        "thoughtTokens": used.reasoning_output,
        "cachedReadTokens": used.cached_input,
        "cachedWriteTokens": used.cache_write_input,
    }


def tool_call(key: str, action: Action, *, is_done: bool) -> JsonObject:
    progress = getattr(action, "status", "completed" if is_done else "running")
    shape = {"toolCallId": key, "status": _STATUSES.get(progress, "failed"), **_details(action)}
    if progress in ("declined", "stopped", "cut off"):
        shape["content"] = [*shape.get("content", ()), *verbatim(f"This was {progress}.")]
    return shape


def _details(action: Action) -> JsonObject:
    match action:
        case items.CommandRun():
            return _command(action)
        case items.FileChange():
            return _change(action)
        case items.ExternalCall():
            return {
                "title": f"Call {code('.'.join(filter(None, (action.owner, action.tool))))}",
                "kind": "other",
                "rawInput": action.arguments,
                "content": [each for part in action.parts for each in _result(part)],
            }
        case items.AgentCall():
            said = verbatim(action.prompt, *(each.message for each in action.states), action.error)
            return {"title": _AGENT_TITLES[action.tool], "kind": "other", "content": said}
        case items.ImageView():
            place = {"path": action.path}
            return {"title": f"View {code(action.path)}", "kind": "read", "locations": [place]}
        case items.ReviewMark():
            title = "Begin a review" if action.edge == "entered" else "End the review"
            return {"title": title, "kind": "think", "content": verbatim(action.text)}
        case items.Compaction():
            return {"title": "Compact the context", "kind": "think"}
        case items.WebSearch():
            return {"title": f"Search the web: {code(action.subject)}", "kind": "fetch"}
        case items.HookPrompt():
            said = verbatim(action.text)
            return {"title": "A hook keeps the turn going", "kind": "other", "content": said}


def _result(part: Part) -> list[JsonObject]:
    if isinstance(part, items.Text):
        return verbatim(part.text)
    return [{"type": "content", "content": block(part)}]


def _command(run: items.CommandRun) -> JsonObject:
    line, steps = as_typed(run.command), actions_of(run.command, run.cwd)
    kinds = {_COMMAND_KINDS.get(step.kind, "execute") for step in steps}
    kind = kinds.pop() if len(kinds) == 1 else "execute"
    ending = f"Exit code {run.exit_code}" if run.exit_code else None
    return {
        "title": command_title(line) if kind == "execute" else code(line),
        "kind": kind,
        "locations": [{"path": step.path} for step in steps if step.kind == "read" and step.path],
        "rawInput": {"command": line, "cwd": run.cwd},
        "content": verbatim(run.output.text if run.output else None, ending),
    }


def command_title(line: str) -> str:
    """A command as a title. Some editors read titles as Markdown, where a link or a tag acts."""
    return code(line) if re.search(r"\]\s*[(\[]|<\w", line) else one_line(line)


def _change(change: items.FileChange) -> JsonObject:
    verbs = {"Move" if edit.moved_to else _EDIT_VERBS[edit.kind] for edit in change.edits}
    verb = verbs.pop() if len(verbs) == 1 else "Edit"
    names = ", ".join(PurePath(edit.path).name for edit in change.edits)
    moves = [f"{edit.path} moves to {edit.moved_to}" for edit in change.edits if edit.moved_to]
    return {
        "title": f"{verb} {code(names)}",
        "kind": verb.lower() if verb in ("Move", "Delete") else "edit",
        "locations": list(map(_location, change.edits)),
        "content": [
            *(diff for edit in change.edits for diff in _diffs(edit)),
            *verbatim(*moves, getattr(change, "error", None)),
        ],
    }


def _location(edit: FileEdit) -> JsonObject:
    found = re.match(r"@@ -[\d,]+ \+(\d{1,9})", edit.diff) if edit.kind == "update" else None
    return {"path": edit.moved_to or edit.path, "line": int(found[1]) if found else None}


def _diffs(edit: FileEdit) -> Iterator[JsonObject]:
    """A whole file that is added or deleted, or else each hunk of the edit."""
    of_file = {"type": "diff", "path": edit.moved_to or edit.path}
    if edit.kind == "add":
        yield {**of_file, "oldText": None, "newText": edit.diff}
    elif edit.kind == "delete":
        yield {**of_file, "oldText": edit.diff, "newText": ""}
    else:
        for hunk in re.split(r"(?m)^@@.*\n", edit.diff)[1:]:
            yield {**of_file, "oldText": _side(hunk, "-"), "newText": _side(hunk, "+")}


def _side(hunk: str, sign: str) -> str:
    """One side of a hunk. A line that a backslash follows has no newline."""
    lines = re.findall(rf"(?m)^[ {sign}](.*)\n(\\)?", hunk)
    return "".join(line + "\n" * (not is_last) for line, is_last in lines)
