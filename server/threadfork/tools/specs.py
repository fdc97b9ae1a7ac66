"""What the model is told of the built-in tools. Their code is loaded when one is first called."""

import re

from threadfork import limits
from threadfork.history import context
from threadfork.models.model import ToolSpec

_MAX_OUTPUT_TOKENS = {
    "type": "integer",
    "description": "Output longer than about this many tokens loses its middle.",
}
_COMMAND = {
    "cmd": {"type": "string", "description": "The command line."},
    "workdir": {"type": "string", "description": "Where to run it; by default, the cwd."},
    "shell": {"type": "string", "description": "The shell's path; by default, bash or zsh."},
    "login": {"type": "boolean", "description": "Have the shell read the user's profile first."},
    "tty": {"type": "boolean", "description": "Use a terminal. Without one, stdin is empty."},
    "yield_time_ms": {
        "type": "integer",
        "description": f"How long to wait for it to end; by default {limits.COMMAND_YIELD_MS}.",
    },
    "max_output_tokens": _MAX_OUTPUT_TOKENS,
    "timeout_ms": {"type": "integer", "description": "Kill it after this long; by default, never."},
    "sandbox_permissions": {
        "type": "string",
        "enum": ["use_default", "require_escalated"],
        "description": "require_escalated asks the user to let it run outside the sandbox.",
    },
    "justification": {
        "type": "string",
        "description": "With require_escalated: one sentence that tells the user why.",
    },
    "prefix_rule": {
        "type": "array",
        "items": {"type": "string"},
        "description": "With require_escalated: its first words, for the user to always allow.",
    },
}
EXEC_COMMAND = ToolSpec(
    "exec_command",
    "Run a shell command and get its output and exit code. If it is still running after the "
    "yield time, you get a session ID to use with write_stdin. All that a command starts ends "
    "when its shell exits, so run a server in the foreground of its own call, without `&`.",
    {"type": "object", "properties": _COMMAND, "required": ["cmd"]},
)

_INPUT = {
    "session_id": {"type": "integer", "description": "As exec_command gave it."},
    "chars": {"type": "string", "description": "What to type, with any newline that it needs."},
    "yield_time_ms": {
        "type": "integer",
        "description": f"How long to wait for it to end; by default {limits.COMMAND_YIELD_MS}, or "
        f"{limits.COMMAND_INPUT_YIELD_MS} after typing.",
    },
    "max_output_tokens": _MAX_OUTPUT_TOKENS,
}
WRITE_STDIN = ToolSpec(
    "write_stdin",
    "Get the new output of a command that is still running, after typing `chars` if given. "
    "Only a command with a tty takes input, but \\u0003 (Ctrl-C) alone interrupts any.",
    {"type": "object", "properties": _INPUT, "required": ["session_id"]},
)

_PATCH = """\
Create, edit, move and delete files. Either the whole patch is applied or none of it. Example:

*** Begin Patch
*** Add File: docs/tax.md
+Each line of a new file starts with a plus.
*** Update File: shop/cart.py
*** Move to: shop/basket.py
@@ def total(items):
     net = sum(item.price for item in items)
-    return net
+    return net * (1 + TAX)
*** Delete File: shop/old.py
*** End Patch

- Paths are relative to the working directory. Missing folders are made.
- `*** Move to:` is optional, and needs no hunk. To overwrite a file, delete it, then add it.
- An update holds hunks in the file's order. Each opens with `@@`, and takes no line numbers. In \
a hunk, start a line with a space to keep it, `-` to remove it and `+` to add it.
- Copy about three unchanged lines on each side of a change. If they occur more than once, put an \
earlier line of the file, such as the function's first, after `@@`; several `@@` lines narrow it \
further.
- A hunk with only `+` lines goes after its `@@` line's text, or at the file's end if it has none.
- Follow a hunk with the line `*** End of File` if it must match the file's last lines."""
APPLY_PATCH = ToolSpec(
    "apply_patch",
    _PATCH,
    {
        "type": "object",
        "properties": {"input": {"type": "string", "description": "The whole patch."}},
        "required": ["input"],
    },
)

_PATH = {"type": "string", "description": "Absolute, or relative to the working directory."}
_REPLACEMENT = {
    "path": _PATH,
    "old_string": {"type": "string", "description": "The exact text, with its indentation."},
    "new_string": {"type": "string", "description": "The text that takes its place."},
    "replace_all": {"type": "boolean", "description": "Replace it wherever it occurs."},
}
EDIT_FILE = ToolSpec(
    "edit_file",
    "Replace exact text in a file. Include enough lines for it to occur only once.",
    {
        "type": "object",
        "properties": _REPLACEMENT,
        "required": ["path", "old_string", "new_string"],
    },
)
WRITE_FILE = ToolSpec(
    "write_file",
    "Create a file, or overwrite one. Missing folders are made.",
    {
        "type": "object",
        "properties": {"path": _PATH, "content": {"type": "string"}},
        "required": ["path", "content"],
    },
)

_STEP = {
    "type": "object",
    "properties": {
        "step": {"type": "string"},
        "status": {"type": "string", "enum": ["pending", "in_progress", "completed"]},
    },
    "required": ["step", "status"],
}
UPDATE_PLAN = ToolSpec(
    "update_plan",
    "Show the user your plan for a task of several steps. Send the whole plan each time.",
    {
        "type": "object",
        "properties": {
            "plan": {"type": "array", "items": _STEP},
            "explanation": {"type": "string"},
        },
        "required": ["plan"],
    },
)

VIEW_IMAGE = ToolSpec(
    "view_image",
    "Look at a local PNG, JPEG, GIF or WebP file.",
    {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)

_MESSAGE = {"type": "string"}
_TARGET = {"type": "string", "description": "Its agent_id."}
_ONE_AGENT = {"type": "object", "properties": {"target": _TARGET}, "required": ["target"]}
_SPAWN = {
    "message": _MESSAGE,
    "fork_context": {"type": "boolean", "description": "It gets this conversation so far."},
    "workspace": {"type": "boolean", "description": "It edits its own copy of the files."},
    "model": {"type": "string", "description": "By default, yours."},
    "reasoning_effort": {"type": "string"},
}
SPAWN_AGENT = ToolSpec(
    "spawn_agent",
    "Start a sub-agent on the task in `message`, and get its id at once. Use it when the user asks "
    "for sub-agents, or for large tasks that can run in parallel.",
    {"type": "object", "properties": _SPAWN, "required": ["message"]},
)
_WAIT = {"targets": {"type": "array", "items": _MESSAGE}, "timeout_ms": {"type": "integer"}}
WAIT_AGENT = ToolSpec(
    "wait_agent",
    "Wait until one of these sub-agents has ended, and get its answer and changed files.",
    {"type": "object", "properties": _WAIT, "required": ["targets"]},
)
_SEND = {"target": _TARGET, "message": _MESSAGE, "interrupt": {"type": "boolean"}}
SEND_INPUT = ToolSpec(
    "send_input",
    "Steer a running sub-agent, or give one another task.",
    {"type": "object", "properties": _SEND, "required": ["target", "message"]},
)
CLOSE_AGENT = ToolSpec("close_agent", "Stop a sub-agent. Unmerged work is kept.", _ONE_AGENT)
MERGE_AGENT = ToolSpec("merge_agent", "Merge a sub-agent's workspace into your files.", _ONE_AGENT)
FOR_AGENTS = (SPAWN_AGENT, WAIT_AGENT, SEND_INPUT, CLOSE_AGENT, MERGE_AGENT)

_RECALL = {
    "query": {"type": "string", "description": "Words to search for."},
    "turn": {"type": "integer", "description": "The turn to read; the first is 1."},
    "offset": {"type": "integer", "description": "Where to go on."},
}
RECALL = ToolSpec(
    context.RECALL,
    "Search or read this conversation's earlier turns, also those that a summary has replaced.",
    {"type": "object", "properties": _RECALL},
)

_TEXT = {"type": "string"}
_OPTION = {
    "type": "object",
    "properties": {"label": _TEXT, "description": _TEXT},
    "required": ["label", "description"],
}
_QUESTION = {
    "type": "object",
    "properties": {
        "id": _TEXT,
        "header": {"type": "string", "description": "A title of a word or two."},
        "question": _TEXT,
        "options": {"type": "array", "items": _OPTION, "description": "Your favourite first."},
    },
    "required": ["id", "header", "question", "options"],
}
# These two are always offered, so that a change of mode or goal leaves the prefix as it is.
REQUEST_USER_INPUT = ToolSpec(
    "request_user_input",
    "Only in plan mode: ask the user a few questions, and wait for the answers.",
    {
        "type": "object",
        "properties": {"questions": {"type": "array", "items": _QUESTION}},
        "required": ["questions"],
    },
)
UPDATE_GOAL = ToolSpec(
    "update_goal",
    "Only if you were told of a goal: end it, as achieved or as needing the user.",
    {
        "type": "object",
        "properties": {"status": {"type": "string", "enum": ["complete", "blocked"]}},
        "required": ["status"],
    },
)

BUILT_IN = (
    EXEC_COMMAND,
    WRITE_STDIN,
    APPLY_PATCH,
    EDIT_FILE,
    WRITE_FILE,
    UPDATE_PLAN,
    VIEW_IMAGE,
    REQUEST_USER_INPUT,
    UPDATE_GOAL,
)
EDITING = frozenset(spec.name for spec in (APPLY_PATCH, EDIT_FILE, WRITE_FILE))
SEARCH = "tool_search"  # its description depends on the tools that it finds

_TRAINED_ON_PATCHES = r"(^|[/.:])(gpt-(4\.1|[5-9]|\d\d(?!-turbo)|oss)|o[3-9]\b|codex)"
_NOT_TRAINED_ON_PATCHES = (
    "claude|gemini|gemma|qwen|qwq|deepseek|llama|stral|mixtral|grok|kimi"
    r"|glm|minimax|granite|nemotron|smollm|phi-?\d|gpt-(3|4(?!\.1))"
)


def editing_tools(model: str) -> frozenset[str]:
    """Choose the tools for editing that a model is offered. One of unknown make gets them all."""
    if re.search(_TRAINED_ON_PATCHES, model, re.I):
        return frozenset({APPLY_PATCH.name})
    if re.search(_NOT_TRAINED_ON_PATCHES, model, re.I):
        return EDITING - {APPLY_PATCH.name}
    return EDITING
