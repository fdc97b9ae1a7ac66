"""One project and its home, through a few rounds. A round is an operation, a fault and checks."""

import os
import subprocess
from functools import partial
from pathlib import Path

from tests.soak.files.faults import Saboteur
from tests.soak.files.user import User, fill, lines_in, lines_of
from tests.support.servers import Site
from tests.support.stepped_server import SteppedServer
from tests.support.wire import Refused

OPERATIONS = ("fork", "snapshot", "patch", "merge", "removal")
RACES = ("source-changed", "unmerged-changes")  # refusals that an edit meanwhile may bring
REFUSED = -32600
LIST_REFS = ("for-each-ref", "--format=%(refname)")


class World:
    """A thread that works in the project, a fork of it with a workspace, and their user."""

    def __init__(self, root, model, random, is_git):
        self.story = []  # what happened, to be read after a failure
        self.is_mixed = False  # the user's saves left a part of a change, so merges may conflict
        self._random = random
        self._is_git = is_git
        self._site = Site(root, model.url, None)
        self._project, self._home = self._site.project, self._site.home
        self._user = User(self._project)
        self._servers = []  # the first works, and a second stands by
        self._turns = {}  # by id, the lines that the turn's snapshot must hold
        self._recorded = set()  # the turns that met no fault, and so must have a snapshot
        self._workspaces = {}  # by thread id, as last listed and without the removed ones
        self._fork_id = self._fork = self._saboteur = self._written_before = None

    def __enter__(self):
        fill(self._project)
        if self._is_git:
            self._git("init", "-qb", "main", "--template=")
            self._git("add", ".")
            self._git("-c", "user.name=u", "-c", "user.email=u@example.invalid", "commit", "-qm.")
        self._start_server()
        self._parent = self._server.start(sandbox="workspace-write")
        self._server.call("thread/name/set", threadId=self._parent, name="p")
        self._check_workspaces(set())
        return self

    def __exit__(self, *_):
        _check_logs([server.stop() for server in self._servers])

    def play(self, operation, fault=None, steps=1):
        """Play a round, with the fault at one of the first `steps` steps. Return its saboteur."""
        random, server = self._random, self._server
        if fault and len(self._servers) == 1 and random.random() < 0.25:
            self._start_server()
        self.story.append(f"{operation}{', beside a second server' * (len(self._servers) - 1)}")
        self._edit(self._project)
        act, work = self._prepare(operation)
        if random.random() < 0.2:  # a file with a second link is changed in another way
            (self._site.root / f"link-{len(self.story)}").hardlink_to(self._project / "a.txt")
        self._user.open_files(self._project, self._fork)
        self._written_before = set(self._user.written)
        before = lines_in(self._project, pattern="*.txt")
        folders = {"merge": [self._project] * 3 + [self._fork], "removal": [self._fork]}

        def edit():
            self._edit(random.choice(folders.get(operation, [self._project])))

        self._saboteur = Saboteur(server, fault, steps, random, edit, self.story)
        is_done = self._attempt(act)
        if server.is_killed:
            _check_logs([self._servers.pop(0).stop()])
            if random.random() < 0.3:
                edit()
        else:
            server.set_disk_full(False)
        if not self._servers:
            self._start_server()
        elif self._saboteur.has_hit:  # a running server settles what is left before it works there
            self._check_all_or_nothing(work, self._new_fork()[1], is_done)
        self._check_workspaces(before, adopt=operation == "fork")
        self._check_all_or_nothing(work, self._project, is_done)
        self._check_next_merge()
        self._check_nothing_is_lost()
        self._check_nothing_is_left()
        return self._saboteur

    def check_snapshots(self):
        """Fork with the files of every turn so far."""
        for turn_id, lines in self._turns.items():
            try:
                _, folder = self._new_fork(lastTurnId=turn_id)
            except Refused as refusal:
                if turn_id in self._recorded or refusal.reason != "no-snapshot":
                    raise
            else:
                assert not (lacking := lines - lines_in(folder)), f"{folder} lacks {lacking}"

    def _prepare(self, operation):
        """Return a function that does the operation, and the work that it brings, if any."""
        if operation == "fork":
            return self._new_fork, None
        if operation in ("snapshot", "patch"):
            work = self._user.plan("patch", self._project) if operation == "patch" else None
            self._server.call("thread/resume", threadId=self._parent, excludeTurns=True)
            return partial(self._turn, work.patch if work else "look"), work
        work = self._user.plan("merge", self._fork)
        if operation == "merge":
            self._user.do(work, self._fork)
            return self._merge, work
        if force := self._random.random() < 0.7:
            self._user.do(work, self._fork)
        self._edit(self._fork, "results.log")
        return partial(self._remove, force), None

    def _attempt(self, act):
        """Do an operation under its fault. Return something true if it was reported as done."""
        self._server.watch(self._saboteur.on_step)
        try:
            return act()
        except Refused as refusal:
            self.story.append(f"  refused: {refusal.reason}: {refusal}")
            if refusal.code != REFUSED or not (self._saboteur.has_hit or refusal.reason in RACES):
                raise
        except (AssertionError, BrokenPipeError, ValueError):  # as `Wire` meets a closed pipe
            if not self._server.is_killed:
                raise
        finally:
            self._server.watch(None)

    def _turn(self, prompt):
        lines = lines_in(self._project, pattern="*.txt")
        turn_id = self._server.begin(self._parent, prompt)
        self._turns[turn_id] = lines
        status = self._server.end_of(turn_id)["status"]
        if not self._saboteur.has_hit:
            assert status == "completed", f"the turn is {status}"
            self._recorded.add(turn_id)
        items = [
            n["item"] for n in self._server.notices("item/completed") if n["turnId"] == turn_id
        ]
        is_patched = any(i["type"] == "fileChange" and i["status"] == "completed" for i in items)
        assert is_patched or prompt == "look" or self._saboteur.fault, "the patch was not applied"
        return is_patched

    def _new_fork(self, **params):
        workspace = {"provider": "git-worktree" if self._is_git else "copy"}
        fork = self._server.fork(self._parent, workspace=workspace, **params)
        return fork["id"], Path(fork["cwd"])

    def _merge(self):
        result = self._server.call("thread/workspace/merge", threadId=self._fork_id)
        assert self.is_mixed or not result["conflicts"], f"these conflict: {result['conflicts']}"
        return result

    def _remove(self, force):
        params = {"threadId": self._fork_id, "confirmPath": str(self._fork), "force": force}
        result = self._server.call("thread/workspace/remove", **params)
        self.story.append(f"  removed: {result.get('recovery')}")

    def _check_workspaces(self, lines, adopt=False):
        """Check that each new workspace has its thread and `lines`.

        Go on in a new one if `adopt` is set, or if the fork's own was removed.
        """
        listed = self._server.call("workspace/list", limit=1000)["data"]
        owned = {each["threadId"]: each["workspaceFork"] for each in listed}
        known = self._workspaces
        self._workspaces = {key: own for key, own in owned.items() if own["status"] != "removed"}
        for thread_id, own in self._workspaces.items():
            assert own["status"] == "active", f"{own['path']} is {own['status']}"
            if thread_id not in known:
                self._server.call("thread/read", threadId=thread_id)
                assert not (lacking := lines - lines_in(own["path"])), f"{own} lacks {lacking}"
                if self._fork_id not in self._workspaces or adopt:
                    self._fork_id, self._fork = thread_id, Path(own["path"])
        if self._fork_id not in self._workspaces:
            self._new_fork()
            self._check_workspaces(lines)

    def _check_all_or_nothing(self, work, folder, is_done):
        """Check the parts of a merge or a patch, in all files that the user left alone."""
        if work:
            saved = {p for k, p in self._user.written.items() if k not in self._written_before}
            parts = work.parts_in(folder)
            ours = {parts[name] for name in parts if self._project / name not in saved}
            assert len(ours | ({True} if is_done else set())) == 1, f"{folder} has parts: {parts}"
            self.is_mixed = len(set(parts.values())) > 1

    def _check_next_merge(self):
        self._edit(self._fork, "a.txt")
        self._merge()
        lacking = lines_in(self._fork, pattern="*.txt") - lines_in(self._project)
        assert self.is_mixed or not lacking, f"the next merge did not bring {lacking}"

    def _check_nothing_is_lost(self):
        """What was written in the project must be there, not just in a fork or a snapshot."""
        found = lines_in(self._project, self._home / "journal" / "kept")
        lost = {line: path for line, path in self._user.written.items() if line not in found}
        found = lines_in(self._fork.parent, *self._home.glob("workspaces/*/kept"))
        for store in self._home.glob("snapshots/*/HEAD") if lost.keys() - found else ():
            git = partial(self._git, f"--git-dir={store.parent}")
            kept = [ref for ref in git(*LIST_REFS).split() if "/removed/" in ref]
            found |= lines_of(git("grep", "-h", "", *kept)) if kept else set()
        lost = {k: p for k, p in lost.items() if k not in found or p.is_relative_to(self._project)}
        assert not lost, f"the user's writes are lost: {lost}"

    def _check_nothing_is_left(self):
        """No scratch name, half-made workspace, ref or lock of ours may be left."""
        walked = os.walk(self._site.root)  # a live server may be pruning its store
        left = [
            Path(at, n) for at, inner, _ in walked for n in inner if n.startswith(".threadfork-")
        ]
        left += self._project.glob(".git/**/*.lock")
        folders = {Path(own["path"]) for own in self._workspaces.values()}
        left += (
            p for p in self._fork.parent.iterdir() if p not in folders and ".removed-" not in p.name
        )
        if self._is_git:
            branches = ["main", *(own["branch"] for own in self._workspaces.values())]
            left += set(self._git(*LIST_REFS).split()) - {f"refs/heads/{b}" for b in branches}
        assert not left, f"these were left: {left}"

    @property
    def _server(self):
        return self._servers[0]

    def _start_server(self):
        self._servers.append(SteppedServer(self._site))
        self._servers[-1].call("thread/loaded/list")  # it has started once it answers this

    def _edit(self, folder, name=None):
        self.story.append(f"  {self._user.edit(folder, self._random, name)}")

    def _git(self, *args):
        return subprocess.check_output(
            ["git", *args], cwd=self._project, env=self._site.env, text=True
        )


def _check_logs(logs):
    assert not any("Traceback" in log for log in logs), "a server logged this:\n" + "".join(logs)
