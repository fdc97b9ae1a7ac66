"""The provider's own web search."""

import pytest

from tests.support.messages_model import MessagesModel
from tests.support.model import completed, says
from tests.support.tooling import items_of

OPTIONS = {"context_size": "low", "allowed_domains": ["example.com"], "location": {"city": "Oslo"}}


def search_tools(seen):
    return [tool for tool in seen.body["tools"] if tool.get("type", "").startswith("web_search")]


def test_the_config_turns_it_on_and_each_search_is_an_item(server, model):
    server.start("hello", config={"web_search": "disabled", "tools.web_search": True})
    assert search_tools(model.requests[-1]) == []
    search = {"type": "web_search_call", "id": "w", "status": "completed"}
    done = search | {"action": {"type": "search", "query": "news"}}
    model.script({"type": "response.output_item.done", "item": done}, *says("found"), completed())

    thread_id = server.start("go", config={"web_search": "live", "tools.web_search": OPTIONS})

    assert search_tools(model.requests[-1]) == [
        {
            "type": "web_search",
            "external_web_access": True,
            "filters": {"allowed_domains": ["example.com"]},
            "user_location": {"type": "approximate", "city": "Oslo"},
            "search_context_size": "low",
        }
    ]
    (item,) = items_of(server, thread_id, "webSearch")
    assert (item["query"], item["action"]["type"]) == ("news", "search")


@pytest.mark.extension
def test_on_the_messages_api_a_cited_answer_is_one_message(server):
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "news"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
        {"type": "text", "text": "It is "},
        {"type": "text", "text": "raining.", "citations": []},
    ]
    steps = [{"type": "content_block_start", "index": 0, "content_block": b} for b in blocks]
    steps += [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}]
    with MessagesModel() as model:
        model.script(*steps, {"type": "message_stop"})
        config = {"model_providers.mock": {"base_url": model.url, "wire_api": "messages"}}
        thread_id = server.start("go", config=config | {"web_search": "live"})
        assert [tool["name"] for tool in search_tools(model.requests[-1])] == ["web_search"]
        server.start("go", config=config | {"web_search": "cached"})
        assert search_tools(model.requests[-1]) == []

    assert "Web search is off" in server.notices("warning")[-1]["message"]
    assert server.texts(thread_id) == ["go", "It is raining."]
    assert items_of(server, thread_id, "webSearch")[0]["query"] == "news"
