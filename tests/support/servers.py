"""Starts server processes on a scratch home, and stops them."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.model import PATIENCE
from tests.support.sockets import SocketServer
from tests.support.wire import Wire

THREADFORK = str(Path(sys.executable).with_name("threadfork"))

CONFIG = """\
model = "mock-model"
model_provider = "mock"
model_context_window = 100000000
approval_policy = "never"
sandbox_mode = "read-only"
check_for_update_on_startup = false
[analytics]
enabled = false
[features]
apps = false
plugins = false
remote_plugin = false
shell_snapshot = false
daemon_auto_start = false
[model_providers.mock]
name = "mock"
base_url = "{url}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


def clean_environment(scratch):
    """No key, proxy or home of the user's may reach a server under test."""
    kept = {name: os.environ[name] for name in ("PATH", "LANG", "TMPDIR") if name in os.environ}
    return kept | {"HOME": str(scratch)}


def is_threadfork(executable):
    with tempfile.TemporaryDirectory() as scratch:
        env = clean_environment(scratch) | {"CODEX_HOME": scratch}
        asked = subprocess.run(
            [executable, "--version"], env=env, capture_output=True, timeout=PATIENCE, check=True
        )
    return asked.stdout.startswith(b"threadfork ")


class Server(Wire):
    """A process, and the connection over its pipes."""

    def __init__(self, argv, env, cwd, stderr_path, check):
        self._stderr_path = stderr_path
        with stderr_path.open("wb") as stderr:
            self.process = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, env=env, cwd=cwd
            )
        super().__init__(self.process.stdout, lambda line: self.write_raw(line + b"\n"), check)

    @property
    def stderr(self):
        return self._stderr_path.read_text()

    def write_raw(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def stop(self, signal=None):
        """End the input, or send a signal. Returns the exit code."""
        try:
            if signal is not None:
                self.process.send_signal(signal)
                self.process.wait(PATIENCE)
            with suppress(BrokenPipeError):
                self.process.stdin.close()
            self.process.wait(PATIENCE)
            self.drain()
        finally:
            self.process.kill()
            self.process.stdout.close()
        return self.process.returncode


class Site:
    """A scratch home with a config for the mock model, and the servers that run on it."""

    def __init__(self, root, model_url, check, executable=THREADFORK, transport="stdio"):
        self.root = root
        self.codex_home = root / "codex"
        self.home = self.codex_home / "threadfork"
        self.config = self.codex_home / "config.toml"
        self.project = root / "project"
        self.executable = executable
        self.env = clean_environment(root) | {"CODEX_HOME": str(self.codex_home)}
        self.transport = transport
        self._check = check
        self._scratch = ExitStack()
        self._servers = []
        self.codex_home.mkdir()
        self.project.mkdir()
        self.config.write_text(CONFIG.format(url=model_url))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._scratch as stack:
            for server in reversed(self._servers):
                stack.callback(server.stop)
        for server in self._servers:
            assert "Traceback" not in server.stderr

    def spawn(self, *args, env=None, initialize=True, **capabilities):
        """A new server with one client, on the site's transport."""
        if self.transport != "stdio":
            listening = self.listen(self.transport, *args, env=env)
            return listening.connect(initialize=initialize, **capabilities)
        stderr_path = self.root / f"stderr-{len(self._servers)}.log"
        server = Server(
            self._argv(args), self.env | (env or {}), self.project, stderr_path, self._check
        )
        self._servers.append(server)
        if initialize:
            server.initialize(**capabilities)
        return server

    def listen(self, where, *args, env=None):
        """A new server with no client yet, at a URL or anywhere on "ws" or "unix"."""
        if where == "ws":
            where = "ws://127.0.0.1:0"
        elif where == "unix":
            where = f"unix://{self.socket_path()}"
        argv = [*self._argv(args), "--listen", where]
        server = SocketServer(argv, self.env | (env or {}), self.project, self._check)
        self._servers.append(server)
        server.wait_until_listening(where)
        return server

    def socket_path(self):
        """Outside the site, whose own path may be too long for a socket."""
        return Path(self._scratch.enter_context(tempfile.TemporaryDirectory())) / "s"

    def _argv(self, args):
        return [self.executable, *(args if "app-server" in args else ("app-server", *args))]

    def configure(self, text):
        """Write threadfork's own config, which lies over the mock's."""
        self.home.mkdir(exist_ok=True)
        (self.home / "config.toml").write_text(text)

    def administer(self, **files):
        """Give later servers an /etc/codex of their own, with these TOML files."""
        folder, script = self.root / "etc-codex", self.root / "administered"
        folder.mkdir()
        for name, text in files.items():
            (folder / f"{name}.toml").write_text(text)
        mounts = f"--dev-bind / / --tmpfs /etc --bind {folder} /etc/codex"
        script.write_text(f'#!/bin/sh\nexec bwrap {mounts} {self.executable} "$@"\n')
        script.chmod(0o755)
        self.executable = str(script)

    def restart(self, server):
        assert server.stop() == 0
        return self.spawn()

    def rollouts(self):
        return sorted(self.codex_home.rglob("rollout-*.jsonl"))

    def rollout(self, thread_id):
        (path,) = (path for path in self.rollouts() if thread_id in path.name)
        return path

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.home.rglob("*") if path.is_file())
