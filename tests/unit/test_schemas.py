import json
import re
import subprocess
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

import jsonschema_rs
import pytest
from click.testing import CliRunner
from pydantic import Field

from tests.support.shapes import OUR_BUNDLE, OurBundle
from threadfork.cli.commands.app_server import generate_json_schema, generate_ts
from threadfork_protocol import base
from threadfork_protocol.base import Empty, WireModel
from threadfork_protocol.schemas.files import published_folders
from threadfork_protocol.schemas.json_schema import BUNDLE, json_schema_files
from threadfork_protocol.schemas.kinds import kinds_in_table, sort_into_kinds
from threadfork_protocol.schemas.markdown import with_tables
from threadfork_protocol.schemas.typescript import typescript_files

ROOT = Path(__file__).parents[2]
STALE = "stale; run `make schemas`"


@dataclass
class ServerRequest:
    name: str
    params: type
    result: type
    summary: str = "Ask | tell */."
    extension: bool = False


class Yes(WireModel):
    kind: Literal["yes"] = "yes"


class No(WireModel):
    kind: Literal["no"] = "no"


class Question(WireModel):
    title: str
    answers: list[Annotated[Yes | No, Field(discriminator="kind")]]


ASKING = sort_into_kinds([ServerRequest("user/ask", Question, Empty)])


def files_in(folder):
    return {path.name: path.read_text("utf-8") for path in folder.iterdir()}


def test_the_published_schemas_are_fresh():
    for folder, files in published_folders(kinds_in_table()).items():
        fresh = files_in(ROOT / folder) == files  # apart, because pytest is slow to diff these
        assert fresh, f"{folder} is {STALE}"


def test_the_documented_tables_are_fresh():
    page = (ROOT / "docs/protocol.md").read_text("utf-8")
    assert page == with_tables(page, kinds_in_table()), f"docs/protocol.md is {STALE}"


def properties_in(value, place=""):
    """Each property of each object in a schema, with where it is."""
    if isinstance(value, list):
        value = dict(enumerate(value))
    for key, each in value.items() if isinstance(value, dict) else ():
        if key == "properties":
            yield from ((f"{place}.{name}", name, field) for name, field in each.items())
        yield from properties_in(each, f"{place}.{key}")


def says_more_than(name, description):
    named = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+", name)} | {"the", "of", "a", "its"}
    return len(set(re.findall(r"[a-z]+", description.lower())) - named) >= 3


def test_every_property_has_a_description_that_says_more_than_its_name():
    found = list(properties_in(json.loads(OUR_BUNDLE.read_bytes())["$defs"]))
    bare = [at for at, name, each in found if not says_more_than(name, each.get("description", ""))]
    assert len(found) > 1000
    assert bare == [], "follow each of these fields with a docstring, and run `make schemas`"


def test_every_member_of_a_typescript_type_has_a_comment():
    lines = (ROOT / "schemas/typescript/index.ts").read_text("utf-8").splitlines()
    members = [pair for pair in pairwise(lines) if re.match(r' +["\w/]+\??: ', pair[1])]
    assert len(members) > 1000
    assert [line for above, line in members if not above.endswith("*/")] == []


def test_the_bundle_is_valid_json_schema():
    jsonschema_rs.meta.validate(json.loads(OUR_BUNDLE.read_bytes()))


@pytest.mark.parametrize(
    ("method", "params", "valid"),
    [
        ("turn/start", {"threadId": "t", "input": [{"type": "text", "text": "hi"}]}, True),
        ("turn/start", {"threadId": "t", "input": [{"text": "no tag"}]}, False),
        ("thread/start", {"approvalPolicy": "never", "cwd": None, "unknown": 1}, True),
        ("thread/start", {"approvalPolicy": "sometimes"}, False),
        ("thread/list", None, True),
        ("thread/list", {"limit": -1}, False),
        ("thread/read", None, False),
        ("thread/fork", {"path": "/rollout.jsonl"}, True),
        ("thread/resume", {"path": "/rollout.jsonl", "threadId": None}, True),
        ("thread/fork", {"name": "of nothing"}, False),
        ("thread/fork", None, False),
        ("thread/spoon", {}, False),
    ],
)
def test_the_entry_point_for_requests_tells_good_from_bad(method, params, valid):
    entry = OUR_BUNDLE.with_name("ClientRequest.json")
    validator = jsonschema_rs.validator_for(json.loads(entry.read_bytes()), base_uri=entry.as_uri())
    assert validator.is_valid({"id": 1, "method": method, "params": params}) == valid


def test_a_result_that_breaks_the_schema_is_named():
    bundle = OurBundle(OUR_BUNDLE)
    with pytest.raises(AssertionError, match=r"at `data\.0`"):
        bundle.check(bundle.result("thread/loaded/list"), {"data": [1]}, "the result")


def test_a_new_kind_of_message_needs_no_change_in_the_generators():
    definitions = json.loads(json_schema_files(ASKING)[BUNDLE])["$defs"]
    assert definitions["ServerRequest"]["oneOf"][0]["required"] == ["id", "method", "params"]
    assert list(definitions["ServerRequestResults"]["properties"]) == ["user/ask"]
    assert list(definitions["Question"]["properties"]) == ["title", "answers"]
    assert definitions["Yes"]["required"] == ["kind"]

    typescript = typescript_files(ASKING)["index.ts"]
    assert '  /** Ask | tell *\\/. */\n  "user/ask": Question;' in typescript
    assert "  answers: (Yes | No)[];" in typescript
    assert "export type ServerRequestReply<" in typescript


def test_a_named_choice_keeps_its_name_and_a_named_string_renames_nothing(monkeypatch):
    monkeypatch.setattr(base, "Anywhere", Annotated[str, "a path"], raising=False)
    typescript = typescript_files(kinds_in_table())["index.ts"]
    assert "  items: ThreadItem[];" in typescript
    assert "  approvalPolicy?: AskForApproval | " in typescript
    assert "Anywhere" not in typescript


def test_the_tables_replace_only_what_is_between_the_markers():
    page = with_tables("above\n<!-- methods -->\nstale\n<!-- /methods -->\nbelow\n", ASKING)
    assert page.startswith("above\n<!-- methods -->\n\n### Server requests\n")
    assert page.endswith("| `Empty` | Ask \\| tell */. |\n\n<!-- /methods -->\nbelow\n")
    assert "stale" not in page


def test_a_page_without_markers_is_refused():
    with pytest.raises(ValueError, match="needs a line"):
        with_tables("<!-- methods -->\nthe rest of the page\n", ASKING)


@pytest.mark.parametrize(
    ("command", "folder"), [(generate_json_schema, "json"), (generate_ts, "typescript")]
)
def test_a_command_adds_the_published_files_to_a_folder(command, folder, tmp_path):
    (tmp_path / "mine").write_text("kept")
    result = CliRunner().invoke(command, ["--out", str(tmp_path), "--experimental"])
    assert result.exit_code == 0, result.output
    same = files_in(tmp_path) == files_in(ROOT / "schemas" / folder) | {"mine": "kept"}
    assert same


def test_a_folder_that_cannot_be_made_is_an_error_without_a_traceback(tmp_path):
    (tmp_path / "file").touch()
    result = CliRunner().invoke(generate_ts, ["--out", str(tmp_path / "file/below")])
    assert result.exit_code == 1
    assert result.output.startswith("Error: cannot write to")


def test_the_commands_import_no_model_until_they_run():
    code = "import sys, threadfork.cli.commands.app_server; print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"
