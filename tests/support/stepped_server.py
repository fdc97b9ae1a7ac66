"""The real server on pipes, which can be made to stop at each step and ask the test what to do.

A step is a change to the disk, or the start of a program. Servers are forked from a process that
has imported everything, so a new one is cheap.
"""

import gc
import importlib
import multiprocessing
import os
import pkgutil
import resource
import stat
import subprocess
import sys
import threading
from contextlib import suppress

import psutil
from pydantic import BaseModel

import threadfork
from tests.support.model import PATIENCE
from tests.support.wire import Wire
from threadfork.__main__ import main

CHANGES = {f"os.{name}" for name in ("chmod", "link", "mkdir", "remove", "rename", "rmdir")}
CHANGES |= {"os.symlink", "os.truncate"}
GIT_DIED = "git died"

_forking = multiprocessing.get_context("forkserver")
_forking.set_forkserver_preload([__name__])


class SteppedServer(Wire):
    """A server process, and the connection over its pipes.

    The function given to `watch` gets each step's name, while the server waits. If it returns true
    before git starts, that git dies at its first write, with its locks held. `GIT_DIED` follows.
    """

    def __init__(self, site):
        pipes = [_forking.Pipe(duplex=False) for _ in range(3)]
        (stdin, self._input), (output, stdout), (errors, stderr) = pipes
        steps, asking = _forking.Pipe()
        self._is_watched = _forking.RawValue("b")
        theirs = (stdin, stdout, stderr, asking)
        given = (site.env, site.project, self._is_watched, *theirs)
        self._process = _forking.Process(target=_serve, args=given, daemon=True)
        self._process.start()
        for end in theirs:
            end.close()
        self.is_killed = False
        self._on_step = None
        self._logged = []
        self._logger = threading.Thread(target=self._logged.extend, args=(_lines(errors),))
        self._logger.start()
        threading.Thread(target=self._answer, args=(steps,), daemon=True).start()
        super().__init__(_lines(output), self._write, lambda *_: None)
        self.initialize(forkApi=True)

    def watch(self, on_step):
        """Call `on_step` at each step from now on, or stop with None."""
        self._on_step, self._is_watched.value = on_step, bool(on_step)

    def set_disk_full(self, is_full):
        """Make each write to a file fail, in the server and in the programs that it starts."""
        most = resource.RLIM_INFINITY
        resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (0 if is_full else most, most))

    def kill(self, *, children=False):
        self.is_killed = True
        others = psutil.Process(self._process.pid).children(recursive=True) if children else []
        self._process.kill()
        for other in others:
            with suppress(psutil.NoSuchProcess):
                other.kill()

    def stop(self):
        """End the input, wait for the process to end, and return what it logged."""
        self._input.close()
        self._process.join(PATIENCE)
        self._process.kill()
        self._logger.join()
        return b"".join(self._logged).decode(errors="replace")

    def _write(self, line):
        os.write(self._input.fileno(), line + b"\n")

    def _answer(self, steps):
        with steps, suppress(EOFError, ConnectionError):
            while True:
                name, on_step = steps.recv(), self._on_step
                dooms_git = on_step and on_step(name)
                if not self.is_killed:
                    steps.send(dooms_git)


def _lines(end):
    with end, open(end.fileno(), "rb", closefd=False) as file:
        yield from file


def _serve(env, cwd, is_watched, stdin, stdout, stderr, asking):
    for number, end in enumerate((stdin, stdout, stderr)):
        os.dup2(end.fileno(), number)
        end.close()
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    mutex = threading.RLock()

    def step(name):
        if not is_watched.value:
            return False
        with mutex:
            asking.send(name)
            return asking.recv()

    _report_changes(step)
    _report_programs(step)
    sys.argv = ["threadfork", "app-server"]
    main()


def _report_changes(step):
    def on_event(event, args):
        if event in CHANGES or (
            event == "open" and args[2] & os.O_CREAT and type(args[0]) is not int
        ):
            step(f"{event} {args[0]}")

    def stepped(real):
        def call(fd, *args):
            if stat.S_ISREG(os.fstat(fd).st_mode):
                step(f"os.{real.__name__}")
            return real(fd, *args)

        return call

    sys.addaudithook(on_event)
    os.write, os.pwrite, os.fsync = map(stepped, (os.write, os.pwrite, os.fsync))


def _report_programs(step):
    start, wait = subprocess.Popen.__init__, subprocess.Popen.wait

    def stepped_start(self, args, **options):
        name = " ".join(str(word) for word in args if word != "-c" and "=" not in str(word))
        self.is_doomed = step(name) and args[0] == "git"
        if self.is_doomed:
            args = ("prlimit", "--fsize=0", "--core=0", *args)
        elif not resource.getrlimit(resource.RLIMIT_FSIZE)[0]:
            options["restore_signals"] = False  # so that it gets an error, as from a full disk
        start(self, args, **options)
        step(f"started {name}")

    def stepped_wait(self, timeout=None):
        code = wait(self, timeout)
        if self.is_doomed and code not in (0, 1):
            step(GIT_DIED)
        return code

    subprocess.Popen.__init__, subprocess.Popen.wait = stepped_start, stepped_wait


def _import_everything():
    """Do once what each server would do on first use."""
    for module in pkgutil.walk_packages(threadfork.__path__, "threadfork."):
        if not module.name.startswith(("threadfork.cli.", "threadfork.tools.mcp.")):
            importlib.import_module(module.name)
    for name in ("anyio._backends._asyncio", "httpcore2", "h11", "watchfiles"):
        importlib.import_module(name)
    models = BaseModel.__subclasses__()
    for model in models:
        models += model.__subclasses__()
        model.model_rebuild(raise_errors=False)
    gc.freeze()


_import_everything()
