"""Items, patches and families of forks, as lines that are safe on a terminal."""

import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from threadfork import limits
from threadfork.cli.text import one_line, plain
from threadfork.cli.ui.terminal import can_draw, clip, count, own_name, paint, short_id, shown_id
from threadfork.history.commands import as_typed
from threadfork_protocol import actions, items
from threadfork_protocol.threads import ThreadTreeNode
from threadfork_protocol.workspaces import ChangedFile, ConflictDetail

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_DIFF_STYLES = {
    "diff ": "bold",
    "+++ ": "bold",
    "--- ": "bold",
    "@@": "cyan",
    "+": "green",
    "-": "red",
}
_STATUS_STYLES = {"added": "green", "deleted": "red", "modified": "yellow", "renamed": "cyan"}
_AGENT_VERBS = {"spawnAgent": "Spawn", "sendInput": "Tell", "wait": "Wait", "closeAgent": "Close"}
_VERBS = {"add": "Add", "update": "Edit", "delete": "Delete"}


def lines_of(text: str) -> list[str]:
    return plain(text).rstrip("\n").split("\n") if text else []


def turn_lines(shown: Sequence[items.ThreadItem], cwd: str, *, full: bool) -> Iterator[str]:
    above = None
    for item in shown:
        if lines := item_lines(item, cwd, above, full=full):
            above = item
            yield from lines


def item_lines(
    item: items.ThreadItem, cwd: str, above: items.ThreadItem | None = None, *, full: bool = False
) -> list[str]:
    """An item as lines. Without `full`, reasoning is left out and long output is cut.

    `above` is the item that was last shown.
    """
    match item:
        case items.UserMessageItem():
            said = lines_of("\n".join(map(_input_text, item.content)))
            return [paint(f"> {line}", "cyan") for line in said]
        case items.AgentMessageItem() | items.PlanItem() if can_draw(sys.stdout):
            from threadfork.cli.ui.markdown import rendered

            return rendered(item.text)
        case items.AgentMessageItem() | items.PlanItem():
            return lines_of(item.text)
        case items.HookPromptItem():
            return [f"{paint('Hook', 'magenta')} {one_line(each.text)}" for each in item.fragments]
        case items.WebSearchItem():
            return [f"{paint('Search the web', 'magenta')} {one_line(item.query)}"]
        case items.ReasoningItem():
            thought = "\n".join(item.summary or item.content) if full else ""
            return [paint(line, "dim") for line in lines_of(thought)]
        case actions.CommandExecutionItem(source="unifiedExecInteraction"):
            return poll_lines(item, above, full=full)
        case actions.CommandExecutionItem():
            return [*command_lines(item), *outcome_lines(item, full=full)]
        case actions.FileChangeItem():
            shown = change_lines(item.changes, cwd, full=full)
            return shown if item.status == "completed" else [*shown, *change_ending(item)]
        case actions.McpToolCallItem() | actions.DynamicToolCallItem():
            arguments = json.dumps(item.arguments, ensure_ascii=False)
            call = f"{one_line(item.tool)} {one_line(arguments) if full else clip(arguments, 200)}"
            result = _gutter(lines_of(_result_text(item)), full)
            return [f"{paint('Call', 'magenta')} {call}", *result, *ending(_status(item))]
        case actions.CollabAgentToolCallItem():
            return _agent_call_lines(item, full)
        case actions.ImageViewItem():
            return [f"{paint('View', 'magenta')} {_relative(item.path, cwd)}"]
        case actions.ContextCompactionItem():
            return [paint("[compaction of the context]", "dim")]
        case actions.EnteredReviewModeItem():
            return [paint(f"Review: {one_line(item.review)}", "dim")]
    return []


def _agent_call_lines(item: actions.CollabAgentToolCallItem, full: bool) -> list[str]:
    """A call about sub-agents, with the answers that a wait brought."""
    named = ", ".join(one_line(short_id(each)) for each in item.receiver_thread_ids)
    prompt = item.prompt or ""
    said = one_line(prompt) if full else clip(prompt, 200)
    lines = [" ".join(filter(None, (paint(_AGENT_VERBS[item.tool], "magenta"), named, said)))]
    for thread_id, state in item.agents_states.items() if item.tool == "wait" else ():
        lines.append(paint(f"  {one_line(short_id(thread_id))} {state.status}", "dim"))
        lines += _gutter(lines_of(state.message or ""), full)
    return [
        *lines,
        *ending(f"{item.status}: {one_line(item.error)}" if item.error else _status(item)),
    ]


def command_lines(item: actions.CommandExecutionItem) -> list[str]:
    first, *rest = lines_of(as_typed(item.command)) or [""]
    return [f"{paint('$', 'magenta')} {paint(first, 'bold')}", *(f"  {line}" for line in rest)]


def poll_lines(
    item: actions.CommandExecutionItem, above: items.ThreadItem | None, *, full: bool
) -> list[str]:
    """What a later look at a running command found. It is named only after other lines."""
    news = outcome_lines(item, full=full)
    if not news and item.exit_code is not None:
        news = [paint("  finished", "dim")]
    if not news or getattr(above, "process_id", None) == item.process_id:
        return news
    return [paint(f"… {clip(as_typed(item.command), limits.CLI_TITLE_CELLS)}", "dim"), *news]


def output_lines(output: str) -> list[str]:
    """A command's output without colours. Each state of a progress bar gets its own line."""
    return lines_of(re.sub(r"\r+\n?", "\n", _COLOURS.sub("", output)))


def outcome_lines(item: actions.CommandExecutionItem, *, full: bool) -> list[str]:
    shown = _gutter(output_lines(item.aggregated_output or ""), full)
    return [
        *shown,
        *ending(
            f"exit code {item.exit_code}"
            if item.exit_code and not item.interruption
            else _status(item)
        ),
    ]


def change_lines(changes: Sequence[actions.FileUpdateChange], cwd: str, *, full: bool) -> list[str]:
    shown = []
    for change in changes:
        moved = f" -> {_relative(to, cwd)}" if (to := change.kind.move_path) else ""
        verb = paint(_VERBS[change.kind.type], "magenta")
        shown.append(f"{verb} {_relative(change.path, cwd)}{moved}")
        mark = {"add": "+", "delete": "-"}.get(change.kind.type, "")  # these hold the file's text
        diff = [mark + line for line in lines_of(change.diff)]
        kept = diff if full else diff[: 2 * limits.CLI_OUTPUT_LINES]
        shown += [f"  {paint(line, diff_style(line))}" for line in kept]
        if len(kept) < len(diff):
            shown.append(paint(f"  … {count(len(diff) - len(kept), 'more line')}", "dim"))
    return shown


def change_ending(item: actions.FileChangeItem) -> list[str]:
    """How a patch ended, and why if it was not applied."""
    why, *more = lines_of(item.error or "") or [""]
    status = f"{item.status}: {why}" if why else _status(item)
    return [*ending(status), *_gutter(more[: 2 * limits.CLI_OUTPUT_LINES], full=True)]


def diff_style(line: str) -> str:
    return next((style for start, style in _DIFF_STYLES.items() if line.startswith(start)), "")


def file_line(file: ChangedFile) -> str:
    moved = f"{one_line(file.old_path)} -> " if file.old_path else ""
    letter = paint(file.status[0].upper(), _STATUS_STYLES[file.status])
    return f"{letter} {moved}{one_line(file.path)}"


def conflict_lines(paths: Sequence[str], details: Sequence[ConflictDetail]) -> Iterator[str]:
    """Each conflicting file's name, and its hunks."""
    hunks = {each.path: each.hunks.replace("\r\n", "\n") for each in details}
    for path in paths:
        yield paint(f"Conflict in {one_line(path)}", "red")
        for line in lines_of(hunks.get(path, "")):
            is_marker = line.startswith(("@@", "<<<<<<<", "|||||||", "=======", ">>>>>>>"))
            yield f"  {paint(line, 'cyan' if is_marker else '')}"


def tree_lines(family: Sequence[ThreadTreeNode], current: str) -> Iterator[str]:
    nodes = {node.id: node for node in family}
    children = defaultdict(list)
    for node in family:
        above = node.forked_from_id or node.parent_thread_id
        children[above if above in nodes else None].append(node)
    stack = [(root, "", "") for root in reversed(children[None])]
    while stack:
        node, lead, indent = stack.pop()
        parent = nodes.get(node.forked_from_id or "")
        mark = paint("*", "green") if node.id == current else " "
        yield f"{mark} {paint(lead, 'dim')}{_node_text(node, parent)}"
        indent = indent[-3 * limits.CLI_TREE_DEPTH :]
        for place, child in enumerate(reversed(children[node.id])):
            branch, below = ("├─ ", "│  ") if place else ("└─ ", "   ")
            stack.append((child, indent + branch, indent + below))


def _node_text(node: ThreadTreeNode, parent: ThreadTreeNode | None) -> str:
    title = node.name or node.preview
    if parent:
        title = (own_name(node.name) if node.name != parent.name else None) or "(unnamed)"
    facts = ["deleted"] if node.deleted else [count(node.turn_count, "turn")]
    facts += ["sub-agent"] * bool(node.parent_thread_id)
    facts += ["archived"] * (node.archived and not node.deleted)
    if workspace := node.workspace_fork:
        facts.append("own files" + f" {workspace.status}" * (workspace.status != "active"))
    parts = [
        paint(shown_id(node.id), "yellow"),
        clip(title, limits.CLI_TITLE_CELLS) * (not node.deleted),
    ]
    return "  ".join(filter(None, [*parts, paint(", ".join(facts), "dim")]))


def _input_text(part: items.UserInput) -> str:
    match part:
        case items.TextInput():
            return part.text
        case items.ImageInput():
            return "[image]"
        case items.LocalImageInput():
            return f"[image {part.path}]"
    return f"[{part.type} {part.name}]"


def _result_text(item: actions.McpToolCallItem | actions.DynamicToolCallItem) -> str:
    if isinstance(item, actions.DynamicToolCallItem):
        return "\n".join(getattr(part, "text", "[image]") for part in item.content_items or ())
    if item.result:
        return "\n".join(str(part.get("text", "[image]")) for part in item.result.content)
    return item.error.message if item.error else ""


def _gutter(lines: list[str], full: bool) -> list[str]:
    if not full and (hidden := len(lines) - limits.CLI_OUTPUT_LINES) > 1:
        lines = [f"… {count(hidden, 'earlier line')}", *lines[hidden:]]
    cut = (line if full or len(line) <= 400 else f"{line[:400]}…" for line in lines)
    return [paint(f"  │ {line}", "dim") for line in cut]


def _status(
    item: actions.CommandExecutionItem
    | actions.FileChangeItem
    | actions.ToolCallItem
    | actions.CollabAgentToolCallItem,
) -> str:
    return "cut off" if item.interruption == "cutOff" else item.interruption or item.status


def ending(status: str) -> list[str]:
    return [] if status in ("completed", "inProgress") else [paint(f"  {status}", "red")]


def _relative(path: str, cwd: str) -> str:
    return one_line(path.removeprefix(os.path.join(cwd, "")))
