from pathlib import Path
from urllib.parse import unquote

from playwright.sync_api import expect

from tests.vscode.projects import commit_files


def test_a_fork_with_workspace_is_compared_merged_opened_and_removed(site, server, open_window):
    commit_files(site.project, kept="at the turn\n", dropped="dropped text\n")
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

    fork.button("Changes").click()
    diff = window.page.locator(".multiDiffEditor")
    for side, text in (
        ("original", "at the turn"),
        ("modified", "in the fork"),
        ("modified", "added text"),
        ("original", "dropped text"),
    ):
        expect(diff.locator(f".editor.{side} .view-line", has_text=text)).to_have_count(1)

    expect(diff.locator(".status.renamed")).to_have_count(0)
    window.photograph("changes")

    fork = window.open("trial")
    fork.button("Merge back").click()
    expect(window.toasts).to_contain_text("Nothing was merged. These conflict: kept")
    (site.project / "kept").write_text("at the turn\n")
    window.choose("trial", "Merge Back…")
    expect(window.dialog).to_contain_text("deleted: dropped")
    assert not (site.project / "added").exists()
    window.confirm("Merge")
    expect(window.toasts).to_contain_text("Merged 3 files")
    merged = {path.name: path.read_text() for path in site.project.iterdir() if path.is_file()}
    assert merged == {"kept": "in the fork\n", "added": "added text\n"}

    with window.page.context.expect_page() as opened:
        fork.button("Open its folder").click()
    opened.value.wait_for_url(
        lambda url: unquote(url).endswith(f"folder={files}"), wait_until="commit"
    )
    opened.value.close()

    (files / "kept").write_text("never merged\n")
    window.choose("trial", "Remove Workspace…")
    window.confirm("Remove")
    expect(window.dialog).to_contain_text("changes that were never merged")
    assert files.exists()
    window.confirm("Remove Anyway")
    window.expect_tree("one", "  trial, files removed")
    assert not files.exists()
    expect(fork.prompts).to_have_text(["one"])
