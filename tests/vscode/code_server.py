"""Runs code-server, with the packaged extension in it, in a scratch folder."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Queue

from tests.support.servers import clean_environment

PATIENCE = 120  # seconds; only a failing test waits this long

SETTINGS = {
    "chat.disableAIFeatures": True,
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "files.autoSave": "off",
    "git.enabled": False,
    "telemetry.telemetryLevel": "off",
    "window.autoDetectColorScheme": False,
    "workbench.colorTheme": "Dark Modern",
    "workbench.hover.delay": 10**9,  # a hover would cover what a test clicks next
    "workbench.reduceMotion": "on",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
    "workbench.tips.enabled": False,
    "workbench.tree.indent": 16,
    "workbench.tree.renderIndentGuides": "always",
}

# One key does what would take a test several trips through the command palette.
CLEARING = [
    "workbench.action.files.saveAll",
    "workbench.action.closeAllEditors",
    "workbench.action.closePanel",
    "notifications.clearAll",
    "notifications.hideList",
    "threadfork.restartServer",
]
KEYS = [
    {"key": "f6", "command": "notifications.showList"},
    {"key": "f7", "command": "notifications.clearAll"},
    {"key": "f9", "command": "runCommands", "args": {"commands": CLEARING}},
]


def _command(root):
    executable = Path(os.environ["CODE_SERVER"])
    argv = [executable, "--user-data-dir", root / "data", "--extensions-dir", root / "extensions"]
    # conda-forge's script runs the first `node` on PATH, and its own lies beside it.
    return argv, clean_environment(root) | {"PATH": f"{executable.parent}:{os.environ['PATH']}"}


def install(root):
    """Install the .vsix for the code-server that will run in `root`."""
    argv, env = _command(root)
    argv += ["--install-extension", os.environ["VSIX"]]
    subprocess.run(argv, env=env, check=True, timeout=PATIENCE)


def server_path(root):
    """Where the extension looks for its server."""
    return root / "threadfork"


def write_settings(root, server_args=()):
    """`Machine` holds what a remote's user may set and a workspace may not."""
    own = {"threadfork.serverPath": str(server_path(root)), "threadfork.serverArgs": server_args}
    files = {"User/settings": SETTINGS, "User/keybindings": KEYS, "Machine/settings": own}
    for name, value in files.items():
        path = root / "data" / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(json.dumps(value))
        path.with_suffix(".new").replace(path)  # a window must not read half of it


def drafts(root):
    return root / "data" / "User" / "globalStorage" / "threadfork.threadfork" / "drafts"


def forget_drafts(root):
    shutil.rmtree(drafts(root), ignore_errors=True)


@contextmanager
def serving(root):
    """Yields the address."""
    argv, env = _command(root)
    argv += ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-telemetry"]
    argv += ["--disable-update-check", "--disable-workspace-trust"]
    argv += ["--session-socket", root / "session.sock"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    addresses = Queue()
    with subprocess.Popen(argv, env=env, start_new_session=True, **output) as process:
        reader = threading.Thread(target=_relay, args=(process.stdout, addresses))
        reader.start()
        try:
            address = addresses.get(timeout=PATIENCE)
            assert address, "code-server ended before it listened"
            yield address
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            reader.join()


def _relay(lines, addresses):
    for line in lines:
        print(line, end="")
        if listening := re.search(r"HTTP server listening on (\S+)", line):
            addresses.put(listening[1])
    addresses.put(None)
