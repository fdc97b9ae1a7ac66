"""Drives the ACP adapter as an editor does."""

import json

from tests.interop.programs import node_program
from tests.support.servers import Server


class Editor(Server):
    """The adapter's process, which starts the server under test."""

    def __init__(self, site, stderr_path):
        env = site.env | {"CODEX_PATH": site.executable, "NO_BROWSER": "1"}
        super().__init__([node_program("codex-acp")], env, site.project, stderr_path, _anything)
        self._place = {"cwd": str(site.project), "mcpServers": []}
        write = self.write
        self.write = lambda line: write(json.dumps({"jsonrpc": "2.0", **json.loads(line)}).encode())

    def open(self, method, **params):
        return self.call(method, **self._place, **params)

    def ask(self, session_id, text):
        prompt = [{"type": "text", "text": text}]
        return self.send("session/prompt", sessionId=session_id, prompt=prompt)

    def prompt(self, session_id, text):
        return self.result(self.ask(session_id, text))["stopReason"]

    def cancel(self, session_id):
        params = {"sessionId": session_id}
        self.write(json.dumps({"method": "session/cancel", "params": params}).encode())

    def await_update(self, **fields):
        def matches(message):
            update = (message.get("params") or {}).get("update", {})
            return all(update.get(name) == value for name, value in fields.items())

        self.take(matches)

    def chunks(self, session_id):
        """The pieces of prompts and answers that the editor has been given to show."""
        updates = (
            n["update"] for n in self.notices("session/update") if n["sessionId"] == session_id
        )
        return [
            u["content"]["text"] for u in updates if u["sessionUpdate"].endswith("message_chunk")
        ]


def _anything(*_):
    """These messages are ACP's, and not for our schemas to judge."""
