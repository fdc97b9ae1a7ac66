"""Writes the part of `docs/protocol.md` that says which of Codex's messages are served.

Give it the folder of Codex's schemas (`make .cache/codex-schema`) to take the names from there.
Without one, it keeps the names that the page has, and only sorts them again.
"""

import json
import re
import sys
from pathlib import Path

from threadfork_protocol import methods

PAGE = Path(__file__).with_name("protocol.md")
BEGIN, END = "<!-- codex -->\n", "<!-- /codex -->"
# For each union of the schema: its heading, what threadfork has of it, and the word for the rest.
KINDS = {
    "ClientRequest": ("Codex's client requests", methods.REQUESTS, "refused"),
    "ClientNotification": ("Codex's client notifications", {"initialized"}, "refused"),
    "ServerNotification": ("Codex's notifications", methods.NOTIFICATIONS, "refused: never sent"),
    "ServerRequest": ("Codex's server requests", methods.SERVER_REQUESTS, "refused: never sent"),
}


def names_in_schemas(folder: Path) -> dict[str, list[str]]:
    unions = {kind: json.loads((folder / f"{kind}.json").read_bytes())["oneOf"] for kind in KINDS}
    return {
        kind: [each["properties"]["method"]["enum"][0] for each in members]
        for kind, members in unions.items()
    }


def names_in_page() -> dict[str, list[str]]:
    _, *tables = PAGE.read_text("utf-8").partition(BEGIN)[2].partition(END)[0].split("### ")
    rows = (re.findall(r"(?m)^\| `(\S+)`", table) for table in tables)
    return dict(zip(KINDS, rows, strict=True))


def page(names: dict[str, list[str]]) -> str:
    before, _, rest = PAGE.read_text("utf-8").partition(BEGIN)
    lines = []
    for kind, (heading, _, _) in KINDS.items():
        lines += ["", f"### {heading}", "", "| Method | In threadfork |", "| --- | --- |"]
        lines += [f"| `{name}` | {fate(kind, name)} |" for name in sorted(names[kind])]
    return before + BEGIN + "\n".join([*lines, "", END]) + rest.partition(END)[2]


def fate(kind: str, name: str) -> str:
    _, ours, otherwise = KINDS[kind]
    if name in ours:
        return "served"
    is_vendors = kind == "ClientRequest" and name.startswith(tuple(methods.VENDOR_SERVICES))
    return "refused: a service of OpenAI's" if is_vendors else otherwise


if __name__ == "__main__":
    found = names_in_schemas(Path(sys.argv[1])) if sys.argv[1:] else names_in_page()
    PAGE.write_bytes(page(found).encode())
