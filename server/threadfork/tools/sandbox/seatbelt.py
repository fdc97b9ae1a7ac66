"""The sandbox on macOS. It has not been run on a Mac.

Of the rules that match, the last one holds. Paths are parameters, so that none is read as a rule.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from threadfork.tools.file_access import FileAccess
from threadfork.tools.sandbox.command import Command
from threadfork.tools.sandbox.paths import anchors, boundaries, make_roots

PROGRAM = "/usr/bin/sandbox-exec"

_BASE = """\
(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"""

# Java asks for the processor's kind by a write, and many programs read the power state and the
# user's preferences as they start.
_RUNTIMES = """\
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow user-preference-read)
(allow ipc-posix-shm-read* (ipc-posix-name-prefix "apple.cfprefs."))
(allow mach-lookup
  (global-name "com.apple.PowerManagement.control" "com.apple.bsd.dirhelper")
  (global-name "com.apple.cfprefsd.agent" "com.apple.cfprefsd.daemon")
  (local-name "com.apple.cfprefsd.agent"))
"""

# These follow the rules for files. A command may use the terminals that it opens, and no others.
_DEVICES = """\
(deny file-read-data file-write-data (regex #"^/dev/ttys"))
(allow pseudo-tty)
(allow file-read-data file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx") (subpath "/dev/fd")
  (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))
"""

# IP only. The one Unix socket is the resolver's, and the services check certificates.
_NETWORK = """\
(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.system.opendirectoryd.membership" "com.apple.networkd")
  (global-name "com.apple.trustd.agent" "com.apple.SecurityServer" "com.apple.ocspd"))
"""

_VERDICTS = {
    "deny": ["deny file-read* file-write*"],
    "read": ["allow file-read*", "deny file-write*"],
    "write": ["allow file-read* file-write*"],
}


class Seatbelt:
    def close(self) -> None:
        """Do nothing, because its commands share nothing."""

    @contextmanager
    def confine(self, files: FileAccess, network: bool, command: Command) -> Iterator[Command]:
        make_roots(files)
        parameters: list[str] = []

        def rule(verdict: str, match: str, path: Path | str) -> str:
            name = f"PATH_{len(parameters) // 2}"
            parameters.extend(["-D", f"{name}={path}"])
            return f'({verdict} ({match} (param "{name}")))\n'

        entries = boundaries(files)
        rules = [_BASE, _RUNTIMES, _NETWORK if network else ""]
        rules += (rule(v, "subpath", p) for p in entries for v in _VERDICTS[entries[p]])
        rules += (rule(_VERDICTS["deny"][0], "literal", path) for path in files.blanked)
        fixed = (*(p for p in entries if entries[p] == "write"), *anchors(files), *files.links)
        rules += (rule("deny file-write-unlink", "literal", path) for path in fixed)
        rules.append(_DEVICES)
        if terminal := command.terminal:
            rules.append(
                rule("allow file-read-data file-write-data file-ioctl", "literal", terminal)
            )
        argv = (PROGRAM, "-p", "".join(rules), *parameters, "--", *command.argv)
        yield replace(command, argv=argv)
