"""Brings a fault, and the user's edits, at chosen steps of one operation."""

from tests.support.stepped_server import GIT_DIED

KILL, KILL_WITH_GIT, FULL_DISK = FAULTS = ("kill", "kill with git", "full disk")
RISKY_ODDS = 8  # how much likelier an edit is just before a file moves


class Saboteur:
    """Watches a server's steps. `steps` is about how many the operation takes.

    A kill with git waits from its step for a git that writes, and ends both in mid-write.
    """

    def __init__(self, server, fault, steps, random, edit, story):
        self.taken = 0
        self.has_hit = False
        self._git = None
        self._server, self.fault, self._edit, self._story = server, fault, edit, story
        self._due = random.randint(1, steps)
        self._random = random
        self._haste = random.choice((0, 1, 1, 4)) / steps if fault else 0  # edits a step

    def on_step(self, name):
        self.taken += 1
        is_risky = name.startswith(("os.rename", "os.link"))
        if self._random.random() < self._haste * (RISKY_ODDS if is_risky else 1):
            self._story.append(f"  step {self.taken}, {name}:")
            self._edit()
        if self.has_hit or self.taken < self._due or not self.fault:
            return False
        if self.fault == KILL_WITH_GIT and name != GIT_DIED:
            self._git = name
            return True
        self.has_hit = True
        where = self._git if name == GIT_DIED else name
        self._story.append(f"  step {self.taken}, {where}: {self.fault}")
        if self.fault == FULL_DISK:
            self._server.set_disk_full(True)
        else:
            self._server.kill(children=self.fault == KILL_WITH_GIT)
        return False
