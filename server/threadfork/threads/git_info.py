"""Reads the commit, the branch and the origin of the repository that a new thread works in.

It reads git's files, because three starts of git take longer than a whole fork.
"""

import mmap
import os
import re
from contextlib import suppress
from pathlib import Path

from threadfork import limits
from threadfork.files.access import read_bounded
from threadfork.files.repository import git_folders, up_to_project_root
from threadfork.history.records import GitInfo
from threadfork.refusal import Refusal
from threadfork.system.git import Git

_COMMIT = r"[0-9a-f]{40}([0-9a-f]{24})?"
_ORIGIN = r'(?m)^[ \t]*\[remote "origin"\]\s*?\n(?:[^\[\n]*\n)*?[ \t]*url[ \t]*=[ \t]*"?([^"\r\n]+)'
_LOGIN = r"(?i)(?<=^https://)[^/]*@|(?<=://)[^/:]*:[^/]*@|(?<=^http://)[^/]*@"


def git_info_of(cwd: str) -> GitInfo | None:
    """None outside a repository. Whatever cannot be read is left out."""
    root = Path(up_to_project_root(cwd)[-1])
    own, *others = git_folders(root / ".git")
    if not (head := _text(own / "HEAD")):
        return None
    shared = others[0] if others else own
    if os.path.isdir(shared / "reftable"):
        commit, branch = _ask_git(root)
    elif named := re.fullmatch(r"ref: refs/heads/(\S+)", head):
        commit, branch = _tip(shared, f"refs/heads/{named[1]}"), named[1]
    else:
        commit, branch = head, ""
    origin = re.search(_ORIGIN, _text(shared / "config"))
    url = without_login(origin[1].partition("?")[0].strip()) if origin else ""
    values = (commit if re.fullmatch(_COMMIT, commit) else "", branch, url)
    return GitInfo(*(each if 0 < len(each) <= limits.GIT_INFO_CHARS else None for each in values))


def without_login(url: str) -> str:
    """A remote's URL without any password or token. An SSH user stays."""
    return re.sub(_LOGIN, "", url)


def _tip(folder: Path, ref: str) -> str:
    if loose := _text(folder / ref):
        return loose
    if os.path.isfile(packed := folder / "packed-refs"):
        with (
            suppress(OSError, ValueError),
            open(packed, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as refs,
        ):
            if (end := refs.find(f" {ref}\n".encode())) > 0:
                return refs[refs.rfind(b"\n", 0, end) + 1 : end].decode()
    return ""


def _ask_git(root: Path) -> tuple[str, str]:
    """The commit and the branch, where the refs are in a binary table."""
    try:
        return Git(root).resolve("HEAD") or "", Git(root).line("branch", "--show-current")
    except Refusal:
        return "", ""


def _text(path: Path) -> str:
    try:
        return read_bounded(path, limits.CONFIG_BYTES).decode(errors="replace").strip()
    except Refusal:
        return ""
