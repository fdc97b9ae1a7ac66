import subprocess
from pathlib import Path
from urllib.parse import unquote

from playwright.sync_api import expect

from tests.vscode.projects import commit_files


def test_a_fork_with_files_outside_git_is_compared_merged_and_removed(site, server, open_window):
    (site.project / "kept").write_text("at the turn\n")
    (site.project / "dropped").write_text("dropped text\n")
    window = open_window()
    chat = window.new_chat()
    chat.say("one")
    (site.project / "kept").write_text("later\n")
    chat.say("two")

    chat.button("Fork here with files", chat.turns.first).click()
    window.enter("trial")
    fork = window.chat("trial")
    window.expect_tree("one", "  trial, own files")
    (listed,) = server.call("workspace/list")["data"]
    files = Path(listed["workspaceFork"]["path"])
    assert (files / "kept").read_text() == "at the turn\n"
    (files / "kept").write_text("in the fork\n")
    (files / "added").write_text("added text\n")
    (files / "dropped").unlink()
    (files / "a.bin").write_bytes(b"\0\1")

    fork.button("Changes").click()
    diff = window.page.locator(".multiDiffEditor")
    for side, text in (
        ("original", "at the turn"),
        ("modified", "in the fork"),
        ("modified", "added text"),
        ("modified", "Binary file of 2 bytes"),
        ("original", "dropped text"),
    ):
        expect(diff.locator(f".editor.{side} .view-line", has_text=text)).to_have_count(1)

    expect(diff.locator(".status.renamed")).to_have_count(0)
    window.photograph("changes")

    (files / "a.bin").unlink()
    fork = window.open("trial")
    fork.button("Merge back").click()
    expect(window.dialog).to_contain_text("cannot be merged back yet")
    window.confirm("Cancel")
    (site.project / "kept").write_text("at the turn\n")
    window.choose("trial", "Merge Back…")
    expect(window.dialog).to_contain_text("deleted: dropped")
    assert not (site.project / "added").exists()
    (files / "unseen").write_text("late\n")
    window.confirm("Merge")
    expect(window.dialog).to_contain_text("added: unseen")
    expect(window.dialog).to_contain_text("changed after you saw it")
    assert not (site.project / "added").exists()
    window.confirm("Merge")
    expect(window.toasts).to_contain_text("Merged 4 files")
    merged = {path.name: path.read_text() for path in site.project.iterdir() if path.is_file()}
    assert merged == {"kept": "in the fork\n", "added": "added text\n", "unseen": "late\n"}

    (site.project / "added").unlink()
    window.choose("trial", "Merge Back…")
    window.confirm("Bring Back Dropped Work")
    expect(window.dialog).to_contain_text("added: added")
    window.confirm("Merge")
    expect(window.toasts).to_contain_text("Merged 1 file")
    assert (site.project / "added").read_text() == "added text\n"

    with window.page.context.expect_page() as opened:
        fork.button("Open its folder").click()
    opened.value.wait_for_url(
        lambda url: unquote(url).endswith(f"folder={files}"), wait_until="commit"
    )
    opened.value.close()

    (files / "kept").write_text("never merged\n")
    window.choose("trial", "Remove Workspace…")
    expect(window.dialog).to_contain_text("work that is not merged")
    assert files.exists()
    window.confirm("Remove Anyway")
    expect(window.dialog).to_contain_text("the work is kept as")
    window.confirm("OK")
    window.expect_tree("one", "  trial, files removed")
    assert not files.exists()
    window.clear_messages()
    fork.button("Go on in the project").click()
    window.expect_tree("one", "  trial")
    fork.say("three")
    expect(fork.prompts).to_have_text(["one", "three"])


def test_what_stays_behind_is_named_once_and_kept_by_a_removal(site, server, open_window):
    commit_files(site.project, **{".gitignore": "*.log\n"})
    parent = server.start("one")
    trial = server.fork(parent, name="trial", workspace={})
    files = Path(trial["cwd"])
    server.fork(trial["id"], name="plain")
    server.fork(trial["id"], name="nested", workspace={})
    server.stop()
    (files / "added").write_text("added text\n")
    (files / "night.log").write_text("results\n")
    subprocess.run(["git", "worktree", "lock", files], cwd=site.project, check=True)
    window = open_window()

    window.expect_tree(
        "one", "  trial, own files", "    plain, shared files", "    nested, own files"
    )
    window.choose("trial", "Delete…")
    expect(window.dialog).to_contain_text("work that is not merged")
    window.confirm("Cancel")
    window.open("plain").button("Merge back").click()
    expect(window.dialog).to_contain_text("night.log")
    window.confirm("Merge")
    expect(window.toasts).to_contain_text("Merged 1 file")
    expect(window.toasts).not_to_contain_text("night.log")

    window.choose("trial", "Remove Workspace…")
    for text in ("night.log", "plain", "nested", "is in use"):
        expect(window.dialog).to_contain_text(text)
    window.photograph("remove")
    window.confirm("Remove Anyway")
    expect(window.dialog).to_contain_text("kept/files")
    window.confirm("OK")
    assert not files.exists()
