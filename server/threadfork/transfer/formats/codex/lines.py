"""What the lines of a rollout say, in one shape for every release and history mode.

Codex writes each message twice, for the model and for the client. Here it stands once.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from threadfork.jsontext import JsonObject
from threadfork.transfer.content import as_json, blocks_of, words_of
from threadfork.transfer.jsonl import Line, Reader
from threadfork.transfer.values import table, tables, text, texts, time_ms

Kind = Literal[
    "started",  # a turn id
    "ended",  # an outcome and an error's message
    "rolled_back",  # a number of turns
    "cwd",
    "tokens",  # the last and the total usage
    "prompt",  # the content that the client saw, and that which the model did
    "answer",  # text and phase
    "unshown",  # the same, of an answer that has no event
    "told",  # the content of a user-role message that is no prompt
    "thought",  # a summary and raw content
    "call",  # an id, a name and arguments
    "result",  # an id and output
    "action",  # a type in snake case, and the item
    "compacted",  # a message and a replacement history
]

_METADATA = "internal_chat_message_metadata_passthrough"
# These describe Codex's own sandbox and folder. A thread is told those that hold here instead.
_SURROUNDINGS = ("# AGENTS.md instructions", "<environment_context>", "<user_instructions>")
_TAG = re.compile(r"\s*<([a-z_]+)[\s>]")
_ACTIONS = {
    "CommandExecution": "command",
    "exec_command_end": "command_end",
    "WebSearch": "searched",
    "web_search_end": "searched",
    "web.search": "searched",
    "view_image_tool_call": "image",
    "FileChange": "patch",
    "patch_apply_end": "patch",
    "ImageView": "image",
    "McpToolCall": "mcp",
    "mcp_tool_call_end": "mcp",
    "EnteredReviewMode": "entered",
    "entered_review_mode": "entered",
    "ExitedReviewMode": "exited",
    "exited_review_mode": "exited",
}
# They keep Codex's books, or repeat what another line says.
_BOOKKEEPING = {
    *("world_state", "token_usage_record", "untyped"),
    *("token_count", "agent_reasoning", "agent_reasoning_raw_content", "context_compacted"),
    *("item_started", "thread_settings_applied", "thread_name_updated", "turn_diff"),
    *("Reasoning", "ContextCompaction", "DynamicToolCall", "CollabAgentToolCall"),
    *("ghost_snapshot", "developer message", "system message", "user_message"),
    *("dynamic_tool_call_request", "dynamic_tool_call_response", "collab_agent_spawn_end"),
    *("collab_waiting_end", "collab_close_end", "collab_agent_interaction_end"),
    *("collab_resume_end", "sub_agent_activity", "SubAgentActivity", "thread_goal_updated"),
    *("inter_agent_communication_metadata", "security_risk_score", "HookPrompt"),
}

Said = tuple[Kind, Any]


class Saying(NamedTuple):
    kind: Kind
    value: Any
    at_ms: int
    end: int  # of its line
    ordinal: int  # of its line, or -1


def sayings_in(
    lines: Iterable[Line], at_ms: int, reader: Reader, *, has_events: bool
) -> Iterator[Saying]:
    """Without `has_events`, the file holds only what the model saw, and prompts must be guessed."""
    held: Saying | None = None  # a user-role message, which the next line may call a prompt
    last: Said | None = None
    for end, line in lines:
        if (said := _said(line, has_events)) is None:
            if line.get("type") not in ("session_meta", "fork_reference"):  # the library's
                reader.pass_over_kind(_kind_of(line), _BOOKKEEPING)
            continue
        kind, value = said
        at_ms = time_ms(line.get("timestamp"), at_ms)
        if type(ordinal := line.get("ordinal")) is not int:
            ordinal = -1
        if held:
            if kind == "prompt" and _could_be_one(value[0], held.value):
                value = value[0], held.value
            else:
                yield from _news_in(held, reader)
            held = None
        if last and kind in ("told", "unshown") and _is_twin(last, said):
            last = None
        elif kind == "told":
            held = Saying(kind, value, at_ms, end, ordinal)
        else:
            last = kind, value
            yield Saying(kind, value, at_ms, end, ordinal)
    if held:
        yield from _news_in(held, reader)


def names_a_prompt(line: JsonObject) -> bool:
    payload = table(line.get("payload"))
    kinds = payload.get("type"), table(payload.get("item")).get("type")
    return line.get("type") == "event_msg" and ("user_message" in kinds or "UserMessage" in kinds)


def without_surroundings(content: object) -> list[JsonObject]:
    blocks = blocks_of(content)
    return [block for block in blocks if not text(block.get("text")).startswith(_SURROUNDINGS)]


def _kind_of(line: JsonObject) -> object:
    is_wrapped = line.get("type") in ("event_msg", "response_item")
    inner = table(line.get("payload")) if is_wrapped else line
    if inner.get("type") == "item_completed":
        return _type_of(table(inner.get("item")))
    return f"{inner.get('role')} message" if inner.get("type") == "message" else inner.get("type")


def _type_of(item: JsonObject) -> str:
    return text(item.get("kind" if item.get("type") == "Extension" else "type"))


def model_item(item: JsonObject) -> Said | None:
    match item.get("type"):
        case "message" if item.get("role") == "user":
            return "told", item.get("content")
        case "message" if item.get("role") == "assistant":
            return "unshown", ("".join(words_of(item.get("content"))), item.get("phase"))
        case "agent_message":  # from another agent
            return "told", item.get("content")
        case "reasoning":
            return "thought", (words_of(item.get("summary")), words_of(item.get("content")))
        case "function_call":
            name = "__".join(filter(None, (text(item.get(k)) for k in ("namespace", "name"))))
            return _call(item, name, item.get("arguments") or "{}")
        case "custom_tool_call":
            return _call(item, text(item.get("name")), {"input": item.get("input")})
        case "local_shell_call":
            return _call(item, "shell", table(item.get("action")))
        case "tool_search_call":
            return _call(item, "tool_search", item.get("arguments") or "{}")
        case "function_call_output" | "custom_tool_call_output":
            return "result", (text(item.get("call_id")), item.get("output"))
        case "tool_search_output":
            return "result", (text(item.get("call_id")), as_json(item.get("tools")))
        case "web_search_call":
            return "action", ("search", table(item.get("action")))
    return None


def _said(line: JsonObject, has_events: bool) -> Said | None:
    payload = table(line.get("payload"))
    match line.get("type"):
        case "event_msg":
            return _client_event(payload)
        case "response_item":
            item = payload
        case "inter_agent_communication":
            item = {"type": "agent_message", "content": payload.get("content")}
        case "turn_context":
            return "cwd", text(payload.get("cwd"))
        case "compacted":
            history = payload.get("replacement_history")
            return "compacted", (text(payload.get("message")), tables(history))
        case _:
            item = line  # the oldest rollouts hold bare items
    said = model_item(item)
    if not has_events and said and said[0] == "told" and _looks_like_prompt(item):
        return "prompt", (None, said[1])
    return said


def _client_event(payload: JsonObject) -> Said | None:
    match kind := text(payload.get("type")):
        case "item_completed":
            return _client_item(table(payload.get("item")))
        case "token_count":
            info = table(payload.get("info"))
            usage = table(info.get("last_token_usage")), table(info.get("total_token_usage"))
            return ("tokens", usage) if info else None
        case "task_started" | "turn_started":
            return "started", text(payload.get("turn_id"))
        case "task_complete" | "turn_complete":
            error = payload.get("error")
            message = text(error) or text(table(error).get("message"))
            return "ended", ("failed" if error else "completed", message)
        case "turn_aborted":
            return "ended", ("interrupted", "")
        case "user_message" if payload.get("kind") in (None, "plain"):
            images = [{"image_url": url} for url in texts(payload.get("images"))]
            return "prompt", ([{"text": text(payload.get("message"))}, *images], None)
        case "agent_message":
            return "answer", (text(payload.get("message")), payload.get("phase"))
        case "thread_rolled_back":
            return "rolled_back", payload.get("num_turns")
    return ("action", (_ACTIONS[kind], payload)) if kind in _ACTIONS else None


def _client_item(item: JsonObject) -> Said | None:
    match kind := _type_of(item):
        case "UserMessage":
            return "prompt", (tables(item.get("content")), None)
        case "AgentMessage":
            return "answer", ("".join(words_of(item.get("content"))), item.get("phase"))
        case "Plan":
            return "answer", (text(item.get("text")), None)
    return ("action", (_ACTIONS[kind], item)) if kind in _ACTIONS else None


def _call(item: JsonObject, name: str, arguments: object) -> Said:
    call_id = text(item.get("call_id")) or text(item.get("id"))
    return "call", (call_id, name or "tool", as_json(arguments))


def _news_in(told: Saying, reader: Reader) -> list[Saying]:
    if news := without_surroundings(told.value):
        return [told._replace(value=news)]
    reader.pass_over("instructions and environment")
    return []


def _could_be_one(shown: object, sent: object) -> bool:
    if shown is None:
        return False
    words = words_of(shown)
    return not words or words[0] in "".join(words_of(sent)) or not _is_injected(sent)


def _is_twin(first: Said, second: Said) -> bool:
    """Whether `second` is the model's copy of what the client has just seen."""
    if first[0] == "prompt" and second[0] == "told":
        shown, sent = first[1]
        return sent is None and words_of(shown) == words_of(second[1])
    return first[0] == "answer" and second[0] == "unshown"


def _looks_like_prompt(item: JsonObject) -> bool:
    if labels := texts(table(item.get(_METADATA)).get("content_item_kinds")):
        return labels[0].startswith("user.")
    return not _is_injected(item.get("content"))


def _is_injected(content: object) -> bool:
    first = next(iter(words_of(content)), "")
    tag = _TAG.match(first)
    wrapped = tag is not None and first.rstrip().endswith(f"</{tag[1]}>")
    return wrapped or first.startswith(_SURROUNDINGS)
