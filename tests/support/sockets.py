"""A server process that listens on a socket, and its clients."""

import re
import signal as signals
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.model import PATIENCE
from tests.support.wire import Wire

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 2


class SocketServer:
    def __init__(self, argv, env, cwd, check):
        self.url = None
        self.check = check
        self.stderr = ""
        self._open = ExitStack()
        self._clients = []
        self._said = threading.Condition()
        self._silent = False
        self.process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, env=env, cwd=cwd, text=True
        )
        self._reader = threading.Thread(target=self._read_stderr, daemon=True)
        self._reader.start()

    def _read_stderr(self):
        with self.process.stderr as lines:
            for line in lines:
                with self._said:
                    self.stderr += line
                    self._said.notify_all()
        with self._said:
            self._silent = True
            self._said.notify_all()

    def says(self, pattern):
        """Wait for this on stderr."""
        with self._said:
            self._said.wait_for(lambda: re.search(pattern, self.stderr) or self._silent, PATIENCE)
        match = re.search(pattern, self.stderr)
        assert match, self.stderr
        return match

    def wait_until_listening(self, url):
        if url.startswith("ws://") or url == "unix://":
            self.url = self.says(r"listening on:.*?(\w+://[^\s\x1b]+)")[1]
            return
        self.url = url
        for _ in range(int(PATIENCE / _POLL_SECONDS)):  # Codex does not announce a Unix socket
            with suppress(FileNotFoundError, ConnectionRefusedError):
                self.dial().close()
                return
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_POLL_SECONDS)
                break
        raise AssertionError(f"nothing listens on {url}: {self.stderr}")

    def dial(self):
        """A bare socket, connected."""
        if self.url.startswith("unix://"):
            family, address = socket.AF_UNIX, self.url.removeprefix("unix://")
        else:
            family, address = socket.AF_INET, ("127.0.0.1", urlsplit(self.url).port)
        sock = self._open.enter_context(socket.socket(family))
        sock.settimeout(PATIENCE)
        sock.connect(address)
        return sock

    def websocket(self, headers=None, **options):
        uri = self.url if self.url.startswith("ws://") else "ws://localhost/"
        options |= {"max_size": None, "ping_interval": None, "open_timeout": PATIENCE}
        opened = connect(uri, sock=self.dial(), additional_headers=headers, **options)
        return self._open.enter_context(opened)

    def connect(self, headers=None, initialize=True, **capabilities):
        client = SocketClient(self, self.websocket(headers))
        self._clients.append(client)
        if initialize:
            client.initialize(**capabilities)
        return client

    def stop(self, signal=None):
        """Returns the exit code."""
        try:
            self.process.send_signal(signal or signals.SIGTERM)
            if signal is None:  # on a socket, Codex waits for running turns until a second one
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(_GRACE_SECONDS)
                self.process.terminate()
            self.process.wait(PATIENCE)
            for client in self._clients:
                client.drain()
        finally:
            self.process.kill()
            self._open.close()
            self._reader.join(PATIENCE)
        return self.process.returncode


class SocketClient(Wire):
    """A WebSocket to a server. Like a client on stdio, it can stop that server."""

    def __init__(self, server, websocket):
        self.websocket = websocket
        self.process = server.process
        self.stop = server.stop
        self._server = server
        super().__init__(self._messages(), lambda m: websocket.send(m, text=True), server.check)

    @property
    def stderr(self):
        return self._server.stderr

    def vanish(self):
        """Go without a closing handshake, as a killed process does."""
        self.websocket.socket.shutdown(socket.SHUT_RDWR)

    def _messages(self):
        with suppress(ConnectionClosed):
            for message in self.websocket:
                yield message.encode()
