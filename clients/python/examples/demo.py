"""Fork a thread, archive its parent, restart the server, and go on in the fork.

It works in a scratch home, with the model of your own config.toml if you have one.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import anyio

from threadfork_client import Client, ThreadforkError, spawn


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


async def ask(client: Client, thread_id: str, prompt: str) -> None:
    print(f"   you    {prompt}\n   agent  ", end="")
    turn = await client.run_turn(thread_id, prompt, on_text=show)
    print()
    if turn.error:
        raise ThreadforkError(turn.error.message)


async def demo(home: Path) -> None:
    async with spawn(home=home) as client:
        parent = await client.start_thread()
        print(f"1. Start a thread on model {parent.model} (provider {parent.model_provider})")
        await ask(client, parent.id, "My cat's name is Marzipan. Please remember it.")
        await ask(client, parent.id, "She is three years old.")

        began = time.perf_counter()
        fork = await client.fork_thread(parent.id, name="second try")
        print(f"\n2. Fork it: {(time.perf_counter() - began) * 1000:.0f} ms")
        print(f"   the parent's file  {size_of(parent.path)}, and it grows with each turn")
        print(f"   the fork's file    {size_of(fork.path)}, however long the parent is")

        await client.archive_thread(parent.id)
        archived = Path((await client.read_thread(parent.id)).path or "")
        print(f"\n3. Archive the parent: its file moves to {archived.parent.name}/")

    async with spawn(home=home) as client:
        await client.resume_thread(fork.id)
        inherited = len((await client.read_thread(fork.id)).turns)
        print(f"\n4. Restart the server and resume the fork: it has {inherited} inherited turns")
        print("\n5. Go on in the fork")
        await ask(client, fork.id, "What is my cat's name?")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="threadfork-demo-") as scratch:
        if config := own_config():
            Path(scratch, "config.toml").symlink_to(config)
        try:
            anyio.run(demo, Path(scratch))
        except ThreadforkError as error:
            sys.exit(f"The demo failed: {error}")


if __name__ == "__main__":
    main()
