"""A model's sub-agents, as a client sees them."""

from tests.support.sub_agents import outputs, play, spawn, to_agent, wait


def test_a_sub_agent_shows_in_its_parents_items_and_is_listed_under_it(server, model):
    again = to_agent("send_input", message="more")
    play(model, go=[spawn("task", fork_context=True), wait(), again, to_agent("close_agent")])
    parent = server.start("before", "go")

    items = [each["item"] for each in server.notices("item/completed")]
    calls = [item for item in items if item["type"] == "collabAgentToolCall"]
    (child,) = calls[0]["receiverThreadIds"]
    assert [(c["tool"], c["status"], c["senderThreadId"], c["prompt"]) for c in calls] == [
        ("spawnAgent", "completed", parent, "task"),
        ("wait", "completed", parent, None),
        ("sendInput", "completed", parent, "more"),
        ("closeAgent", "completed", parent, None),
    ]
    assert calls[1]["agentsStates"] == {child: {"status": "completed", "message": "re: task"}}
    waited = next(o for seen in model.requests for o in outputs(seen) if "timed_out" in o)
    assert (waited["status"], waited["timed_out"]) == ({child: {"completed": "re: task"}}, False)
    assert server.notice("turn/completed", threadId=child)["turn"]["status"] == "completed"
    (listed,) = server.call("thread/list", parentThreadId=parent)["data"]
    source = listed["source"]["subAgent"]["thread_spawn"]
    assert (listed["id"], listed["parentThreadId"]) == (child, parent)
    assert (source["parent_thread_id"], source["depth"]) == (parent, 1)
    assert server.listed() == [parent]
    assert (
        server.listed(ancestorThreadId=parent) == server.listed(sourceKinds=["subAgent"]) == [child]
    )
    assert server.listed(parentThreadId=parent, sourceKinds=["vscode"]) == []
    both = server.refusal("thread/list", parentThreadId=parent, ancestorThreadId=parent)
    assert both.message == "parentThreadId and ancestorThreadId are mutually exclusive"
    assert server.fork(child)["parentThreadId"] is None


def test_the_config_turns_sub_agents_off(server, model):
    offs = [{"features": {"multi_agent": False}}, {"agents": {"enabled": False}}]
    for config in ({}, *offs, {"agents": {"max_depth": 0}}):
        server.start("hello", config=config)

    assert ["spawn_agent" in str(seen.body["tools"]) for seen in model.requests] == [
        True,
        False,
        False,
        False,
    ]
