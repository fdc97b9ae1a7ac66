import json
import os
import signal

from playwright.sync_api import expect

from tests.support.wire import dialogue


def test_a_missing_server_is_explained_and_a_workspace_cannot_name_one(
    site, executable, open_window
):
    planted = site.project / "threadfork"
    planted.write_text(f"#!/bin/sh\ntouch {site.root}/ran\n")
    planted.chmod(0o755)
    (site.project / ".vscode").mkdir()
    settings = {"threadfork.serverPath": str(planted)}
    (site.project / ".vscode" / "settings.json").write_text(json.dumps(settings))
    working = executable.rename(site.root / "aside")

    window = open_window()
    expect(window.side_bar).to_contain_text("pipx install .")
    try_again = window.side_bar.get_by_role("button", name="Try Again")

    executable.write_text("#!/bin/sh\necho no such module >&2\nexit 1\n")
    executable.chmod(0o755)
    try_again.click()
    window.side_bar.get_by_role("button", name="Show Log").click()
    expect(window.page.locator(".part.panel .view-lines")).to_contain_text("no such module")

    working.replace(executable)
    try_again.click()
    expect(window.side_bar).to_contain_text("This folder has no threads yet.")
    assert not (site.root / "ran").exists()


def test_a_chat_goes_on_after_the_server_dies_and_after_a_reload(model, executable, open_window):
    window = open_window()
    chat = window.new_chat()
    chat.say("one")
    model.stall()
    chat.send("two")
    expect(chat.answers.last).to_have_text("so far")

    os.kill(int(executable.with_suffix(".pid").read_text()), signal.SIGKILL)
    expect(chat.notice).to_contain_text("The server stopped during this turn")
    expect(chat.turns.last).to_contain_text("Stopped")
    window.expect_tree("one")
    chat.say("three")
    assert model.requests[-1].conversation == [*dialogue("one"), "two", "three"]

    chat.box.fill("a draft")
    expect(chat.button("Send")).to_be_enabled()
    window.reload()
    chat = window.chat("one")
    expect(chat.prompts).to_have_text(["one", "two", "three"])
    expect(chat.box).to_have_value("a draft")


def test_missing_history_is_shown_and_can_be_given_up(site, model, open_window):
    server = site.spawn()
    parent = server.start("lost")
    server.turn(server.fork(parent, name="orphan")["id"], "kept")
    server.stop()
    site.rollout(parent).unlink()
    window = open_window()
    chat = window.open("orphan")
    expect(chat.prompts).to_have_text(["kept"])
    expect(chat.frame.locator("main").get_by_role("alert")).to_contain_text(parent)

    chat.type("more")
    expect(chat.notice).to_be_visible()
    expect(chat.box).to_have_value("more")
    chat.button("Go on without it").click()
    window.confirm("Go On")
    expect(window.toasts).to_contain_text("takes messages again")
    chat.say("more")
