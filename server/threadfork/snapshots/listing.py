"""Decides which of a folder's files are the user's work, and which can be built again."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from threadfork import limits
from threadfork.files.access import read_bounded
from threadfork.refusal import Refusal
from threadfork.snapshots.folder import repository_at
from threadfork.system import copying
from threadfork.system.git import Git, split

GITLINK = "160000"
INCLUDED = "included"  # the file that lists what `.worktreeinclude` brought into a workspace

# Installed dependencies and caches.
REBUILDABLE = frozenset(
    """
    node_modules site-packages bower_components .pnpm-store .parcel-cache .turbo .next .nuxt
    .svelte-kit .eslintcache __pycache__ .mypy_cache .pytest_cache .ruff_cache .tox .nox
    .gradle .DS_Store
    """.split()  # noqa: SIM905
)
VENV_MARK, CACHE_MARK = "pyvenv.cfg", "CACHEDIR.TAG"
_VENV_PARTS = {"bin", "lib", "lib64", "include", "share", "etc", "man", ".lock"}
NODE_MODULES, EGG_INFO = "node_modules", ".egg-info"
_NODE_MARKS = (".bin", ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
PLACEHOLDERS = (".gitignore", ".gitkeep", ".keep")  # a project may track these in any folder
_SECRETS = (".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template")
PLAIN_EXCLUDES = tuple(f"--exclude={each}" for each in (*sorted(REBUILDABLE), *_SECRETS))

_CLOSED_FOLDER = re.compile(rb"^warning: could not open directory '(.*)': ", re.MULTILINE)
# This reads no file's content, so it starts no filter, whoever wrote the repository's config.
_LS_FILES = ("ls-files", "-z", "-v", "--stage", "--cached", "--others", "--exclude-standard")


@dataclass(slots=True)
class Listing:
    """The paths that git does not ignore in a folder, and in the repositories within it."""

    files: set[str] = field(default_factory=set)  # some may be deleted
    untracked: set[str] = field(default_factory=set)  # a part of `files`
    unmerged: set[str] = field(default_factory=set)  # in a conflict that git is waiting on
    sparse: set[str] = field(default_factory=set)  # absent, yet not deleted
    hidden: set[str] = field(default_factory=set)  # git was told to overlook their edits
    closed: list[str] = field(default_factory=list)  # folders that cannot be read
    hollow: list[str] = field(default_factory=list)  # submodules that are not checked out
    repositories: list[str] = field(default_factory=list)  # "" is the top; others end in a slash


def list_work(root: Path, plain_git: Git | None = None, skip: tuple[Path, ...] = ()) -> Listing:
    """List a folder's work, without dependencies. `plain_git` lists it, if it is no repository."""
    listing, waiting = Listing(), [""]
    folders = copying.Folders(root)
    skipped = tuple(f"{path.relative_to(root)}/" for path in skip)
    while waiting:
        prefix = waiting.pop()
        folder = root / prefix
        if not folders.lead_to(prefix):
            listing.files.add(prefix.rstrip("/"))  # a submodule gave way to a file or a link
            continue
        if not prefix and plain_git:
            listed = plain_git.run(*_LS_FILES, *PLAIN_EXCLUDES)
        elif repository_at(folder):
            listing.repositories.append(prefix)
            listed = (Git(folder).attempt if prefix else Git(folder).run)(*_LS_FILES)
        else:
            listing.hollow.append(prefix.rstrip("/"))
            listed = None
        if listed is None or listed.returncode:
            paths = {prefix + path for path, _ in walk_work(folder) if not path.endswith("/")}
            listing.files |= paths
            listing.untracked |= paths
            continue
        closed = _CLOSED_FOLDER.findall(listed.stderr)
        listing.closed += (prefix + os.fsdecode(path) for path in closed)
        nested = _add_entries(listing, root, prefix, split(listed.stdout))
        waiting += (path for path in nested if _is_inside(path) and not path.startswith(skipped))
    if plain_git:
        marks = (path for path in listing.files if path.endswith((VENV_MARK, CACHE_MARK)))
        for parent in {os.path.dirname(path) for path in marks}:
            for name in _rebuildable_in(root, parent, os.listdir(root / parent)):
                skipped += (os.path.join(parent, name, ""),)
    if installed := _unignored_dependencies(root, listing):
        listing.files -= {path for path in listing.untracked if f"{path}/".startswith(installed)}
        listing.untracked &= listing.files
    if skipped or not _is_inside("\0/".join(listing.files)):  # a crafted index can name any place
        listing.files = {
            path
            for path in listing.files
            if _is_inside(path) and not f"{path}/".startswith(skipped)
        }
    return listing


def _add_entries(listing: Listing, root: Path, prefix: str, entries: list[str]) -> set[str]:
    """Add what `ls-files` printed to the listing. Returns the nested repositories."""
    nested = set()
    for entry in entries:
        tag = entry[0]
        path = prefix + (entry[2:] if tag == "?" else entry.partition("\t")[2])
        if tag in "Ss" and not os.path.lexists(f"{root}/{path}"):
            listing.sparse.add(path)
        elif path[-1] == "/" or (tag != "?" and entry.startswith(GITLINK, 2)):
            nested.add(f"{path.rstrip('/')}/")
        else:
            listing.files.add(path)
            if tag != "H":
                kinds = {"?": listing.untracked, "M": listing.unmerged}
                kinds.get(tag, listing.hidden).add(path)
    return nested


def _unignored_dependencies(root: Path, listing: Listing) -> tuple[str, ...]:
    """Find the installed dependencies that the ignore rules miss. Each ends in a slash.

    A `node_modules` may be a test's data. So it counts only at the top, with an installer's mark,
    or in a package below another that counts.
    """
    found, packages = set(), set()
    for path in listing.untracked:
        if NODE_MODULES in path:
            above, is_inside, _ = f"/{path}/".partition(f"/{NODE_MODULES}/")
            packages.update([f"{above}/"[1:]] if is_inside else [])
        elif "env" in path:  # this spares a look at every file
            folder, name = os.path.split(path)
            if name == VENV_MARK and folder and _is_only_an_environment(root / folder):
                found.add(folder)
            elif "env" in name and leads_to_dependencies(f"{root}/{path}"):
                found.add(path)
    marked = tuple(
        package
        for package in packages
        if not package or any((root / package / NODE_MODULES / m).exists() for m in _NODE_MARKS)
    )
    found.update(package + NODE_MODULES for package in packages if package.startswith(marked))
    tracked = holding(found, listing.files - listing.untracked) if found else set()
    return tuple(f"{folder}/" for folder in found - tracked)


def holding(folders: Collection[str], paths: Collection[str]) -> set[str]:
    """Choose the folders that hold one of these paths, or are one. Placeholders do not count."""
    tops = tuple(f"{folder}/" for folder in folders)
    inside = (path for path in paths if f"{path}/".startswith(tops))
    real = (f"{path}/" for path in inside if os.path.basename(path) not in PLACEHOLDERS)
    return {parent for path in real for parent in copying.parents(path)}.intersection(folders)


def leads_to_dependencies(link: str) -> bool:
    """Whether a link stands for a virtual environment or a `node_modules`."""
    if os.path.basename(link) == NODE_MODULES:
        return os.path.isdir(link) and os.path.basename(os.path.realpath(link)) == NODE_MODULES
    return os.path.exists(f"{link}/{VENV_MARK}") and _is_only_an_environment(Path(link))


def _is_only_an_environment(folder: Path) -> bool:
    """Whether a folder with a `pyvenv.cfg` holds nothing but what installers put there."""
    try:
        names, libraries = set(os.listdir(folder)), os.listdir(folder / "lib")
    except OSError:
        return False
    is_plain = all(re.match(r"py|lib.*\.(so|a|dylib)\b|(cmake|pkgconfig)$", n) for n in libraries)
    return is_plain and names <= {*_VENV_PARTS, *PLACEHOLDERS, VENV_MARK, CACHE_MARK}


def _is_inside(path: str) -> bool:
    return not any(part in f"/{path}" for part in ("/../", "/./", "//"))


def repositories_in(root: Path, listing: Listing) -> list[str]:
    """List all repositories. git does not mention one that was made in a folder which it tracks."""
    above = {path[: path.rfind("/") + 1] for path in listing.files}
    above.update(f"{parent}/" for path in list(above) for parent in copying.parents(path))
    folders, unseen = copying.Folders(root), sorted(above.difference(listing.repositories))
    return listing.repositories + [
        path for path in unseen if folders.lead_to(path) and repository_at(root / path)
    ]


def walk_work(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yield every file and link, ignored or not, but for those that can be built again.

    A `.git`, and a folder that cannot be read, are yielded whole, with a slash at the end.
    """
    waiting = [""]
    while waiting:
        prefix = waiting.pop()
        with suppress(FileNotFoundError, NotADirectoryError):
            try:
                with os.scandir(root / prefix) as scanned:
                    entries = {entry.name: entry for entry in scanned}
            except PermissionError:
                yield prefix or "./", os.lstat(root / prefix)
                continue
            for name in entries.keys() - _rebuildable_in(root, prefix, entries):
                with suppress(FileNotFoundError):
                    if entries[name].is_symlink() and leads_to_dependencies(entries[name].path):
                        continue
                    if name == ".git":
                        yield f"{prefix}{name}/", entries[name].stat(follow_symlinks=False)
                    elif entries[name].is_dir(follow_symlinks=False):
                        waiting.append(f"{prefix}{name}/")
                    else:
                        yield prefix + name, entries[name].stat(follow_symlinks=False)


def _rebuildable_in(root: Path, folder: str, names: Collection[str]) -> set[str]:
    """Choose from one folder's names. All go if it is a cache or only a virtual environment."""
    if VENV_MARK in names:
        if folder and _is_only_an_environment(root / folder):
            return set(names)
        with suppress(Refusal):  # an environment that says so itself, with other files in it
            rules = read_bounded(root / folder / ".gitignore", limits.WORKSPACE_INCLUDE_BYTES)
            if folder and b"*" in rules.splitlines():
                return set(names) & {*REBUILDABLE, "bin", "lib64", ".gitignore", VENV_MARK}
    elif folder and CACHE_MARK in names:
        return set(names)
    return {name for name in names if name in REBUILDABLE or name.endswith(EGG_INFO)}


def included_in(folder: Path) -> set[str]:
    """Return the paths that `.worktreeinclude` brought. They enter no tree, ignored or not."""
    try:
        return set(split((folder / INCLUDED).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return set()
