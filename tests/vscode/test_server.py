import json
import os
import signal

from playwright.sync_api import expect

from tests.support.tooling import will_call
from tests.support.wire import dialogue
from tests.vscode import code_server
from tests.vscode.projects import configure

BROKEN = "#!/bin/sh\necho no such module >&2\nexit 1\n"


def process_id(executable):
    return int(executable.with_suffix(".pid").read_text() or 0)


def test_a_missing_server_and_a_missing_key_lead_to_their_remedies(
    site, model, executable, code_server_root, open_window
):
    planted = site.project / "threadfork"
    planted.write_text(f"#!/bin/sh\ntouch {site.root}/ran\n")
    planted.chmod(0o755)
    (site.project / ".vscode").mkdir()
    settings = {"threadfork.serverPath": str(planted)}
    (site.project / ".vscode" / "settings.json").write_text(json.dumps(settings))
    configure(site, {'name = "mock"': 'name = "mock"\nenv_key = "MOCK_API_KEY"'})
    working = executable.rename(site.root / "aside")

    window = open_window(size=(1000, 560))
    chat = window.new_chat()
    for place in (window.side_bar, chat.notice):
        expect(place).to_contain_text(f"not found at {code_server.server_path(code_server_root)}")
    window.photograph("missing")
    working.replace(executable)
    expect(window.side_bar).to_contain_text("This folder has no threads yet.")
    expect(chat.notice).to_have_count(0)
    assert not (site.root / "ran").exists()

    chat.send("one")
    chat.button("Enter the key").click()
    expect(window.page.locator(".quick-input-widget input")).to_have_attribute("type", "password")
    window.photograph("key")
    window.enter("sk-typed")
    chat.finishes("re: one")
    assert model.requests[0].headers["authorization"] == "Bearer sk-typed"
    assert model.requests[0].conversation == ["one"]
    assert b"sk-typed" not in site.stored_bytes()


def test_a_chat_shows_what_a_dead_server_left_and_goes_on(site, model, executable, open_window):
    configure(site, {'"never"': '"untrusted"', '"read-only"': '"danger-full-access"'})
    window = open_window()
    chat = window.new_chat()
    chat.say("one")
    will_call(
        model,
        "exec_command",
        {"cmd": "touch made; exec tail --pid=$PPID -f made", "yield_time_ms": 10**6},
    )
    chat.send("two")
    chat.button("Allow").click()
    window.until((site.project / "made").exists)

    first = process_id(executable)
    os.kill(first, signal.SIGKILL)
    expect(chat.button("Retry")).to_be_visible()
    window.expect_tree("one")
    window.close_tab("one")
    chat = window.open("one")
    expect(chat.turns.last.get_by_role("alert")).to_contain_text("Cut off")
    expect(chat.frame.locator(".command .bad")).to_have_text("cut off")
    will_call(model, "exec_command", {"cmd": "touch never"})
    chat.button("Retry").click()
    expect(chat.button("Allow")).to_be_visible()
    assert model.requests[-1].conversation == [*dialogue("one"), "two"]

    script = executable.read_text()
    executable.write_text(BROKEN)
    os.kill(process_id(executable), signal.SIGKILL)
    expect(chat.notice).to_contain_text("keeps stopping")
    expect(chat.button("Allow")).to_have_count(0)
    expect(chat.progress).to_be_empty()
    window.photograph("dead")
    chat.button("Show the log").click()
    expect(window.page.locator(".part.panel .view-lines")).to_contain_text("no such module")
    executable.write_text(script)
    chat.button("Restart the server").click()
    chat.say("three")
    assert not (site.project / "never").exists()


def test_nothing_stops_a_turn_or_a_background_command_unasked(
    site, model, executable, code_server_root, open_window
):
    configure(site, {'"read-only"': '"danger-full-access"'})
    window = open_window()
    chat = window.new_chat()
    will_call(model, "exec_command", {"cmd": "tail -f /dev/null", "yield_time_ms": 0})
    gate = model.stall()
    chat.send("serve")
    expect(chat.answers).to_have_text("so far")
    before = process_id(executable)

    window.expect_tree("serve, running")
    window.choose("serve", "Archive")
    for text in ("The running turn", "tail -f"):
        expect(window.dialog).to_contain_text(text)
    window.confirm("Cancel")
    code_server.write_settings(code_server_root, ["--listen", "stdio://"])
    expect(window.toasts).to_contain_text("takes effect when")
    window.clear_messages()
    gate.set()
    chat.finishes("so far")
    expect(chat.turns).not_to_contain_text("Cut off")

    window.expect_tree("serve")
    window.close_tab("serve")
    chat = window.open("serve")
    chat.button("1 background command").click()
    window.photograph("background")
    assert process_id(executable) == before
    chat.button("End it").click()
    expect(chat.frame.locator(".background")).to_have_count(0)
    window.until(lambda: process_id(executable) not in (0, before))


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
