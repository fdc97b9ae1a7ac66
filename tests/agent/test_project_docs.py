"""AGENTS.md."""

import pytest

from threadfork.agent.instructions import read_docs
from threadfork.config.source import ConfigSource
from threadfork.history.settings import Settings


def told(folder, most_bytes=1000):
    config = ConfigSource(folder / "home", {"project_doc_max_bytes": most_bytes}).load()
    docs = read_docs(Settings(cwd=str(folder)), config)
    return docs.message.parts[0].text if docs.message else None, docs.warnings


def test_the_files_from_the_root_down_are_told_and_an_edit_is_appended(server, site, model):
    cwd = site.project / "a/b"
    cwd.mkdir(parents=True)
    (site.project / ".git").mkdir()
    for folder, text in ((site.root, "OUTSIDE"), (site.project, "ROOT"), (cwd, "DEEP")):
        (folder / "AGENTS.md").write_text(text)
    started = server.call("thread/start", cwd=str(cwd))
    thread_id = started["thread"]["id"]
    for prompt in ("one", "two"):
        server.turn(thread_id, prompt)
    (cwd / "AGENTS.md").write_text("EDITED")
    server.turn(thread_id, "three")

    assert started["instructionSources"] == [
        str(site.project / "AGENTS.md"),
        str(cwd / "AGENTS.md"),
    ]
    _, second, third = (seen.body["input"] for seen in model.requests)
    assert third[: len(second)] == second
    words = " ".join(model.requests[-1].texts("developer")).split()
    assert [w for w in words if w.isupper() and w.isalpha()] == ["ROOT", "DEEP", "ROOT", "EDITED"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "AGENTS.md").write_text("one\nzwölf\n")
    clean = told(tmp_path)

    (tmp_path / "AGENTS.md").write_bytes("\r\none\r\nzwölf".encode(encoding))

    assert told(tmp_path) == clean


@pytest.mark.parametrize(
    "data",
    ["a\nzwölf".encode("latin-1"), "one".encode("utf-16-le"), "one".encode("utf-16")[:-1]],
    ids=["latin-1", "utf-16-with-no-mark", "torn-utf-16"],
)
def test_a_file_that_is_not_valid_text_is_named_and_not_told(tmp_path, data):
    (tmp_path / "AGENTS.md").write_bytes(data)

    text, (warning,) = told(tmp_path)

    assert text is None
    assert warning.startswith(f"{tmp_path}/AGENTS.md was left out: it is not UTF-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_cut_inside_a_character_drops_only_that_character(tmp_path, encoding):
    (tmp_path / "AGENTS.md").write_text("ab😀cd", encoding)

    text, (warning,) = told(tmp_path, most_bytes=5)

    assert (text.endswith("\nab"), "was cut" in warning) == (True, True)


def test_what_is_left_out_is_named(tmp_path):
    (tmp_path / "key").write_text("private")
    (tmp_path / "AGENTS.md").symlink_to("key")
    text, (warning,) = told(tmp_path)
    assert (text, "not Markdown" in warning) == (None, True)

    (tmp_path / "AGENTS.override.md").write_text("12345678")
    text, (warning,) = told(tmp_path, most_bytes=4)
    assert (text.endswith("\n1234"), "was cut" in warning) == (True, True)


def test_the_model_is_told_of_the_enabled_skills(site, model):
    for name in ("poet", "critic"):
        (folder := site.project / ".agents/skills" / name).mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Acts the {name}\n---\n")

    site.spawn("-c", "skills.config=[{name='critic', enabled=false}]").start("one")

    told = model.requests[0].texts("developer")[-1]
    assert told.endswith(f"- poet ({site.project}/.agents/skills/poet/SKILL.md): Acts the poet")
    assert "critic" not in told
