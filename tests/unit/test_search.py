import subprocess
import threading

import pytest

from tests.support.needs import needs_git
from threadfork import limits
from threadfork.files.search import Search, list_paths, rank


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def git(folder, *args):
    subprocess.run(["git", "-C", folder, *args], check=True, capture_output=True)


def found(root, query):
    return {match.path for match in Search([str(root)]).find(query, threading.Event())}


@pytest.fixture
def repo(tmp_path):
    repo = tmp_path / "repo"
    make(repo, "src/kept.py", "src/deleted.py", "build/out.py")
    (repo / ".gitignore").write_text("build/\n")
    git(repo, "init")
    git(repo, "add", ".")
    (repo / "src/deleted.py").unlink()
    make(repo, "src/new é.py")
    return repo


@needs_git
def test_git_decides_what_is_searched_from_above_or_inside_a_repository(repo):
    assert found(repo, ".py") == {"src/kept.py", "src/new é.py"}
    assert found(repo.parent, ".py") == {"repo/src/kept.py", "repo/src/new é.py"}
    assert found(repo / "src", ".py") == {"kept.py", "new é.py"}
    assert found(repo / "build", ".py") == {"out.py"}


@needs_git
def test_a_submodule_is_searched(repo):
    make(repo, "lib/inner.rs")
    git(repo / "lib", "init")
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    assert found(repo, ".rs") == {"lib/inner.rs"}


@needs_git
def test_a_repositorys_config_runs_no_program(repo, tmp_path):
    git(repo, "config", "core.fsmonitor", f"touch {tmp_path}/ran; false")

    assert found(repo, "kept") == {"src/kept.py"}

    assert not (tmp_path / "ran").exists()
    git(repo, "ls-files", "--others")
    assert (tmp_path / "ran").exists(), "git on its own should have run it"


def test_a_walk_enters_no_link_and_keeps_the_shallowest_paths(tmp_path, monkeypatch):
    make(tmp_path, "a/b/c", "z")
    (tmp_path / "a/up").symlink_to(tmp_path)
    assert set(list_paths(str(tmp_path), threading.Event())) == {"a/", "a/b/", "a/b/c", "a/up", "z"}

    monkeypatch.setattr(limits, "SEARCH_PATHS", 2)
    assert set(list_paths(str(tmp_path), threading.Event())) == {"a/", "z"}


@needs_git
def test_a_cancelled_query_leaves_the_search_whole_for_the_next(repo):
    search, cancelled = Search([str(repo)]), threading.Event()
    cancelled.set()

    assert search.find("kept", cancelled) == []
    assert len(search.find("kept", threading.Event())) == 1


def test_a_name_beats_a_folder_and_a_folder_beats_scattered_letters():
    best_first = ["x/y/main.py", "mainly.py", "domain.py", "main/x.py", "my/a/icon.py"]
    assert [fit.path for fit in rank("main", ["other", *reversed(best_first)])] == best_first


@pytest.mark.parametrize(
    ("query", "path", "indices"),
    [
        ("fb", "offbeat/FooBar.ts", (8, 11)),
        ("a b", "\u0130/ab", (2, 3)),
        ("[^]\\", "[^]\\", (0, 1, 2, 3)),
    ],
)
def test_indices_point_at_the_best_letters(query, path, indices):
    assert [fit.indices for fit in rank(query, [path])] == [indices]


@pytest.mark.parametrize(
    ("query", "path", "indices"),
    [
        ("cafe", "café.js", (0, 1, 2, 3)),
        ("cafe\u0301", "CAFÉ.js", (0, 1, 2, 3)),
        ("caféj", "cafe\u0301.js", (0, 1, 2, 3, 6)),
        ("lodz", "한/İ/Łódź", (4, 5, 6, 7)),
    ],
)
def test_accents_do_not_count_and_do_not_shift_the_indices(query, path, indices):
    assert [fit.indices for fit in rank(query, [path])] == [indices]


def test_an_accent_that_is_typed_puts_its_file_first():
    assert [fit.path for fit in rank("café", ["cafe.js", "café.js"])] == ["café.js", "cafe.js"]
