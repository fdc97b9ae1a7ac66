"""A thread in a small project, with short ways to change its files and to go back."""

import os
import subprocess
from pathlib import Path

from tests.support.model import completed, says
from tests.support.tooling import will_call

LINES = "".join(f"line {number}\n" for number in range(1, 21))


def git(folder, *args):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    return subprocess.check_output(["git", *identity, *args], cwd=folder, text=True).strip()


def files_in(folder):
    """Each file's bytes and permissions, and each link's target."""
    paths = (p for p in Path(folder).rglob("*") if ".git" not in p.relative_to(folder).parts)
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode & 0o777)
        for path in paths
        if path.is_symlink() or path.is_file()
    }


def changed(reply):
    return {file["path"]: file["status"] for file in reply["files"]}


class Work:
    """One thread and its folder."""

    def __init__(self, server, model, folder, thread_id):
        self.server, self.model, self.folder, self.id = server, model, Path(folder), thread_id

    @staticmethod
    def start(server, model, folder, *, has_git=True):
        folder.mkdir(exist_ok=True)
        (folder / "a.txt").write_text(LINES)
        (folder / "b.txt").write_text("b\n")
        if has_git:
            (folder / ".gitignore").write_text("*.log\n")
            for command in (("init", "-q"), ("add", "."), ("commit", "-qm", "first")):
                git(folder, *command)
        thread_id = server.start(cwd=str(folder), sandbox="danger-full-access")
        return Work(server, model, folder, thread_id)

    def call(self, method, **params):
        return self.server.call(f"thread/{method}", threadId=self.id, **params)

    def refusal(self, method, **params):
        return self.server.refusal(f"thread/{method}", threadId=self.id, **params)

    def run(self, command, meanwhile=None):
        """A turn in which the agent runs a command. Returns the turn's id."""
        will_call(self.model, "exec_command", {"cmd": command, "login": False})
        self._before_answer(meanwhile)
        turn = self.server.turn(self.id, command)
        assert turn["status"] == "completed"
        return turn["id"]

    def patch(self, body, meanwhile=None):
        """A turn that applies a patch. `meanwhile` is called before the model's last answer."""
        will_call(self.model, "apply_patch", {"input": f"*** Begin Patch\n{body}\n*** End Patch"})
        self._before_answer(meanwhile)
        return self.server.turn(self.id, "patch")["id"]

    def _before_answer(self, action):
        if action:
            self.model._scripts.append(lambda _: action() or [*says("done"), completed()])

    def fork(self, **params):
        fork = self.server.fork(self.id, **{"workspace": {}} | params)
        return Work(self.server, self.model, fork["cwd"], fork["id"])

    def rewind(self, turn_id, **params):
        return self.call("rewind", beforeTurnId=turn_id, **params)

    def undo(self, done, **params):
        return self.call("operation/undo", operationId=done["operationId"], **params)

    def log(self):
        return [(each["kind"], each["undone"]) for each in self.call("operation/list")["data"]]

    def turn_ids(self):
        return [turn["id"] for turn in self.server.turns(self.id)]

    def files(self):
        return files_in(self.folder)

    def text(self, name):
        return (self.folder / name).read_text()

    def edit(self, name, old, new):
        assert old in self.text(name)
        (self.folder / name).write_text(self.text(name).replace(old, new, 1))

    def told(self):
        """All that the model is sent in one more turn."""
        self.server.turn(self.id, "next")
        return str(self.model.requests[-1].body)
