"""The fork's story against a real model. LIVE_URL, LIVE_MODEL and LIVE_API_KEY say which."""

import os

import pytest

from tests.support.servers import Site
from tests.support.shapes import check_message

SECRET = "Marzipan"
QUESTION = "What is my cat's name?"


@pytest.fixture
def live(tmp_path):
    url, model = os.environ.get("LIVE_URL"), os.environ.get("LIVE_MODEL")
    if not (url and model):
        pytest.fail("usage: make test-live LIVE_URL=http://127.0.0.1:8080/v1 LIVE_MODEL=name")
    with Site(tmp_path, url, check_message) as site:
        config = site.config.read_text().replace("mock-model", model)
        if key := os.environ.get("LIVE_API_KEY"):
            site.env["LIVE_API_KEY"] = key
            config += 'env_key = "LIVE_API_KEY"\n'
        site.config.write_text(config)
        yield site


def answer(server, thread_id, prompt):
    turn = server.turn(thread_id, prompt)
    assert turn["status"] == "completed", turn["error"]
    assert server.streamed(turn["id"]).endswith(turn["items"][-1]["text"])
    return turn["items"][-1]["text"]


def test_the_model_still_knows_in_the_fork_what_the_archived_parent_was_told(live):
    server = live.spawn()
    parent = server.start()
    answer(server, parent, f"My cat's name is {SECRET}. Please remember it.")
    fork = server.fork(parent)["id"]
    server.call("thread/archive", threadId=parent)

    server = live.restart(server)
    server.call("thread/resume", threadId=fork)

    assert SECRET.encode() not in live.rollout(fork).read_bytes()
    assert SECRET.lower() in answer(server, fork, QUESTION).lower()
    assert SECRET.lower() not in answer(server, server.start(), QUESTION).lower()
