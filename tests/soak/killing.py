"""Keeps a window at work, on one server after another, each killed in the middle of a request."""

import threading
import time
from contextlib import contextmanager, suppress
from itertools import count

from tests.soak.window import Window
from tests.support.servers import Server

VICTIMS = ("turn", "compact", "fork", "rename", "archive", "unarchive", "revert", "restore")
VICTIMS += ("delete", "resume")
WARM_UP = 12  # the most pieces of work before a kill is aimed
PATIENCE = 60  # pieces of work after which any request will do

_numbers = count()


@contextmanager
def serving(site, ledger):
    """A new server. `Site.spawn` would keep each one's messages to the end."""
    log = site.root / f"stderr-{next(_numbers)}.log"
    server = Server([site.executable, "app-server"], site.env, site.project, log, lambda *_: None)
    try:
        server.initialize(forkApi=True)
        yield server
    finally:
        with suppress(ValueError):  # a kill may tear its last line
            server.stop()
        if "Traceback" in server.stderr:
            ledger.faults.append(f"a server logged this:\n{server.stderr}")


class Killer:
    """Picks a kind of request, and a moment within the time that such a request takes."""

    def __init__(self, server, random, durations):
        self.fired = threading.Event()
        self.pieces = -random.randrange(WARM_UP)
        self._server = server
        self._random = random
        self._durations = durations
        self._victim = random.choice(VICTIMS)
        self._timer = None
        self._last = None

    def before_sending(self, kind):
        now = time.monotonic()
        if self._last:
            earlier, since = self._last
            self._durations[earlier] = 0.8 * self._durations.get(earlier, 0) + 0.2 * (now - since)
        self._last = kind, now
        is_due = self.pieces > PATIENCE or (self.pieces >= 0 and kind == self._victim)
        if is_due and not self._timer:
            delay = self._random.random() * self._durations.get(kind, 0.01)
            self._timer = threading.Timer(delay, self._fire)
            self._timer.start()

    def _fire(self):
        self.fired.set()
        self._server.process.kill()


def work_until_killed(site, ledger, pool, random, durations):
    with serving(site, ledger) as server:
        killer = Killer(server, random, durations)
        window = Window(server, ledger, pool, random, killer.before_sending)
        try:
            while True:
                window.work()
                killer.pieces += 1
        except (AssertionError, BrokenPipeError, ValueError):  # as `Wire` meets a closed pipe
            if not killer.fired.is_set():
                raise
