"""Runs git so that it starts no hook, monitor, signer or prompt, and reaches no network."""

import os
import shutil
import subprocess
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from threadfork import limits
from threadfork.refusal import Refusal

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.ignoreStat": "false",
    "core.splitIndex": "false",  # or a private index would expire the user's shared one
    "core.safecrlf": "false",
    "core.quotePath": "false",
    "core.filesRefLockTimeout": str(limits.GIT_LOCK_MS),
    "core.packedRefsTimeout": str(limits.GIT_LOCK_MS),
    "index.sparse": "false",
    "submodule.recurse": "false",
    "gc.auto": "0",
}
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_TERMINAL_PROMPT": "0",
    **{f"GIT_{role}_NAME": "threadfork" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "threadfork@localhost" for role in ("AUTHOR", "COMMITTER")},
}
# These say where the user's git and its settings are. The others name some other repository.
_INHERITED = ("GIT_CONFIG_", "GIT_EXEC_PATH")

Finished = subprocess.CompletedProcess[bytes]


def is_installed() -> bool:
    return shutil.which("git") is not None


def start(
    args: Iterable[str],
    folder: Path | str,
    variables: Mapping[str, str],
    settings: Iterable[tuple[str, str]] = (),
    *,
    stderr: int = subprocess.PIPE,
) -> subprocess.Popen[bytes]:
    """Start git in `folder`, on pipes. `variables` and `settings` are added to the safe ones."""
    flags: list[str] = []
    for key, value in (*_SETTINGS.items(), *settings):
        if "=" in key:  # `-c` would split it there
            raise Refusal("git-failed", f"cannot switch off {key!r} in {folder}")
        flags += ("-c", f"{key}={value}")
    return subprocess.Popen(
        ("git", *flags, *args),
        cwd=folder,
        env={**_environment(), **variables},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        start_new_session=True,  # so that a filter has no terminal to ask on
    )


def version(seconds: float) -> str:
    """Return what `git --version` prints. Raises OSError or SubprocessError."""
    command = ("git", "--version")
    said = subprocess.check_output(
        command, env=_environment(), stderr=subprocess.DEVNULL, timeout=seconds
    )
    return said.decode(errors="replace")


def _environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_INHERITED)
    } | _ENVIRONMENT


def joined(paths: Iterable[str]) -> bytes:
    """Encode paths as the input of a git command that is given `-z`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


@dataclass(frozen=True, slots=True)
class Git:
    """Runs git commands on one repository.

    `folder` is the top of the working files. Without `git_dir`, its `.git` is used.
    """

    folder: Path
    git_dir: Path | None = None
    index: Path | None = None
    settings: tuple[tuple[str, str], ...] = ()
    has_files: bool = True
    variables: tuple[tuple[str, str], ...] = ()

    def with_index(self, index: Path) -> "Git":
        return replace(self, index=index)

    def with_settings(self, settings: dict[str, str]) -> "Git":
        return replace(self, settings=(*self.settings, *settings.items()))

    def with_variables(self, variables: dict[str, str]) -> "Git":
        return replace(self, variables=(*self.variables, *variables.items()))

    def also_reading(self, *objects: Path) -> "Git":
        """Let git read the objects of other repositories too. It writes none there."""
        # Each path is quoted, because a colon would split it.
        paths = ("".join(f"\\{byte:03o}" for byte in bytes(each)) for each in objects)
        quoted = ":".join(f'"{path}"' for path in paths)
        return self.with_variables({"GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted})

    def without_filters(self) -> "Git":
        """Switch off all filters. A sandboxed command may have written a nested repo's config."""
        keys = split(self.attempt("config", "-z", "--name-only", "--list").stdout)
        filters = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
        off = {"clean": "", "smudge": "", "process": "", "required": "false"}
        return self.with_settings({f"{name}.{key}": off[key] for name in filters for key in off})

    def line(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, stdin=stdin).stdout).removesuffix("\n")

    def fields(self, *args: str, stdin: bytes = b"") -> list[str]:
        return split(self.run(*args, stdin=stdin).stdout)

    def resolve(self, name: str) -> str | None:
        found = self.run("rev-parse", "--quiet", "--verify", name, accept=(0, 1))
        return found.stdout.decode().strip() or None

    def empty_tree(self) -> str:
        return self.line("mktree")

    def commit(self, tree: str, message: str, *parents: str) -> str:
        flags = (flag for parent in parents for flag in ("-p", parent))
        return self.line("commit-tree", "--no-gpg-sign", *flags, tree, stdin=os.fsencode(message))

    def run(self, *args: str, stdin: bytes = b"", accept: tuple[int, ...] = (0,)) -> Finished:
        with self.running(*args) as finish:
            return finish(stdin, accept)

    def attempt(self, *args: str, stdin: bytes = b"") -> Finished:
        with self.running(*args) as finish:
            return finish(stdin, None)

    @contextmanager
    def running(self, *args: str) -> Iterator[Callable[[bytes, Container[int] | None], Finished]]:
        """Start git, and yield a function that sends its input and waits for its end.

        That function raises Refusal unless the exit status is among those given. None takes any.
        """

        def finish(stdin: bytes, accept: Container[int] | None) -> Finished:
            try:
                output, errors = process.communicate(stdin, limits.GIT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                message = f"`git {args[0]}` did not finish in {self.folder}"
                raise Refusal("git-failed", message) from None
            if accept is not None and process.returncode not in accept:
                said = errors.decode(errors="replace").strip()[-limits.GIT_ERROR_CHARS :]
                raise Refusal("git-failed", f"`git {args[0]}` failed in {self.folder}: {said}")
            return subprocess.CompletedProcess(args, process.returncode, output, errors)

        with self.start(*args) as process:
            yield finish

    def start(self, *args: str) -> subprocess.Popen[bytes]:
        places = {
            "GIT_DIR": self.git_dir,
            "GIT_INDEX_FILE": self.index,
            "GIT_WORK_TREE": self.folder if self.has_files else None,
            "GIT_CEILING_DIRECTORIES": self.folder.parent,
        }
        variables = {name: str(path) for name, path in places.items() if path}
        try:
            return start(args, self.folder, variables | dict(self.variables), self.settings)
        except OSError as error:
            if not is_installed():
                raise Refusal("git-missing", "this needs git, which is not on the PATH") from None
            message = f"cannot run git in {self.folder}: {error.strerror}"
            raise Refusal("git-failed", message) from None


def without_files(git_dir: Path) -> Git:
    """Return a runner for objects and refs alone, which needs no working folder."""
    return Git(git_dir, git_dir, has_files=False)
