"""What is known of a thread without reading a turn."""

from dataclasses import dataclass

from threadfork.history.outline import Summary
from threadfork.history.settings import Settings
from threadfork.store import layout
from threadfork.store.index import Indexed


@dataclass(frozen=True, slots=True)
class ThreadInfo:
    indexed: Indexed
    on_disk: bool
    path: str | None  # None if ephemeral; where the file will be, if there is none yet
    preview: str
    brief_settings: Settings
    runs_elsewhere: bool  # another process is in the middle of a turn

    @property
    def summary(self) -> Summary:
        return self.indexed.summary

    @property
    def id(self) -> str:
        return self.summary.header.id

    @property
    def archived(self) -> bool:
        return layout.is_archived(self.indexed.stamp.path)

    @property
    def ephemeral(self) -> bool:
        return self.path is None
