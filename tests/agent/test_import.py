"""Imported threads, over the wire."""

import json
import shutil
from contextlib import ExitStack

from tests.support.apis import MOCKS
from tests.support.imports import PNG, SAMPLES, Rollout, Session, expected, sample
from tests.support.wire import dialogue


def test_an_imported_thread_goes_on_under_this_config_without_its_source(server, site, model):
    folder = sample("codex-paginated", site.root)
    root, archived, fork, _, compacted, _ = (each["id"] for each in expected("codex-paginated"))
    assert len(server.call("thread/import", path=str(folder), dryRun=True)["data"]) == 6
    assert server.listed() == []
    server.call("thread/import", path=str(folder))
    shutil.rmtree(folder)
    for _ in range(5):
        assert server.notice("thread/started")["thread"]["id"] in server.listed()
    assert server.listed(archived=True) == [archived]
    assert len(server.call("thread/tree", threadId=root)["data"]) == 4

    opened = server.call("thread/resume", threadId=fork)
    assert (opened["modelProvider"], opened["sandbox"]["type"]) == ("mock", "readOnly")
    assert server.turn(fork, "next")["status"] == "completed"
    seen = model.requests[-1]
    assert seen.conversation == server.texts(fork)[:-1]
    assert "cat soup.txt" in json.dumps(seen.body)
    assert not any(text in json.dumps(seen.body) for text in ('Be brief."', "environment_context"))
    assert server.notices("warning") == []

    (checkpoint,) = server.call("thread/checkpoint/list", threadId=compacted)["data"]
    server.turn(server.fork(compacted, checkpointId=checkpoint["id"])["id"], "again")
    asked = ["Name a river.", "The Rhône.", "Name a lake instead.", "Lake Ohrid.", "again"]
    assert model.requests[-1].conversation == asked


def test_a_loaded_thread_gains_its_source_s_new_turns(server, site, model):
    source = Rollout(site.project, 1).turns("a")
    server.call("thread/resume", threadId=source.id, path=str(source.path))
    (row,) = server.call("thread/import", path=str(source.turns("b").path))["data"]
    assert (row["threadId"], row["status"]) == (source.id, "updated")
    server.call("thread/resume", threadId=source.id, path=str(source.turns("c").path))
    server.turn(source.id, "d")
    assert model.requests[-1].conversation == [*dialogue("a", "b", "c"), "d"]
    fork = server.fork(source.id, path=str(source.turns("e").path))
    assert server.texts(fork["id"]) == dialogue("a", "b", "c", "e")
    assert server.refusal("thread/import", path=str(site.root / "no")).reason == "path-not-found"
    refused = server.refusal("thread/fork", threadId=source.id, path=str(site.config))
    assert (refused.reason, "config.toml" in refused.message) == ("import-failed", True)


def test_foreign_calls_make_a_well_formed_request_on_every_api(site):
    session = Session(site.project, 1).say("assistant", "I speak first.")
    image = {"type": "image", "data": PNG, "mimeType": "image/png"}
    calls = [("call|" + "x" * 400, "my.tool/é"), ("", ""), ("same", "a"), ("same", "b")]
    blocks = [{"type": "toolCall", "id": i, "name": name, "arguments": []} for i, name in calls]
    thought = {"type": "thinking", "thinking": "hm", "thinkingSignature": "foreign"}
    session.say("user", [image]).say("assistant", [thought, *blocks])
    session.say("toolResult", [image], toolCallId=calls[0][0]).say(
        "toolResult", "?", toolCallId="z"
    )
    session.say("user", "").say("assistant", [thought], stopReason="aborted")
    with ExitStack() as stack:
        mocks = {api: stack.enter_context(kind()) for api, kind in MOCKS.items()}
        with site.config.open("a") as config:
            for api, mock in mocks.items():
                config.write(f'[model_providers.{api}]\nbase_url="{mock.url}"\nwire_api="{api}"\n')
        server = site.spawn()
        paths = session.path, *(SAMPLES / n for n in ("claude-code", "opencode", "openclaw-sqlite"))
        rows = [row for p in paths for row in server.call("thread/import", path=str(p))["data"]]
        ids = [row["threadId"] for row in rows[::4]]
        for api, mock in mocks.items():
            for thread_id in ids:
                fork = server.fork(thread_id, modelProvider=api, model="m")
                assert (server.turn(fork["id"], "go")["status"], mock.rejected) == ("completed", [])
            assert len(mock.requests) == len(ids) == 6
