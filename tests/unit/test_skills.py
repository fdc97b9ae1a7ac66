import os

import pytest

from threadfork import limits
from threadfork.agent.instructions import skill_catalogue
from threadfork.config.source import ConfigSource
from threadfork.files.skills import find_skills

TEXT = "---\nname: no\ndescription: Café\nmetadata:\n  short-description: Short\n---\nSteps\n---\n"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "skills/one").mkdir(parents=True)
    return tmp_path / "skills/one/SKILL.md"


def find(file):
    return find_skills([str(file.parents[2])], [file.parents[2]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_skill_reads_the_same_however_it_was_saved(file, encoding, ending):
    file.write_bytes(TEXT.replace("\n", ending).encode(encoding))

    (skill,), faults = find(file)

    assert (skill.name, skill.description, skill.short_description) == ("no", "Café", "Short")
    assert faults == []


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"# Title\n", "between two --- lines"),
        (b"---\nname: a\n\tdescription: b\n---\n", "invalid YAML on line 3"),
        (b"---\n- a\n---\n", "`key: value`"),
        (b"---\ndescription: [a]\n---\n", "`description` must be text"),
        (TEXT.encode("cp1252"), "not UTF-8"),
        (TEXT.encode() + b"caf\xe9", "SKILL.md is not UTF-8 text (line 9)"),
        (b"---\ndescription: Use when: untidy\n---\n", "in quotes"),
        (None, "is not a file"),
    ],
)
def test_a_bad_skill_is_reported_with_its_cause(file, data, cause):
    file.write_bytes(data) if data else os.mkfifo(file)

    skills, (fault,) = find(file)

    assert (skills, fault.path) == ([], file)
    assert cause in fault.message


def test_links_that_loop_list_a_skill_once(file):
    file.write_text(TEXT)
    (file.parent / "up").symlink_to("..")
    (file.parent / "self").symlink_to("self")

    assert [skill.path for skill in find(file)[0]] == [file]


def test_a_search_that_meets_its_bound_says_so(file, monkeypatch):
    monkeypatch.setattr(limits, "SKILL_FOLDERS", 1)

    assert "only its first 1 folders" in find(file)[1][0].message


def test_a_skill_that_lies_too_deep_is_named(file, monkeypatch):
    monkeypatch.setattr(limits, "SKILL_DEPTH", 0)
    file.write_text(TEXT)

    skills, (fault,) = find(file)

    assert (skills, fault.path) == ([], file)


@pytest.mark.parametrize(
    ("count", "flags", "cause"),
    [
        (limits.SKILLS_LISTED + 1, {}, "100 skills: s100."),
        (2, {"skills": {"max_context_tokens": 1}}, "`skills.max_context_tokens` (1): s000, s001."),
    ],
)
def test_each_skill_that_the_model_is_not_told_of_is_named(
    tmp_path, monkeypatch, count, flags, cause
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    for name in ("latin", *(f"s{number:03}" for number in range(count))):
        (folder := tmp_path / "skills" / name).mkdir(parents=True)
        encoding = "latin-1" if name == "latin" else "utf-8"
        (folder / "SKILL.md").write_text("---\ndescription: Café\n---\n", encoding)
    warnings = []

    skill_catalogue([], ConfigSource(tmp_path / "home", flags).load(), warnings.append)

    broken, limited = warnings
    assert "latin/SKILL.md is not UTF-8" in broken
    assert limited.endswith(cause)
