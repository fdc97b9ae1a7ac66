import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tests.support.stores import add_turn, fork, opening, record, start, texts
from tests.support.stores import closing as answer
from threadfork import limits
from threadfork.cli.main import main
from threadfork.history.codec import decode, encode_note
from threadfork.history.records import Named
from threadfork.ids import new_id
from threadfork.store.fork_points import AtTurn
from threadfork.store.pages import PageQuery
from threadfork.store.rollout import Rollout
from threadfork.store.search import SearchQuery, tables
from threadfork.store.search.words import fold, places, snippet
from threadfork.store.store import Store
from threadfork_protocol.library import ThreadSearchResult


def found(store, term, **options):
    return {hit.thread_id for hit in store.search.find(SearchQuery(term, 10_000, **options))}


def path_of(store, thread_id):
    (path,) = store.home.rglob(f"*{thread_id}.jsonl")
    return path


def calls_of(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or real(*args))
    return calls


def search_bytes(store):
    return b"".join(path.read_bytes() for path in store.home.glob("search.*"))


@pytest.mark.parametrize(
    ("text", "terms", "others"),
    [
        ("getUserById in a/b_c.py", ["userby", "B_C.PY", "a/b", "py get"], ["a.b", "get absent"]),
        ("Crème brûlée, Straße", ["creme", "BRU\u0302LE", "strasse"], ["cream"]),
        ("creme ΟΔΟΣ Привет \uff46ull", ["crème", "οδός", "привет", "full"], []),
        (
            "优化数据库 한국어 バス 🙂",
            ["数据", "库", "据库", "국", "バス", "🙂"],
            ["库数", "구", "ハ"],
        ),
        ('say "x*" AND (y) - 5%', ['"', '"x*"', "AND", "(y)", "-", "%"], ['""', "sa*", "_", "NOT"]),
        (
            "nul\0byte end\uffffs z",
            ["nul\0byte", "\0", "byte", "d\uffff", "z"],
            ["\0\0", "\ud800x"],
        ),
        ("abcd bcde", ["bcd"], ["abcde"]),
    ],
)
def test_words_are_literal_substrings(store, text, terms, others):
    thread_id = start(store, text)
    assert [term for term in terms if found(store, term) != {thread_id}] == []
    assert [term for term in others if found(store, term)] == []


def test_a_short_word_is_found_even_if_too_common_to_look_up(store, monkeypatch):
    monkeypatch.setattr(limits, "FIND_SHORT_WORD_HITS", 2)
    holders = {start(store, f"go {number}") for number in range(4)}
    start(store, "stay")
    assert found(store, "go") == holders


@given(*[st.text("aé e\u0301ßﬁ한\u1112\u1161İ", max_size=200)] * 2)
def test_a_snippet_shows_the_match_as_it_was_written(before, after):
    text = f"{before}Wörd{after}"
    ((start_at, end_at),) = places(text, [fold("word")])
    assert text[start_at:end_at].rstrip("\u0301") == "Wörd"
    assert "Wörd" in snippet(["other", text], ["word"])


@pytest.mark.parametrize("seed", range(4))
def test_a_thread_is_found_by_exactly_what_a_reader_sees(store, monkeypatch, seed):
    monkeypatch.setattr(limits, "FIND_BATCH_BYTES", 1000)
    monkeypatch.setattr(limits, "FIND_STEP_SECONDS", seed % 2 * 60)
    dice, threads, words = random.Random(seed), [start(store, "w0.")], ["w0."]
    for step in range(1, 41):
        thread_id = dice.choice(threads)
        turns = [turn.id for turn in store.turns(thread_id, PageQuery(), None).entries]
        match dice.choice(["turn", "turn", "fork", "revert"]) if turns else "turn":
            case "turn":
                words.append(f"w{step}.")
                add_turn(store, thread_id, words[-1])
            case "fork":
                at = AtTurn(dice.choice(["before", "after"]), dice.choice(turns))
                threads.append(fork(store, thread_id, dice.choice([at, None])))
            case "revert":
                store.revert(thread_id, AtTurn("before", dice.choice(turns)))
        if step % 10 == 0:
            seen = {each: texts(store, each) for each in threads}
            for word in words:
                holders = {each for each in threads if word in seen[each]}
                assert found(store, word) == holders
                once = found(store, word, distinct=True)
                assert (once <= holders, len(once)) == (True, min(1, len(holders)))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("inclusive", [False, True])
def test_a_common_word_is_paged_in_order_from_any_thread(store, monkeypatch, descending, inclusive):
    monkeypatch.setattr(limits, "FIND_FEW_CANDIDATES", 2)
    made = [start(store, *[word] * 3) for word in ("common", "other", "common", "common") * 2]
    query = SearchQuery("common", 100, descending=descending, inclusive=inclusive)
    hits = store.search.find(query)
    assert [hit.thread_id for hit in hits] == sorted({*made} - {*made[1::4]}, reverse=descending)
    for number, hit in enumerate(hits):
        later = store.search.find(replace(query, after=(hit.sort_value, hit.thread_id)))
        assert later == hits[number + (not inclusive) :]


def test_a_fork_in_mid_turn_is_not_found_by_the_rest_of_that_turn(store):
    parent, turn_id = start(store), new_id()
    record(store, parent, turn_id, opening("question"))
    child = fork(store, parent)
    assert found(store, "question") == {parent, child}
    record(store, parent, turn_id, answer("solution"))
    assert found(store, "question") == {parent, child}
    assert found(store, "solution") == found(store, "solution question") == {parent}


def test_a_shared_hit_is_in_its_own_thread_or_else_in_the_oldest_fork(store):
    parent = start(store, "needle")
    older, newer, repeating, named = (fork(store, parent) for _ in range(4))
    add_turn(store, repeating, "needle again")
    store.note(named, Named("needle"))
    store.note(fork(store, named), Named("needle (fork: b)"))
    assert found(store, "needle", distinct=True) == {parent, repeating, named}
    store.move(parent, archived=True)
    assert found(store, "needle", distinct=True) == {older, repeating, named}
    assert found(store, "needle", distinct=True, archived=None) == {parent, repeating, named}
    past_older = (store.info(older).summary.header.created_at_ms, older)
    assert newer not in found(store, "needle", distinct=True, descending=False, after=past_older)


def test_a_name_is_not_inherited_and_only_the_last_counts(store):
    parent = start(store, "hello")
    store.note(parent, Named("first"))
    fork(store, parent)
    assert found(store, "first") == {parent}
    store.note(parent, Named("second"))
    assert (found(store, "first"), found(store, "second")) == (set(), {parent})


def test_an_inherited_turn_is_stored_and_looked_at_once(store, monkeypatch):
    chain = [start(store, "ancestral")]
    for number in range(30):
        chain.append(fork(store, chain[-1]))
        add_turn(store, chain[-1], f"turn {number}")
    looks = calls_of(monkeypatch, tables, "turn_at")
    assert found(store, "ancestral") == set(chain)
    assert len(looks) == search_bytes(store).count(b"re: ancestral") == 1


def test_only_new_turns_are_read(store, monkeypatch):
    thread_id = start(store, "one", "two")
    start(store, "three")
    start(store, "secret", ephemeral=True)
    assert not search_bytes(store)
    assert found(store, "secret") == set()
    reads = calls_of(monkeypatch, Rollout, "records")
    turn_id = add_turn(store, thread_id, "four")
    with closing(Store(store.home)) as other:
        assert found(other, "four") == found(store, "four") == {thread_id}
    assert [span.turn_id for _, span in reads] == [turn_id]


def test_indexing_that_was_given_up_goes_on_where_it_stopped(store, monkeypatch):
    threads = {start(store, "word") for _ in range(3)}
    monkeypatch.setattr(limits, "FIND_STEP_SECONDS", 0)
    reads = calls_of(monkeypatch, Rollout, "records")
    with pytest.raises(ZeroDivisionError):
        store.search.find(SearchQuery("word", 1), lambda: 1 / 0)
    assert len(reads) == 1
    assert (found(store, "word"), len(reads)) == (threads, 3)


def test_a_fork_is_found_past_a_lost_or_deleted_ancestor(store):
    root = start(store, "oldest")
    middle = fork(store, root)
    add_turn(store, middle, "between")
    leaf = fork(store, middle)
    assert found(store, "between") == {middle, leaf}

    path = path_of(store, middle)
    header, *rest = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([encode_note(replace(decode(header), deleted=True), 0), *rest]))
    assert (found(store, "between"), found(store, "oldest")) == ({leaf}, {root, leaf})
    path.unlink()
    assert (found(store, "between"), found(store, "oldest")) == (set(), {root, leaf})


def test_a_fork_is_not_found_by_what_took_the_place_of_its_history(store, monkeypatch):
    parent = start(store, "shared")
    older = path_of(store, parent).read_bytes()
    add_turn(store, parent, "lost")
    child = fork(store, parent)
    assert found(store, "lost") == {parent, child}
    path_of(store, parent).write_bytes(older)
    monkeypatch.setattr("threadfork.store.rollout.now_ms", lambda: 2**42)
    add_turn(store, parent, "instead")
    assert found(store, "lost") == set()
    assert (found(store, "instead"), found(store, "shared")) == ({parent}, {parent, child})


HARM = {
    "deleted": lambda path, older: path.unlink(),
    "emptied": lambda path, older: path.write_bytes(b""),
    "garbage": lambda path, older: path.write_bytes(b"garbage " * 4096),
    "changed": lambda path, older: path.write_bytes(path.read_bytes().replace(b"eed", b"xxd")),
    "overwritten": lambda path, older: shutil.copyfile(older, path),
    "replaced": lambda path, older: older.replace(path),
}


@pytest.mark.parametrize("name", ["search.sqlite", "index.sqlite"])
@pytest.mark.parametrize("harm", HARM)
def test_no_harm_to_an_index_changes_an_answer(store, tmp_path, name, harm):
    """Only the doctor can notice a changed trigram."""
    first = start(store, "needle")
    assert found(store, "needle") == {first}
    store.backend.close()
    shutil.copy2(store.home / name, tmp_path / "older")
    second = start(store, "needle")
    assert found(store, "needle") == {first, second}
    add_turn(store, first, "latest")
    HARM[harm](store.home / name, tmp_path / "older")
    if (name, harm) == ("search.sqlite", "changed"):
        CliRunner().invoke(main, ["doctor", "--fix", "--offline", "--home", str(store.home)])
    assert (found(store, "needle"), found(store, "latest")) == ({first, second}, {first})


def rewritten(path):
    path.write_bytes(path.read_bytes())


def replaced(path):
    shutil.copyfile(path, draft := path.with_name("draft"))
    draft.replace(path)


def folder_replaced(path):
    aside = path.parent.rename(path.parents[4] / "aside")
    shutil.copytree(aside, path.parent)


def linked(path):
    path.symlink_to(elsewhere := path.rename(path.parents[4] / "elsewhere"))
    return elsewhere


def hard_linked(path):
    os.link(elsewhere := path.rename(path.parents[4] / "elsewhere"), path)
    return elsewhere


@pytest.mark.parametrize("change", [rewritten, replaced, folder_replaced, linked, hard_linked])
def test_a_search_sees_a_write_however_it_reaches_the_file(store, change):
    thread_id = start(store, "first")
    path = path_of(store, thread_id)
    before = path.read_bytes()
    add_turn(store, thread_id, "second")
    after = path.read_bytes()
    assert found(store, "second") == {thread_id}
    way = change(path) or path
    assert found(store, "second") == {thread_id}
    for data, expected in ((before, set()), (after, {thread_id})):
        way.write_bytes(data)
        assert found(store, "second") == expected


def test_search_works_where_sqlite_has_no_trigram_tokenizer(store, monkeypatch, request):
    kept, gone = start(store, "needle in hay"), start(store, "needle SECRET")
    assert found(store, "needle") == {kept, gone}  # with a later SQLite
    monkeypatch.setattr(tables, "_TOKENIZER", "unknown")
    tables.has_trigrams.cache_clear()
    request.addfinalizer(tables.has_trigrams.cache_clear)

    with closing(Store(store.home)) as old:
        assert (found(old, "eedl"), found(old, "ha in")) == ({kept, gone}, {kept})
        store.release(gone)
        old.delete(gone)
        assert (found(old, "needle"), b"SECRET" in search_bytes(old)) == ({kept}, False)
    said = CliRunner().invoke(main, ["doctor", "--offline", "--home", str(store.home)]).stdout
    assert "trigram" in said


MEASURE = """
import subprocess
import sys
from pathlib import Path
from threadfork.store.search import SearchQuery
from threadfork.store.store import Store

def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024

store, before = Store(Path(sys.argv[1])), peak()
(hit,) = store.search.find(SearchQuery("needle", 9))
print(peak() - before, hit.snippet)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_search_takes_under_ten_times_the_largest_prompt_in_memory(store):
    prompt = " ".join(f"W{number:x}" for number in range(1_500_000)) + " a needle"
    record(store, start(store), new_id(), opening(prompt))
    argv = [sys.executable, "-c", MEASURE, store.home]
    grown, line = subprocess.check_output(argv, text=True, timeout=120).split(maxsplit=1)
    assert line.startswith("... ")
    assert line.endswith(" a needle\n")
    assert int(grown) < 10 * len(prompt)


def test_words_far_apart_in_a_long_message_are_found(store):
    thread_id = start(store, "Crème " + "hay " * 50_000 + "brûlée")
    assert found(store, "brulee creme") == {thread_id}


def test_search_works_where_its_files_cannot_be_opened(store):
    thread_id = start(store, "needle")
    for name in ("search.sqlite", "search.lock"):
        (store.home / name).mkdir()  # unlike a mode, this stops root too
    assert found(store, "needle") == {thread_id}
    add_turn(store, thread_id, "more")
    assert found(store, "more") == {thread_id}


def test_several_stores_share_one_index(store, monkeypatch, caplog):
    threads = {start(store, "needle") for _ in range(10)}
    monkeypatch.setattr(limits, "FIND_STEP_SECONDS", 0)
    reads = calls_of(monkeypatch, Rollout, "records")

    def search(_):
        with closing(Store(store.home)) as own:
            return found(own, "needle")

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(search, range(3))) == [threads] * 3
    assert (len(reads), caplog.messages) == (10, [])


@pytest.mark.parametrize("meanwhile", ["nothing", "a search", "an open reader", "damage"])
def test_forgetting_leaves_no_trace(store, monkeypatch, meanwhile):
    store.search.forget([new_id()])
    assert not store.home.exists()
    kept = start(store, "ordinary")
    gone = start(store, "swordfish ЖЩЮ " * 500)
    store.note(gone, Named("codename"))
    assert found(store, "swordfish") == {gone}
    assert "жщю".encode() in search_bytes(store)  # only the index has it in lower case
    path_of(store, gone).unlink()
    with closing(sqlite3.connect(store.home / "search.sqlite")) as reader:
        match meanwhile:
            case "a search":
                assert found(store, "swordfish") == set()
            case "an open reader":
                reader.execute("SELECT * FROM state").fetchall()
            case "damage":
                with (store.home / "search.sqlite").open("r+b") as file:
                    file.write(b"garbage")
        store.search.forget([gone])
        left = search_bytes(store)
    traces = ("swordfish", "codename", "ЖЩЮ", "щю", gone)
    assert [trace for trace in traces if trace.encode() in left] == []
    reads = calls_of(monkeypatch, Rollout, "records")
    assert found(store, "ordinary") == {kept}
    assert len(reads) == (meanwhile == "damage")
    store.search.forget([kept])
    assert found(store, "ordinary") == {kept}


def test_forgetting_a_thread_without_text_keeps_the_index(store, caplog):
    parent = start(store, "needle")
    child = fork(store, parent)
    for forgotten in (child, new_id()):
        assert found(store, "needle") == {parent, child}
        store.search.forget([forgotten])
    assert (found(store, "needle"), caplog.messages) == ({parent, child}, [])


def run(store, *args, **options):
    return CliRunner().invoke(main, ["search", "--home", str(store.home), *args], **options)


def test_the_command_prints_text_that_cannot_drive_a_terminal(store, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    thread_id = start(store, "a \x1b]0;title\x07 --Needle\u202e")
    heading, line = run(store, "--", "--needle").stdout.splitlines()
    assert heading.startswith(thread_id)
    assert line == "    a \ufffd]0;title\ufffd --Needle\ufffd"
    assert "\x1b[1mNeedle\x1b[0m" in run(store, "needle", color=True).stdout


def test_the_command_chooses_threads_and_prints_the_protocols_results(store):
    live, archived = start(store, "needle"), start(store, "needle")
    store.move(archived, archived=True)

    def ids(*args):
        results = json.loads(run(store, "--json", *args).stdout)
        return {ThreadSearchResult.model_validate(each).thread.id for each in results}

    assert (ids("needle"), ids("needle", "--archived")) == ({live}, {archived})
    assert (ids("needle", "--all"), ids("absent")) == ({live, archived}, set())
    assert len(ids("needle", "--all", "--limit", "1")) == 1
    assert "--limit" in run(store, "needle", "--all", "--limit", "1").stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "WORDS"),
        ([" "], "give a word"),
        (["x" * 2000], "1024 characters"),
        (["--force"], "Put -- before"),
        (["a", "--limit", "0"], "--limit"),
        (["a", "--home", os.devnull], "not a folder"),
    ],
)
def test_the_command_names_a_mistake_in_one_line(store, args, cause):
    start(store, "hello")
    result = run(store, *args)
    (line,) = result.stderr.splitlines()
    assert (result.exit_code > 0, result.stdout, cause in line) == (True, "", True)
