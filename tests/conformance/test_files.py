"""The `fs/*` methods and file search, over the wire."""

import os
import shutil
from base64 import b64decode, b64encode

import pytest


def changed(server, watch_id, path):
    while str(path) not in server.notice("fs/changed", watchId=watch_id)["changedPaths"]:
        pass


def test_files_are_written_copied_listed_read_and_removed(site, server):
    first, second, data = site.project / "a/b", site.project / "copy", bytes(range(256))
    server.call("fs/createDirectory", path=str(first))
    server.call("fs/writeFile", path=str(first / "f"), dataBase64=b64encode(data).decode())
    (first / "link").symlink_to("f")
    assert "base64" in server.refusal("fs/writeFile", path=str(first / "f"), dataBase64="!").message

    server.call("fs/copy", sourcePath=str(first), destinationPath=str(second), recursive=True)
    server.call("fs/remove", path=str(first))

    assert not first.exists()
    entries = server.call("fs/readDirectory", path=str(second))["entries"]
    assert {(e["fileName"], e["isFile"]) for e in entries} == {("f", True), ("link", True)}
    assert b64decode(server.call("fs/readFile", path=str(second / "f"))["dataBase64"]) == data
    link = server.call("fs/getMetadata", path=str(second / "link"))
    assert (link["isSymlink"], link["isFile"], link["sizeBytes"]) == (True, True, 256)
    server.call("fs/remove", path=str(first))
    assert "No such file" in server.refusal("fs/remove", path=str(first), force=False).message
    unique = server.call("fs/createUniqueDirectory", path=str(second), subdirectories=["in"])
    assert unique == {"path": f"{second}-2", "subdirectoriesCreated": True}
    assert (site.project / "copy-2/in").is_dir()


@pytest.mark.extension
def test_what_cannot_be_read_is_refused_with_its_cause(site, server):
    os.mkfifo(site.project / "pipe")
    with (site.project / "huge").open("wb") as file:
        file.truncate(2**30)

    def reason(name):
        return server.refusal("fs/readFile", path=str(site.project / name)).reason

    assert [reason("pipe"), reason("."), reason("huge"), reason("gone"), reason("a\0")] == [
        "not-a-file",
        "not-a-file",
        "too-large",
        "path-not-found",
        "invalid-params",
    ]
    assert "must be absolute" in server.refusal("fs/readFile", path="huge").message
    pipe = str(site.project / "pipe")
    assert server.refusal("fs/writeFile", path=pipe, dataBase64="").reason == "not-a-file"


@pytest.mark.every_transport
def test_a_watch_reports_changes_until_it_is_ended(site, server):
    folder = str(site.project)
    for watch_id in ("ended", "kept"):
        assert server.call("fs/watch", watchId=watch_id, path=folder) == {"path": folder}
    assert "already exists" in server.refusal("fs/watch", watchId="kept", path=folder).message
    server.call("fs/unwatch", watchId="ended")

    for name in ("one", "two"):
        (site.project / name).touch()
        changed(server, "kept", site.project / name)

    assert server.stop() == 0
    assert {notice["watchId"] for notice in server.notices("fs/changed")} == {"kept"}


@pytest.mark.extension
def test_a_watch_follows_the_name_through_creation_and_replacement(site, server):
    folder, draft = site.project / "new/er", site.root / "draft"
    server.call("fs/watch", watchId="file", path=str(folder / "f"))
    server.call("fs/watch", watchId="folder", path=str(folder))
    folder.mkdir(parents=True)
    changed(server, "folder", folder)

    for text in ("one", "two", "three"):
        draft.write_text(text)
        draft.replace(folder / "f")
        changed(server, "file", folder / "f")
    shutil.rmtree(folder)
    folder.mkdir()
    changed(server, "folder", folder)
    (folder / "g").touch()

    changed(server, "folder", folder / "g")


def test_files_are_found_by_a_few_letters_at_once_or_in_a_session(site, server):
    (site.project / "src").mkdir()
    (site.project / "src/main.py").touch()
    roots = [str(site.project)]

    (found,) = server.call("fuzzyFileSearch", query="MAIN", roots=roots, cancellationToken="t")[
        "files"
    ]

    assert (found["root"], found["path"]) == (roots[0], "src/main.py")
    assert (found["file_name"], found["indices"]) == ("main.py", [4, 5, 6, 7])
    assert server.call("fuzzyFileSearch", query="", roots=roots) == {"files": []}
    server.call("fuzzyFileSearch/sessionStart", sessionId="s", roots=roots)
    server.call("fuzzyFileSearch/sessionUpdate", sessionId="s", query="src")
    files = []
    while len(files) < 2:  # Codex also reports while it is still walking the folder
        files = server.notice("fuzzyFileSearch/sessionUpdated", query="src")["files"]
    best = files[0]
    assert (best["path"], best["match_type"]) == ("src", "directory")
    server.notice("fuzzyFileSearch/sessionCompleted", sessionId="s")
    server.call("fuzzyFileSearch/sessionStop", sessionId="s")
    refusal = server.refusal("fuzzyFileSearch/sessionUpdate", sessionId="s", query="x")
    assert "session not found" in refusal.message
