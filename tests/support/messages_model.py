"""A Messages API with Anthropic's rules. A signature binds a block to all that is before it."""

import json
from hashlib import sha256

from tests.support.model import NAME, MockModel, Reply, check_tools, halves, require

REDACTED = "(redacted)"  # as a reply's thought, it makes a redacted block
_KEYS = {"model", "max_tokens", "stream", "messages", "system", "tools", "tool_choice"}
_KEYS |= {"thinking", "output_config"}
_THINKING = ("thinking", "redacted_thinking")
_BLOCKS = {"user": ("text", "image", "tool_result"), "assistant": ("text", "tool_use", *_THINKING)}


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def ending(stop_reason):
    delta = {"stop_reason": stop_reason, "stop_sequence": None}
    usage = {"output_tokens": 7}
    return [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]


class MessagesModel(MockModel):
    wire_api = "messages"
    path = "/v1/messages"

    def unscripted(self, seen):
        return self.events(seen, Reply("done"))

    def history(self, seen):
        return _prefix(seen.body, seen.body["messages"])

    def check(self, seen):
        body, messages = seen.body, seen.body["messages"]
        require(seen.headers.get("anthropic-version"), "anthropic-version is required")
        require(set(body) <= _KEYS, f"extra inputs: {set(body) - _KEYS}")
        require(body["max_tokens"] > 0, "max_tokens must be positive")
        require(json.dumps(body).count('"cache_control": {') <= 4, "too many cache breakpoints")
        require(all(each["text"].strip() for each in body.get("system", ())), "blank system text")
        own = [tool for tool in body.get("tools", ()) if tool.get("type") != "web_search_20250305"]
        check_tools([(tool["name"], tool["input_schema"]) for tool in own])
        roles = [message["role"] for message in messages]
        require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], f"roles: {roles}")
        called, due = set(), []
        for number, message in enumerate(messages):
            blocks = message["content"]
            require(blocks, "a message is empty")
            results = [each["tool_use_id"] for each in blocks if each["type"] == "tool_result"]
            first = [each.get("tool_use_id") for each in blocks[: len(due)]]
            require(results == first == due, "results must come first, one for each call")
            due = [each["id"] for each in blocks if each["type"] == "tool_use"]
            for call_id in due:
                require(NAME.fullmatch(call_id), f"bad id {call_id!r}")
                require(call_id not in called, "duplicate id")
                called.add(call_id)
            for position, each in enumerate(blocks):
                require(each["type"] in _BLOCKS[message["role"]], f"a misplaced {each['type']}")
                _check_block(each)
                if each["type"] in _THINKING:
                    before = [*messages[:number], message | {"content": blocks[:position]}]
                    expected = _signature(body, before, each.get("thinking", REDACTED))
                    require(each.get("signature", each.get("data")) == expected, "bad signature")
        require(body.get("tools") or not called, "tools must be declared")
        _check_thinking(body)

    def events(self, seen, reply):
        blocks = []
        signature = _signature(seen.body, seen.body["messages"], reply.thought)
        if reply.thought == REDACTED:
            blocks.append([{"type": "redacted_thinking", "data": signature}])
        elif reply.thought:
            deltas = [{"type": "thinking_delta", "thinking": h} for h in halves(reply.thought)]
            deltas.append({"type": "signature_delta", "signature": signature})
            blocks.append([{"type": "thinking", "thinking": "", "signature": ""}, *deltas])
        if reply.text:
            deltas = [{"type": "text_delta", "text": half} for half in halves(reply.text)]
            blocks.append([{"type": "text", "text": ""}, *deltas])
        for call_id, name, arguments in reply.calls:
            deltas = [{"type": "input_json_delta", "partial_json": h} for h in halves(arguments)]
            blocks.append([{"type": "tool_use", "id": call_id, "name": name, "input": {}}, *deltas])
        usage = {"input_tokens": 10, "output_tokens": 1}
        usage |= {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
        message = {"id": "m", "type": "message", "role": "assistant", "content": []}
        message |= {"model": seen.body["model"], "usage": usage}
        whole = "tool_use" if reply.calls else "end_turn"
        return [
            {"type": "message_start", "message": message},
            {"type": "ping"},
            *(event for index, each in enumerate(blocks) for event in block(index, *each)),
            *ending("max_tokens" if reply.out_of_tokens else whole),
        ]

    def overloaded(self):
        return {"type": "error", "error": {"type": "overloaded_error", "message": "too busy"}}


def _prefix(body, messages):
    blocks = [("system", each) for each in body.get("system", ())]
    blocks += [(message["role"], each) for message in messages for each in message["content"]]
    unmarked = [(role, {k: b[k] for k in b if k != "cache_control"}) for role, b in blocks]
    return [body.get("tools"), *unmarked]


def _signature(body, messages, thought):
    signed = [body["model"], _prefix(body, messages), thought]
    return sha256(json.dumps(signed, sort_keys=True).encode()).hexdigest()


def _check_block(each):
    match each["type"]:
        case "text":
            require(each["text"].strip(), "blank text")
        case "image":
            require(len(each["source"].get("data", "")) <= 5 * 2**20, "an image is too large")
        case "tool_use":
            require(NAME.fullmatch(each["name"]), f"bad name {each['name']!r}")
            require(isinstance(each["input"], dict), "input must be an object")
        case "tool_result":
            for inner in each["content"]:
                _check_block(inner)
        case _:
            require("cache_control" not in each, "thinking cannot be a cache breakpoint")


def _check_thinking(body):
    thinking, effort = body.get("thinking", {}), body.get("output_config", {}).get("effort")
    is_old = "-4-5" in body["model"]
    require(effort in (None, "low", "medium", "high", "xhigh", "max"), "unknown effort")
    require(not (is_old and (effort or thinking.get("type") == "adaptive")), "not for this model")
    if thinking.get("type") != "enabled":
        return
    require(is_old or "claude" not in body["model"], "this model takes no budget")
    require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "bad budget_tokens")
    opening = None  # of the tool loop that this request goes on with
    for message in body["messages"]:
        kind = message["content"][0]["type"]
        if message["role"] == "assistant":
            opening = opening or kind
        elif kind != "tool_result":
            opening = None
    require(opening in (None, *_THINKING), "a tool loop must start with a thinking block")
