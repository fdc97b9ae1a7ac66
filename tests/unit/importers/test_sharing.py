"""An import that is shared among processes stores what one process would."""

import fcntl
import json
import re
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.imports import PNG, SAMPLES, Rollout, Session, command, imported, prompts, uid
from tests.support.servers import clean_environment
from threadfork.importers import sidecars
from threadfork.store.locks import Locks
from threadfork.store.store import Store

SHARER = Path(__file__).with_name("sharer.py")
TIME_OF_IMPORT = re.compile(rb'"timestamp":"[^"]*"(,"type":"origin".*),"digest":"\w*"')


def run(home, source, how, mishap="none"):
    """Returns once every copy has ended too, since each holds the pipes open."""
    argv = [sys.executable, SHARER, how, mishap, "--home", home, "import", "--json", source]
    env = clean_environment(home.parent)
    done = subprocess.run(argv, capture_output=True, text=True, env=env, start_new_session=True)
    assert ("copied" in done.stderr) == (how != "alone")
    assert "Traceback" not in done.stderr
    assert mishap != "none" or "lost" not in done.stderr
    return done


def rows(done):
    return [row | {"warnings": sorted(row["warnings"])} for row in json.loads(done.stdout)["data"]]


def stored(home):
    files = [*home.glob("*sessions/**/*.jsonl"), *home.glob("blobs/*")]
    return {file.relative_to(home): TIME_OF_IMPORT.sub(rb"\1", file.read_bytes()) for file in files}


def awkward(folder):
    """Blobs, changes of folder, warnings and damage, all past a source's first turn."""
    rollout = Rollout(folder / "codex", 1).turns(*"abc")
    images = [
        {"type": "input_image", "image_url": f"data:image/png;base64,{x}"} for x in (PNG, "?")
    ]
    rollout.begin("d").item("message", role="user", content=images)
    rollout.call("1", "tool", "{}", "x" * 100_000).event("task_complete")
    rollout.begin("e").line("turn_context", cwd="/elsewhere").event("task_complete")
    session = Session(folder / "pi", 2).turns(*"abc")
    session.say("user", [{"type": "image", "mimeType": "image/png", "data": PNG}])
    for script in (rollout, session):
        with script.path.open("ab") as file:
            file.write(b'{"torn": \n')
        script.turns("lone \ud800", *"fgh")
    with closing(Store(folder.parent / "exporter")) as store:
        imported(store, Rollout(folder.parent / "exported", 3).turns(*"abcde").path)
        (thread_id,) = store.catalog.paths()
        assert command(store.home, "export", thread_id, "-o", folder / "3.jsonl").exit_code == 0
    return folder


@pytest.mark.parametrize("name", ["codex-fork-reference", "codex-paginated-zst", "pi", "awkward"])
def test_every_way_stores_the_same_bytes_and_gives_the_same_rows(tmp_path, name):
    source = awkward(tmp_path / "sources") if name == "awkward" else tmp_path / "sources"
    if name != "awkward":
        shutil.copytree(SAMPLES / name, source)
        for number in range(1, 9):  # so that no family outweighs the rest
            Rollout(source, number).turns("a")
    alone = rows(run(tmp_path / "alone", source, "alone"))
    assert {row["status"] for row in alone} == {"imported"}
    assert len(stored(tmp_path / "alone")) >= len(alone)
    for how in ("sidecars", "crew"):
        assert rows(run(tmp_path / how, source, how)) == alone
        assert stored(tmp_path / how) == stored(tmp_path / "alone")


@pytest.fixture
def sources(tmp_path):
    """Only the first is long enough for a mishap."""
    lengths = enumerate((6, 2, 2), 1)
    return [Rollout(tmp_path / "codex", number).turns(*"abcdef"[:n]) for number, n in lengths]


def is_whole(store, sources):
    return ["".join(prompts(store, each.id)) for each in sources] == ["abcdef", "ab", "ab"]


@pytest.mark.parametrize("how", ["sidecars", "crew"])
def test_a_source_that_nobody_can_read_fails_alone(store, tmp_path, sources, how):
    first, *others = rows(run(store.home, tmp_path / "codex", how, "unreadable"))
    assert first["error"] == f"{sources[0].path}: Input/output error"
    assert [row["status"] for row in others] == ["imported"] * 2
    assert not [*store.home.rglob("*.tmp"), *store.home.rglob(f"*{sources[0].id}*")]
    imported(store, tmp_path / "codex")
    assert is_whole(store, sources)


@pytest.mark.parametrize("how", ["sidecars", "crew"])
@pytest.mark.parametrize("mishap", ["killed", "no-second-copy"])
def test_the_leader_does_what_no_copy_did(store, tmp_path, sources, how, mishap):
    done = run(store.home, tmp_path / "codex", how, mishap)
    assert [row["status"] for row in rows(done)] == ["imported"] * 3
    assert ("lost" in done.stderr) == (mishap == "killed")
    assert is_whole(store, sources)


def test_a_value_that_a_sidecar_cannot_send_is_read_by_the_leader(store, tmp_path):
    usage = {"total_tokens": 7, "extra": json.loads("[" * 600 + "]" * 600)}
    source = Rollout(tmp_path / "codex", 1).turns(*"abc").begin("d")
    source.event("token_count", info={"last_token_usage": usage}).turns("e")
    assert run(store.home, source.path, "sidecars", "in-the-source").returncode == 0
    assert prompts(store, source.id) == [*"abcde"]


@pytest.mark.parametrize("how", ["sidecars", "crew"])
@pytest.mark.parametrize("mishap", ["ctrl-c", "leader-killed"])
def test_an_import_that_is_stopped_leaves_no_process(store, tmp_path, sources, how, mishap):
    assert run(store.home, tmp_path / "codex", how, mishap).returncode
    if (how, mishap) != ("sidecars", "leader-killed"):  # which is the one that writes
        assert not list(store.home.rglob("*.tmp"))
    imported(store, tmp_path / "codex")
    assert is_whole(store, sources)


def test_a_background_job_goes_on_after_ctrl_c(store, tmp_path, sources):
    assert run(store.home, tmp_path / "codex", "sidecars", "ignored-ctrl-c").returncode == 0
    assert is_whole(store, sources)


def test_a_damaged_index_is_replaced_once(tmp_path, sources):
    (home := tmp_path / "damaged").mkdir()
    (home / "index.sqlite").write_bytes(b"junk" * 4096)
    said = run(home, tmp_path / "codex", "crew").stderr
    assert said.count("the index is rebuilt") == 1
    assert said.index("the index is rebuilt") < said.index("copied")


@pytest.mark.parametrize("how", ["alone", "crew"])
def test_a_fork_refers_to_an_ancestor_beyond_a_lost_one(store, tmp_path, how):
    folder = tmp_path / "codex"
    ancestor = Rollout(folder, 9).turns("a", "b")
    parent = Rollout(folder, 2, forked_from_id=uid(1)).turns("p")
    fork = Rollout(folder, 3, ancestor, 1, forked_from_id=parent.id).turns("own")
    for number in range(10, 16):
        Rollout(folder, number).turns("other")
    assert run(store.home, folder, how).returncode == 0
    assert prompts(store, fork.id) == ["a", "own"]
    assert store.info(fork.id).summary.header.inherits.thread_id == ancestor.id


def test_a_crew_extends_threads_but_not_one_that_is_held(store, tmp_path, sources):
    imported(store, tmp_path / "codex")
    store.claim(sources[1].id)
    for source in sources:
        source.turns("z")
    done = run(store.home, tmp_path / "codex", "crew")
    assert [row["status"] for row in rows(done)] == ["updated", "failed", "updated"]
    assert [prompts(store, source.id)[-1] for source in sources] == ["z", "b", "z"]


def test_a_process_with_other_threads_is_not_copied(monkeypatch):
    monkeypatch.setattr(sidecars, "cores", lambda: 2)
    thread = threading.Thread(target=(done := threading.Event()).wait)
    thread.start()
    try:
        with sidecars.running([range(3)]) as streams:
            assert streams == []
    finally:
        done.set()
        thread.join()


def test_an_earlier_release_cannot_import_meanwhile(tmp_path):
    with closing(Locks(tmp_path)) as locks, locks.importing():
        with open(tmp_path / "import.lock") as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with open(tmp_path / "import.lock") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
