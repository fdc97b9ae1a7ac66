"""Files that were torn, saved by another program, moved or removed, as a client sees them."""

import json
import shutil

from tests.support.compacting import compact
from tests.support.operations import LONG, PNG, with_image
from tests.support.tooling import items_of, results, will_call
from tests.support.wire import dialogue


def test_a_read_alters_no_file_and_the_next_turn_is_clean(server, site, model):
    parent = server.start("one")
    fork = server.fork(parent)["id"]
    server.turn(fork, "own")
    expected = server.turns(fork)
    assert server.stop() == 0
    saved = {}
    for path, tail in zip(site.rollouts(), (bytes(4096), b'{"timestamp":"20'), strict=True):
        lines = path.read_bytes().replace(b"\n", b'\r\n\r\nnull\n[]\n"x"\ntext\n{"type":"new"}\n')
        path.write_bytes(saved.setdefault(path, b"\xef\xbb\xbf" + lines + tail))
    server = site.spawn()

    assert (server.turns(fork), server.listed()) == (expected, [fork, parent])
    for thread_id in (parent, fork):
        server.call("thread/resume", threadId=thread_id)
    assert {path: path.read_bytes() for path in site.rollouts()} == saved
    server.turn(parent, "two")
    server.turn(fork, "more")
    assert model.requests[-1].conversation == [*dialogue("one", "own"), "more"]
    assert server.texts(parent) == dialogue("one", "two")

    path = site.rollout(parent)
    path.write_bytes(path.read_bytes().replace(b'"format_version":1', b'"format_version":2'))
    assert "format version 2" in server.refusal("thread/read", threadId=parent).message


def test_lists_and_references_follow_a_file_that_is_moved_by_hand(server, site):
    parent = server.start("one")
    fork = server.fork(parent)["id"]
    path = site.rollout(parent)

    for folder in ("archived_sessions", "archived_sessions/2020/01/02", "..", "sessions", "."):
        (site.home / folder).mkdir(parents=True, exist_ok=True)
        path = path.rename(site.home / folder / path.name)
        is_live, is_archived = folder == "sessions", folder.startswith("archived")

        assert server.listed() == [fork, parent][: 1 + is_live]
        assert server.listed(archived=True) == [parent][:is_archived]
        assert server.texts(fork) == (dialogue("one") if is_live or is_archived else [])
        assert bool(server.read(fork)["historyGaps"]) != (is_live or is_archived)

    (dated := site.home / "archived_sessions/2021").mkdir()
    shutil.copy(path, dated)
    server.call("thread/unarchive", threadId=parent)
    server.turn(parent, "two")
    assert (server.listed(), server.texts(parent)) == ([fork, parent], dialogue("one", "two"))


def test_a_moved_home_and_a_link_to_it_are_one_home(server, site):
    parent = server.start(with_image("one", b"pixels"))
    fork = server.fork(parent)["id"]
    expected = server.turns(fork)
    assert server.stop() == 0
    moved = site.home.rename(site.root / "moved")
    (moved / "sessions").rename(site.root / "elsewhere")
    (moved / "sessions").symlink_to(site.root / "elsewhere")
    (link := site.root / "link").symlink_to(moved)
    direct, linked = site.spawn("--home", str(moved)), site.spawn("--home", str(link))

    path = direct.read(fork)["path"]
    assert linked.call("thread/resume", threadId=fork, path=path)["thread"]["turns"] == expected
    assert direct.refusal("thread/delete", threadId=fork).reason == "thread-has-writer"
    linked.turn(fork, "own")
    linked.call("thread/archive", threadId=parent)
    direct.notice("thread/archived", threadId=parent)
    direct.call("thread/delete", threadId=parent)
    assert direct.texts(fork) == dialogue("one", "own")
    assert not site.home.exists()


def test_a_commands_output_round_trips_and_only_what_is_invalid_is_replaced(server, site, model):
    thread_id = server.start(sandbox="danger-full-access")
    printed = b"nul\0 \xe2\x80\xa8 \xff \xf0\x9f\x98\x80 \xc2\x85\r\n"
    for name, repeats in (("inline", 1), ("blob", 1000)):
        (site.project / name).write_bytes(printed * repeats)
        will_call(model, "exec_command", {"cmd": f"cat {name}"}, name)
    server.turn(thread_id, "go")
    sent = results(model.requests[-1])
    server = site.restart(server)
    fork = server.fork(thread_id)["id"]

    server.turn(fork, "again")

    text = "nul\0 \u2028 \ufffd \U0001f600 \x85\r\n"
    shown = [item["aggregatedOutput"] for item in items_of(server, fork, "commandExecution")]
    assert shown == [text, text * 1000]
    assert results(model.requests[-1]) == sent
    assert all(output in result for output, result in zip(shown, sent, strict=True))


def test_one_image_through_ten_compactions_and_five_forks_is_stored_once(server, site, model):
    pixels = bytes(5_000_000)
    thread_id = server.start()
    model.reply(LONG)
    server.turn(thread_id, with_image("look", pixels))

    for number in range(10):
        assert compact(server, model, thread_id, "the gist")["status"] == "completed"
        if number % 2:
            thread_id = server.fork(thread_id)["id"]

    server.turn(thread_id, "what was it?")
    assert with_image("", pixels)[1]["url"] in json.dumps(model.requests[-1].body)
    assert [blob.read_bytes() for blob in site.home.glob("blobs/*")] == [PNG + pixels]
    assert sum(path.stat().st_size for path in site.rollouts()) < 100_000
    assert server.stop() == 0
    assert len(site.stored_bytes()) < 6_000_000
