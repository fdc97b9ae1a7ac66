import os
import threading
import tracemalloc

import anyio
import pytest

from tests.support.model import PATIENCE
from tests.support.needs import needs_bubblewrap, needs_git, needs_ssh, needs_vim
from tests.support.shells import FULL_ACCESS, WORKSPACE, lifeline, open_shell, python
from threadfork import limits
from threadfork.tools.events import TerminalInput
from threadfork.tools.results import Excerpt, clip
from threadfork.tools.sandbox import broker

pytestmark = pytest.mark.anyio


@pytest.fixture
async def shell(tmp_path):
    async with open_shell(tmp_path) as shell:
        yield shell


@pytest.fixture(
    params=[FULL_ACCESS, pytest.param(WORKSPACE, marks=needs_bubblewrap)], ids=["free", "confined"]
)
def either(shell, request):
    shell.sandbox = request.param
    return shell


@pytest.fixture
def line(shell):
    with lifeline(shell.cwd) as line:
        yield line


async def test_a_command_gives_its_output_and_exit_code(either):
    done = await either.run("echo out; echo err >&2; exit 3")
    assert (done.item.status, done.item.exit_code, done.output) == ("failed", 3, "out\nerr\n")
    assert "\nProcess exited with code 3\n" in done.told[0]
    assert done.told[1:] == ["".join(either.user.deltas)] == [done.output]
    assert either.terminals.list() == []


async def test_a_command_runs_in_its_workdir_with_the_chosen_shell_and_no_input(either):
    (either.cwd / "a b").mkdir()
    done = await either.run("cat; pwd; echo $0", workdir="a b", shell="/bin/sh")
    assert (done.item.status, done.output) == ("completed", f"{either.cwd}/a b\n/bin/sh\n")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"cmd": "true", "workdir": "missing"}, "no folder"),
        ({"cmd": "true", "shell": "/missing"}, "could not start"),
        ({"cmd": "a\0b"}, "could not start"),
        ({"cmd": "true", "timeout_ms": 10**400}, "Invalid arguments"),
    ],
)
async def test_a_command_that_cannot_start_is_explained(shell, arguments, said):
    assert said in (await shell.run(**arguments)).told[0]


async def test_a_character_split_between_reads_stays_whole(shell):
    session = await shell.background(
        r"stty -echo; printf 'a\342\202'; read; printf '\254 \377 \342'", "a", tty=True
    )
    terminal = shell.terminals.find(str(session))
    await shell.type(session, "\n")
    assert terminal.as_item().output.text == "a€ \ufffd \ufffd"


async def test_a_background_terminal_is_listed_and_takes_input(either):
    session = await either.background("read name; echo hello $name", tty=True)
    (info,) = either.terminals.list()
    assert (info.process_id, info.item_id) == (str(session), "call0")
    done = await either.type(session, "you\n")
    assert (done.exit_code, done.item) == (0, None)
    assert done.output.endswith("hello you\r\n")
    assert TerminalInput("call0", str(session), "you\n") in either.user.events
    assert "no session" in (await either.type(session, "")).told[0]


async def test_ctrl_c_reaches_a_program_that_catches_it(either):
    code = "try:\n print('ready')\n while 1: pass\nexcept KeyboardInterrupt: print('caught')"
    session = await either.background(python(code), "ready", tty=True)
    done = await either.type(session, "\x03")
    assert (done.exit_code, "caught" in done.output) == (0, True)


async def test_a_command_without_a_terminal_takes_only_ctrl_c(either):
    session = await either.background("echo ready; exec sleep 1000", "ready")
    assert "takes no input" in (await either.type(session, "x")).told[0]
    assert (await either.type(session, "\x03")).exit_code == 130


async def test_input_that_is_not_read_does_not_hold_the_call(shell):
    session = await shell.background("stty raw -echo; echo ready; sleep 1000", "ready", tty=True)
    done = await shell.type(session, "x" * limits.MIB, yield_time_ms=20)
    assert "did not take all" in done.told[0]


async def test_a_call_returns_when_its_shell_exits_and_ends_the_children(either, line):
    done = await either.run(f"{line.child} > >(head -1 >ready); until [ -s ready ]; do :; done")
    assert done.item.exit_code == 0
    assert await line.cut()


async def test_an_interrupt_ends_the_children_and_keeps_the_output(either, line):
    async with anyio.create_task_group() as turn:
        turn.start_soon(either.run, f"{line.child}; wait")
        await either.user.sees("held")
        turn.cancel_scope.cancel()
    assert either.last_call.item.output.text == "held\n"
    assert either.terminals.list() == []
    assert await line.cut()


async def test_an_interrupted_follow_up_leaves_the_process_running(shell):
    session = await shell.background("read; echo $((6 * 7)); read; exit 3", tty=True)
    terminal = shell.terminals.find(str(session))
    async with (
        terminal.streaming(shell.user.emit, shell.user.room),
        anyio.create_task_group() as turn,
    ):
        turn.start_soon(shell.type, session, "\n")
        await shell.user.sees("42")
        turn.cancel_scope.cancel()
    done = await shell.type(session, "\n")
    assert (done.exit_code, "42" in done.output) == (3, True)


async def test_a_timeout_ends_the_command(either):
    done = await either.run("sleep 1000; true", timeout_ms=20)
    assert (done.item.status, done.item.exit_code) == ("failed", 124)
    assert "timed out" in done.told[0]


async def test_terminating_ends_jobs_in_groups_of_their_own(either, line):
    session = await either.background(f"set -m; {line.child}; wait", "held")
    assert await either.terminals.terminate(str(session))
    assert await line.cut()
    assert not await either.terminals.terminate(str(session))
    assert (await either.type(session, "")).exit_code == 137


async def test_closing_ends_only_what_the_given_items_started(shell):
    await shell.background("sleep 1000")
    await shell.background("sleep 1000")
    await shell.terminals.close(["call0"])
    assert [info.item_id for info in shell.terminals.list()] == ["call1"]
    await shell.terminals.close()
    assert shell.terminals.list() == []


async def test_terminals_end_with_their_task_group(tmp_path):
    with lifeline(tmp_path) as line:
        async with open_shell(tmp_path) as shell:
            await shell.background(f"{line.child}; wait", "held")
        assert await line.cut()


async def test_a_flood_of_binary_output_stays_bounded(shell):
    await shell.run("true")
    tracemalloc.start()
    try:
        done = await shell.run("echo first; head -c 200000 /dev/urandom; yes | head -c 20M; echo z")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10 * limits.MIB
    assert done.output.startswith("first\n")
    assert done.output.endswith("y\nz\n")
    assert len("\n".join(done.told).encode()) <= limits.TOOL_OUTPUT_BYTES
    assert max(map(len, shell.user.deltas)) <= limits.COMMAND_DELTA_CHARS
    assert sum(map(len, shell.user.deltas)) < limits.COMMAND_STREAMED_CHARS + 100


async def test_other_commands_run_beside_endless_output(shell):
    await shell.background("yes", "y")
    done = await shell.run("seq 1000", max_output_tokens=20)
    assert len(done.told[1].encode()) <= 80
    assert done.output.endswith("1000\n")


async def test_a_command_inherits_no_key_and_no_descriptor(either, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", "secret")
    monkeypatch.setenv("LD_OTHER", "kept")
    with open(os.devnull) as ours:  # noqa: ASYNC230
        os.set_inheritable(ours.fileno(), True)
        done = await either.run("echo $PROVIDER_KEY $LD_OTHER; ls /dev/fd/")
    assert done.output.split() == ["kept", "0", "1", "2", "3"]  # 3 is the listing's own


async def test_a_finished_command_leaves_no_descriptor_open(either):
    earlier = set(threading.enumerate())

    def descriptors():
        for thread in set(threading.enumerate()) - earlier:
            if thread.name == broker.THREAD_NAME:  # it closes its own after the command's end
                thread.join(PATIENCE)
        return len(os.listdir("/dev/fd"))

    await either.run("true")
    before = descriptors()
    await either.run("true", tty=True)
    await either.run("a\0b")
    assert descriptors() <= before


async def test_the_number_of_terminals_is_bounded(shell, monkeypatch):
    monkeypatch.setattr(limits, "TERMINALS", 1)
    session = await shell.background("sleep 1000")
    assert "too many" in (await shell.run("true")).told[0]
    await shell.terminals.terminate(str(session))
    assert (await shell.run("true")).item.exit_code == 0


@pytest.mark.parametrize("pieces", [0, 10, 13_107, 13_108, 50_000])
async def test_an_excerpt_equals_the_whole_text_clipped(pieces):
    excerpt = Excerpt()
    for _ in range(pieces):
        excerpt.add("a€\n")
    assert excerpt.text() == clip("a€\n" * pieces)


@needs_git
@pytest.mark.parametrize("tty", [False, True])
async def test_git_waits_for_no_editor_pager_or_password(shell, monkeypatch, tty):
    (waits := shell.user_home / "waits").write_text("#!/bin/sh\nexec sleep 1000\n")
    waits.chmod(0o755)
    for name in ("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_PAGER", "GIT_ASKPASS", "SSH_ASKPASS"):
        monkeypatch.setenv(name, str(waits))
    keys = ("core.editor", "sequence.editor", "core.pager", "pager.log", "core.askPass")
    git = "git -c user.name=a -c user.email=a@b " + " ".join(f"-c {k}={waits}" for k in keys)
    steps = [
        "init -q",
        "commit --allow-empty",
        "commit --allow-empty -m one",
        "rebase -i --root",
        "log",
        "-c credential.helper= credential fill <<< url=https://example.invalid",
    ]

    done = await shell.run("; ".join(f"{git} {step}" for step in steps), tty=tty)

    assert done.item.exit_code == 128
    assert "empty commit message" in done.output
    assert "terminal prompts disabled" in done.output


@needs_ssh
async def test_ssh_asks_for_no_passphrase_on_a_terminal(shell):
    line = "ssh-keygen -q -t ed25519 -a 1 -N phrase -f key && ssh-keygen -y -f key"
    assert "incorrect passphrase" in (await shell.run(line, tty=True)).output


@needs_vim
async def test_vim_with_no_terminal_runs_its_commands_and_ends(shell):
    done = await shell.run("echo a >f; vim -c s/a/b/ -c wq f && vim f")
    assert (done.item.exit_code, (shell.cwd / "f").read_text()) == (1, "b\n")


async def test_the_config_can_give_git_its_own_askpass(shell):
    shell.flags["shell_environment_policy"] = {"set": {"GIT_ASKPASS": "/bin/mine"}}
    assert (await shell.run("echo $GIT_ASKPASS")).output == "/bin/mine\n"


async def test_a_workdir_is_found_by_its_look_alike_or_fails_the_item(shell):
    (shell.cwd / "a\u202fb").mkdir()
    assert (await shell.run("pwd", workdir="a b")).output.endswith("a\u202fb\n")
    missing = await shell.run("pwd", workdir="absent")
    assert (missing.item.status, "no folder" in missing.output) == ("failed", True)
