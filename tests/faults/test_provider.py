"""The Responses API: credentials, errors, retries, timeouts and sloppy streams."""

import socket

from tests.support.model import Status, closes, completed, delta, opens, says

KEY = "sk-test-0123456789"


def provider(**keys):
    """A thread's `config`, with these keys set on the mock provider."""
    return {f"model_providers.mock.{name}": value for name, value in keys.items()}


def test_credentials_are_sent_and_reach_no_reply_log_or_rollout(site, model):
    server = site.spawn(env={"MOCK_KEY": f"{KEY}\n", "MOCK_TEAM": "team-secret"})
    config = provider(
        env_key="MOCK_KEY",
        http_headers={"X-Token": "header-secret"},
        env_http_headers={"X-Team": "MOCK_TEAM", "X-Unset": "NOT_SET"},
        query_params={"sig": "query secret&"},
    )
    quoted = f"bad {KEY}, team-secret, header-secret, query+secret%26"
    model.script(Status(401, {"error": {"message": quoted}}))

    turn = server.turn(server.start(config=config), "one")

    (seen,) = model.requests
    assert seen.path == "/v1/responses?sig=query+secret%26"
    sent = [seen.headers.get(name) for name in ("authorization", "x-token", "x-team", "x-unset")]
    assert sent == [f"Bearer {KEY}", "header-secret", "team-secret", None]
    assert "HTTP 401" in turn["error"]["message"]
    assert "`env_key`" in turn["error"]["message"]
    everything = b"".join(server.raw_log) + server.stderr.encode() + site.stored_bytes()
    assert KEY.encode() not in everything
    assert b"secret" not in everything


def test_each_failure_says_what_to_do(server, model):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        nobody = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        overflow = {"error": {"code": "context_length_exceeded", "message": "too long"}}
        failed = {"type": "response.failed", "response": {"error": {"message": "it broke"}}}
        for keys, script, words in [
            ({"env_key": "UNSET_KEY"}, None, "set the environment variable UNSET_KEY"),
            ({"env_key": KEY}, None, "variable that `env_key` names"),
            ({"http_headers": {"X": "a\r\nB: c"}}, None, "holds a line break"),
            ({"base_url": nobody}, None, "that the server is running"),
            ({}, [Status(404, "no route")], "no route. Check `model`"),
            ({}, [Status(400, overflow)], "a larger window"),
            ({}, [Status(302, headers={"location": nobody})], "redirect"),
            ({}, [Status(200, "<html>", {"content-type": "text/html"})], "not an event stream"),
            ({}, [failed], "it broke"),
            ({}, [{"type": "response.completed", "response": {"status": "failed"}}], "an error"),
            ({}, [{"type": "error", "message": "mid-stream"}], "mid-stream"),
            ({}, [{"type": "response.output_text.delta", "delta": 5}], "malformed"),
            ({}, [opens()], "before the response was complete"),
            ({"stream_idle_timeout_ms": 200}, [opens(), model.gate()], "`stream_idle_timeout_ms`"),
        ]:
            if script:
                model.script(*script)
            turn = server.turn(server.start(config=provider(**keys)), "one")
            assert turn["status"] == "failed"
            assert words in turn["error"]["message"]


def test_only_a_failure_that_may_pass_is_retried_and_only_so_often(server, model):
    thread_id = server.start(config=provider(request_max_retries=2))
    busy = Status(429, headers={"retry-after": "0"})
    for script, requests, status in [
        ([busy, Status(500)], 3, "completed"),
        ([busy] * 3, 3, "failed"),
        ([Status(400)], 1, "failed"),
        ([Status(429, headers={"retry-after": "3600"})], 1, "failed"),
    ]:
        model.requests.clear()
        for step in script:
            model.script(step)
        turn = server.turn(thread_id, "go")
        assert (turn["status"], len(model.requests)) == (status, requests)
        retries = [
            e for e in server.notices("error") if e["turnId"] == turn["id"] and e["willRetry"]
        ]
        assert len(retries) == requests - 1


def test_a_retry_after_a_cut_stream_doubles_no_text(server, model):
    for cut in ([opens(), delta("the who")], says("the whole answer")):
        thread_id = server.start(config=provider(stream_max_retries=1))
        model.script(*cut)
        model.script(*says("the whole answer"), completed())

        turn = server.turn(thread_id, "go")

        assert server.streamed(turn["id"]) == "the whole answer"
        assert server.texts(thread_id) == ["go", "the whole answer"]


def test_a_retry_that_says_something_else_replaces_the_cut_text(server, model):
    thread_id = server.start(config=provider(stream_max_retries=1))
    model.script(opens(), delta("first try"))
    model.script(*says("first things first"), completed())

    server.turn(thread_id, "go")

    assert server.texts(thread_id) == ["go", "first things first"]
    started, ended = (server.notices(method) for method in ("item/started", "item/completed"))
    assert [each["item"]["id"] for each in started] == [each["item"]["id"] for each in ended]


def test_sloppy_streams_give_the_same_answer(server, model):
    with_output = {"type": "response.completed", "response": {"output": [closes("hi")["item"]]}}
    for script in (
        [closes("hi"), completed()],
        [delta("h"), delta("i"), {"type": "response.completed", "response": {}}],
        [with_output],
        [b": ping\n\ndata: noise\n\n", *says("hi"), completed(), b"data: [DONE]\n\n", model.gate()],
    ):
        model.script(*script)
        turn = server.turn(server.start(), "go")
        assert (turn["status"], server.streamed(turn["id"])) == ("completed", "hi")
        assert turn["items"][-1]["text"] == "hi"


def test_an_answer_that_the_model_cuts_short_is_kept_with_a_warning(server, model):
    details = {"incomplete_details": {"reason": "max_output_tokens"}}
    model.script(delta("half"), {"type": "response.incomplete", "response": details})

    thread_id = server.start("go")

    assert "max_output_tokens" in server.notice("warning")["message"]
    assert server.texts(thread_id) == ["go", "half"]


def test_reasoning_streams_and_goes_back_only_to_the_model_that_made_it(server, model):
    summary = [{"type": "summary_text", "text": "hmm"}]
    thought = {"type": "reasoning", "summary": summary, "encrypted_content": "sealed"}
    model.script(
        {"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": "hmm"},
        {"type": "response.output_item.done", "item": {**thought, "id": "rs_1"}},
        *says("so"),
        completed(),
    )
    thread_id = server.start("one", "two")
    server.turn(server.fork(thread_id, model="other")["id"], "three")

    assert server.notice("item/reasoning/summaryTextDelta")["delta"] == "hmm"
    assert server.turns(thread_id)[0]["items"][1]["summary"] == ["hmm"]
    assert thought in model.requests[1].body["input"]
    assert thought not in model.requests[2].body["input"]
