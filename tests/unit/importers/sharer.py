"""`threadfork`, with limits so low that it shares any work: sharer.py HOW MISHAP ARGS...

HOW is `alone`, `sidecars` or `crew`. A MISHAP befalls whoever makes a Codex source's fifth
turn: a copy, but for `unreadable`. Each copy that is started or lost is told on stderr.
"""

import errno
import itertools
import os
import signal
import sys

from threadfork import limits
from threadfork.cli.main import main
from threadfork.importers import crew, sidecars
from threadfork.importers.codex.turns import CodexTurn

how, mishap, *args = sys.argv[1:]
leader, real_fork, real_drafts, forks = os.getpid(), os.fork, CodexTurn.drafts, itertools.count(1)


def fork():
    if mishap == "no-second-copy" and next(forks) % 2 == 0:
        raise OSError(errno.EAGAIN, "too many processes")
    os.write(2, b"copied\n")
    return real_fork()


def drafts(turn, reader):
    if turn.prompts == 5 and mishap == "unreadable":
        raise OSError(errno.EIO, "Input/output error")
    if turn.prompts == 5 and os.getpid() != leader:
        match mishap:
            case "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            case "ctrl-c" | "ignored-ctrl-c":
                os.killpg(leader, signal.SIGINT)
            case "leader-killed":
                os.kill(leader, signal.SIGKILL)
                while True:  # a long piece of work
                    signal.pause()
    return real_drafts(turn, reader)


class Lost(sidecars.Lost):
    def __init__(self):
        os.write(2, b"lost\n")


os.fork, CodexTurn.drafts, sidecars.Lost = fork, drafts, Lost
limits.IMPORT_ALONE_BYTES = limits.STAGED_SMALL_BYTES = 1
limits.IMPORT_BATCH_BYTES = 500
sidecars.cores = lambda: 1 if how == "alone" else 2
if how == "sidecars":
    crew._shares = lambda _: []
if how == "crew":
    limits.IMPORT_ALONE_BYTES = limits.IMPORT_SOURCE_BYTES
if mishap == "ignored-ctrl-c":  # as in a script's background job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
main(args)
