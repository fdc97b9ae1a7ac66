"""Files on the server's machine: reading, writing, watching and searching them."""

from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict

from threadfork_protocol.base import WireModel


def _check_text(path: str) -> str:
    if "\0" in path:
        raise ValueError("a path cannot hold a NUL character")
    return path


def _check_absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("the path must be absolute")
    return path


PathText = Annotated[str, AfterValidator(_check_text)]
AbsolutePath = Annotated[PathText, AfterValidator(_check_absolute)]


class PathHolder(WireModel):
    path: AbsolutePath
    """An absolute path on the server's machine, which no sandbox limits. A `..` is removed as text,
    before links are followed."""


class FsReadFileResponse(WireModel):
    data_base64: str
    """The whole file, in base64. A file over 47 MiB is refused."""


class FsWriteFileParams(PathHolder):
    path: AbsolutePath
    """The absolute path of the file. Its folder must exist."""
    data_base64: str
    """The file's whole new content, in base64. It is written in place, so links and the mode stay.
    """


class FsCreateDirectoryParams(PathHolder):
    path: AbsolutePath
    """The absolute path of the folder to make."""
    recursive: bool | None = None
    """Make missing parents too, and accept a folder that exists. True by default."""


class FsCreateUniqueDirectoryParams(PathHolder):
    path: AbsolutePath
    """The absolute path that you would like. If it is taken, the name gets `-2`, `-3` and so on."""
    resolve_symlinks_through: AbsolutePath | None = None
    """A folder above `path`, up to which links are followed. A link below it is refused. By
    default, any link is."""
    subdirectories: list[str] | None = None
    """Up to 16 distinct names, not paths, of folders to make inside the new one."""


class FsCreateUniqueDirectoryResponse(PathHolder):
    path: AbsolutePath
    """The folder that was made, with any suffix, and with links resolved."""
    subdirectories_created: bool
    """False if one of `subdirectories` could not be made. The folder itself is yours all the same.
    """


class FsGetMetadataResponse(WireModel):
    is_directory: bool
    """Whether the path is a folder, or a link that leads to one."""
    is_file: bool
    """Whether the path is a regular file, or a link that leads to one."""
    is_symlink: bool
    """Whether the path itself is a link. The other fields describe its target, if that exists."""
    created_at_ms: int
    """The time of creation in Unix milliseconds, or 0 where the system does not say, as on Linux.
    """
    modified_at_ms: int
    """When the content last changed, in Unix milliseconds."""
    size_bytes: int | None = None
    """The length of a regular file. Null for anything else."""


class FsReadDirectoryEntry(WireModel):
    file_name: str
    """The child's own name, without the folder's path."""
    is_directory: bool
    """Whether the child is a folder, or a link that leads to one."""
    is_file: bool
    """Whether the child is a regular file, or a link to one. A broken link is neither this nor a
    folder."""


class FsReadDirectoryResponse(WireModel):
    entries: list[FsReadDirectoryEntry]
    """The direct children, hidden ones too, sorted by name. A folder with over 100,000 is refused.
    """


class FsRemoveParams(PathHolder):
    path: AbsolutePath
    """The absolute path to remove. For a link, the link goes and its target stays."""
    recursive: bool | None = None
    """Remove a folder with all that it holds. True by default; with false, it must be empty."""
    force: bool | None = None
    """Succeed if the path does not exist. True by default."""


class FsCopyParams(WireModel):
    source_path: AbsolutePath
    """The absolute path to copy. A link is copied as a link."""
    destination_path: AbsolutePath
    """The absolute path of the copy itself. A file there is overwritten, and a folder is merged
    into."""
    recursive: bool | None = None
    """Must be true to copy a folder. Sockets, pipes and devices inside are left out."""


class FsWatchParams(PathHolder):
    path: AbsolutePath
    """The absolute path of a file, or of a folder whose direct children to watch. It need not exist
    yet."""
    watch_id: str
    """A name of your choice, unique on this connection, that each `fs/changed` will carry."""


class FsUnwatchParams(WireModel):
    watch_id: str
    """The name that you gave in `fs/watch`. An unknown one is no error."""


class FsChangedNotification(WireModel):
    watch_id: str
    """The watch that saw the change, as you named it in `fs/watch`."""
    changed_paths: list[str]
    """The absolute paths that were created, changed or removed. If the watched path itself is among
    them, read it all again."""


class FuzzyFileSearchParams(WireModel):
    query: str
    """Up to 256 characters to find in a path, in order but not always adjacent. A blank query finds
    nothing."""
    roots: list[PathText]
    """Up to 32 folders to search under. They are listed anew for each request."""
    cancellation_token: str | None = None
    """Any name. A later search with the same one ends this one, which replies with what it has
    found."""


class FuzzyFileSearchResult(WireModel):
    model_config = ConfigDict(alias_generator=None)

    root: str
    """The one of `roots` that the match is under, as you spelled it."""
    path: str
    """The match, relative to `root`, with no slash at its end."""
    match_type: Literal["file", "directory"]
    """`directory` for a folder or a link to one, and `file` for all else."""
    file_name: str
    """The last part of `path`, to show as a title."""
    score: int
    """Higher is a better fit. It means something only beside other scores of the same query."""
    indices: list[int] | None = None
    """The positions in `path` of the characters that matched, from 0, for highlighting."""


class FuzzyFileSearchResponse(WireModel):
    files: list[FuzzyFileSearchResult]
    """Up to 50 files and folders, the best fit first."""


class SearchSessionScoped(WireModel):
    session_id: str
    """The name that this connection gave the search in `fuzzyFileSearch/sessionStart`."""


class FuzzyFileSearchSessionStartParams(SearchSessionScoped):
    session_id: str
    """A name of your choice for the search. One that is in use on this connection is replaced."""
    roots: list[PathText]
    """Up to 32 folders to search under. Each is listed at the first query, so later files are
    missed."""


class FuzzyFileSearchSessionUpdateParams(SearchSessionScoped):
    query: str
    """All that the user has typed so far. An earlier query that still runs is dropped."""


class FuzzyFileSearchSessionUpdatedNotification(SearchSessionScoped):
    query: str
    """The query that these matches answer. Compare it with your latest."""
    files: list[FuzzyFileSearchResult]
    """Up to 50 matches, the best first. They replace the session's earlier ones."""
