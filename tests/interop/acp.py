"""Drives an ACP agent as an editor does."""

import json
from contextlib import contextmanager

from tests.support.servers import Server


class Editor(Server):
    """An agent's process. `check` judges each of its messages."""

    def __init__(self, argv, env, site, stderr_path, check):
        super().__init__(argv, site.env | env, site.project, stderr_path, check)
        self._place = {"cwd": str(site.project), "mcpServers": []}
        write = self.write
        self.write = lambda line: write(json.dumps({"jsonrpc": "2.0", **json.loads(line)}).encode())

    def open(self, method, **params):
        return self.call(method, **self._place | params)

    def ask(self, session_id, text, *blocks):
        prompt = [{"type": "text", "text": text}, *blocks]
        return self.send("session/prompt", sessionId=session_id, prompt=prompt)

    def prompt(self, session_id, text, *blocks):
        return self.result(self.ask(session_id, text, *blocks))["stopReason"]

    def cancel(self, session_id):
        params = {"sessionId": session_id}
        self.write(json.dumps({"method": "session/cancel", "params": params}).encode())

    @contextmanager
    def at_once(self):
        """What is sent inside reaches the agent in one piece."""
        lines = []
        self.write_raw = lines.append
        yield
        del self.write_raw
        self.write_raw(b"".join(lines))

    def await_update(self, **fields):
        def matches(message):
            update = (message.get("params") or {}).get("update", {})
            return all(update.get(name) == value for name, value in fields.items())

        return self.take(matches)["params"]["update"]

    def updates(self, session_id, *kinds):
        found = (
            n["update"] for n in self.notices("session/update") if n["sessionId"] == session_id
        )
        return [update for update in found if update["sessionUpdate"] in kinds]

    def chunks(self, session_id):
        """The pieces of prompts and answers that the editor has been given to show."""
        updates = self.updates(session_id, "user_message_chunk", "agent_message_chunk")
        return [update["content"].get("text", update["content"]["type"]) for update in updates]
