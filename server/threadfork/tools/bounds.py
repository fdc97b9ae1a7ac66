"""What a thread's settings and its config let it read and write. Commands and patches obey both."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from threadfork.config import permissions
from threadfork.config.permissions import Access, find_profile, is_pattern
from threadfork.config.schema import Config
from threadfork.history.settings import Sandbox
from threadfork.workspaces.workspace import Workspace

ROOT = Path("/")
STRICTEST_FIRST: tuple[Access, ...] = ("deny", "read", "write")
_MINIMAL = "/bin /sbin /usr /etc /lib /lib64 /nix/store /run/current-system/sw"
_MINIMAL_ON_MACOS = "/System /Library /private/var/db /dev /opt/homebrew"


@dataclass(frozen=True, slots=True)
class Bounds:
    """What a thread may read and write, as a policy. `file_access.py` applies it to real files."""

    confined: bool
    network: bool = False
    granted: Mapping[Path, Access] = field(default_factory=dict)  # the deepest entry decides
    denied_patterns: tuple[str, ...] = ()
    projects: tuple[Path, ...] = ()  # the writable paths, but for the temporary folders
    named: tuple[Path, ...] = ()  # by a profile, so that no default applies to them
    opened: tuple[Path, ...] = ()  # credentials that the user lets commands read
    forbidden: tuple[str, ...] = ()  # paths or patterns that nothing opens
    private_paths: tuple[Path, ...] = ()  # the server's own
    config_files: tuple[Path, ...] = ()
    protective: bool = True  # whether credentials, repositories and agents' settings are protected

    def is_within(self, other: "Bounds") -> bool:
        """Whether `other` allows all that these bounds allow."""
        if not (self.confined and other.confined):
            return not other.confined

        def rank(bounds: Bounds, path: Path) -> int:
            return STRICTEST_FIRST.index(access_at(path, bounds.granted))

        return (
            self.network <= other.network
            and self.protective >= other.protective
            and all(rank(self, p) <= rank(other, p) for p in (*self.granted, *other.granted))
            and {*self.denied_patterns, *self.forbidden}
            >= {*other.denied_patterns, *other.forbidden}
            and {*self.named, *self.opened} <= {*other.named, *other.opened}
        )

    def escalated(self) -> "Bounds":
        """The bounds of an approved command. Only the paths that the config denies stay closed."""
        denied = [path for path, access in self.granted.items() if access == "deny"]
        if not (denied or self.denied_patterns or self.forbidden):
            return UNCONFINED
        kept = {p: a for p, a in self.granted.items() if any(map(p.is_relative_to, denied))}
        return replace(self, network=True, granted={ROOT: "write", **kept}, protective=False)


UNCONFINED = Bounds(False, network=True, granted={ROOT: "write"}, protective=False)


def access_at(path: Path, entries: Mapping[Path, Access]) -> Access:
    return next((entries[each] for each in with_parents(path) if each in entries), "deny")


@lru_cache(maxsize=4096)  # each command asks about the same few hundred, and pathlib is slow
def with_parents(path: Path) -> tuple[Path, ...]:
    return (path, *path.parents)


def bounds_for(
    sandbox: Sandbox, cwd: str, config: Config, workspaces: Sequence[Workspace] = ()
) -> Bounds:
    """Work out a thread's bounds from its settings and its config.

    `cwd` is the thread's folder. `workspaces` are the copies of the project that led to it.
    """
    context = config.context
    forbidden = tuple(map(os.path.expanduser, context.requirements.denied_paths))
    if not sandbox.is_confined:
        return Bounds(True, forbidden=forbidden).escalated()
    profile = find_profile(sandbox.profile, config.permissions) if sandbox.profile else None
    extra = (
        (*sandbox.workspace_roots, *profile.workspace_roots) if profile else sandbox.writable_roots
    )
    roots = [os.path.join(cwd, os.path.expanduser(root)) for root in extra]
    places = _places([*([] if sandbox.exclude_cwd else [cwd]), *roots])
    rules = list(profile.paths.items() if profile else _mode_rules(sandbox))
    if not profile:
        rules += ((path, "deny") for path in config.denied_paths(sandbox.denials_of))
    granted: dict[Path, Access] = {}
    patterns, projects, named = [], [], []
    # Where two name one path, the stricter holds. But any rule is more specific than `:root`.
    rules.sort(key=lambda rule: (rule[0] != permissions.ROOT, -STRICTEST_FIRST.index(rule[1])))
    for rule, access in rules:
        place, _, below = rule.partition("/")
        for spelled in _expanded(rule, places, workspaces, is_moved=access == "write"):
            if is_pattern(rule):
                patterns.append(spelled)
                continue
            path = Path(spelled)
            granted[path] = "read" if access == "write" and sandbox.mode == "read-only" else access
            if granted[path] == "write" and place not in (
                permissions.SLASH_TMP,
                permissions.TMPDIR,
            ):
                projects.append(path)
            if profile and (below or place not in places):
                named.append(path)
    opened = (*map(os.path.expanduser, config.readable_credentials), *roots)
    return Bounds(
        True,
        sandbox.network,
        granted,
        tuple(patterns),
        tuple(projects),
        tuple(named),
        tuple(Path(path) for path in opened if "\0" not in path),
        forbidden,
        context.private_paths,
        context.config_files,
    )


def _mode_rules(sandbox: Sandbox) -> Iterator[tuple[str, Access]]:
    yield permissions.ROOT, "read"
    if sandbox.mode == "workspace-write":
        yield permissions.WORKSPACE, "write"
        if not sandbox.exclude_slash_tmp:
            yield permissions.SLASH_TMP, "write"
        if not sandbox.exclude_tmpdir:
            yield permissions.TMPDIR, "write"


def _places(roots: list[str]) -> dict[str, list[str]]:
    """The folders that each of a profile's named places stands for."""
    is_macos = os.uname().sysname == "Darwin"
    return {
        permissions.ROOT: ["/"],
        permissions.MINIMAL: f"{_MINIMAL} {_MINIMAL_ON_MACOS if is_macos else ''}".split(),
        permissions.WORKSPACE: [root for root in roots if "\0" not in root],  # none such can exist
        permissions.SLASH_TMP: ["/tmp"],
        permissions.TMPDIR: list(filter(os.path.isabs, [os.environ.get("TMPDIR", "")])),
    }


def _expanded(
    rule: str, places: dict[str, list[str]], workspaces: Sequence[Workspace], *, is_moved: bool
) -> list[str]:
    """The paths that a rule names. One in the project names the same place in its copies too."""
    place, _, below = rule.partition("/")
    if place in places:
        quoted = glob.escape if is_pattern(rule) else str
        return [os.path.join(quoted(folder), below) for folder in places[place]]
    paths = [os.path.expanduser(rule)]
    for workspace in workspaces:
        paths.append(workspace.inside(paths[-1]))
    return paths[-1:] if is_moved else paths
