"""The sandbox on macOS. It has not been run on a Mac.

Of the rules that match, the last one holds. Paths are parameters, so that none is read as a rule.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from threadfork.tools.bounds import Bounds
from threadfork.tools.sandbox.command import Command
from threadfork.tools.sandbox.paths import anchors, guarded, prepare_roots

PROGRAM = "/usr/bin/sandbox-exec"

_BASE = """\
(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow file-read*)
(deny file-read-data (regex #"^/dev/ttys"))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (subpath "/dev/fd"))
"""

# IP only. The one Unix socket is the resolver's, and the services check certificates.
_NETWORK = """\
(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.trustd.agent"))
"""


@contextmanager
def confine(program: str, bounds: Bounds, command: Command) -> Iterator[Command]:
    roots = prepare_roots(bounds)
    fixed = anchors(roots, guarded(bounds, roots))
    terminals = [command.terminal] if command.terminal else []
    rules = [
        *(("allow file-read-data file-write-data file-ioctl", "literal", t) for t in terminals),
        *(("allow file-write*", "subpath", root) for root in roots),
        *(("deny file-write-unlink", "literal", path) for path in (*roots, *fixed)),
        *(("deny file-write*", "subpath", path) for path in bounds.protected),
        *(("deny file-read*", "subpath", path) for path in bounds.hidden),
    ]
    profile = _BASE + (_NETWORK if bounds.network else "")
    parameters: list[str] = []
    for number, (verdict, match, path) in enumerate(rules):
        profile += f'({verdict} ({match} (param "PATH_{number}")))\n'
        parameters += ["-D", f"PATH_{number}={path}"]
    yield replace(command, argv=(program, "-p", profile, *parameters, "--", *command.argv))
