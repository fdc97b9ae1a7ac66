"""Images, mentions, skills, and context that a client adds."""

import json
import os
from base64 import b64decode

import pytest

from tests.support.wire import dialogue, text_input

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
PIXEL_URL = f"data:image/png;base64,{PIXEL}"


def images_in(seen):
    parts = (part for entry in seen.body["input"] for part in entry.get("content", ()))
    return [part["image_url"] for part in parts if part["type"] == "input_image"]


def test_images_reach_the_model_also_after_the_file_is_gone(server, site, model):
    file = site.project / "pixel.png"
    file.write_bytes(b64decode(PIXEL))
    content = [{"type": "image", "url": PIXEL_URL}, {"type": "localImage", "path": str(file)}]
    thread_id = server.start([*text_input("look"), *content])
    file.unlink()

    server = site.restart(server)
    server.turn(server.fork(thread_id)["id"], "again")

    assert images_in(model.requests[0]) == images_in(model.requests[1]) == [PIXEL_URL] * 2
    shown = server.turns(thread_id)[0]["items"][0]["content"][1:]
    assert [
        {key: part[key] for key in given} for part, given in zip(shown, content, strict=True)
    ] == content


@pytest.mark.extension
def test_an_image_is_stored_once_and_its_loss_is_reported(server, site):
    thread_id = server.start(*[[{"type": "image", "url": PIXEL_URL}]] * 2)

    (blob,) = (site.home / "blobs").iterdir()
    assert blob.read_bytes() == b64decode(PIXEL)
    assert PIXEL.encode() not in site.rollout(thread_id).read_bytes()
    blob.unlink()
    (gap,) = site.restart(server).read(thread_id)["historyGaps"]
    assert blob.name in gap["message"]


@pytest.mark.extension
def test_an_attachment_that_cannot_be_used_is_refused_before_anything_is_stored(server, site):
    (site.project / "text.png").write_text("not an image")
    os.mkfifo(site.project / "pipe")
    with (site.project / "huge.png").open("wb") as file:
        file.truncate(2**30)
    thread_id = server.start()

    for part, words in [
        ({"type": "localImage", "path": "gone.png"}, "gone.png"),
        ({"type": "localImage", "path": "text.png"}, "not a PNG"),
        ({"type": "localImage", "path": "pipe"}, "not a file"),
        ({"type": "localImage", "path": "huge.png"}, "20 MiB"),
        ({"type": "image", "url": "file:///pixel.png"}, "data URL"),
        ({"type": "image", "url": "data:image/png;base64,???"}, "base64"),
        ({"type": "skill", "name": "s", "path": "."}, "SKILL.md"),
    ]:
        refusal = server.refusal("turn/start", threadId=thread_id, input=[part])
        assert (refusal.code, words in refusal.message) == (-32600, True), refusal.message
    assert site.rollouts() == []


@pytest.mark.extension
def test_a_skill_is_told_as_it_was_and_a_mention_by_its_path(server, site, model):
    file = site.project / "SKILL.md"
    file.write_bytes(b"\xef\xbb\xbfAlways rhyme.\r\n")
    skill = {"type": "skill", "name": "poet", "path": str(file)}
    mention = {"type": "mention", "name": "notes", "path": "docs/notes.md"}
    thread_id = server.start([skill, mention])
    file.write_text("Never rhyme.")

    server.turn(thread_id, "again")

    told = model.requests[-1].conversation[0]
    assert ":\n\nAlways rhyme.\n" in told
    assert "docs/notes.md" in told
    assert server.turns(thread_id)[0]["items"][0]["content"] == [skill, mention]


def test_injected_items_reach_the_model_and_forks_but_no_reader(server, model):
    thread_id = server.start("one")
    items = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "aside"}]},
        {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "seen"},
    ]

    server.call("thread/inject_items", threadId=thread_id, items=items)
    server.turn(server.fork(thread_id)["id"], "two")

    assert model.requests[-1].conversation == [*dialogue("one"), "aside", "two"]
    calls = [entry for entry in model.requests[-1].body["input"] if "call_id" in entry]
    assert [{k: v for k, v in entry.items() if k != "id"} for entry in calls] == items[1:]
    assert server.texts(thread_id) == dialogue("one")


@pytest.mark.extension
def test_injection_is_all_or_nothing_and_leaves_a_running_turn_whole(server, model):
    thread_id, gate = server.start(), model.stall()
    turn_id = server.begin_streaming(thread_id, "one")
    good, bad = {"role": "system", "content": "aside"}, {"type": "message", "role": "user"}

    refusal = server.refusal("thread/inject_items", threadId=thread_id, items=[good, bad])
    server.call("thread/inject_items", threadId=thread_id, items=[good])
    gate.set()
    server.end_of(turn_id)
    server.turn(thread_id, "two")

    assert refusal.message.startswith("items[1]: ")
    assert model.requests[-1].texts("assistant", "developer")[1:] == ["so far", "aside"]
    assert [turn["status"] for turn in server.turns(thread_id)] == ["completed"] * 2


def test_a_collaboration_mode_and_added_context_are_told_once(server, model):
    settings = {
        "model": "planner",
        "reasoning_effort": "low",
        "developer_instructions": "Only plan.",
    }
    params = {
        "collaborationMode": {"mode": "plan", "settings": settings},
        "additionalContext": {"editor": {"kind": "application", "value": "main.py is open"}},
    }
    thread_id = server.start()
    for prompt in ("one", "two"):
        server.turn(thread_id, prompt, **params)

    body = model.requests[-1].body
    assert (body["model"], body["reasoning"]["effort"]) == ("planner", "low")
    assert [json.dumps(body).count(text) for text in ("Only plan.", "main.py is open")] == [1, 1]
