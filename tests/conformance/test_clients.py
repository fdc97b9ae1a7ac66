"""Many clients on one server: who hears what."""

import json
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.model import PATIENCE
from tests.support.wire import dialogue


@pytest.fixture
def listening(site, socket_transport):
    return site.listen(socket_transport)


def heard(client, some_id):
    """The methods of all the notifications about a thread or turn that were sent before now."""
    client.call("thread/loaded/list")
    methods = {m["method"] for m in client.log if "method" in m and some_id in json.dumps(m)}
    return methods - {"thread/readState/changed"}  # unread marks, which only Codex keeps


def test_each_client_has_its_own_handshake_and_request_ids(listening):
    first, second = listening.connect(), listening.connect(initialize=False)

    assert second.refusal("thread/list").message == "Not initialized"
    thread_id = first.start()
    second.initialize()

    assert second.call("thread/loaded/list")["data"] == [thread_id]
    assert [m["id"] for m in second.log if "id" in m] == [1, 2, 3]


def test_a_bystander_hears_of_a_thread_but_not_of_its_turns(listening):
    owner, bystander = listening.connect(), listening.connect()

    thread_id = owner.start("one")

    assert bystander.texts(thread_id) == dialogue("one")
    owner.turn(thread_id, "two")
    assert heard(bystander, thread_id) == {"thread/started", "thread/status/changed"}


def test_a_client_hears_nothing_before_its_handshake(listening):
    owner, silent = listening.connect(), listening.connect(initialize=False)

    thread_id = owner.start("one")
    silent.refusal("thread/list")

    assert thread_id not in json.dumps(silent.log)


def test_all_hear_of_a_name_an_archive_and_an_unarchive(listening):
    owner, bystander = listening.connect(), listening.connect()
    thread_id = owner.start("one")

    owner.call("thread/name/set", threadId=thread_id, name="Plan")
    owner.call("thread/archive", threadId=thread_id)
    owner.call("thread/unarchive", threadId=thread_id)

    assert bystander.notice("thread/name/updated", threadId=thread_id)["threadName"] == "Plan"
    assert bystander.notice("thread/archived") == {"threadId": thread_id}
    assert bystander.notice("thread/unarchived") == {"threadId": thread_id}


def test_a_resume_subscribes_and_either_client_can_run_a_turn(listening):
    owner, guest = listening.connect(), listening.connect()
    thread_id = owner.start("one")
    guest.call("thread/resume", threadId=thread_id)

    for speaker, hearer, prompt in ((owner, guest, "two"), (guest, owner, "three")):
        turn = speaker.turn(thread_id, prompt)
        assert hearer.end_of(turn["id"]) == turn
        assert hearer.streamed(turn["id"]) == f"re: {prompt}"


def test_a_fork_subscribes_its_maker_to_the_fork_alone(listening):
    owner, forker = listening.connect(), listening.connect()
    parent = owner.start("one")

    fork = forker.fork(parent)["id"]
    in_fork, in_parent = forker.turn(fork, "own")["id"], owner.turn(parent, "two")["id"]

    assert heard(owner, in_fork) == heard(forker, in_parent) == set()
    assert "thread/started" in heard(owner, fork)


def test_one_client_can_interrupt_the_turn_of_another(listening, model):
    owner, other = listening.connect(), listening.connect()
    thread_id = owner.start()
    model.stall()
    turn_id = owner.begin_streaming(thread_id, "slow")

    other.call("turn/interrupt", threadId=thread_id, turnId=turn_id)

    assert owner.end_of(turn_id)["status"] == "interrupted"


def test_opting_out_of_a_notification_affects_one_client(listening):
    owner = listening.connect()
    quiet = listening.connect(optOutNotificationMethods=["item/agentMessage/delta"])
    thread_id = owner.start("one")
    quiet.call("thread/resume", threadId=thread_id)

    turn_id = quiet.turn(thread_id, "two")["id"]

    owner.end_of(turn_id)
    assert (owner.streamed(turn_id), quiet.streamed(turn_id)) == ("re: two", "")


def test_a_turn_outlives_its_client_and_the_next_one_hears_it_end(listening, model):
    first = listening.connect()
    thread_id = first.start("one")
    gate = model.stall()
    turn_id = first.begin_streaming(thread_id, "slow")
    first.websocket.close()

    second = listening.connect()
    resumed = second.call("thread/resume", threadId=thread_id)["thread"]
    gate.set()

    assert resumed["turns"][-1]["status"] == "inProgress"
    assert second.end_of(turn_id)["status"] == "completed"
    assert second.texts(thread_id) == [*dialogue("one"), "slow", "so far"]


def test_the_threads_of_a_client_that_leaves_are_unloaded_unless_another_hears_them(
    site, socket_transport
):
    listening = site.listen(socket_transport, "-c", "thread_unload_delay_secs=0")
    leaver, stayer = listening.connect(), listening.connect()
    alone, shared = leaver.start("one"), leaver.start("one")
    stayer.call("thread/resume", threadId=shared)

    leaver.vanish()

    stayer.notice("thread/closed", threadId=alone)
    assert stayer.call("thread/loaded/list")["data"] == [shared]


def test_a_ping_is_answered(listening):
    assert listening.websocket().ping().wait(PATIENCE)


def test_the_probes_answer_without_the_token(site, tmp_path):
    (token := tmp_path / "token").write_text("sesame")
    listening = site.listen("ws", "--ws-auth", "capability-token", "--ws-token-file", str(token))

    for probe in ("/readyz", "/healthz"):
        url = listening.url.replace("ws://", "http://") + probe
        with build_opener(ProxyHandler({})).open(url) as response:
            assert response.status == 200
    assert listening.connect({"Authorization": "Bearer sesame"}).listed() == []
