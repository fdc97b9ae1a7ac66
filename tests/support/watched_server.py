"""The real server, with a journal of what it does to its home and says to its client.

Run as `python watched_server.py FOLDER app-server`. Once FOLDER/armed exists, the index goes into
the journal too, and the process kills itself at the change that the number in that file names.
"""

import os
import pickle
import re
import signal
import stat
import sys
import threading
import zlib
from pathlib import Path

from threadfork.cli.main import main
from threadfork.config.home import find_home

KEPT = re.compile(
    r"\.|(sessions|archived_sessions|blobs|operations)(/.*)?|erasing\.json|\.\w+\.tmp"
)
INDEX = ("index.sqlite", "index.sqlite-wal")


class Watcher:
    def __init__(self, folder):
        self._armed = folder / "armed"
        self._journal = (folder / "journal").open("wb", buffering=0)
        self._home = find_home(None)
        self._opened = {}
        self._changes = 0
        self._mutex = threading.RLock()
        for name in ("open", "close", "write", "fsync", "mkdir", "rename", "replace", "unlink"):
            setattr(os, name, self._wrapped(getattr(self, f"_{name}"), getattr(os, name)))

    def _wrapped(self, watch, real):
        def call(*args, **kwargs):
            with self._mutex:
                return watch(lambda: real(*args, **kwargs), *args)

        return call

    def _open(self, call, path, flags, *_):
        name = self._name(path)
        fd = self._change(call, "create", name) if name and flags & os.O_CREAT else call()
        self._opened[fd] = name
        return fd

    def _close(self, call, fd):
        self._opened.pop(fd, None)
        return call()

    def _write(self, call, fd, data):
        if stat.S_ISFIFO(os.fstat(fd).st_mode):
            self._note("say", bytes(data))
        elif name := self._file(fd):
            return self._change(call, "write", name, bytes(data))
        return call()

    def _fsync(self, call, fd):
        call()
        if name := self._file(fd):
            self._note("sync", name)

    def _mkdir(self, call, path, *_):
        return self._change(call, "mkdir", name) if (name := self._name(path)) else call()

    def _rename(self, call, source, destination):
        name = self._name(source)
        return self._change(call, "rename", name, self._name(destination)) if name else call()

    _replace = _rename

    def _unlink(self, call, path):
        return self._change(call, "unlink", name) if (name := self._name(path)) else call()

    def _change(self, call, *entry):
        if self._armed.exists():
            # A draft counts when it is renamed, and a folder when it gets a file.
            self._changes += entry[0] in ("rename", "unlink") or entry[1].endswith(".jsonl")
            if self._armed.read_text() == str(self._changes):
                os.kill(os.getpid(), signal.SIGKILL)
            files = (self._home / name for name in INDEX)
            index = {f.name: zlib.compress(f.read_bytes(), 1) for f in files if f.exists()}
            self._note("index", index)
        result = call()
        self._note(*entry)
        return result

    def _note(self, *entry):
        self._journal.write(pickle.dumps(entry))

    def _file(self, fd):
        """A descriptor's name, unless a file object closed it and its number was used again."""
        name = self._opened.get(fd)
        path = self._home / name if name else None
        is_same = path and path.exists() and os.path.samestat(path.stat(), os.fstat(fd))
        return name if is_same else None

    def _name(self, path):
        name = os.path.relpath(os.fsdecode(path), self._home)
        return name if KEPT.fullmatch(name) else None


if __name__ == "__main__":
    Watcher(Path(sys.argv.pop(1)))
    main()
