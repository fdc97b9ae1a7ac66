"""Scripts a parent and its sub-agents, whose requests come in any order, by their prompts."""

import json
import threading

from tests.support.model import completed, says
from tests.support.tooling import call

AGENT_TOOLS = ["spawn_agent", "wait_agent", "send_input", "close_agent", "merge_agent"]


def play(model, **scripts):
    """Answer each prompt that is a key with its steps, one for each request, and then in words.

    A step is a tool's name and arguments, a list of such, a function of the ids spawned so far
    that gives either, or an event to wait for before the step that follows it.
    """
    in_words, taken = model.unscripted, dict.fromkeys(scripts, 0)

    def answer(seen):
        prompt = seen.conversation and [t for t in seen.texts("user") if t[0] != "<"][-1]
        events = []
        while prompt in scripts and taken[prompt] < len(scripts[prompt]):
            step = scripts[prompt][taken[prompt]]
            taken[prompt] += 1
            if isinstance(step, threading.Event):
                events.append(step)
                continue
            step = step(spawned(seen)) if callable(step) else step
            steps = step if isinstance(step, list) else [step]
            calls = [
                _call(seen, *each, f"{prompt}{taken[prompt]}_{n}") for n, each in enumerate(steps)
            ]
            return [*events, *calls, completed()]
        return [*says(f"re: {prompt}"), *events, completed()] if events else in_words(seen)

    model.unscripted = answer


def _call(seen, name, arguments, call_id):
    """Codex offers these tools in a namespace."""
    event = call(name, arguments, call_id)
    for tool in seen.body["tools"]:
        if any(each["name"] == name for each in tool.get("tools", ())):
            event["item"]["namespace"] = tool["name"]
    return event


def outputs(seen):
    """The results that are JSON."""
    texts = (e["output"] for e in seen.body["input"] if e.get("type") == "function_call_output")
    return [json.loads(text) for text in texts if text.startswith("{")]


def spawned(seen):
    return [each["agent_id"] for each in outputs(seen) if "agent_id" in each]


def last_request(model, prompt):
    """The latest request that answers this prompt."""
    return [seen for seen in model.requests if prompt in seen.texts("user")[-1:]][-1]


def spawn(message, **arguments):
    return "spawn_agent", {"message": message, **arguments}


def wait(place=-1):
    return lambda ids: ("wait_agent", {"targets": [ids[place]]})


def to_agent(tool, place=-1, **arguments):
    return lambda ids: (tool, {"target": ids[place], **arguments})


def write(path, content="new\n"):
    return "write_file", {"path": path, "content": content}
