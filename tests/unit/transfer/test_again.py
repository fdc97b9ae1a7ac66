"""A second import, after either side has changed."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import stores
from tests.support.imports import (
    SAMPLES,
    Rollout,
    Script,
    command,
    files_in,
    imported,
    prompts,
    turns,
)
from tests.support.servers import THREADFORK, clean_environment
from threadfork.history.records import Named, NewRecord, SettingsChanged
from threadfork.store.fork_points import AtTurn
from threadfork.transfer import writer


@pytest.fixture
def source(store, tmp_path):
    rollout = Rollout(tmp_path / "codex", 1).turns("a", "b")
    assert status(store, rollout) == "imported"
    return rollout


def status(store, source, *args):
    return imported(store, source.path, *args)[0]["status"]


@contextmanager
def writing(store, thread_id):
    store.claim(thread_id)
    yield
    store.release(thread_id)


def name_in_codex(source, name):
    index = Script(source.path.parents[4] / "session_index.jsonl")
    index.write(id=source.id, thread_name=name)


def test_a_source_that_grew_adds_its_turns_even_after_a_resume(store, source):
    with writing(store, source.id):
        settings = store.info(source.id).summary.settings | {"model": "mine"}
        store.append(source.id, [NewRecord(SettingsChanged(settings))], durable=False)
    before = files_in(store.home)
    source.turns("c").begin("d")
    assert (status(store, source, "--dry-run"), files_in(store.home)) == ("updated", before)
    assert status(store, source) == "updated"
    assert turns(store, source.id)[-1].status == "interrupted"
    source.answer("late").event("task_complete")
    assert [status(store, source), status(store, source)] == ["updated", "unchanged"]
    assert stores.texts(store, source.id)[4:] == ["c", "re: c", "d", "late"]
    assert store.info(source.id).brief_settings.model == "mine"
    ((path, data),) = files_in(store.home).items()
    assert data.startswith(before[path])


def test_a_rollback_is_followed_but_an_older_copy_of_the_source_is_not(store, source):
    older = source.path.read_bytes()
    fork_id = stores.fork(store, source.id)
    source.event("thread_rolled_back", num_turns=1)
    assert (status(store, source), prompts(store, source.id)) == ("updated", ["a"])
    source.turns("c")
    assert status(store, source) == "updated"
    source.path.write_bytes(older)
    assert (status(store, source), prompts(store, source.id)) == ("unchanged", ["a", "c"])
    assert prompts(store, fork_id) == ["a", "b"]


@pytest.mark.parametrize("how", ["turn", "revert"])
def test_if_both_sides_went_on_the_source_becomes_a_fork(store, source, how):
    with writing(store, source.id):
        if how == "turn":
            stores.add_turn(store, source.id, "mine")
        else:
            store.revert(source.id, AtTurn("before", turns(store, source.id)[1].id))
    assert status(store, source) == "unchanged"
    mine = files_in(store.home)
    (row,) = imported(store, source.turns("theirs").path)
    assert row["threadId"] != source.id
    assert mine.items() < files_in(store.home).items()
    header = store.info(row["threadId"]).summary.header
    assert header.forked_from_id == header.inherits.thread_id == source.id
    assert imported(store, source.turns("more").path)[0]["threadId"] == row["threadId"]
    assert prompts(store, row["threadId"]) == ["a", "b", "theirs", "more"]
    assert status(store, source) == "unchanged"


def test_a_name_and_the_archive_follow_the_source_until_the_user_changes_them(store, source):
    name_in_codex(source, "theirs")
    archive = source.path.parents[4] / "archived_sessions"
    archive.mkdir()
    assert status(store, source) == "updated"
    live, source.path = source.path, source.path.rename(archive / source.path.name)
    assert [status(store, source), status(store, source)] == ["updated", "unchanged"]
    info = store.info(source.id)
    assert (info.summary.name, info.archived) == ("theirs", True)
    with writing(store, source.id):
        store.note(source.id, Named("mine"))
        store.move(source.id, archived=False)
    assert status(store, source) == "unchanged"
    assert status(store, source.turns("c")) == "updated"
    source.path = source.path.rename(live)
    name_in_codex(source, "again")
    assert status(store, source) == "unchanged"
    info = store.info(source.id)
    assert (info.summary.name, info.archived) == ("mine", False)


def test_a_thread_that_another_process_holds_waits_for_the_next_import(store, source):
    source.turns("c")
    with writing(store, source.id):
        result = command(store.home, "import", source.path)
    assert (result.exit_code, "import it again" in result.stderr) == (1, True)
    assert status(store, source) == "updated"


def test_a_deleted_parent_stays_deleted_while_it_has_forks(store, source):
    fork_id = stores.fork(store, source.id)
    store.delete(source.id)
    (row,) = imported(store, source.path)
    assert (row["status"], row["threadId"], len(files_in(store.home))) == ("unchanged", None, 2)
    assert ("deleted" in row["warnings"][0], prompts(store, fork_id)) == (True, ["a", "b"])
    store.delete(fork_id)
    assert (status(store, source), prompts(store, source.id)) == ("imported", ["a", "b"])


def test_an_interrupted_import_leaves_nothing_and_can_be_run_again(store, source, monkeypatch):
    real, before = writer.records_of, files_in(store.home)
    source.begin("c" * 100_000).call("1", "tool", "{}", "x" * 100_000).turns("d")

    def records(turn, *more):
        if turn.prompts == 4:
            raise KeyboardInterrupt
        return real(turn, *more)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "records_of", records)
        assert command(store.home, "import", source.path).exit_code
    assert (files_in(store.home), list(store.home.rglob("*.tmp"))) == (before, [])
    assert status(store, source) == "updated"
    assert len(turns(store, source.id)) == 4


def test_two_imports_at_once_import_each_thread_once(store, tmp_path):
    argv = [THREADFORK, "--home", store.home, "import", "--json", SAMPLES / "codex-fork-reference"]
    env = clean_environment(tmp_path)
    both = [subprocess.Popen(argv, stdout=subprocess.PIPE, env=env) for _ in range(2)]
    one, other = (json.loads(process.communicate()[0])["data"] for process in both)
    pairs = [{a["status"], b["status"]} for a, b in zip(one, other, strict=True)]
    assert pairs == [{"imported", "unchanged"}] * 16


def test_with_no_path_the_usual_folders_are_searched(tmp_path, monkeypatch):
    Rollout(tmp_path / ".codex", 1).turns("a")
    for folder, found in ((".pi/agent", "pi"), (".openclaw/agents/main", "pi/openclaw")):
        (tmp_path / folder).mkdir(parents=True)
        target = SAMPLES / found / "sessions" if found == "pi" else SAMPLES / found
        (tmp_path / folder / "sessions").symlink_to(target)
    (tmp_path / ".local/share").mkdir(parents=True)
    (tmp_path / ".local/share/opencode").symlink_to(SAMPLES / "opencode")
    (tmp_path / ".claude").symlink_to(SAMPLES / "claude-code")
    (tmp_path / ".openclaw/agents/notes").symlink_to(SAMPLES / "openclaw-sqlite/agents/notes")
    variables = "CODEX_HOME PI_CODING_AGENT_DIR OPENCLAW_STATE_DIR CLAUDE_CONFIG_DIR XDG_DATA_HOME"
    for name in variables.split():
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    result = command(tmp_path / "new", "import", "--dry-run")
    assert result.stdout.endswith("nothing was written: 24 imported.\n")
    assert not (tmp_path / "new").exists()
    missing = command(tmp_path / "new", "import", tmp_path / "nowhere")
    assert (missing.exit_code, missing.stderr.count("\n")) == (1, 1)
    assert "nowhere: No such file" in missing.stderr
