import os
import re
import subprocess
import tempfile
from dataclasses import replace

import pytest

from tests.support.needs import needs_bubblewrap, needs_git
from tests.support.shells import READ_ONLY, WORKSPACE, open_shell, succeeding
from threadfork import limits
from threadfork.config.source import ConfigSource
from threadfork.tools.bounds import bounds_for
from threadfork.tools.file_access import file_access
from threadfork.tools.sandbox import Command
from threadfork.tools.sandbox.seatbelt import Seatbelt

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


async def test_uv_does_without_a_cache_that_it_cannot_write(shell, monkeypatch):
    async def told():
        return (await shell.run("echo $UV_NO_CACHE,$UV_NO_SYNC")).output

    monkeypatch.setenv("UV_CACHE_DIR", str(shell.user_home))
    assert await told() == "1,1\n"
    shell.sandbox = replace(WORKSPACE, network=True)
    assert await told() == "1,0\n"
    monkeypatch.setenv("UV_CACHE_DIR", "cache")
    assert await told() == ",\n"


async def test_go_gets_a_lasting_cache_in_place_of_a_read_only_one(shell, monkeypatch):
    shell.sandbox = replace(WORKSPACE, writable_roots=(tempfile.gettempdir(),))
    monkeypatch.setenv("GOCACHE", "/usr")
    commands = ["touch $GOCACHE/built", "rm $GOCACHE/built"]
    assert await succeeding(shell, *commands) == commands
    monkeypatch.setenv("GOCACHE", str(shell.cwd))
    assert (await shell.run("echo $GOCACHE")).output == f"{shell.cwd}\n"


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
    assert re.search("exited with code [1-9]", (await shell.type(session, "\n")).told[0])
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
        file.write_text("# secret")
    attempts = [
        f"grep -r secret {wide.home}",
        f"grep secret {wide.config}",
        f"touch {wide.home}/a",
        f"rm {wide.config}",
        f"mv {wide.home.parent} {wide.home.parent}.old",
        f"mv {wide.config.parent} {wide.config.parent}.old",
    ]
    assert await succeeding(wide, "grep secret open", *attempts) == ["grep secret open"]


async def test_the_folder_of_codex_is_read_but_not_written(wide):
    folder = wide.config.parent
    (folder / "AGENTS.md").write_text("rules")
    read = f"grep rules {folder}/AGENTS.md"
    attempts = [f"echo >{folder}/AGENTS.md", f"touch {wide.config}", f"mv {folder} {folder}.old"]
    assert await succeeding(wide, read, *attempts) == [read]


async def test_in_the_folder_of_codex_a_command_changes_nothing_that_steers_later_turns(shell):
    shell.cwd = shell.config.parent
    for name in ("notes", "skills"):
        (shell.cwd / name).mkdir()
    attempts = [f"echo >{name}" for name in ("config.toml", "AGENTS.md", "hooks.json", "skills/a")]
    allowed = "touch notes/a"
    assert await succeeding(shell, allowed, "mkdir rules", *attempts) == [allowed]
    assert sorted(os.listdir(shell.cwd)) == ["notes", "skills"]


@pytest.mark.parametrize("name", ["worktrees/a", "skills/a"])
async def test_a_project_within_the_folder_of_codex_is_writable(shell, name):
    shell.cwd = shell.config.parent / name
    shell.cwd.mkdir(parents=True)
    assert await succeeding(shell, "touch a", "touch ../b") == ["touch a"]


@pytest.mark.parametrize("place", ["beside", "in the project", "linked into the project"])
@pytest.mark.parametrize("existed", [True, False])
async def test_a_config_that_is_saved_while_a_command_runs_stays_hidden(wide, place, existed):
    saved = wide.config
    if place == "in the project":
        wide.cwd = saved.parent
    elif place == "linked into the project":
        saved = wide.cwd / "dotfiles" / "codex.toml"
        saved.parent.mkdir()
        wide.config.symlink_to(saved)
    if existed:
        saved.write_text("# old")
    script = f"echo ready; read; cat {wide.config} {saved}; echo >{saved}"
    session = await wide.background(script, "ready", tty=True)
    saved.with_name("draft").write_text("# sk-new")
    saved.with_name("draft").replace(saved)
    assert "sk-new" not in (await wide.type(session, "\n")).output
    assert saved.read_text() == "# sk-new"


@needs_git
async def test_nested_repositories_and_the_settings_of_agents_are_read_only(shell):
    for folder in ("vendor/deep/lib", "node_modules/a", "sub/.codex", ".agents/skills"):
        (shell.cwd / folder).mkdir(parents=True)
    git(shell.cwd, "init", "vendor/deep/lib")
    git(shell.cwd, "init", "--separate-git-dir", "kept-apart", "node_modules/a")
    allowed = ["touch vendor/deep/lib/a", "git -C vendor/deep/lib status", "git init fresh"]
    attempts = [
        "touch vendor/deep/lib/.git/hooks/pre-commit",
        "mv vendor/deep vendor/old",
        "echo >node_modules/a/.git",
        "touch kept-apart/config",
        "touch sub/.codex/config.toml",
        "touch .agents/skills/a",
        *(f"mkdir -p {name}/a" for name in (".codex", ".threadfork")),
    ]
    assert await succeeding(shell, *allowed, *attempts) == allowed
    assert await succeeding(shell, "touch fresh/.git/a") == []
    assert not {".codex", ".threadfork", ".git"} & set(os.listdir(shell.cwd))


async def test_a_link_to_a_protected_path_cannot_be_replaced(wide, tmp_path):
    for folder in ("repository", "settings", "elsewhere/home"):
        (wide.cwd / folder).mkdir(parents=True)
    links = {".git": "repository", ".codex": "settings", "data": "elsewhere"}
    links["settings/config.toml"] = "../shared.toml"
    for link, target in links.items():
        (wide.cwd / link).symlink_to(target)
    (wide.cwd / "shared.toml").touch()
    (wide.cwd / "plain").symlink_to("settings")
    wide.home = wide.cwd / "data" / "home"
    attempts = [
        f"{how} {link}" for link in links for how in ("rm", "ln -sfn /tmp", "mv -t /dev/shm")
    ]
    attempts += ["touch .git/config", "touch .codex/a", "echo >shared.toml", "touch data/home/a"]
    assert await succeeding(wide, "ls .git/", "rm plain", *attempts) == ["ls .git/", "rm plain"]
    assert {link: os.readlink(wide.cwd / link) for link in links} == links


async def test_the_server_process_is_not_visible(shell):
    server = os.getpid()
    attempts = [f"cat /proc/{server}/environ", f"kill -0 {server}"]
    assert await succeeding(shell, "ls /proc/self/", *attempts) == ["ls /proc/self/"]


async def test_seatbelt_gets_paths_only_as_parameters(shell):
    root = shell.cwd / '")) (allow default) ; odd'
    root.mkdir()
    config = ConfigSource(shell.home, {}).load()
    files = file_access(bounds_for(WORKSPACE, str(root), config))
    with Seatbelt().confine(files, False, Command(("ls",), "/", {})) as command:
        _, _, profile, *rest = command.argv
    assert "odd" not in profile

    def place(verdict, path):
        given = (each.partition("=")[0] for each in rest if each.endswith(f"={path}"))
        return max(profile.find(f'({verdict} (subpath (param "{name}")))') for name in given)

    assert (
        0 < place("allow file-read* file-write*", root) < place("deny file-write*", root / ".git")
    )
    assert place("deny file-read* file-write*", shell.user_home / ".ssh") > 0
