"""`threadfork doctor`, on homes that the store made and a test then harmed."""

import json
import os
import pty
import shutil
import socket
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from tests.support.needs import needs_git
from tests.support.servers import THREADFORK, clean_environment
from tests.support.stores import add_turn, compaction, fork, record, start, texts
from tests.support.wire import dialogue
from threadfork.cli.main import main
from threadfork.history.items import Message, Text
from threadfork.history.records import Context, FilesSeen, TurnEnded, TurnStarted
from threadfork.ids import new_id
from threadfork.store.fork_points import AtTurn
from threadfork.store.search import SearchQuery
from threadfork.store.store import Store
from threadfork.tools.sandbox import session
from threadfork.workspaces.service import Request, Workspaces

SECRET = "sk-very-secret"
LONG = "long " * 2000


def run(home, *args, **env):
    env = {"CODEX_HOME": None, "NO_PROXY": "*", "no_proxy": "*", **env}
    argv = ["doctor", "--home", str(home), *args]
    return CliRunner().invoke(main, argv, env=env, catch_exceptions=False)


def doctor(home, *args, only=None, **env):
    """The findings about the home's contents, or else those of one check."""
    result = run(home, "--json", *args, **env)
    findings = json.loads(result.stdout)["findings"]
    assert result.exit_code == any(finding["level"] == "problem" for finding in findings)
    assert SECRET not in result.output
    if only:
        return [finding for finding in findings if finding["check"] == only]
    return [f for f in findings if f["check"] not in ("provider", "sandbox", "git")]


def kinds(findings):
    return [f"{finding['check']} {finding['level']}" for finding in findings]


def released(store, *thread_ids):
    for thread_id in thread_ids:
        store.release(thread_id)


def path_of(store, thread_id):
    return store.home / store.backend.paths()[thread_id]


def data_in(home):
    files = [*home.rglob("*.jsonl"), *home.glob("blobs/*")]
    return {path: path.read_bytes() for path in files}


def change(path, old, new):
    """As a failing disk does it, which moves neither the size nor the time."""
    stat = path.stat()
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def add_records(store, thread_id, *bodies):
    record(store, thread_id, new_id(), [TurnStarted(), *bodies, TurnEnded("completed")])


def add_blob(store, thread_id):
    add_records(store, thread_id, Context(Message("developer", (Text(LONG),))))
    (name,) = store.blobs.names()
    return store.home / "blobs" / name


@pytest.fixture
def family(store):
    """A parent, a fork at its first turn, and a fork of its end."""
    parent = start(store)
    first = add_turn(store, parent, "one")
    add_turn(store, parent, "two")
    ids = parent, fork(store, parent, AtTurn("after", first)), fork(store, parent)
    released(store, *ids)
    return ids


def test_a_healthy_home_has_no_problems_and_a_fix_changes_no_data(store, family):
    store.delete(family[0])
    before = data_in(store.home)
    assert doctor(store.home) == doctor(store.home, "--fix") == []
    assert data_in(store.home) == before
    said = run(store.home).stdout
    assert "2 threads" in said
    assert said.endswith("No problems.\n")


def test_a_home_that_is_not_there_yet_is_not_made(tmp_path):
    assert doctor(tmp_path / "new", "--fix") == []
    assert not (tmp_path / "new").exists()
    (tmp_path / "file").touch()
    assert kinds(doctor(tmp_path / "file" / "home"))[-1] == "home problem"


def test_rollouts_as_an_editor_saves_them_are_sound(store, family):
    for path, data in data_in(store.home).items():
        path.write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n").rstrip())
    assert doctor(store.home) == []
    store.claim(family[0])
    add_turn(store, family[0], "three")
    assert doctor(store.home) == []


def test_a_changed_last_line_is_no_problem_once_it_is_accepted(store, family):
    path = path_of(store, family[0])
    path.write_bytes(b"complEted".join(path.read_bytes().rsplit(b"completed", 1)))
    assert "references fixed" in kinds(doctor(store.home, "--fix"))
    assert {finding["level"] for finding in doctor(store.home)} == {"note"}


def test_a_changed_line_is_found_and_charged_to_the_threads_that_inherit_it(store, family):
    parent, _, late = family
    change(path_of(store, parent), b"re: two", b"re: tWo")
    before = data_in(store.home)
    line, gap = doctor(store.home)
    assert kinds([line, gap]) == ["rollouts note", "references problem"]
    assert "line 9" in line["message"]
    assert gap["threadIds"] == [parent, late]
    assert data_in(store.home) == before


def test_a_fix_accepts_a_loss_and_the_file_still_heals_it(store, family):
    parent, early, late = family
    saved = (path := path_of(store, parent)).read_bytes()
    path.unlink()
    store.claim(late)
    findings = doctor(store.home, "--fix", only="references")
    outcomes = {finding["level"]: finding["threadIds"] for finding in findings}
    assert outcomes == {"fixed": [early], "problem": [late]}
    assert [len(store.history(each)[1]) for each in (early, late)] == [0, 1]
    store.release(late)
    doctor(store.home, "--fix")
    repaired = data_in(store.home)
    assert kinds(doctor(store.home, "--fix")) == ["references note", "garbage note"]
    assert data_in(store.home) == repaired
    path.write_bytes(saved)
    assert doctor(store.home) == []
    assert texts(store, late) == dialogue("one", "two")


def test_no_loss_is_accepted_while_a_folder_is_out_of_reach(store, family):
    hide_behind_a_dead_link(path_of(store, family[0]))
    before = data_in(store.home)
    assert kinds(doctor(store.home, "--fix"))[:2] == ["rollouts problem", "references problem"]
    assert data_in(store.home) == before


def test_a_loss_behind_a_compaction_is_accepted_without_telling_the_model(store):
    thread_id = start(store, "one")
    add_records(store, thread_id, *compaction("c", "one"))
    store.release(thread_id)
    change(path_of(store, thread_id), b"re: one", b"re: oNe")
    assert kinds(doctor(store.home, "--fix", only="references")) == ["references fixed"]
    assert kinds(doctor(store.home, only="references")) == ["references note"]
    assert b"lost from storage" not in path_of(store, thread_id).read_bytes()


def test_a_changed_blob_is_a_gap_and_is_kept(store):
    blob = add_blob(store, thread_id := start(store))
    store.release(thread_id)
    change(blob, b"long", b"lonG")
    (finding,) = doctor(store.home)
    assert kinds([finding]) == ["references problem"]
    assert blob.name in finding["message"]
    doctor(store.home, "--fix")
    assert blob.exists()


def test_a_lost_first_line_is_a_problem(store, family):
    change(path_of(store, family[1]), b'"model":"m"', b'"model":"M"')
    assert kinds(doctor(store.home, only="rollouts")) == ["rollouts note", "rollouts problem"]


@pytest.mark.parametrize(
    "harm",
    [
        "DELETE FROM marks WHERE kind = 'reference'",
        "DELETE FROM uses",
        "UPDATE threads SET archived = 1",
        "UPDATE spans SET turn_id = NULL",
        "UPDATE spans SET start = start + 1",
        "DROP TABLE spans",
        None,
    ],
)
def test_a_wrong_index_is_found_and_rebuilt(store, family, harm):
    store.catch_up()  # a fork has no rows until it is first read
    store.close()
    if harm:
        with closing(sqlite3.connect(store.home / "index.sqlite")) as database, database:
            database.execute(harm)
    else:
        (store.home / "index.sqlite").write_bytes(b"garbage" * 1000)
    assert kinds(doctor(store.home)) == kinds(doctor(store.home)) == ["index problem"]
    assert kinds(doctor(store.home, "--fix")) == ["index fixed"]
    assert doctor(store.home) == []
    assert (store.home / "search.sqlite").read_bytes().startswith(b"SQLite")
    with closing(Store(store.home)) as reopened:
        assert len(reopened.search.find(SearchQuery("two", 9))) == 2


@pytest.mark.parametrize(
    ("old", "new"), [(b"SQLite", b"sqlite"), (b"re: ", b"rE: "), ("щю".encode(), "щя".encode())]
)
def test_a_damaged_search_index_is_found_and_rebuilt(store, old, new):
    start(store, "ЖЩЮ")  # only the trigrams have it in lower case
    store.search.find(SearchQuery("any", 9))
    assert doctor(store.home) == []
    change(store.home / "search.sqlite", old, new)
    assert kinds(doctor(store.home)) == kinds(doctor(store.home)) == ["index problem"]
    assert kinds(doctor(store.home, "--fix")) == ["index fixed"]
    assert doctor(store.home) == []
    assert len(store.search.find(SearchQuery("жщю", 9))) == 1


def test_garbage_is_noted_and_only_a_fix_collects_it(store):
    used = add_blob(store, stored := start(store))
    unstored, gone = start(store), new_id()
    for thread_id in (stored, unstored, gone):
        store.pending_context.put(thread_id, "news")
    garbage = [
        store.home / "blobs" / store.blobs.put(b"unused"),
        path_of(store, stored).with_name(".0123456789abcdef.tmp"),
        store.home / "inbox" / stored / ".old.tmp",
        store.home / "inbox" / gone,
    ]
    in_the_making = store.home / "inbox" / stored / ".new.tmp"
    for draft in (*garbage[1:3], in_the_making):
        draft.touch()
    os.utime(garbage[2], (0, 0))
    assert kinds(doctor(store.home)) == ["garbage note"] * 3
    assert all(path.exists() for path in garbage)
    assert kinds(doctor(store.home, "--fix")) == ["garbage fixed"] * 3
    assert not any(path.exists() for path in garbage)
    assert used.exists()
    assert in_the_making.exists()
    assert all(store.pending_context.waiting(thread_id) for thread_id in (stored, unstored))


def test_a_fix_erases_what_a_pin_kept_of_a_deleted_thread(store, family):
    parent, early, late = family
    with closing(Store(store.home)) as other:
        fork(other, parent, ephemeral=True)
        store.delete(parent)
        store.delete(late)
        doctor(store.home, "--fix")
        assert b"re: two" in path_of(store, parent).read_bytes()
    assert kinds(doctor(store.home)) == ["garbage note"]
    assert kinds(doctor(store.home, "--fix")) == ["garbage fixed"]
    assert b"re: two" not in path_of(store, parent).read_bytes()
    assert texts(store, early) == dialogue("one")


def move_away(path):
    path.rename(path.parents[5] / "away")


def hide_behind_a_dead_link(path):
    move_away(path)
    path.with_name("drive").symlink_to("unmounted")


def rename(path):
    path.rename(f"{path}.bak")


def empty(path):
    path.write_bytes(b"")


@pytest.mark.parametrize(
    ("lose", "witness"),
    [
        (move_away, "index"),
        (move_away, "fork"),
        (hide_behind_a_dead_link, None),
        (rename, None),
        (empty, None),
    ],
)
def test_what_a_lost_rollout_might_need_stays(store, lose, witness):
    root = start(store, "one")
    blob = add_blob(store, lost := fork(store, root))
    released(store, root, lost, *([fork(store, lost)] if witness == "fork" else []))
    store.delete(root)
    tombstone, path = path_of(store, root), path_of(store, lost)
    store.close()
    lose(path)
    if witness != "index":
        (store.home / "index.sqlite").unlink()
    assert "is kept" in doctor(store.home, "--fix")[-1]["advice"]
    assert blob.exists()
    assert b"re: one" in tombstone.read_bytes()


@pytest.fixture
def project(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "project"], check=True)
    return tmp_path / "project"


@needs_git
def test_unnamed_snapshots_are_freed_in_this_home_alone(store, project, tmp_path):
    def take(thread_id):
        return workspaces.snapshots.take(workspaces.folder_around(str(project), None), thread_id)

    workspaces = Workspaces(store.home, store.has_file, store.old_snapshots)
    idle, busy, gone = start(store, "one"), start(store, "one"), new_id()
    named = take(idle)
    add_records(store, idle, FilesSeen("start", named.repository, named.tree, (), named.store))
    store.release(idle)
    (project / "file").touch()
    (tree,) = {take(each).tree for each in (idle, busy, gone)}
    copy = shutil.copytree(store.home / "snapshots", tmp_path / "copy/snapshots").parent
    held = workspaces.snapshots.held()

    assert kinds(doctor(store.home)) == ["snapshots note"]
    assert kinds(doctor(store.home, "--fix")) == ["snapshots fixed"]

    assert workspaces.snapshots.held() == {idle: {named.tree}, busy: {tree}, gone: {tree}}
    assert Workspaces(copy, store.has_file, store.old_snapshots).snapshots.held() == held


@needs_git
def test_a_half_made_workspace_is_rolled_back_and_a_missing_one_reported(store, project, tmp_path):
    workspaces = Workspaces(store.home, store.has_file, store.old_snapshots)
    thread_id = start(store, "one")
    (project / "file").touch()

    def make(for_id):
        root = str(tmp_path / "workspaces")
        request = Request(for_id, thread_id, str(project), None, "copy", "current", {}, root)
        with workspaces.making(request) as made:
            return made.workspace

    kept, half_made = make(thread_id), make(new_id())
    entry = store.home / "workspaces" / f"{half_made.id}.json"
    shutil.copy(entry, entry.parent / "pending" / f"{half_made.id}.make")  # as a kill leaves it
    assert [f["fixable"] for f in doctor(store.home, only="workspaces")] == [True]
    assert kinds(doctor(store.home, "--fix")) == ["workspaces fixed"]
    assert not os.path.exists(half_made.path)
    shutil.rmtree(kept.path)
    (finding,) = doctor(store.home, "--fix")
    assert (finding["level"], finding["fixable"]) == ("problem", False)
    assert kept.path in finding["message"]


def test_a_bad_config_is_located_and_the_home_is_still_checked(store, family):
    (store.home / "config.toml").write_text(f'model = "m"\nsandbox_mode = "{SECRET}"\n')
    path_of(store, family[0]).unlink()
    config, gap, *_ = doctor(store.home)
    assert "config.toml:2: sandbox_mode" in config["message"]
    assert kinds([config, gap]) == ["config problem", "references problem"]


@pytest.fixture
def api(tmp_path):
    """The provider of the home at `tmp_path`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            api.seen.append((self.path, self.headers["authorization"]))
            self.send_error(api.status, explain=SECRET)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as api:
        api.seen, api.status = [], 200
        (tmp_path / "config.toml").write_text(
            'model = "m"\nmodel_provider = "mine"\n[model_providers.mine]\nenv_key = "MY_KEY"\n'
            f'base_url = "http://127.0.0.1:{api.server_port}/v1?key={SECRET}"\nwire_api = "chat"\n'
        )
        thread = threading.Thread(target=api.serve_forever, args=(0.01,))
        thread.start()
        yield api
        api.shutdown()
        thread.join()


@pytest.mark.parametrize(
    ("status", "levels"),
    [(200, []), (404, ["note"]), (401, ["problem"]), (308, ["problem"]), (503, ["problem"])],
)
def test_the_provider_is_asked_only_for_its_models(tmp_path, api, status, levels):
    api.status = status
    assert [f["level"] for f in doctor(tmp_path, only="provider", MY_KEY=SECRET)] == levels
    assert api.seen == [(f"/v1/models?key={SECRET}", f"Bearer {SECRET}")]


def test_offline_it_checks_only_the_key(tmp_path, api):
    assert doctor(tmp_path, "--offline", only="provider", MY_KEY=SECRET) == []
    (finding,) = doctor(tmp_path, "--offline", only="provider", MY_KEY=None)
    assert "MY_KEY" in finding["message"]
    assert api.seen == []


def test_a_provider_that_is_down_is_a_problem(tmp_path, api):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        flag = f"model_providers.mine.base_url=http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        (finding,) = doctor(tmp_path, "-c", flag, only="provider", MY_KEY=SECRET)
    assert (finding["level"], finding["message"][:17]) == ("problem", "it gave no answer")


@pytest.mark.parametrize(
    ("check", "flags", "level"),
    [
        ("sandbox", [], "problem"),
        ("sandbox", ["-c", "sandbox_mode=danger-full-access"], "note"),
        ("git", [], "note"),
        ("git", ["-c", "workspaces.snapshots=true"], "problem"),
        ("config", ["-c", f"mcp_servers.x.command=absent --key {SECRET}"], "problem"),
        ("config", ["-c", f"mcp_servers.x.args={SECRET}"], "problem"),
    ],
)
def test_a_missing_program_is_a_problem_if_needed(tmp_path, api, monkeypatch, check, flags, level):
    monkeypatch.setattr(session, "_fault", lambda _: "no user namespaces")
    findings = doctor(tmp_path, "--offline", *flags, only=check, PATH=str(tmp_path))
    assert kinds(findings) == [f"{check} {level}"]


def test_a_terminal_gets_a_progress_bar_and_no_control_from_a_name(store, family, tmp_path):
    path_of(store, family[0]).with_name("rollout-\x1b]0;title\x07").touch()
    ours, theirs = pty.openpty()
    argv, env = [THREADFORK, "doctor", "--home", store.home], clean_environment(tmp_path)
    shown = b""
    with subprocess.Popen(argv, stdout=theirs, stderr=theirs, env=env | {"TERM": "xterm"}) as child:
        os.close(theirs)
        with suppress(OSError):  # the end, on Linux
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert child.returncode == 0
    assert b"Reading rollouts" in shown
    assert "rollout-\ufffd]0;title\ufffd".encode() in shown
