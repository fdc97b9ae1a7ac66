from playwright.sync_api import expect

from tests.support.sub_agents import write
from tests.support.tooling import will_call
from tests.support.undoing import git
from tests.vscode.projects import commit_files

TOKEN = "ghp_" + "iK2ZWeqhFWCEPyYngFb51yBMWXaSCrUZoL8g"
ONLY_BRANCHES = '#!/bin/sh\ncase "$1" in refs/heads/*) ;; *) exit 1 ;; esac\n'


def test_a_thread_is_blamed_pushed_redacted_pulled_and_rewritten(site, server, model, open_window):
    commit_files(site.project, **{"a.txt": "a\n"})
    remote = site.root / "remote.git"
    git(site.root, "init", "-q", "--bare", str(remote))
    (remote / "hooks" / "update").write_text(ONLY_BRANCHES)
    (remote / "hooks" / "update").chmod(0o755)
    git(site.project, "remote", "add", "origin", str(remote))
    thread_id = server.start(sandbox="workspace-write")
    will_call(model, *write("new.txt", "the agent's line\n"))
    for prompt in ("work", "detour", f"use {TOKEN}"):
        server.turn(thread_id, prompt)
    server.stop()
    window = open_window()

    window.choose("work", "Push…")
    window.pick("origin")
    expect(window.dialog).to_contain_text("seems to hold secrets")
    expect(window.dialog).not_to_contain_text("--redact")
    window.confirm("Cancel")
    window.choose("work", "Redact a Secret…")
    expect(window.page.locator(".quick-input-widget input[type=password]")).to_be_visible()
    window.enter(TOKEN)
    window.confirm("Rewrite")
    window.expect_tree("work", "  work")
    window.confirm("Delete the Original")
    window.confirm("Delete")
    window.expect_tree("work")
    expect(window.chat("work").prompts.last).to_have_text("use [redacted]")

    window.choose("work", "Push…")
    window.pick("origin")
    for text in ("first push", "git does not track:", "new.txt"):
        expect(window.dialog).to_contain_text(text)
    for button in ("Push", "Push as a Branch", "Push"):
        window.confirm(button)
    expect(window.toasts).to_contain_text("Pushed 3 turns")
    window.choose("work", "Pull…")
    window.pick("origin")
    expect(window.toasts).to_contain_text('Nothing is new in "work"')
    window.choose("work", "Take Off a Remote…")
    window.pick("origin")
    window.confirm("Take It Off")
    expect(window.toasts).to_contain_text("off the remote")
    assert git(remote, "for-each-ref") == ""

    window.choose("work", "Rewrite History…")
    window.select("2. detour")
    window.pick("Drop")
    window.confirm("Rewrite")
    expect(window.tabs).to_have_count(2)
    expect(window.chat("work (rewritten)").prompts).to_have_text(["work", "use [redacted]"])

    window.clear_messages()
    window.page.keyboard.press("Control+P")
    window.pick("new.txt")
    line = window.page.locator(".editor-instance .view-line", has_text="agent")
    line.click()
    window.page.keyboard.press("Home")
    window.page.keyboard.insert_text("mine\n")
    expect(window.page.locator(".tab.active.dirty")).to_be_visible()
    line.click(button="right", position={"x": 20, "y": 5})
    window.from_menu("Blame This Line")
    window.confirm("Save")
    window.accept("Ask the Author", 'Line 2 is from "work')
    window.answer("Ask the author of line 2", "What for?")
    expect(window.tabs).to_have_count(4)
    expect(window.chat().answers.last).to_contain_text("What for?")
