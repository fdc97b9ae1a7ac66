"""What a release has stored opens, whole, in every later one.

`tests/stored/v1/home` was written in format version 1, and must never be changed or made again.
Beside it is what a reader and the model got from it.
"""

import json
import shutil
from pathlib import Path

STORED = Path(__file__).parents[1] / "stored/v1"


def is_within(old, new):
    """A later release may add fields."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(
            k in new and is_within(v, new[k]) for k, v in old.items()
        )
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def test_a_home_in_format_version_1_reads_and_goes_on_as_it_did(site, model):
    shutil.copytree(STORED / "home", site.home)
    expected = json.loads((STORED / "expected.json").read_text())
    server = site.spawn()

    for thread in expected["threads"]:
        assert is_within(thread, server.read(thread["id"])), thread["name"]
    for thread_id, told in expected["told"].items():
        server.turn(server.fork(thread_id)["id"], "later")
        body = model.requests[-1].body
        assert body["input"][: len(told["input"])] == told["input"]
        assert body["instructions"] == told["instructions"]
        assert set(told["tools"]) <= {tool["name"] for tool in body["tools"]}
