"""Scripts a model's tool calls, and answers the server's requests as a client."""

import json

from tests.support.model import completed


def call(name, arguments, call_id):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": text}
    return {"type": "response.output_item.done", "output_index": 0, "item": item}


def will_call(model, name, arguments, call_id=""):
    model.script(call(name, arguments, call_id), completed())


def will_call_in(model, namespace, name, arguments):
    """Script a call to a tool that Codex offers in a namespace, and threadfork by its name."""
    step = call(name, arguments, f"call{len(model.requests)}")
    if namespace in (each.get("name") for each in model.requests[-1].body["tools"]):
        step["item"] |= {"namespace": namespace, "name": name.removeprefix(f"{namespace}__")}
    model.script(step, completed())


def results(seen):
    """What the model was told that its calls gave."""
    return [e["output"] for e in seen.body["input"] if e.get("type") == "function_call_output"]


def offered(seen):
    return [tool["name"] for tool in seen.body.get("tools", ())]


def asked(server, method):
    return server.take(lambda message: message.get("method") == method and "id" in message)


def answer(server, request, **result):
    server.write(json.dumps({"id": request["id"], "result": result}).encode())


def items_of(server, thread_id, kind):
    turns = server.turns(thread_id)
    return [item for turn in turns for item in turn["items"] if item["type"] == kind]


def assert_every_item_is_completed(server):
    started, ended = (server.notices(method) for method in ("item/started", "item/completed"))
    assert sorted(n["item"]["id"] for n in started) == sorted(n["item"]["id"] for n in ended)


def tell(server, model, thread_id, name, arguments, decision=None, **params):
    """What the model is told of one call, in a turn of its own. `decision` answers an approval."""
    will_call(model, name, arguments)
    turn_id = server.begin(thread_id, "go", **params)
    if decision:
        request = server.take(lambda m: m.get("method", "").endswith("/requestApproval"))
        answer(server, request, decision=decision)
    assert server.end_of(turn_id)["status"] == "completed"
    return str(results(model.requests[-1])[-1])


def run(server, model, thread_id, cmd, decision=None, **arguments):
    return tell(server, model, thread_id, "exec_command", {"cmd": cmd, **arguments}, decision)
