"""Where a thread may write. Commands and patches obey the same bounds."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from threadfork import limits
from threadfork.history.settings import Sandbox
from threadfork.values import frozen

_CONFIG = "config.toml"
_STEERING = (_CONFIG, "AGENTS.md", "AGENTS.override.md", "skills")  # what later turns obey


@frozen
class Bounds:
    """All paths are real: no symlink, no `..`. A protected path wins over a writable one."""

    confined: bool
    network: bool
    writable: tuple[Path, ...]
    protected: tuple[Path, ...]
    hidden: tuple[Path, ...] = ()  # those of the protected paths that a command cannot read either
    configs: tuple[Path, ...] = ()  # where a reader takes an empty file for none, but no folder

    def may_write(self, path: str | Path) -> bool:
        if not self.confined:
            return True
        real = Path(os.path.realpath(path))
        if ".git" in map(str.lower, real.parts) or any(map(real.is_relative_to, self.protected)):
            return False
        return any(map(real.is_relative_to, self.writable))

    def hides(self, path: str) -> bool:
        return "\0" not in path and is_under(Path(os.path.realpath(path)), self.hidden)

    def is_within(self, other: "Bounds") -> bool:
        """Whether `other` allows all that these bounds allow."""
        if not (self.confined and other.confined):
            return not other.confined
        exposed = (path for path in other.protected if is_under(path, self.writable))
        return (
            self.network <= other.network
            and all(is_under(root, other.writable) for root in self.writable)
            and all(is_under(path, self.protected) for path in exposed)
            and all(is_under(path, self.hidden) for path in other.hidden)
        )


UNCONFINED = Bounds(False, True, (), ())


def bounds_for(
    sandbox: Sandbox, cwd: str, private: tuple[Path, ...], guarded: tuple[Path, ...] = ()
) -> Bounds:
    """`cwd` is the thread's. `private` holds the server's home and its config file.

    What is `guarded` may be read, but not written.
    """
    if sandbox.mode in ("danger-full-access", "external"):
        return UNCONFINED
    roots: list[str] = []
    scratch: list[str] = []
    if sandbox.mode == "workspace-write":
        roots = [cwd, *sandbox.writable_roots]
        scratch += [] if sandbox.exclude_slash_tmp else ["/tmp"]
        scratch += [] if sandbox.exclude_tmpdir else filter(None, [os.environ.get("TMPDIR")])
    roots = [root for root in roots if "\0" not in root]  # no such folder can exist
    writable = _real(Path(cwd, root) for root in (*roots, *scratch))
    around = (folder / ".git" for root in writable for folder in (root, *root.parents))
    # A scratch folder is shared with other programs, so no `.git` is reserved in it.
    gits = [*(Path(cwd, root, ".git") for root in roots), *filter(os.path.lexists, around)]
    repositories = (path for git in gits for path in _repository_paths(git))
    kept = (path for folder in _real(guarded) for path in _guarded_paths(folder, writable))
    hidden = _real(private)
    protected = tuple(dict.fromkeys((*hidden, *_real(repositories), *kept)))
    configs = _real(folder / _CONFIG for folder in guarded)
    return Bounds(True, sandbox.network, writable, protected, hidden, configs)


def _guarded_paths(folder: Path, writable: tuple[Path, ...]) -> list[Path]:
    """Whoever names a root in a guarded folder means to work there, so no root is covered."""

    def holds_root(path: Path) -> bool:
        return any(root.is_relative_to(path) for root in writable)

    if not holds_root(folder):
        return [folder]
    return [path for path in _real(folder / name for name in _STEERING) if not holds_root(path)]


def _repository_paths(git: Path) -> Iterator[Path]:
    """A linked worktree's `.git` is a file that leads to where the hooks and the config are."""
    yield git
    if own := _pointer(git, "gitdir: "):
        yield own
        if shared := _pointer(own / "commondir", ""):
            yield shared


def _pointer(file: Path, prefix: str) -> Path | None:
    try:
        if not file.is_file():
            return None
        with file.open("rb") as opened:
            line = os.fsdecode(opened.readline(limits.GIT_POINTER_BYTES)).rstrip("\r\n")
    except OSError:
        return None
    target = file.parent / line.removeprefix(prefix)
    return target if line.startswith(prefix) and os.path.isdir(target) else None


def _real(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(map(Path, dict.fromkeys(map(os.path.realpath, dict.fromkeys(paths)))))


def is_under(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))
