"""A remote MCP server that is its own OAuth server. Its user agrees to every login at once."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support import mcp_plain


@contextmanager
def serving():
    """Give the server. It takes its `access` token, and its `refresh` token once."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.access = server.refresh = server.challenge = None
        server.issued = 0
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, body=None, headers=()):
        data = b"" if body is None else json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            own = {"content-type": "application/json", "content-length": len(data)}
            for header in (own | dict(headers)).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

    def do_GET(self):
        origin, url = self.server.origin, urlsplit(self.path)
        if "oauth-protected-resource" in url.path:
            self.send(200, {"resource": f"{origin}/mcp", "authorization_servers": [origin]})
        elif "oauth-authorization-server" in url.path:
            names = ("authorization", "token", "registration")
            endpoints = {f"{name}_endpoint": f"{origin}/{name}" for name in names}
            kinds = {"response_types_supported": ["code"]}
            kinds["code_challenge_methods_supported"] = ["S256"]
            self.send(200, {"issuer": origin} | endpoints | kinds)
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            self.server.challenge = query["code_challenge"]
            back = urlencode({"code": "code", "state": query["state"]})
            self.send(302, headers={"location": f"{query['redirect_uri']}?{back}"})
        else:
            self.send(405)

    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/registration":
            self.send(201, json.loads(data) | {"client_id": "client"})
        elif self.path == "/token":
            self.issue(dict(parse_qsl(data)))
        elif self.headers["authorization"] != f"Bearer {self.server.access}":
            where = f"{self.server.origin}/.well-known/oauth-protected-resource"
            self.send(401, {}, {"www-authenticate": f'Bearer resource_metadata="{where}"'})
        elif "id" not in (request := json.loads(data)):
            self.send(202)
        else:
            try:
                outcome = {"result": mcp_plain.answer(request["method"], request.get("params", {}))}
            except ValueError as error:
                outcome = {"error": {"code": -32601, "message": str(error)}}
            self.send(200, {"jsonrpc": "2.0", "id": request["id"]} | outcome)

    def issue(self, form):
        server, digest = self.server, hashlib.sha256(form.get("code_verifier", "").encode())
        proof = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
        if proof != server.challenge and form.get("refresh_token", "") != server.refresh:
            self.send(400, {"error": "invalid_grant"})
            return
        server.issued += 1
        server.access, server.refresh = f"access-{server.issued}", f"refresh-{server.issued}"
        tokens = {"access_token": server.access, "refresh_token": server.refresh}
        self.send(200, tokens | {"token_type": "Bearer", "expires_in": 3600})
