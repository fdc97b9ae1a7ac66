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


class FsReadFileResponse(WireModel):
    data_base64: str


class FsWriteFileParams(PathHolder):
    data_base64: str


class FsCreateDirectoryParams(PathHolder):
    recursive: bool | None = None


class FsCreateUniqueDirectoryParams(PathHolder):
    resolve_symlinks_through: AbsolutePath | None = None
    subdirectories: list[str] | None = None


class FsCreateUniqueDirectoryResponse(PathHolder):
    subdirectories_created: bool


class FsGetMetadataResponse(WireModel):
    is_directory: bool
    is_file: bool
    is_symlink: bool
    created_at_ms: int
    modified_at_ms: int
    size_bytes: int | None = None


class FsReadDirectoryEntry(WireModel):
    file_name: str
    is_directory: bool
    is_file: bool


class FsReadDirectoryResponse(WireModel):
    entries: list[FsReadDirectoryEntry]


class FsRemoveParams(PathHolder):
    recursive: bool | None = None
    force: bool | None = None


class FsCopyParams(WireModel):
    source_path: AbsolutePath
    destination_path: AbsolutePath
    recursive: bool | None = None


class FsWatchParams(PathHolder):
    watch_id: str


class FsUnwatchParams(WireModel):
    watch_id: str


class FsChangedNotification(WireModel):
    watch_id: str
    changed_paths: list[str]


class FuzzyFileSearchParams(WireModel):
    query: str
    roots: list[PathText]
    cancellation_token: str | None = None


class FuzzyFileSearchResult(WireModel):
    model_config = ConfigDict(alias_generator=None)

    root: str
    path: str
    match_type: Literal["file", "directory"]
    file_name: str
    score: int
    indices: list[int] | None = None


class FuzzyFileSearchResponse(WireModel):
    files: list[FuzzyFileSearchResult]


class SearchSessionScoped(WireModel):
    session_id: str


class FuzzyFileSearchSessionStartParams(SearchSessionScoped):
    roots: list[PathText]


class FuzzyFileSearchSessionUpdateParams(SearchSessionScoped):
    query: str


class FuzzyFileSearchSessionUpdatedNotification(SearchSessionScoped):
    query: str
    files: list[FuzzyFileSearchResult]
