"""Generated files on disk."""

from collections.abc import Mapping
from pathlib import Path

from threadfork_protocol.schemas.json_schema import json_schema_files
from threadfork_protocol.schemas.kinds import Kinds
from threadfork_protocol.schemas.typescript import typescript_files


def published_folders(kinds: Kinds) -> dict[str, dict[str, str]]:
    """The folders of a checkout that hold nothing but generated files, and those files."""
    return {"schemas/json": json_schema_files(kinds), "schemas/typescript": typescript_files(kinds)}


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
