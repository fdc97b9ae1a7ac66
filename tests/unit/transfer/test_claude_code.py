"""Shapes that Claude Code's releases have written, and that the samples lack."""

import pytest

from tests.support.imports import Script, exchanges, files_in, imported, prompts, told, turns, uid


class Transcript(Script):
    """A line's id is its text, if it has one."""

    def __init__(self, folder, number):
        self.id = uid(number)
        super().__init__(folder / f"{self.id}.jsonl")

    def line(self, kind, own, parent, content=None, **fields):
        message = {"content": content or own, "id": fields.pop("response", own)}
        facts = {"uuid": own, "parentUuid": parent, "sessionId": self.id, "message": message}
        return self.write(type=kind, **facts | fields)

    def turn(self, text, parent, **fields):
        self.line("user", text, parent, **fields)
        return self.line("assistant", f"re: {text}", text, **fields)


def said(*texts):
    return [{"user": text, "agent": [f"re: {text}"]} for text in texts]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_sub_agents_among_a_sessions_lines_become_threads(store, tmp_path, encoding):
    session, aside = Transcript(tmp_path / "claude", 1), {"isSidechain": True}
    session.turn("warm", None, **aside).turn("a", None)
    session.line("user", "x", None, **aside).line("user", "y", None, **aside)
    session.line("assistant", "re: y", "y", **aside).line("assistant", "re: x", "x", **aside)
    session.turn("b", "re: a").path.write_text(session.path.read_text(), encoding)
    main, *agents = rows = imported(store, session.path)
    assert (main["threadId"], exchanges(store, session.id)) == (session.id, said("a", "b"))
    ids = [row["threadId"] for row in agents]
    assert [exchanges(store, each) for each in ids] == [said("warm"), said("x"), said("y")]
    assert {store.info(each).summary.header.parent_thread_id for each in ids} == {session.id}
    assert imported(store, session.path) == [row | {"status": "unchanged"} for row in rows]
    assert not any(row["warnings"] for row in rows)


def test_late_hooks_and_lines_that_are_written_again_make_no_branch(store, tmp_path):
    session = Transcript(tmp_path / "claude", 1).turn("a", None).turn("b", "re: a")
    session.line("user", "b2", "re: a", "b").line("assistant", "re: b2", "b2", "re: b")
    session.turn("c", "re: b2")
    session.line("system", "edge", None, subtype="compact_boundary", logicalParentUuid="gone")
    session.line("user", "Summary: so far", "edge", isCompactSummary=True)
    session.turn("d", "Summary: so far").path.write_text(session.path.read_text() * 2)
    session.line("progress", "lost", "gone").turn("e", "lost")
    session.line("attachment", "hook", "re: a").line("system", "note", None)
    (row,) = imported(store, session.path)
    assert exchanges(store, session.id) == said(*"abcde")
    assert (row["branchThreadIds"], row["warnings"]) == ([], [])
    assert told(store, session.id)[1:] == ["d", "re: d", "e", "re: e"]


def test_only_what_the_user_typed_is_a_prompt(store, tmp_path):
    session = Transcript(tmp_path / "claude", 1).line("user", "a", None, "cut \ud83c")
    session.line("user", "b", "a", [{"text": "[Request interrupted by user]"}, {"text": "b"}])
    session.line("user", "hook", "b", "<user-prompt-submit-hook>Be brief</user-prompt-submit-hook>")
    session.line("assistant", "re: b", "hook")
    session.turn(mate := '<teammate-message teammate_id="bob">Hi</teammate-message>', "re: b")
    session.turn(other := "Another Claude session sent a message:\n<agent-message>", f"re: {mate}")
    session.turn("from a peer", f"re: {other}", origin={"kind": "peer"})
    imported(store, session.path)
    assert prompts(store, session.id) == ["cut \ufffd", "b"]
    assert len(turns(store, session.id)) == 5


def test_a_later_copy_refers_to_whichever_older_one_holds_its_turns(store, tmp_path):
    folder = tmp_path / "claude"
    for number, text in enumerate(["same", "other", "same"]):
        session = Transcript(folder, number).turn("a", None, timestamp="2026-01-01T00:00:00Z")
        session.turn(text, "re: a").turn(f"own {number}", f"re: {text}")
        imported(store, folder)
    assert exchanges(store, uid(2)) == said("a", "same", "own 2")
    assert sum(data.count(b"re: same") for data in files_in(store.home).values()) == 1


def test_copies_that_name_no_parent_are_stored_once_and_output_is_no_session(store, tmp_path):
    folder = tmp_path / "claude"
    first, resumed = Transcript(folder, 1).turn("shared", None), Transcript(folder, 2)
    resumed.path.write_text(first.path.read_text().replace(first.id, resumed.id))
    resumed.turn("more", "re: shared")
    Transcript(folder / first.id / "tool-results", 3).turn("printed", None)
    assert [row["threadId"] for row in imported(store, folder)] == [first.id, resumed.id]
    assert exchanges(store, resumed.id) == said("shared", "more")
    assert sum(data.count(b"re: shared") for data in files_in(store.home).values()) == 1
