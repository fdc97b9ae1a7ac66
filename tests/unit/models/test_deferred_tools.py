"""A search for tools, on the Messages API."""

import pytest

from tests.support.apis import as_entries, say
from tests.support.fake_host import FakeHost
from threadfork.history.items import ToolResult
from threadfork.history.settings import Settings
from threadfork.tools.toolbox import Toolbox

pytestmark = pytest.mark.anyio

CLAUDE = "claude-opus-5-5"


@pytest.fixture
def api():
    return "messages"


@pytest.fixture
def toolbox():
    async def store(_):
        pass

    shared = {"namespace": None, "deferred": True, "description": "Does it.", "parameters": {}}
    declared = [{"name": name, **shared} for name in ("mail", "tickets")]
    return Toolbox(Settings(dynamic_tools=declared), [], [], store)


async def search(ask, toolbox, history, query, model=CLAUDE):
    """Have the model search, and ask it again. Returns the history with the search."""
    ask.mock.reply(thought="hm", calls=[(call_id := f"c{len(history)}", "tool_search", "{}")])
    answer = as_entries(await ask(*history, tools=toolbox.specs(), model=model))
    parts = await toolbox.find("tool_search").run(FakeHost().invocation({"query": query}))
    history = [*history, *answer, ToolResult(call_id, tuple(parts))]
    await ask(*history, tools=toolbox.specs(), model=model)
    return history


def declared(body):
    return {tool["name"]: tool.get("defer_loading", False) for tool in body["tools"]}


async def test_finding_a_tool_keeps_claudes_tools_and_its_thinking(ask, mock, toolbox):
    history = await search(ask, toolbox, [say("user", "go")], "tickets")
    await search(ask, toolbox, history, "mail")

    assert all(seen.body["tools"] == ask.body["tools"] for seen in mock.requests)
    assert declared(ask.body) == {"tool_search": False, "mail": True, "tickets": True}
    _, first, found, second, found_next = (m["content"][0] for m in ask.body["messages"])
    assert (first["type"], second["type"]) == ("thinking", "thinking")
    assert found["content"] == [{"type": "tool_reference", "tool_name": "tickets"}]
    assert found_next["content"] == [{"type": "tool_reference", "tool_name": "mail"}]


async def test_a_tool_whose_search_was_compacted_away_is_declared_plainly(ask, toolbox):
    await search(ask, toolbox, [say("user", "go")], "tickets")
    await search(ask, toolbox, [say("user", "a summary")], "tickets")

    assert declared(ask.body) == {"tool_search": False, "tickets": False, "mail": True}
    assert "tool_reference" not in str(ask.body)


async def test_another_make_of_model_is_offered_what_it_found(ask, toolbox):
    await search(ask, toolbox, [say("user", "go")], "tickets", model="glm-5")

    assert declared(ask.body) == {"tool_search": False, "tickets": False}
    assert "tool_reference" not in str(ask.body)
