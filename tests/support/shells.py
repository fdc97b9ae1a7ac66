"""Calls the shell tools in-process, on real processes, for a user with scripted answers."""

import os
import re
import shlex
import sys
from contextlib import asynccontextmanager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import count

import anyio
import pytest

from tests.support.model import PATIENCE
from threadfork.config.source import ConfigSource
from threadfork.history.settings import Sandbox, Settings
from threadfork.tools.bounds import bounds_for
from threadfork.tools.events import OutputDelta
from threadfork.tools.shell import Terminals, shell_tools
from threadfork.tools.tool import Invocation, ToolError

FULL_ACCESS = Sandbox("danger-full-access")
READ_ONLY = Sandbox("read-only")
WORKSPACE = Sandbox("workspace-write", exclude_slash_tmp=True, exclude_tmpdir=True)


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


class User:
    """A tool's host."""

    def __init__(self):
        self.decision = "accept"
        self.questions = []
        self.events = []
        self.shown = []
        self._changed = anyio.Event()

    @property
    def deltas(self):
        return [event.text for event in self.events if isinstance(event, OutputDelta)]

    async def sees(self, text):
        with anyio.fail_after(PATIENCE):
            while text not in "".join(self.deltas):
                self._changed = anyio.Event()
                await self._changed.wait()

    def show(self, action):
        self.shown.append(action)

    def emit(self, event):
        self.events.append(event)
        self._changed.set()

    async def room(self):
        pass

    async def ask(self, question):
        self.questions.append(question)
        return {"decision": self.decision}


@dataclass
class Outcome:
    item: object
    told: list

    @property
    def output(self):
        return self.item.output.text if self.item and self.item.output else self.told[1]

    @property
    def exit_code(self):
        """As the model is told it."""
        return int(re.search(r"^Process exited with code (\d+)$", self.told[0], re.M)[1])

    @property
    def session(self):
        return int(re.search(r"^Process running with session ID (\d+)$", self.told[0], re.M)[1])


class Shell:
    def __init__(self, root, tasks):
        self.user_home = root / "user"
        self.cwd = root / "work" / "project"
        self.home = root / "data" / "home"
        self.config = root / "codex" / "config.toml"
        for folder in (self.user_home, self.cwd, self.home, self.config.parent):
            folder.mkdir(parents=True)
        self.sandbox = FULL_ACCESS
        self.flags = {"model_providers": {"p": {"env_key": "PROVIDER_KEY"}}}
        self.policy = "on-request"
        self.user = User()
        self.tasks = tasks
        self.terminals = Terminals(tasks, nullcontext)
        self.last_call = None
        self._approved = set()
        self._ids = count()

    async def call(self, name, **arguments):
        settings = Settings(cwd=str(self.cwd), approval_policy=self.policy, sandbox=self.sandbox)
        config = ConfigSource(self.home, self.flags).load(cwd=settings.cwd)
        bounds = bounds_for(self.sandbox, settings.cwd, config)
        tools = {t.spec.name: t for t in shell_tools(self.terminals, bounds, config)}
        call = Invocation(f"call{next(self._ids)}", arguments, settings, self.user, self._approved)
        self.last_call = call
        try:
            told = [part.text for part in await tools[name].run(call)]
        except ToolError as error:
            told = [str(error)]
        return Outcome(call.item, told)

    async def run(self, cmd, **arguments):
        arguments = {"yield_time_ms": PATIENCE * 1000, **arguments}
        return await self.call("exec_command", cmd=cmd, **arguments)

    async def type(self, session, chars, **arguments):
        arguments = {"yield_time_ms": PATIENCE * 1000, **arguments}
        return await self.call("write_stdin", session_id=session, chars=chars, **arguments)

    async def background(self, cmd, until="", **arguments):
        """The session of a command that has printed `until`."""
        outcome = await self.run(cmd, yield_time_ms=0, **arguments)
        printed = outcome.output
        with anyio.fail_after(PATIENCE):
            while until not in printed:
                outcome = await self.type(outcome.session, "", yield_time_ms=10)
                printed += outcome.output
        return outcome.session


@asynccontextmanager
async def open_shell(root):
    async with anyio.create_task_group() as tasks:
        shell = Shell(root, tasks)
        with closing(shell.terminals.sandbox), pytest.MonkeyPatch.context() as patch:
            patch.setenv("HOME", str(shell.user_home))
            patch.setenv("CODEX_HOME", str(shell.config.parent))
            yield shell
        tasks.cancel_scope.cancel()


async def succeeding(shell, *commands):
    """Those of the commands that succeed."""
    script = "".join(f"({c}) >/dev/null 2>&1 && echo {n}\n" for n, c in enumerate(commands))
    done = await shell.run(script + "true")
    assert done.item.exit_code == 0, done.told
    return [commands[int(number)] for number in done.output.split()]


class Lifeline:
    """A named pipe that a command's child holds open, so that its end proves the child's."""

    def __init__(self, path, descriptor):
        self.child = f"{{ (exec 3>{path}; echo held; exec sleep 1000) & }}"
        self.descriptor = descriptor

    async def cut(self):
        with anyio.fail_after(PATIENCE):
            await anyio.wait_readable(self.descriptor)
        return os.read(self.descriptor, 1) == b""


@contextmanager
def lifeline(folder):
    path = folder / "lifeline"
    os.mkfifo(path)
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield Lifeline(path, descriptor)
    finally:
        os.close(descriptor)
