"""Whatever a provider refuses, the thread goes on. And what clients are told of a model."""

import json

import pytest

from tests.support.compacting import checkpoints, counted_turn
from tests.support.model import Status, completed, require, says

NO_QUOTA = Status(429, {"error": {"code": "insufficient_quota", "message": "no credit"}})


def usage(server):
    return server.notices("thread/tokenUsage/updated")[-1]["tokenUsage"]


def warnings(server):
    return " ".join(each["message"] for each in server.notices("warning"))


def test_a_turn_goes_on_with_a_fallback_only_if_its_model_is_out(server, model):
    thread_id = server.start(config={"fallback_models": ["nowhere", "azure:x", "spare"]})
    model.script(NO_QUOTA)
    model.script(Status(404))

    assert server.turn(thread_id, "one")["items"][-1]["text"] == "re: one"
    model.script(Status(400))
    assert server.turn(thread_id, "two")["status"] == "failed"

    asked = [seen.body["model"] for seen in model.requests]
    assert asked == ["mock-model", "nowhere", "spare", "mock-model"]
    assert all(words in warnings(server) for words in ("no credit", "with `spare`", "AZURE_"))


def test_an_empty_or_blocked_answer_fails_and_the_next_message_succeeds(site, server, model):
    thread_id = server.start(config={"model_providers.mock.stream_max_retries": 1})
    for _ in range(3):
        model.script(completed())
    assert "empty answer" in server.turn(thread_id, "one")["error"]["message"]
    assert server.turn(thread_id, "two")["items"][-1]["text"] == "re: two"
    model.script({"type": "response.failed", "response": {"error": {"code": "bio_policy"}}})

    assert "left out" in server.turn(thread_id, "BLOCKED")["error"]["message"]

    assert len(model.requests) == 5
    server = site.restart(server)
    server.call("thread/resume", threadId=thread_id)
    assert server.turn(thread_id, "three")["status"] == "completed"
    assert "BLOCKED" not in json.dumps(model.requests[-1].body)
    assert server.texts(thread_id) == ["one", "two", "re: two", "BLOCKED", "three", "re: three"]


def refuses(model, is_bad):
    """Have the model answer some requests with a 400 that gives no cause."""
    model.check = lambda seen: require(not is_bad(json.dumps(seen.body)), "no")


def statuses(server, thread_id, *prompts):
    return [server.turn(thread_id, prompt)["status"] for prompt in prompts]


@pytest.mark.parametrize("tokens", [10, 10_000], ids=["short", "due for a compaction"])
def test_a_prompt_that_is_refused_for_no_cause_fails_only_its_own_turn(site, server, model, tokens):
    thread_id = server.start(config={"model_auto_compact_token_limit": 5000})
    counted_turn(server, model, thread_id, "x" * 4000, tokens)
    refuses(model, lambda body: "BAD" in body)

    assert statuses(server, thread_id, "BAD", "two") == ["failed", "completed"]

    assert "no longer given" in warnings(server)
    server = site.restart(server)
    server.call("thread/resume", threadId=thread_id)
    assert statuses(server, thread_id, "three") == ["completed"]
    assert ("BAD" in server.texts(thread_id), checkpoints(server, thread_id)) == (True, [])


REFUSALS = {
    "no cause": Status(400),
    "a policy": Status(400, {"error": {"code": "content_policy_violation"}}),
    "a filter": Status(400, {"error": {"message": "Output blocked"}}),
    "no answer": completed(),
    "a firewall": Status(403, {"message": "Forbidden"}),
    "a crash": Status(500),
    "a gateway": Status(502),
}


def refuses_with(model, status, *words):
    usual = model.steps_for
    model.steps_for = lambda seen: (
        [status] if all(word in json.dumps(seen.body) for word in words) else usual(seen)
    )


@pytest.mark.parametrize("status", REFUSALS.values(), ids=REFUSALS)
def test_what_is_refused_in_older_turns_is_found_and_alone_left_out(site, server, model, status):
    thread_id = server.start("one")
    model.reply("Calling.", thought="Hm, BAD.", calls=[("c", "nothing", '{"a": "BAD"}')])
    model.reply("A BAD answer.")
    server.turn(thread_id, "BAD prompt")
    server.call(
        "thread/inject_items", threadId=thread_id, items=[{"role": "user", "content": "BAD"}]
    )
    server.turn(thread_id, "two")
    refuses_with(model, status, "BAD")

    assert statuses(server, thread_id, "three", "four") == ["failed", "completed"]

    assert "refuses 5 of" in warnings(server)
    server, before = site.restart(server), len(model.requests)
    server.call("thread/resume", threadId=thread_id)
    assert statuses(server, thread_id, "five") == ["completed"]
    [request] = model.requests[before:]
    assert {"one", "re: one", "Calling.", "re: two", "four"} < set(request.conversation)
    assert {"BAD prompt", "A BAD answer."} < set(server.texts(thread_id))


def test_of_messages_that_are_blocked_only_together_the_older_go(server, model):
    thread_id = server.start("SALT", "PEPPER", "one", "two")
    refuses_with(model, REFUSALS["a policy"], "SALT", "PEPPER")

    assert statuses(server, thread_id, "three", "four") == ["failed", "completed"]

    assert {"re: PEPPER", "re: two"} < set(model.requests[-1].conversation)


def test_a_summary_that_is_blocked_is_left_out(server, model):
    thread_id = server.start(config={"model_auto_compact_token_limit": 5000})
    counted_turn(server, model, thread_id, "x" * 20_000, 10_000)
    model.reply("A BAD summary.")
    refuses_with(model, REFUSALS["a policy"], "BAD")

    assert statuses(server, thread_id, "two", "three") == ["failed", "completed"]


@pytest.mark.parametrize("pauses", [False, True])
def test_an_outage_costs_the_thread_nothing(server, model, pauses):
    thread_id, usual, answered = server.start("one"), model.steps_for, []

    def steps_for(seen):
        if pauses and not answered and "the word OK" in json.dumps(seen.body):
            answered.append(seen)
            return usual(seen)
        return [REFUSALS["a crash"]]

    model.steps_for = steps_for
    assert statuses(server, thread_id, "two", "three") == ["failed", "failed"]
    assert len(answered) == pauses
    del model.steps_for

    server.turn(thread_id, "four")

    assert model.requests[-1].conversation == ["one", "re: one", "two", "three", "four"]


def test_a_second_blocked_prompt_fails_too_and_costs_no_other_message(server, model):
    thread_id = server.start("one")
    refuses_with(model, REFUSALS["a policy"], "BAD")

    assert statuses(server, thread_id, "BAD", "BAD 2", "two") == ["failed", "failed", "completed"]

    assert model.requests[-1].conversation[:2] == ["one", "re: one"]


@pytest.mark.parametrize("cause", ['"encrypted_content"', "input_image", "prompt_cache_key"])
def test_the_cause_of_a_second_refusal_is_found_by_trying(server, model, cause):
    model.reply("Seen.", thought="Hm.")
    thread_id = server.start()
    image = {"type": "input_image", "image_url": "https://image.invalid/a.png"}
    server.call(
        "thread/inject_items", threadId=thread_id, items=[{"role": "user", "content": [image]}]
    )
    server.turn(thread_id, "one")
    refuses(model, lambda body: cause in body)

    assert statuses(server, thread_id, "two", "three") == ["failed", "completed"]

    sent = json.dumps(model.requests[-1].body)
    others = ('"encrypted_content"', "input_image", "prompt_cache_key", '"two"')
    assert [each for each in others if each not in sent] == [cause]


def test_a_thread_that_is_too_long_in_unknown_words_is_compacted(server, model):
    model.script(*says("x" * 60_000), completed())
    thread_id = server.start("one")
    refuses(model, lambda body: len(body) > 40_000)
    for _ in range(3):
        model.script(*says("A summary."), completed())

    assert statuses(server, thread_id, "two", "three") == ["failed", "completed"]
    assert len(checkpoints(server, thread_id)) == 1


def test_a_provider_that_refuses_everything_costs_the_thread_nothing(server, model):
    thread_id = server.start("one")
    refuses(model, bool)
    assert statuses(server, thread_id, "two", "three") == ["failed", "failed"]
    refuses(model, lambda _: False)

    server.turn(thread_id, "four")

    assert model.requests[-1].conversation == ["one", "re: one", "two", "three", "four"]
    assert "prompt_cache_key" in model.requests[-1].body


def test_a_huge_message_is_cut_in_the_request_alone_and_needs_no_compaction(server, model):
    thread_id, huge = server.start("one", config={"model_context_window": 20_000}), "x" * 200_000
    model.script(*says("long"), completed(12_000))

    server.turn(thread_id, huge)

    assert len(json.dumps(model.requests[-1].body)) < 20_000 * 4
    assert (server.texts(thread_id)[2], checkpoints(server, thread_id)) == (huge, [])
    assert "too long" in warnings(server)


def test_a_model_that_cannot_sum_up_fails_one_turn_and_not_the_next(server, model):
    thread_id = server.start(config={"model_auto_compact_token_limit": 5000})
    counted_turn(server, model, thread_id, f"START {'x' * 20_000} END", 10_000)
    for _ in range(6):
        model.script(completed())

    assert [server.turn(thread_id, "go")["status"] for _ in range(2)] == ["failed", "completed"]

    sent = json.dumps(model.requests[-1].body)
    assert ("START" in sent, "END" in sent, len(checkpoints(server, thread_id))) == (False, True, 1)
    assert "last part" in warnings(server)


def test_without_usage_the_size_is_estimated_and_guards_a_fork(server, model):
    model.script(*says("y" * 4000), {"type": "response.completed", "response": {}})
    thread_id = server.start("x" * 40_000, model="gpt-5")

    decision = server.call("thread/fork", threadId=thread_id, maxTokens=5000)["decision"]

    assert (decision["status"], 11_000 < decision["parentTokens"] < 14_000) == ("compact", True)
    assert (usage(server)["last"]["outputTokens"], "costUsd" in usage(server)) == (1000, False)


def test_a_threads_cost_adds_up_across_models_forks_and_restarts(site, server, model):
    for _ in range(2):
        model.script(*says("dear"), completed(100_000, 10_000))
    thread_id = server.start("one", model="gpt-6.1-sol")
    assert (usage(server)["costUsd"], usage(server)["modelContextWindow"]) == (0.3, 922_000)
    fork = server.fork(thread_id)["id"]
    server = site.restart(server)
    server.call("thread/resume", threadId=fork)

    server.turn(fork, "two", model="claude-opus-5-5")

    assert usage(server)["costUsd"] == 0.9


def test_the_list_holds_what_the_provider_offers_with_each_models_efforts(site, model):
    model.routes = {"/v1/models": {"data": [{"id": n} for n in ("gpt-5", "mock-model", "embed")]}}
    server = site.spawn(env={"DEEPSEEK_API_KEY": "unused"})

    own, offered = server.call("model/list")["data"]
    hosted = {row["id"]: row for row in server.call("model/list", modelProvider="deepseek")["data"]}

    assert (own["id"], own["isDefault"], offered["id"]) == ("mock-model", True, "gpt-5")
    efforts = [each["reasoningEffort"] for each in offered["supportedReasoningEfforts"]]
    assert efforts == ["minimal", "low", "medium", "high"]
    assert hosted["deepseek-v4-pro"]["inputModalities"] == ["text"]
    assert "mock-model" not in hosted
