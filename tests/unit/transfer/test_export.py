"""`threadfork export`, and the import of what it writes."""

import json
from contextlib import closing

import pytest
from markdown_it import MarkdownIt

from tests.support import stores
from tests.support.imports import PNG, SAMPLES, command, expected, imported, prompts, told, turns
from threadfork.history.items import Message, Text
from threadfork.history.records import Context, Named
from threadfork.store.store import Store


@pytest.fixture
def other(tmp_path):
    with closing(Store(tmp_path / "other")) as store:
        yield store


def exported(store, thread_id):
    path = store.home.parent / "exports" / f"{thread_id}.jsonl"
    assert command(store.home, "export", thread_id, "-o", path).exit_code == 0
    return path


def everything(store, thread_id):
    info = store.info(thread_id)
    checkpoints = [each.compacted for each in store.checkpoints(thread_id, None, 25).entries]
    facts = info.summary.name, info.archived, info.preview, info.summary.header.created_at_ms
    state = info.summary.tally.tokens, store.settings(info)
    return turns(store, thread_id), told(store, thread_id), checkpoints, facts, state


@pytest.mark.parametrize("name", ["codex-paginated", "codex-fork-reference", "pi"])
def test_an_export_is_the_same_history_in_another_home(store, other, name):
    imported(store, SAMPLES / name)
    ids = [thread["id"] for thread in expected(name)][:5]
    paths = [exported(store, thread_id) for thread_id in ids]
    imported(other, paths[1])  # a fork, without its parent
    imported(other, paths[0].parent)
    assert [everything(other, each) for each in ids] == [everything(store, each) for each in ids]
    for home in (store, other):
        assert {row["status"] for row in imported(home, paths[0].parent)} == {"unchanged"}


def test_a_thread_can_go_back_and_forth_between_two_homes(store, other):
    thread_id = stores.start(store, "a\u2028")
    stores.record(store, thread_id, None, [Context(Message("user", (Text("x" * 9000),)))])
    stores.record(store, thread_id, "cut", stores.opening("b"))
    fork_id = stores.fork(store, thread_id)
    store.release(thread_id)
    exported(store, fork_id)
    imported(other, exported(store, thread_id).parent)
    assert other.info(fork_id).summary.header.inherits.thread_id == thread_id
    other.claim(thread_id)
    stores.add_turn(other, thread_id, "there")
    other.release(thread_id)
    (row,) = imported(store, exported(other, thread_id))
    assert (row["threadId"], row["status"]) == (thread_id, "updated")
    assert told(store, thread_id) == told(other, thread_id)
    assert prompts(store, thread_id) == ["a\u2028", "b", "there"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"version":1', b'"version":2', "upgrade"),
        (b'{"type":"end"', b"", "cut short"),
        (b'{"type":"turn"', b"", "readable turns"),
        (b'"text":"re: a"', b'"text":7', "not valid"),
        (b'"blob":null', b'"blob":"00"', "blob"),
        (b'"turn_started"', b'"settings"', "not valid"),
    ],
)
def test_a_changed_export_is_refused_whole(store, other, old, new, cause):
    thread_id = stores.start(store, "a")
    path = exported(store, thread_id)
    path.write_bytes(path.read_bytes().replace(old, new))
    assert cause in imported(other, path)[0]["error"]
    assert other.info(thread_id) is None


def test_a_gap_is_reported_on_both_sides(store, other):
    parent_id = stores.start(store, "a")
    fork_id = stores.fork(store, parent_id)
    stores.add_turn(store, fork_id, "b")
    next(store.home.rglob(f"*{parent_id}.jsonl")).unlink()
    result = command(store.home, "export", fork_id, "--format", "jsonl")
    assert parent_id in result.stderr
    assert [json.loads(line)["type"] for line in result.stdout.splitlines()][1:] == ["turn", "end"]
    assert parent_id in imported(other, exported(store, fork_id))[0]["warnings"][0]


def test_stored_text_stays_text_in_markdown(store):
    hostile = "````\n# <script>x</script> ![i](http://host/i) \x1b[2J\n~~~"
    thread_id = stores.start(store, hostile)
    store.note(thread_id, Named("`</h1><img src=x>"))
    page = command(store.home, "export", thread_id).stdout
    html = MarkdownIt().render(page)
    assert not any(markup in html for markup in ("<script", "<img", "\x1b"))
    fences = [token.content for token in MarkdownIt().parse(page) if token.type == "fence"]
    assert fences == [f"{start}{hostile}\n".replace("\x1b", "\ufffd") for start in ("", "re: ")]


def test_markdown_shows_inherited_turns_commands_and_images(store):
    imported(store, SAMPLES / "codex-0.114")
    page = command(store.home, "export", "No oats").stdout
    for shown in ("What is in soup.txt?", "cat soup.txt", f"(data:image/png;base64,{PNG[:30]}"):
        assert shown in page
    unknown = command(store.home, "export", "00000000-0000-7000-8000-000000000000")
    assert (unknown.exit_code, unknown.stdout, unknown.stderr.count("\n")) == (1, "", 1)
