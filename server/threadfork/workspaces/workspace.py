"""A fork's own files, as the rest of the server knows them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Status = Literal["active", "removed", "missing"]


@dataclass(frozen=True, slots=True)
class Workspace:
    id: str  # of the thread that owns it
    source_thread_id: str
    provider: str
    name: str
    path: str
    source_path: str
    branch: str | None
    status: Status

    def inside(self, path: str) -> str:
        """The place in the workspace that matches a place in the source. Others are unchanged."""
        if "\0" in path or not os.path.isabs(path):
            return path
        spellings = (Path(os.path.realpath(path)), Path(os.path.normpath(path)))
        if any(spelling.is_relative_to(self.path) for spelling in spellings):
            return path
        for spelling in spellings:
            if spelling.is_relative_to(self.source_path):
                return str(self.path / spelling.relative_to(self.source_path))
        return path
