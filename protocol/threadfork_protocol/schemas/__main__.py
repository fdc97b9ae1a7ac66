"""Refreshes `schemas/` and the tables of `docs/protocol.md`. Run it at the root of a checkout."""

import sys
from pathlib import Path

from threadfork_protocol.schemas.files import published_folders, write_files
from threadfork_protocol.schemas.kinds import kinds_in_table
from threadfork_protocol.schemas.markdown import with_tables


def refresh() -> None:
    if not Path("protocol/threadfork_protocol").is_dir():
        sys.exit("run this at the root of a checkout of threadfork")
    kinds = kinds_in_table()
    for folder, files in published_folders(kinds).items():
        for path in Path(folder).glob("*"):
            path.unlink()
        write_files(Path(folder), files)
    page = Path("docs/protocol.md")
    try:
        page.write_bytes(with_tables(page.read_text("utf-8"), kinds).encode())
    except (OSError, ValueError) as error:
        sys.exit(f"cannot refresh {page}: {error}")


if __name__ == "__main__":
    refresh()
