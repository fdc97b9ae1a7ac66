"""Fork a conversation and outlive its parent; then fork files, merge, undo and push.

It works in a scratch folder, with the model of your own config.toml if you have one.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from threadfork_client import MergeConflict, ThreadforkError
from threadfork_client.sync import Client, ThreadHandle, spawn

Server = Callable[..., AbstractContextManager[Client]]


def own_config() -> Path | None:
    codex_home = os.environ.get("CODEX_HOME")
    default = f"{codex_home}/threadfork" if codex_home else "~/.threadfork"
    homes = [os.environ.get("THREADFORK_HOME") or default, codex_home]
    files = (Path(home, "config.toml").expanduser().absolute() for home in homes if home)
    return next((file for file in files if file.is_file()), None)


def show(text: str) -> None:
    plain = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    print(plain.replace("\n", "\n          "), end="", flush=True)


def size_of(path: str | None) -> str:
    return f"{os.path.getsize(path or ''):,} bytes"


def menu_in(thread: ThreadHandle) -> str:
    return ", ".join(Path(thread.info.cwd, "menu.txt").read_text().split())


def ask(thread: ThreadHandle, prompt: str) -> None:
    print(f"   you    {prompt}\n   agent  ", end="")
    for text in thread.stream(prompt):
        show(text)
    print()


def edit(thread: ThreadHandle, label: str, command: str) -> str:
    """A command of the user's is a turn too, and needs no model. Returns the turn's id."""
    print(f"   {label:7}$ {command}")
    return thread.shell(command).wait().id


def fork_a_conversation(server: Server, project: Path) -> None:
    with server() as client:
        parent = client.start(cwd=project)
        model, provider = parent.info.model, parent.info.model_provider
        print(f"1. Start a thread on model {model} (provider {provider})")
        ask(parent, "My cat's name is Marzipan. Please remember it.")
        ask(parent, "She is three years old.")

        began = time.perf_counter()
        fork = parent.fork("second try")
        print(f"\n2. Fork it: {(time.perf_counter() - began) * 1000:.0f} ms")
        print(f"   the parent's file  {size_of(parent.info.path)}, and it grows with each turn")
        print(f"   the fork's file    {size_of(fork.info.path)}, however long the parent is")

        parent.archive()
        archived = Path(parent.read().path or "")
        print(f"\n3. Archive the parent: its file moves to {archived.parent.name}/")

    with server() as client:
        fork = client.thread(fork.id)
        inherited = len(fork.read().turns)
        print(f"\n4. Restart the server and open the fork: it has {inherited} inherited turns")
        print("\n5. Go on in the fork")
        ask(fork, "What is my cat's name?")


def fork_files(client: Client, project: Path) -> None:
    print("\n6. Change a git project in two turns")
    main = client.start(cwd=project)
    first = edit(main, "main", "echo tuna > menu.txt")
    edit(main, "main", "echo milk >> menu.txt")

    print("\n7. Try two ways, each in a fork with its own files")
    forks = {food: main.fork(food, workspace=True) for food in ("salmon", "cheese")}
    for food, fork in forks.items():
        edit(fork, food, f"echo {food} >> menu.txt")
    for label, thread in {"main": main, **forks}.items():
        print(f"   {label:7}has {menu_in(thread)}")

    print("\n8. See what the salmon fork changed")
    diff = forks["salmon"].diff().diff
    print(*(f"   {line}" for line in diff[diff.index("--- ") :].splitlines()), sep="\n")

    forks["salmon"].merge()
    print(f"\n9. Merge it back: main has {menu_in(main)}")
    try:
        forks["cheese"].merge()
    except MergeConflict as conflict:
        print(f"   Merge cheese too: {conflict}")

    past = main.fork("turn 1", at=first, workspace=True)
    print(f"\n10. Go back to turn 1, with its files: that fork has {menu_in(past)}")
    print(f"    main still has {menu_in(main)}")

    main.undo()
    print(f"\n11. Undo the merge: main has {menu_in(main)}")

    print("\n12. Make a mess in a turn, edit by hand, and rewind that turn")
    mess = edit(main, "main", "echo mud >> menu.txt")
    (project / "menu.txt").write_text(f"water\n{(project / 'menu.txt').read_text()}")
    print(f"   you add water by hand: main has {menu_in(main)}")
    main.rewind(mess)
    print(f"   rewound, and your edit stays: main has {menu_in(main)}")
    main.undo()
    print(f"   undo the rewind: main has {menu_in(main)}")


def share(client: Client, other: Client, project: Path) -> None:
    """`other` has a home of its own, as on another machine."""
    remote, clone = project.with_name("remote.git"), project.with_name("clone")
    subprocess.run(["git", "init", "-q", "--bare", remote], check=True)
    subprocess.run(["git", "init", "-q", clone], check=True)
    print("\n13. Push a thread to a git remote, and pull it into another home and clone")
    thread = client.start(cwd=project)
    edit(thread, "here", "echo sardines >> menu.txt")
    pushed = thread.push(str(remote), allow_secrets=True)  # the first scan takes some seconds
    print(f"   pushed {pushed.turn_count} turn, with {', '.join(pushed.paths)}")
    there = other.thread(other.pull(thread.id, str(remote), clone).thread.id)
    edit(there, "there", "echo cream >> menu.txt")
    there.push(str(remote), allow_secrets=True)
    back = client.thread(client.pull(thread.id, str(remote), project).thread.id)
    print(f"   pulled back, it has {len(back.read().turns)} turns, and {menu_in(back)}")


def demo(scratch: Path) -> None:
    home, project = scratch / "home", scratch / "project"
    home.mkdir()
    project.mkdir()
    if config := own_config():
        (home / "config.toml").symlink_to(config)
    root = json.dumps(str(scratch / "workspaces"), ensure_ascii=False)
    settings = [f"workspaces.root={root}", "workspaces.snapshots=true"]
    server = partial(spawn, home=home, config=settings)

    fork_a_conversation(server, project)
    if not shutil.which("git"):
        print("\nWith git installed, the demo goes on to forks that have their own files.")
        return
    subprocess.run(["git", "init", "-q", project], check=True)
    with server() as client:
        fork_files(client, project)
        with server(home=scratch / "other home") as other:
            share(client, other, project)


def main() -> None:
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        del os.environ[name]  # as in a hook, they would lead git to a real repository
    with tempfile.TemporaryDirectory(prefix="threadfork-demo-") as scratch:
        try:
            demo(Path(scratch))
        except ThreadforkError as error:
            sys.exit(f"The demo failed: {error}")


if __name__ == "__main__":
    main()
