"""Each kind of note and record encodes to exactly the stored bytes, and decodes back.

`tests/stored/v1/records.jsonl` has a line for each value below, in the same order. A new kind adds
a value at the end and appends its line. A line that is there never changes.
"""

import json
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import get_args

import pytest

from tests.support import records as r

LINES = (Path(__file__).parents[1] / "stored/v1/records.jsonl").read_bytes().splitlines(True)
AT_MS = 1_798_000_000_007
THREAD, PARENT, ROOT, TURN = (f"01a2ac0c-d3a2-7000-a2d9-00000000000{n}" for n in range(4))
POINT, EARLIER = r.Point(PARENT, 7, "a" * 32), r.Point(ROOT, 2, "b" * 32)
BLOB = "c" * 32
TOKENS = r.TokensUsed(r.Usage(1, 2, 3, 4, 5, 6), r.Usage(10, 20, 30, 40, 50, 60))
AWKWARD = 'é 語 🧵 "quoted" \\ / \n\t\x00\x1f\x7f \u2028'
TEXT = (r.Text("text"),)
PARTS = (
    r.Text(AWKWARD, [{"byteRange": {"start": 0, "end": 2}, "placeholder": None}]),
    r.Image("image/png", blob=BLOB, path="/project/a.png", detail="high"),
    r.Image(url="https://example.com/a.png"),
    r.Mention("a.py", "/project/a.py"),
    r.Skill("review", "/project/SKILL.md", "Look twice."),
)
SETTINGS = r.Settings(
    model="model",
    provider="provider",
    placeholder=False,
    cwd="/project",
    approval_policy={"granular": {"rules": True}},
    approvals_reviewer="auto_review",
    sandbox=r.Sandbox("workspace-write", True, ("/more",), True, False),
    effort="high",
    reasoning_summary="concise",
    service_tier="flex",
    base_instructions="base",
    developer_instructions="developer",
    mode="plan",
    mode_instructions="Plan first.",
    dynamic_tools=[{"name": "dynamic"}],
    tool_allowlist=["allowed"],
    disabled_tools=["disabled"],
    selected_tools=["selected"],
    workspaces=[THREAD],
    compact_first=True,
)
PROFILE_SETTINGS = r.Settings(
    sandbox=replace(
        r.Sandbox(), exclude_cwd=True, profile="own", workspace_roots=("/more",), denials_of="old"
    ),
    no_environment=True,
    cwd_from_file=True,
)


def as_stored(settings):
    return json.loads(json.dumps(r.settings_to_json(settings)))  # tuples come back as lists


def item(value, queued=False):
    return r.ItemDone(value, AT_MS - 5, queued)


NOTES = {
    "header": r.Header(ROOT, ROOT, AT_MS, as_stored(r.Settings())),
    "header of a fork": r.Header(
        id=THREAD,
        family_id=ROOT,
        created_at_ms=AT_MS,
        settings={"model": "model", "blobs": {"base_instructions": BLOB}},
        server_version="0.1.0",
        forked_from_id=PARENT,
        forked_at_turn_id=TURN,
        inherits=POINT,
        name="fork",
        originator="editor",
        thread_source="user",
        history_mode="legacy",
    ),
    "header of a tombstone": r.Header(PARENT, ROOT, AT_MS, {}, deleted=True),
    "name": r.Named(AWKWARD),
    "git info": r.GitInfo("d" * 40, "main", "https://example.com/project.git"),
    "origin": r.Origin({"format": "pi", "z": [1, 0.5, 2**53 + 1], "a": None}),
    "goal": r.Goal("Port it", "paused", 5000, 120, 9000, AT_MS - 9, AT_MS),
}
BETWEEN_TURNS = {
    "fork reference": r.Reference(
        "fork_reference", POINT, r.Totals(1, 2, TURN, EARLIER, TOKENS, 4, 3), (EARLIER,)
    ),
    "revert to the start": r.Reference("revert", None, r.Totals()),
    "settings": r.SettingsChanged(as_stored(SETTINGS)),
    "settings with a profile": r.SettingsChanged(as_stored(PROFILE_SETTINGS)),
    "repaired": r.Repaired(("one gap", "another")),
}
IN_A_TURN = {
    "turn started": r.TurnStarted(),
    "files at the start": r.FilesSeen("start", "/project/.git", "e" * 40),
    "user message": item(r.UserMessage("u1", PARTS, "client")),
    "queued user message": item(r.UserMessage("u2", TEXT), queued=True),
    "input delivered": r.InputDelivered(),
    "agent message": item(r.AgentMessage("a", "answer", "final_answer")),
    "reasoning": item(r.Reasoning("r", ("summary",), ("content",), "opaque", "provider/model")),
    "command": item(
        r.CommandRun("c1", "ls", "/project", "failed", r.Text("", blob=BLOB), 2, "9", True, False)
    ),
    "running command": item(r.CommandRun("c2", "cat", "/project", by_user=True)),
    "file change": item(
        r.FileChange(
            "f",
            (r.FileEdit("/a", "add", "a\n"), r.FileEdit("/b", "update", "@@\n-b\n+c\n", "/c")),
            "declined",
        )
    ),
    "external call": item(r.ExternalCall("e", "mcp", "owner", "tool", {"n": 1}, "completed", TEXT)),
    "image view": item(r.ImageView("i", "/project/a.png")),
    "review mark": item(r.ReviewMark("m", "entered", "the changes")),
    "compaction": item(r.Compaction("k")),
    "context message": r.Context(r.Message("developer", TEXT, "commentary"), "topic", True),
    "context reasoning": r.Context(r.Reasoning("r2")),
    "tool call": r.Context(r.ToolCall("call", "tool", '{"n": 1}')),
    "tool result": r.Context(r.ToolResult("call", (r.Text("", blob=BLOB),)), blob_bytes=9000),
    "retold": r.Retold("call", TEXT),
    "compacted": r.Compacted("k", "manual", "summary", TEXT, 5000, TOKENS, "f" * 32),
    "tokens": TOKENS,
    "files at the end": r.FilesSeen("end", "/project/.git", "e" * 40, ("large.bin",)),
    "turn completed": r.TurnEnded("completed"),
    "turn interrupted": r.TurnEnded("interrupted"),
    "turn failed": r.TurnEnded("failed", r.Failure("too many requests", "http", 429)),
    "command updated": r.CommandUpdated(
        r.CommandRun("c3", "make", "/project", "failed", r.Text("no rule"), 2, "9")
    ),
    "agent call": item(
        r.AgentCall(
            "w",
            "wait",
            PARENT,
            (THREAD,),
            "completed",
            states=(r.AgentState(THREAD, "errored", "x"),),
        )
    ),
    "item begun": r.ItemBegun(r.CommandRun("c", "make", "/project")),
    "missing key": r.TurnEnded("failed", r.MissingKey("no key", "unauthorized", variable="KEY")),
    "plan": item(r.Plan("p", "# Plan\n")),
    "hook prompt": item(r.HookPrompt("h", "Run the tests.", "stop:0:/hooks.json")),
    "web search": item(r.WebSearch("w", ("query",), "https://example.com/", "word")),
}
RECORDS = BETWEEN_TURNS | IN_A_TURN
NOTES_FIRST = sorted(LINES, key=lambda line: "seq" in json.loads(line))
GOLDEN = dict(zip(NOTES | RECORDS, NOTES_FIRST, strict=True))


@pytest.mark.parametrize("name", NOTES)
def test_a_note_has_its_stored_bytes(name):
    assert r.encode_note(NOTES[name], AT_MS) == GOLDEN[name]
    assert r.decode(GOLDEN[name]) == NOTES[name]


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_has_its_stored_bytes_and_digest(name):
    body, line, position = RECORDS[name], GOLDEN[name], list(RECORDS).index(name)
    digests = ["", *(json.loads(GOLDEN[each])["digest"] for each in RECORDS)]
    seq, prev, digest = position + 1, digests[position], digests[position + 1]
    turn_id = TURN if name in IN_A_TURN else None

    assert r.encode_record(body, AT_MS, turn_id, seq, prev) == (line, digest)
    read = r.decode(line)
    assert (read.body, read.at_ms, read.turn_id) == (body, AT_MS, turn_id)
    assert (read.seq, read.prev, read.digest) == (seq, prev, digest)


def test_a_digest_is_the_start_of_the_sha256_of_the_bytes_before_it():
    for line in LINES:
        covered = line.rpartition(b',"digest"')[0]
        assert json.loads(line)["digest"] == sha256(covered).hexdigest()[:32]


def test_stored_settings_read_back():
    for name, settings in (("settings", SETTINGS), ("settings with a profile", PROFILE_SETTINGS)):
        assert r.settings_from_json(json.loads(GOLDEN[name])["payload"]["settings"]) == settings


def test_every_kind_has_a_golden_line():
    bodies = RECORDS.values()
    assert {type(note) for note in NOTES.values()} == set(get_args(r.Note))
    assert {type(body) for body in bodies} == set(get_args(r.Body)) - {r.Unknown}
    assert {type(b.item) for b in bodies if isinstance(b, r.ItemDone)} == set(get_args(r.Item))
    assert {type(b.entry) for b in bodies if isinstance(b, r.Context)} == set(get_args(r.Entry))
