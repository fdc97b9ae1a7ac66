import os
import socket
import subprocess
from dataclasses import replace

import pytest

from tests.support.needs import needs_bubblewrap, needs_git
from tests.support.shells import READ_ONLY, WORKSPACE, open_shell, python
from threadfork import limits
from threadfork.tools.bounds import bounds_for
from threadfork.tools.sandbox import Command, seatbelt

pytestmark = [pytest.mark.anyio, needs_bubblewrap]


@pytest.fixture
async def shell(tmp_path):
    async with open_shell(tmp_path) as shell:
        shell.sandbox = WORKSPACE
        yield shell


@pytest.fixture
def wide(shell, tmp_path):
    """The home, the config file and the workspace all lie in a writable root."""
    shell.sandbox = replace(WORKSPACE, writable_roots=(str(tmp_path),))
    return shell


async def succeeding(shell, *commands):
    """Those of the commands that succeed."""
    script = "".join(f"({c}) >/dev/null 2>&1 && echo {n}\n" for n, c in enumerate(commands))
    done = await shell.run(script + "true")
    assert done.item.exit_code == 0, done.told
    return [commands[int(number)] for number in done.output.split()]


def git(folder, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


async def test_only_the_workspace_is_writable(shell, tmp_path):
    (shell.cwd / "link").symlink_to(tmp_path)
    assert await succeeding(shell, "touch a", "touch ../a", "touch link/a") == ["touch a"]
    assert (await shell.run("touch a", workdir=str(tmp_path))).item.status == "failed"
    shell.sandbox = READ_ONLY
    assert await succeeding(shell, "cat a", "rm a", "touch b") == ["cat a"]


@pytest.mark.parametrize("sandbox", [READ_ONLY, WORKSPACE])
async def test_a_command_with_no_temporary_folder_gets_a_private_one(
    shell, sandbox, tmp_path, monkeypatch
):
    shell.sandbox = sandbox
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "real").touch()
    allowed = ["touch $TMPDIR/a", f"cat {tmp_path}/real"]
    assert await succeeding(shell, *allowed, f"touch {tmp_path}/a") == allowed
    assert await succeeding(shell, "cat $TMPDIR/a") == []
    size = await shell.run("echo $(($(stat -fc '%b * %S' $TMPDIR)))")
    assert int(size.output) == limits.SANDBOX_TEMPORARY_BYTES


async def test_a_writable_temporary_folder_is_kept(shell, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(shell.cwd))
    assert (await shell.run("echo $TMPDIR")).output == f"{shell.cwd}\n"


@needs_git
async def test_git_cannot_be_changed_or_moved_aside(wide):
    git(wide.cwd, "init")
    attempts = [
        "touch .git/config",
        "mv .git old",
        "ln .git/config link",
        "umount .git",
        "mv ../project ../old",
        "mv ../../work ../../old",
    ]
    assert await succeeding(wide, "git status", *attempts) == ["git status"]


@needs_git
async def test_the_repository_of_a_linked_worktree_is_not_writable(wide, tmp_path):
    git(tmp_path, "init", "main")
    git(tmp_path / "main", "commit", "--allow-empty", "-m", "first")
    git(tmp_path / "main", "worktree", "add", str(wide.cwd))
    main = "../../main"
    attempts = ["echo >.git", f"touch {main}/.git/worktrees/project/a", f"touch {main}/.git/a"]
    assert await succeeding(wide, f"touch {main}/a", *attempts) == [f"touch {main}/a"]


async def test_git_cannot_be_created_and_leaves_no_trace(shell):
    session = await shell.background("echo ready; read; git init", "ready", tty=True)
    assert await succeeding(shell, "git init", "rmdir .git") == []
    assert (await shell.type(session, "\n")).item.status == "failed"
    assert os.listdir(shell.cwd) == []


async def test_a_missing_root_is_made_as_a_plain_folder_that_takes_no_git(shell):
    shell.sandbox = replace(WORKSPACE, writable_roots=("out/build",))
    write = "touch out/build/a"
    assert await succeeding(shell, write, "mkdir -p out/build/.git/hooks") == [write]
    assert os.listdir(shell.cwd / "out/build") == ["a"]
    assert (shell.cwd / "out/build").stat().st_mode == shell.cwd.stat().st_mode


async def test_a_root_that_is_a_file_is_writable(shell):
    (shell.cwd / "file").touch()
    shell.sandbox = replace(WORKSPACE, writable_roots=("file",))
    assert await succeeding(shell, "echo >file", "rm file") == ["echo >file"]


async def test_a_home_below_missing_folders_cannot_be_created(shell):
    shell.home = shell.cwd / "data" / "home"
    assert await succeeding(shell, "mkdir -p data/home") == []
    assert os.listdir(shell.cwd) == []


@pytest.mark.parametrize("writable", [True, False])
async def test_the_home_and_the_config_are_out_of_reach(wide, writable):
    wide.sandbox = wide.sandbox if writable else READ_ONLY
    for file in (wide.home / "rollout", wide.config, wide.cwd / "open"):
        file.write_text("secret")
    attempts = [
        f"grep -r secret {wide.home}",
        f"grep secret {wide.config}",
        f"touch {wide.home}/a",
        f"rm {wide.config}",
        f"mv {wide.home.parent} {wide.home.parent}.old",
        f"mv {wide.config.parent} {wide.config.parent}.old",
    ]
    assert await succeeding(wide, "grep secret open", *attempts) == ["grep secret open"]


async def test_a_guarded_folder_is_read_but_not_written(wide):
    folder = wide.config.parent
    wide.guarded = (folder,)
    (folder / "AGENTS.md").write_text("rules")
    read = f"grep rules {folder}/AGENTS.md"
    attempts = [f"echo >{folder}/AGENTS.md", f"touch {wide.config}", f"mv {folder} {folder}.old"]
    assert await succeeding(wide, read, *attempts) == [read]


async def test_a_guarded_workspace_is_writable_but_for_what_steers_later_turns(shell):
    shell.guarded = (shell.cwd,)
    attempts = [f"echo >{name}" for name in ("config.toml", "AGENTS.md", "AGENTS.override.md")]
    assert await succeeding(shell, "touch a", "mkdir -p skills/a", *attempts) == ["touch a"]
    assert os.listdir(shell.cwd) == ["a"]


@pytest.mark.parametrize("name", ["worktrees/a", "skills/a"])
async def test_a_root_within_a_guarded_folder_stays_writable(tmp_path, name):
    bounds = bounds_for(WORKSPACE, str(tmp_path / name), (), (tmp_path,))
    assert bounds.may_write(tmp_path / name / "file")


@pytest.mark.parametrize("renamed", [True, False])
async def test_a_missing_config_reads_as_empty_and_can_be_saved_while_a_command_runs(
    shell, renamed
):
    shell.cwd = shell.config.parent
    shell.guarded = (shell.cwd,)
    session = await shell.background("echo ready; read", "ready", tty=True)
    assert shell.config.read_text() == ""
    written = shell.cwd / "staged" if renamed else shell.config
    written.write_text("saved")
    written.replace(shell.config)
    await shell.type(session, "\n")
    assert shell.config.read_text() == "saved"


async def test_the_server_process_is_not_visible(shell):
    server = os.getpid()
    attempts = [f"cat /proc/{server}/environ", f"kill -0 {server}"]
    assert await succeeding(shell, "ls /proc/self/", *attempts) == ["ls /proc/self/"]


@pytest.mark.parametrize("network", [True, False])
async def test_the_network_is_reached_only_when_allowed(shell, network):
    shell.sandbox = replace(WORKSPACE, network=network)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"echo >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        assert bool(await succeeding(shell, connect)) == network


async def test_a_unix_socket_outside_is_not_reached_even_with_network(shell, monkeypatch):
    shell.sandbox = replace(WORKSPACE, network=True)
    monkeypatch.chdir(shell.cwd)  # a socket's path must be short
    with (
        socket.socket(socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        stream.bind("stream")
        stream.listen()
        datagrams.bind("datagrams")
        pair, *attempts = (
            python(f"from _socket import *; {code}")
            for code in (
                "socketpair()",
                "socket(AF_UNIX).connect('stream')",
                "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'a', 'datagrams')",
            )
        )
        assert await succeeding(shell, pair, *attempts) == [pair]
        shell.sandbox = replace(WORKSPACE, mode="danger-full-access")
        assert await succeeding(shell, *attempts) == attempts


async def test_seatbelt_gets_paths_only_as_parameters(tmp_path):
    root = tmp_path / '")) (allow default) ; odd'
    root.mkdir()
    bounds = bounds_for(WORKSPACE, str(root), ())
    with seatbelt.confine("sandbox-exec", bounds, Command(("ls",), "/", {})) as command:
        _, _, profile, *rest = command.argv
    assert "odd" not in profile
    assert '(allow file-write* (subpath (param "PATH_0")))' in profile
    assert rest[:2] == ["-D", f"PATH_0={root}"]
