"""`threadfork export`, and the import of what it writes."""

import json
import re
from contextlib import closing

import pytest
from markdown_it import MarkdownIt

from tests.support import stores
from tests.support.imports import PNG, SAMPLES, command, expected, imported, prompts, told, turns
from threadfork.history.items import CommandRun, Message, Text
from threadfork.history.records import Context, ItemDone, Named
from threadfork.ids import new_id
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


def rendered(store, thread_id, form, *more):
    page = command(store.home, "export", thread_id, "-f", form, *more).stdout
    return page.partition("<body>")[2] if form == "html" else MarkdownIt().render(page)


@pytest.mark.parametrize("form", ["markdown", "html"])
@pytest.mark.parametrize(
    "hostile",
    [
        "````\n# <script>x</script> ![i](http://host/i) \x1b[2J\n~~~",
        "<script>x</script> \\\\<img src=x> ![i](http://host/i) [j](javascript:x)\r<!--",
        "![i]\n\n[i]: http://host/i\n\n</details><img\nsrc=x>",
        "- ` a\n- <img src=x> `\n\n" + ">" * 60 + " deep",
    ],
)
def test_stored_text_stays_text(store, form, hostile):
    thread_id = stores.start(store, f"\n\n{hostile}", "**next**")
    store.note(thread_id, Named("`</h1><img src=x>"))
    html = rendered(store, thread_id, form)
    markup = ("<script", "<img", "<!--", "</details", 'href="javascript', "\x1b")
    assert [each for each in markup if each in html] == []
    assert html.count("deep") == 2 * hostile.count("deep")
    assert ("**next**" in html, "re: <strong>next</strong>" in html) == (True, True)


@pytest.mark.parametrize("form", ["markdown", "html"])
def test_an_answer_renders_and_only_long_output_is_folded(store, form):
    thread_id = stores.start(store, "`a<b>` and List<str> **hold**")
    for output in ("short", "line\n" * 40):
        run = CommandRun(new_id(), "ls", "/", "completed", Text(output), 0)
        stores.record(store, thread_id, new_id(), [*stores.opening("go"), ItemDone(run, 0)])
    html = rendered(store, thread_id, form)
    assert "<code>a&lt;b&gt;</code> and List&lt;str&gt; <strong>hold</strong>" in html
    assert re.findall("<summary>(.*)</summary>", html) == ["Output (40 lines)"]


def test_a_range_of_turns_keeps_their_numbers(store):
    thread_id = stores.start(store, *"abcd")
    for given, numbers in {"2": "2", "2..3": "23", "2-3": "23", "..2": "12", "-2..": "34"}.items():
        html = rendered(store, thread_id, "html", "--turns", given)
        assert re.findall(r"Turn (\d)", html) == list(numbers)
    for wrong in (["3..2"], ["1..9"], [".."], ["1", "-f", "jsonl"]):
        result = command(store.home, "export", thread_id, "--turns", *wrong)
        assert (result.exit_code > 0, result.stdout, result.stderr.count("\n")) == (True, "", 1)


def test_markdown_shows_inherited_turns_commands_and_images(store):
    imported(store, SAMPLES / "codex-0.114")
    page = command(store.home, "export", "No oats").stdout
    for shown in ("What is in soup.txt?", "cat soup.txt", f"(data:image/png;base64,{PNG[:30]}"):
        assert shown in page
    unknown = command(store.home, "export", "00000000-0000-7000-8000-000000000000")
    assert (unknown.exit_code, unknown.stdout, unknown.stderr.count("\n")) == (1, "", 1)
