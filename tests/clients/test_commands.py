"""The commands, run in this process."""

import codecs
import json
import subprocess

import pytest
from click.shell_completion import BashComplete

from tests.support.compacting import compact
from tests.support.model import Status, completed, says
from tests.support.needs import needs_git
from tests.support.tooling import call, will_call
from threadfork.cli.commands.run import model_settings
from threadfork.cli.main import main
from threadfork_client import spawn

HOSTILE = "[bold]a\x1b[2Jb\x1b]0;c\x07d\re\x9bf\u202eg"
SHOWN = "[bold]a\ufffd[2Jb"
ASKING = "-a untrusted -s danger-full-access"


def made(result):
    return json.loads(result.stdout)


def error_of(result):
    (line,) = result.stderr.splitlines()
    assert (result.stdout, line[:7]) == ("", "Error: ")
    return line


def adds(name, text="new"):
    patch = f"*** Begin Patch\n*** Add File: {name}\n+{text}\n*** End Patch"
    return call("apply_patch", {"input": patch}, "c1")


def test_run_prints_the_answer_alone_and_goes_on_in_a_thread(cli, shared, tmp_path):
    will_call(shared.model, "exec_command", {"cmd": "echo out; exit 3"})
    first = cli(f"run one --name talk -s danger-full-access -C {tmp_path}")
    second = made(cli("-m other run -t talk --json two"))
    cli(f"run --last -C {tmp_path} three")

    assert first.stdout == "re: one\n"
    assert first.stderr == "$ echo out; exit 3\n  │ out\n  exit code 3\n"
    assert second["turn"] == shared.wire.turns(second["threadId"])[1]
    seen = shared.model.requests[-1]
    assert (seen.body["model"], seen.conversation[::2]) == ("other", ["one", "two", "three"])


def test_a_thread_whose_folder_was_renamed_goes_on_with_the_flag_that_is_named(cli, tmp_path):
    (old := tmp_path / "old").mkdir()
    cli(f"run one --name moved -C {old}")
    new = old.rename(tmp_path / "new")

    assert "-C DIR" in error_of(cli("run -t moved two", code=1))
    assert cli(f"run -t moved -C {new} two").stdout == "re: two\n"
    assert cli("run -t moved three").stdout == "re: three\n"


@pytest.mark.parametrize(
    "saved",
    [b"a\n\n\xc3\xa9\n", codecs.BOM_UTF8 + b"a\r\n\r\n\xc3\xa9\r\n", "a\n\n\xe9".encode("utf-16")],
)
def test_a_prompt_on_stdin_reads_the_same_however_it_was_saved(cli, saved):
    assert cli("run -", input=saved).stdout == "re: a\n\n\xe9\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_piped_chat_follows_a_byte_order_mark(cli, encoding):
    saved = "\ufeffcaf\xe9\r\n\u010a\u0a0d two\n".encode(encoding)  # these hold the byte of LF

    assert cli("chat", input=saved).stdout == "re: caf\xe9\nre: \u010a\u0a0d two\n"


@pytest.mark.parametrize("saved", [b"caf\xe9\n", b"cut \xc3", "odd".encode("utf-16") + b"x"])
def test_input_that_is_not_valid_text_is_named_and_reaches_no_model(cli, shared, saved):
    asked = len(shared.model.requests)
    for line, code in [("chat", 1), ("run -", 2), ("try -", 2)]:
        assert "standard input is not valid UTF-" in error_of(cli(line, code, input=saved))
    assert len(shared.model.requests) == asked


def test_a_piped_chat_ends_at_its_first_invalid_line(cli):
    assert cli("chat", 1, input=b"one\ncaf\xe9\nthree\n").stdout == "re: one\n"


def test_without_a_terminal_an_approval_is_declined(cli, shared, tmp_path):
    will_call(shared.model, "exec_command", {"cmd": "touch ran"})

    assert "no terminal" in cli(f"run {ASKING} -C {tmp_path} go", input="y\n").stderr
    assert not list(tmp_path.iterdir())


def test_each_kind_of_error_is_one_line_with_its_exit_code(cli, shared):
    shared.model.script(Status(400, {"error": {"message": f"no\n{HOSTILE}"}}))
    for line, code, words in [
        ("run go --name t", 1, "HTTP 400"),
        ("show nothing", 1, "no thread has the name or id 'nothing'"),
        ("show ''", 1, "no thread"),
        ("show 01900000-0000-7000-8000-000000000000", 1, "no thread has the id"),
        ("fork t --at 2", 1, "the thread has 1 turn"),
        ("merge t", 1, "is no fork"),
        ("workspace remove t", 1, "no workspace"),
        ("fork t --at 1 --before 1", 2, "only one of"),
        ("run", 2, "Missing argument 'PROMPT'"),
        ("run ' '", 2, "empty"),
        ("run -c x go", 2, "KEY=VALUE"),
        ("run -C /no/such/folder go", 2, "not a folder"),
        ("try go -n 17", 2, "16"),
        ("lst", 2, "Did you mean 'list'?"),
        ("--nope list", 2, "No such option"),
        ("--json list", 2, "after the command"),
        (f"list --home {__file__}", 1, "not a folder"),
    ]:
        said = error_of(cli(line, code))
        assert words in said
        assert said.isprintable()


def test_a_current_folder_that_is_gone_matters_only_where_it_is_needed(cli, tmp_path, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()

    for line in ("run go", "try go", "chat --last", "list --here"):
        assert "current folder no longer exists" in error_of(cli(line, 1))
    assert cli(f"run go -C {tmp_path}").stdout == "re: go\n"


def test_a_thread_is_found_by_any_unique_name(cli, shared):
    parent = made(cli("run one --name Cats --json"))["threadId"]
    fork = made(cli("fork cats --name 'plan B' --json"))["id"]
    numbered = made(cli("fork Cats --json"))
    cli("archive 'plan B'")

    for given in ("plan B", "PLAN b", "Cats (fork: plan B)", fork.upper(), fork[:30], fork[-8:-1]):
        assert made(cli(f"show '{given}' --json"))["id"] == fork
    assert numbered["name"] == "Cats (fork: Cats-1)"
    cli("rename Cats-1 Cats")
    for given, fitting in [("Cats", [parent, numbered["id"]]), ("0", [parent, fork])]:
        said = error_of(cli(f"delete {given}", 1))
        assert all(each[-8:] in said for each in fitting)
    assert len(made(cli("list --all --json"))) == 3


def test_a_fork_shares_a_name_only_if_another_client_made_it_and_is_then_told_apart(cli, shared):
    parent = made(cli("run one --name p --json"))["threadId"]
    cli("fork p --name ' '")
    assert made(cli("show p --json"))["id"] == parent

    namesake = shared.wire.fork(parent)["id"]
    said = error_of(cli("show p", 1))
    assert f"{parent[-8:]} (p)" in said
    assert f"{namesake[-8:]} (p, a fork)" in said


@needs_git
def test_a_fork_takes_settings_and_so_outlives_its_removed_files(cli, shared, project):
    cli("run one --name p")
    cli("fork p -w -n gone")
    cli("workspace remove gone")

    assert "threadfork workspace leave" in error_of(cli("run -t gone two", 1))
    onward = made(cli(f"fork gone -C {project} -m other --json"))
    assert cli(f"run -t {onward['id']} two").stdout == "re: two\n"
    assert (onward["cwd"], shared.model.requests[-1].body["model"]) == (str(project), "other")
    assert made(cli("workspace leave gone --json"))["cwd"] == str(project)
    assert cli("run -t gone three").stdout == "re: three\n"


def test_without_a_terminal_ids_are_whole(cli, tmp_path):
    compared = cli(f"try go -n 3 -C {tmp_path}", env={"COLUMNS": "110"}).stdout
    forks = [each["threadId"] for each in made(cli("workspace list --json"))]

    assert [fork in compared for fork in forks] == [True] * 3
    for verb in ("archive", "unarchive", "delete"):
        assert forks[0] in cli(f"{verb} {forks[0]}").stdout


def test_json_is_what_the_server_sends(cli, shared):
    wire = shared.wire
    parent = wire.start("one", "two", "three")
    fork = made(cli(f"fork {parent} --at -2 --json"))

    def stable(threads):
        return [thread | {"status": None} for thread in threads]

    listed = wire.call("thread/list", sortKey="updated_at")["data"]
    assert stable(made(cli("list --json"))) == stable(listed)
    assert stable([fork]) == stable(listed[:1])
    assert made(cli(f"show {parent} --json")) == wire.read(parent)
    assert made(cli(f"show {parent} --last 2 --json"))["turns"] == wire.turns(parent)[1:]
    assert made(cli(f"tree {parent} --json")) == wire.call("thread/tree", threadId=parent)["data"]
    assert wire.turns(fork["id"]) == wire.turns(parent)[:2]


def test_show_and_tree_mark_where_a_fork_began(cli, shared):
    parent = shared.wire.start("one", "two")
    a = cli(f"fork {parent} -n a --at 1").stdout.strip()
    cli("run -t a three")
    inner, b = (cli(line).stdout.strip() for line in ("fork a -n inner", f"fork {parent} -n b"))
    cli("archive b")
    cli(f"delete {parent}")

    shown = [line[:9] for line in cli("show a").stdout.split("\n\n", 1)[1].splitlines() if line]
    assert shown == [
        "── Turn 1",
        "> one",
        "re: one",
        "── forked",
        "── Turn 2",
        "> three",
        "re: three",
    ]
    assert "Turn 2" in cli("show a --last 1").stdout
    assert cli("tree a").stdout.splitlines() == [
        f"  {parent}  deleted",
        f"* ├─ {a}  a  2 turns",
        f"  │  └─ {inner}  inner  2 turns",
        f"  └─ {b}  b  2 turns, archived",
    ]


def test_threads_move_between_the_lists(cli, shared):
    thread = shared.wire.start("one")

    def listed(flags=""):
        return [line.split("\t")[0:3:2] for line in cli(f"list {flags}").stdout.splitlines()]

    cli(f"archive {thread}")
    assert (listed(), listed("--archived")) == ([], [[thread, "thread,archived"]])
    assert "unarchive" in error_of(cli(f"run -t {thread} go", 1))
    cli(f"unarchive {thread}")
    assert (listed(), listed("--here")) == ([[thread, "thread"]], [])
    cli(f"delete {thread}")
    assert listed("--all") == []


def test_a_checkpoint_is_read_branched_from_and_restored(cli, shared):
    wire = shared.wire
    thread = wire.start("one " * 500)
    compact(wire, shared.model, thread, "the summary")
    wire.turn(thread, "two")

    (row,) = cli(f"checkpoints {thread}").stdout.splitlines()
    assert row.split("\t")[::3] == ["1", "manual"]
    assert "the summary" in cli(f"checkpoints {thread} 1").stdout
    cli(f"fork {thread} --checkpoint 1 -n before")
    cli("run -t before again")
    assert shared.model.requests[-1].conversation[0] == "one " * 500
    kept = made(cli(f"restore {thread} {row.split()[1][-8:]} --json"))["keptThreadId"]
    assert ("two" in wire.texts(kept), "two" in wire.texts(thread)) == (True, False)


def test_a_chat_goes_on_after_a_restore(cli, shared):
    answer = "long " * 2000
    shared.model.script(*says(answer), completed(10, 2500))
    shared.model.script(*says("the summary"), completed())
    lines = ["one", "/compact", "two", "/checkpoints", "/restore 1", "three", "/show 1"]
    result = cli("chat", input="\n".join(lines))

    assert "Compacted from" in result.stderr
    assert shared.model.requests[-1].conversation[1:] == [answer, "three"]


@needs_git
def test_a_fork_at_a_turn_has_that_turns_files(cli, shared, project):
    for name, flags in [("first", "--name p -s workspace-write"), ("second", "-t p")]:
        shared.model.script(adds(name), completed())
        cli(f"run go {flags}")

    past = project / made(cli("fork p --at 1 --worktree --json"))["cwd"]
    assert [(past / name).exists() for name in ("first", "second")] == [True, False]
    assert (project / "second").exists()


def test_repair_lets_a_fork_go_on_without_its_lost_parent(cli, shared):
    parent = made(cli("run one --json"))["threadId"]
    cli(f"fork {parent} -n orphan")
    assert "Nothing is missing" in cli("repair orphan").stdout
    shared.site.rollout(parent).unlink()

    assert parent in cli("show orphan").stderr
    assert "threadfork repair" in cli("run -t orphan two", 1).stderr
    cli("repair orphan")
    assert cli("run -t orphan three").stdout == "re: three\n"


@needs_git
def test_a_fork_is_diffed_merged_and_removed(cli, shared, project):
    cli("run one --name p")
    a, b = (project / made(cli(f"fork p -n {n} --json -w"))["cwd"] for n in "ab")
    (a / "a.txt").write_bytes(b"one\ntwo\r\n\x0c\n")
    (b / "a.txt").write_text("uno\n")

    assert "--raw" in cli("diff a").stderr
    subprocess.run(["git", "apply", "--check"], input=cli("diff a --raw").stdout_bytes, check=True)
    assert cli("diff a --stat").stdout == cli("merge a --dry-run").stdout == "M a.txt\n"
    assert (project / "a.txt").read_text() == "one\n"
    cli("merge a")
    assert "Conflict in a.txt" in cli("merge b", 3).stderr
    assert made(cli("merge b --json", 3))["conflicts"] == ["a.txt"]
    assert (project / "a.txt").read_bytes() == b"one\ntwo\r\n\x0c\n"

    assert "--force" in error_of(cli("workspace remove b", 1))
    cli("delete b")
    assert "+uno" in cli("diff b").stdout
    assert "refs/" in cli("workspace remove b --force").stdout
    listed = cli("workspace -c a=1 list").stdout
    assert (str(a) in listed, str(b) in listed, b.exists()) == (True, False, False)


@needs_git
def test_try_runs_its_forks_at_once_and_each_may_write(cli, shared, project):
    model, both_began = shared.model, shared.model.gate()
    thread = made(cli("run one --json"))["threadId"]

    def second(_):
        both_began.set()
        return [adds("second.txt"), completed()]

    model.script(both_began, adds("first.txt"), completed())
    model._scripts.append(second)
    shown = cli(f"try go -t {thread} -m x -m mock:y:8b").stdout

    assert {seen.body["model"] for seen in model.requests[-4:]} == {"x", "y:8b"}
    rows = shown.splitlines()
    assert any("A first.txt" in row and "A second.txt" in row for row in rows)
    assert any(row.count("re: go") == 2 for row in rows)
    assert {path.name for path in project.iterdir()} == {".git", "a.txt"}
    cli("merge try-2")
    assert len(list(project.glob("*.txt"))) == 2


def test_an_unconfined_thread_shows_and_its_tries_are_confined_unless_told(cli, shared, project):
    thread = shared.wire.start("one", cwd=str(project), sandbox="danger-full-access")

    for line in ("list", f"show {thread}", f"run two -t {thread}", f"fork {thread}"):
        assert "unconfined" in cli(line).output
    for flags, unconfined in (("", False), ("-s danger-full-access", True)):
        (tried,) = made(cli(f"try go -t {thread} -n 1 --json {flags}"))
        assert tried["thread"]["unconfined"] == unconfined
    assert "unconfined" not in cli(f"run three -t {thread} -s workspace-write").output


def test_try_copies_a_folder_without_git_and_fails_only_if_every_fork_does(
    cli, shared, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shared.model.script(Status(400))
    tried = made(first := cli("try go -n 2 --json"))
    cli("delete try-2")  # its workspace keeps its name
    shared.model.script(Status(400))
    again = cli("try go -n 1", 1)

    assert sorted(each["turn"]["status"] for each in tried) == ["completed", "failed"]
    assert {each["thread"]["workspaceFork"]["provider"] for each in tried} == {"copy"}
    assert first.stderr == ""
    assert "try-3" in again.stdout
    assert "every fork failed" in again.stderr


@needs_git
def test_stored_and_streamed_text_stays_text(cli, shared, project):
    wire, shown = shared.wire, []
    thread = wire.start(HOSTILE * 100, cwd=str(project), sandbox="danger-full-access")
    wire.call("thread/name/set", threadId=thread, name=HOSTILE)
    compact(wire, shared.model, thread, HOSTILE)
    will_call(shared.model, "exec_command", {"cmd": f"echo '{HOSTILE}'"}, "c0")
    shared.model.script(*says(HOSTILE), completed())
    shared.model.script(*says(HOSTILE), adds("[bold]b\x1b[2J.txt", HOSTILE), completed())
    shared.model.script(*says(HOSTILE), completed())

    for line in ("run go -t {}", "try go -n 1 -t {}", "diff try-1", "list", "show {} --full"):
        shown.append(cli(line.format(thread), color=True, env={"NO_COLOR": "1"}).output)
    for line in ("tree {}", "checkpoints {}", "checkpoints {} 1", "archive {}", "delete {}"):
        shown.append(cli(line.format(thread), color=True, env={"NO_COLOR": "1"}).output)

    for text in shown:
        assert SHOWN in text
        assert not set(text) & set("\x1b\x07\r\x9b\u202e")
    assert cli("show try-1 --json").stdout.isascii()


@pytest.mark.anyio
async def test_a_model_gets_its_own_provider_unless_the_thread_was_given_one(site):
    site.config.write_text('model = "gpt-5"')
    async with spawn(home=site.home, env=site.env) as client:
        usual, local = await client.start(), await client.start(model_provider="ollama")
        for thread, given, chosen in [
            (usual, "claude-x", {"model": "claude-x", "model_provider": "anthropic"}),
            (usual, "ollama:qwen3:8b", {"model": "qwen3:8b", "model_provider": "ollama"}),
            (local, "qwen3:8b", {"model": "qwen3:8b"}),
        ]:
            assert await model_settings(client, thread.info, given) == chosen


def test_a_chat_without_a_terminal_takes_a_message_a_line(cli, shared):
    lines = ["one", "", "/fork b", "/etc/hosts two", "/model other", "/nope", "!echo hi", "/tree"]
    result = cli("chat", 1, input="\r\n".join([*lines, "/switch b", "three", "/quit", "never"]))

    assert result.stdout.startswith("re: one\nre: /etc/hosts two\n")
    assert "there is no /nope" in result.stderr
    assert "re: !echo hi\n" in result.stdout
    seen = shared.model.requests[-1]
    assert (seen.body["model"], seen.conversation[-1]) == ("other", "three")


@needs_git
def test_a_chat_that_comes_back_to_a_fork_is_in_its_files_and_on_its_model(cli, shared, project):
    lines = [
        "/name top",
        "/fork w -w",
        "/model other",
        "/switch top",
        "/switch w",
        "go",
        "hi",
    ]
    shared.model.script(adds("b"), completed())
    cli(f"chat -C {project} -m first -s workspace-write", input="\n".join(lines))

    assert shared.model.requests[-1].body["model"] == "other"
    assert (cli("diff w --stat").stdout, (project / "b").exists()) == ("A b\n", False)


@needs_git
def test_forks_of_another_folder_work_in_their_own_files(cli, project, monkeypatch):
    monkeypatch.chdir(project.parent)
    (tried,) = made(cli(f"try go -n 1 -C {project} --json"))

    own = tried["thread"]["workspaceFork"]
    assert (own["sourcePath"], own["path"]) == (str(project), tried["thread"]["cwd"])


def test_the_shell_is_offered_commands_ids_and_names(cli, shared):
    thread = made(cli("run one --name 'two words; *' --json"))["threadId"]
    fork = made(cli(f"fork {thread} -n plan-b --json"))["id"]
    cli("archive plan-b")

    def offered(*words):
        shell = BashComplete(main, {}, "threadfork", "_THREADFORK_COMPLETE")
        return {item.value for item in shell.get_completions(list(words[:-1]), words[-1])}

    assert offered("tr") == {"tree", "try"}
    assert offered("show", "") == {thread[-8:], fork[-8:], "plan-b"}
    assert offered("run", "-t", "pl") == {"plan-b"}
    assert offered("tree", thread[:30]) == {thread}
    assert offered("unarchive", "") == {fork[-8:], "plan-b"}
    assert "_THREADFORK_COMPLETE=zsh_complete" in cli("completion zsh").stdout
