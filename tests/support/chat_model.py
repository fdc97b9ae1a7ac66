"""A Chat Completions API with OpenAI's rules, and those of the strictest chat templates."""

import json
import re

from tests.support.model import NAME, Invalid, MockModel, Reply, check_tools, halves, require

DONE = b"data: [DONE]\n\n"


def chunk(finish_reason=None, usage=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    head = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "mock"}
    return head | {"choices": [choice], "usage": usage}


def fragment(index=None, call_id=None, name=None, arguments=None, **more):
    function = {k: v for k, v in (("name", name), ("arguments", arguments)) if v is not None}
    keys = (("index", index), ("id", call_id), ("type", call_id and "function"))
    call = {k: v for k, v in keys if v is not None}
    return chunk(tool_calls=[call | {"function": function} | more])


class ChatModel(MockModel):
    """It adds Mistral's rules or DeepSeek's for a model of that name."""

    wire_api = "chat"
    path = "/v1/chat/completions"

    def unscripted(self, seen):
        return self.events(seen, Reply("done"))

    def history(self, seen):
        """Text is cut into paragraphs, since a user message may have grown by some."""
        told = [seen.body.get("tools")]
        for message in seen.body["messages"]:
            is_text = message["role"] == "user" and isinstance(message["content"], str)
            told += message["content"].split("\n\n") if is_text else [message]
        return told

    def check(self, seen):
        body, called, due, last = seen.body, set(), [], None
        mistral = "stral" in body["model"]
        require(body.get("tools") != [], "tools is empty")
        require("tools" in body or "parallel_tool_calls" not in body, "no tools to be parallel")
        functions = [tool["function"] for tool in body.get("tools", ())]
        check_tools([(function["name"], function["parameters"]) for function in functions])
        may_follow = {
            "system": [None],
            "user": [None, "system", "assistant", *([] if mistral else ["tool"])],
            "assistant": ["user", "tool"],
            "tool": ["assistant", "tool"],
        }
        for message in body["messages"]:
            role, content = message["role"], message["content"]
            require(last in may_follow[role], f"a {role} message after {last}")
            require(content or message.get("tool_calls"), "a message is empty")
            require(role == "user" or isinstance(content, str), "only a user may send parts")
            for part in () if isinstance(content, str) else content:
                require(part.get("text") or part["image_url"]["url"], "a part is empty")
            if role == "tool":
                require(due and due.pop(0) == message["tool_call_id"], "a result without a call")
            else:
                require(not due, "a call without a result")
            require(message.get("tool_calls") != [], "tool_calls is empty")
            for call in message.get("tool_calls", ()):
                pattern = "[A-Za-z0-9]{9}" if mistral else "[!-~]{1,40}"
                require(re.fullmatch(pattern, call["id"]), f"bad id {call['id']!r}")
                require(call["id"] not in called, "duplicate id")
                _check_function(call["function"])
                if "deepseek" in body["model"] and "tools" in body:
                    require(
                        message.get("reasoning_content"), "reasoning_content must be passed back"
                    )
                called.add(call["id"])
                due.append(call["id"])
            if thought := message.get("reasoning_content", "").strip():
                require((body["model"], thought) in self.sealed, "another model's reasoning")
            last = role
        require(not due, "a call without a result")
        require(last in ("user", "tool"), "the last message must be a user's or a tool's")

    def events(self, seen, reply):
        events = [chunk(role="assistant", content="")]
        if reply.thought:
            self.sealed.add((seen.body["model"], reply.thought))
            events += [chunk(reasoning_content=half) for half in halves(reply.thought)]
        events += [chunk(content=half) for half in halves(reply.text) if half]
        for index, (call_id, name, arguments) in enumerate(reply.calls):
            events.append(fragment(index, call_id, name, ""))
            events += [fragment(index, arguments=half) for half in halves(arguments)]
        whole = "tool_calls" if reply.calls else "stop"
        events.append(chunk("length" if reply.out_of_tokens else whole))
        if seen.body.get("stream_options", {}).get("include_usage"):
            usage = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107}
            usage["prompt_tokens_details"] = {"cached_tokens": 60}
            events.append(chunk(usage=usage) | {"choices": []})
        return [*events, DONE]

    def overloaded(self):
        return {"error": {"type": "server_error", "code": "overloaded", "message": "too busy"}}


def _check_function(function):
    require(NAME.fullmatch(function["name"]), f"bad name {function['name']!r}")
    try:
        require(isinstance(json.loads(function["arguments"]), dict), "arguments are no object")
    except ValueError:
        raise Invalid("arguments are not JSON") from None
