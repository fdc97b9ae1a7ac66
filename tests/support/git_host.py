"""A git host on loopback: the real `git http-backend`, behind a login."""

import os
import subprocess
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USER, PASSWORD = "someone", "open-sesame"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, body = self.server, self._body()
        login = b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {login}":
            self._answer(401, b'WWW-Authenticate: Basic realm="git"\r\n\r\n')
            return
        host.received += len(body)
        if host.drops and b"PACK" in body:  # it gets half of a push, and says nothing
            body = body[: len(body) // 2]
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(host.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": USER,
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        ran = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True)
        if not (host.drops and b"PACK" in body):
            self._answer(200, ran.stdout)

    def do_POST(self):
        self.do_GET()

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _answer(self, status, rest):
        self.wfile.write(b"HTTP/1.0 %d -\r\n%b" % (status, rest))


@contextmanager
def git_host(root):
    """Serves the repositories in `root` at its `url`, and counts the bytes `received`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as host:
        host.root, host.received, host.drops = root, 0, False
        host.url = f"http://127.0.0.1:{host.server_port}"
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield host
        finally:
            host.shutdown()
