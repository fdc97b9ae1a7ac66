"""`Remote`: talks to a git remote through the user's own git, from a scratch repository."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from threadfork import limits
from threadfork.ids import is_uuid
from threadfork.refusal import Refusal
from threadfork.snapshots.folder import Repository
from threadfork.snapshots.store import NO_USER_CONFIG
from threadfork.system import copying
from threadfork.system.git import Git, split, without_files
from threadfork.system.processes import signal_group

HIDDEN, BRANCHES = "refs/threadfork-threads/v1/", "refs/heads/threadfork-threads/v1/"

_OF_ANY_VERSION = re.compile(r"refs/(heads/)?threadfork-threads/")
_USERS_KEYS = r"^(credential|http|url|ssh|protocol)\.|^core\.(sshcommand|askpass|gitproxy)$"
_USERS_VARIABLES = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_PROXY", "GIT_HTTP")
_SETTINGS = {
    "core.alternateRefsPrefixes": "refs/none/",  # or a fetch names the home's other commits
    "fetch.fsckObjects": "true",
    "fetch.unpackLimit": "1",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": str(limits.REMOTE_SILENCE_SECONDS),
    "maintenance.auto": "false",
}
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_WANTS_A_LOGIN = re.compile("prompts disabled|Authentication failed|Permission denied|Host key")
_LOGIN_ADVICE = "git cannot ask for a password here: use a credential helper or ssh-agent"
_WATCH_SECONDS = 0.25


class Remote:
    """One remote as it was when it was listed. `git` works on the scratch repository.

    Nothing is written to the user's repository, which only lends its remotes and its logins.
    `waiting` is called while git talks, and may raise to stop it.
    """

    def __init__(
        self,
        given: str,
        folder: Path,
        project: Repository | None,
        scratch: Path,
        waiting: Callable[[], None],
        *,
        is_push: bool = False,
    ) -> None:
        self.url = _url_of(given, folder, project, is_push=is_push)
        self.shown = _CREDENTIALS.sub("", self.url)
        self.git = without_files(scratch).with_variables(NO_USER_CONFIG)
        self._scratch, self._waiting = scratch, waiting
        scratch.mkdir()
        self._talker = _as_the_user(without_files(scratch), project)
        patterns = ("refs/threadfork-threads/*", "refs/heads/*")
        rows = (line.split() for line in self._talk("ls-remote", "--", self.url, *patterns))
        self.refs = {row[1]: row[0] for row in rows if len(row) == 2 and row[0].isalnum()}
        self.threads = {
            name.removeprefix(prefix): name
            for prefix in (BRANCHES, HIDDEN)
            for name in self.refs
            if name.startswith(prefix) and is_uuid(name.removeprefix(prefix))
        }
        self.has_later_layout = any(
            _OF_ANY_VERSION.match(name) and not name.startswith((HIDDEN, BRANCHES))
            for name in self.refs
        )

    def begin(self, objects: Sequence[Path], *, is_sha256: bool) -> None:
        """Create the scratch repository, which may also read these folders of objects."""
        if self.refs and is_sha256 != (len(next(iter(self.refs.values()))) == 64):
            if objects:
                raise self.failure("it and the project differ in whether they use SHA-256")
            is_sha256 = not is_sha256
        kind = "sha256" if is_sha256 else "sha1"
        self.git.run("init", "-q", "--bare", "--template=", f"--object-format={kind}")
        self.git, self._talker = (each.also_reading(*objects) for each in (self.git, self._talker))

    def fetch(self, thread_ids: Collection[str], *, heads_only: bool = False) -> dict[str, str]:
        """Fetch what the scratch repository lacks of these threads, and return their heads."""
        if not thread_ids:
            return {}
        refspecs = "".join(f"+{self.threads[each]}:refs/fetched/{each}\n" for each in thread_ids)
        flags = ("-q", "--no-tags", "--no-recurse-submodules", *["--depth=1"] * heads_only)
        self._talk("fetch", *flags, "--stdin", "--", self.url, stdin=refspecs.encode())
        listed = self.git.line(
            "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/fetched"
        )
        return dict(map(str.split, listed.splitlines()))

    def push(self, head: str, ref: str) -> None:
        """Move a ref on, or delete it if `head` is empty. It is never forced."""
        flags = ("-q", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        try:
            self._talk("push", *flags, "--", self.url, f"{head}:{ref}")
        except Refusal as refusal:
            said = refusal.message
            if re.search(r"\[rejected\]|cannot lock ref|failed to update ref", said):
                said = f"{self.shown}: someone has pushed this thread just now; push again"
            elif "[remote rejected]" in said and head and ref.startswith(HIDDEN):
                said += (
                    "\nThis host may take no refs but branches and tags. The thread can go as the "
                    "branch that everyone sees: pass `--branch`, or `branch`"
                )
            raise Refusal(refusal.reason, said) from None

    def failure(self, cause: str) -> Refusal:
        return Refusal("remote-failed", f"{self.shown}: {cause}")

    def _talk(self, *args: str, stdin: bytes | None = None) -> list[str]:
        """Run git against the remote, within the limits of time and size."""
        deadline, packs = time.monotonic() + limits.GIT_SECONDS, self._scratch / "objects"
        most = copying.size_of(packs) + limits.REMOTE_BYTES
        with self._talker.start(*args) as process:
            try:
                while True:
                    with suppress(subprocess.TimeoutExpired):
                        output, errors = process.communicate(stdin, _WATCH_SECONDS)
                        break
                    stdin = None
                    self._waiting()
                    if time.monotonic() > deadline:
                        raise self.failure(f"`git {args[0]}` did not finish")
                    if copying.size_of(packs) > most:
                        raise self.failure(f"it sends over {limits.REMOTE_BYTES // 10**9} GB")
            except BaseException:
                signal_group(process.pid, signal.SIGKILL)
                raise
        if process.returncode:
            said = _CREDENTIALS.sub("", errors.decode(errors="replace")).strip()
            advice = f"\n{_LOGIN_ADVICE}" if _WANTS_A_LOGIN.search(said) else ""
            raise self.failure(f"`git {args[0]}` failed: {said[-limits.GIT_ERROR_CHARS :]}{advice}")
        return output.decode(errors="replace").splitlines()


def _url_of(given: str, folder: Path, project: Repository | None, *, is_push: bool) -> str:
    """Resolve the name of one of the project's remotes, and make a path absolute."""
    if not given.strip() or not given.isprintable():
        raise Refusal("invalid-input", "`remote` must be a git URL, a path or a remote's name")
    if project:
        for key in ("pushurl", "url") if is_push else ("url",):
            named = project.git.attempt("config", "-z", "--get-all", "--", f"remote.{given}.{key}")
            if urls := split(named.stdout):
                given, folder = urls[0], project.root
                break
    if re.match(r"[^/]*:", given):
        return given
    if not os.path.exists(path := folder / os.path.expanduser(given)):
        fact = f"{given} is no remote of the project, no URL, and no folder"
        raise Refusal("remote-failed", f"{fact}; `git remote -v` lists the project's remotes")
    return os.path.realpath(path)


def _as_the_user(git: Git, project: Repository | None) -> Git:
    """Give git the network, the user's logins, and the project's settings for both.

    They go in variables, because other users can read a command's arguments.
    """
    asked = ("config", "-z", "--get-regexp", _USERS_KEYS)
    everywhere = split(git.attempt(*asked).stdout)
    own = (
        [e for e in split(project.git.attempt(*asked).stdout) if e not in everywhere]
        if project
        else []
    )
    variables = {
        name: value for name, value in os.environ.items() if name.startswith(_USERS_VARIABLES)
    }
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    for number, entry in enumerate(own, first):
        key, has_value, value = entry.partition("\n")
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value if has_value else "true"
    variables["GIT_CONFIG_COUNT"] = str(first + len(own))
    variables["GIT_ALLOW_PROTOCOL"] = "file:git:http:https:ssh"
    return git.with_settings(_SETTINGS).with_variables(variables)
