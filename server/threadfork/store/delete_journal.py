"""What an erasure has begun, noted in the home so that the next one can finish it."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from threadfork import jsontext
from threadfork.system import disk

_NAME = "erasing.json"


@dataclass(slots=True)
class DeleteJournal:
    families: set[str] = field(default_factory=set)
    threads: set[str] = field(default_factory=set)
    blobs: set[str] = field(default_factory=set)

    @staticmethod
    def exists(home: Path) -> bool:
        return (home / _NAME).exists()

    @staticmethod
    def read(home: Path) -> "DeleteJournal":
        """Empty if it is damaged: that only leaves garbage, which the doctor finds."""
        try:
            lists = jsontext.loads((home / _NAME).read_bytes())
            return DeleteJournal(**{name: set(map(str, names)) for name, names in lists.items()})
        except (OSError, ValueError, TypeError, AttributeError):
            return DeleteJournal()

    def write(self, home: Path) -> None:
        """A full disk must not stop a delete, which is how users make room."""
        lists = {name: sorted(names) for name, names in asdict(self).items()}
        with suppress(OSError):
            if any(lists.values()):
                disk.create(home / _NAME, jsontext.dumps(lists))
            else:
                disk.remove(home / _NAME)
