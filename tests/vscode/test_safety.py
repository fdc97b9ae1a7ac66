from playwright.sync_api import expect

from tests.support import mcp_plain
from tests.support.tooling import results, will_call
from tests.vscode.projects import configure


def test_an_mcp_call_waits_for_approval(site, model, open_window):
    configure(site, {'"never"': '"on-request"'})
    site.config.write_text(site.config.read_text() + mcp_plain.TOML)
    chat = open_window().new_chat()
    approval = chat.frame.locator(".approval")
    for text in ("<b>one</b>\u202e", "two", "three"):
        will_call(model, "mcp__plain__reply", {"content": [{"type": "text", "text": text}]})

    chat.send("Work")
    expect(approval).to_contain_text("reply of the MCP server plain")
    expect(approval.locator("pre")).to_contain_text(r"<b>one</b>\u{202e}")
    chat.button("Decline").click()
    expect(approval).to_contain_text("two")
    chat.button("Allow for this session").click()

    chat.finishes("re: Work")
    assert results(model.requests[-1]) == ["The user declined this.", "two", "three"]


def test_an_unconfined_thread_says_so_and_its_fork_asks(site, open_window):
    server = site.spawn()
    thread_id = server.start("wild", sandbox="danger-full-access")
    window = open_window()

    def tag(title):
        return window.chat(title).frame.locator("header .unconfined")

    window.open("wild")
    expect(tag("wild")).to_have_text("no sandbox")
    for name, button, tags in [("kept", "Keep Full Access", 1), ("tame", "Confine", 0)]:
        window.choose("wild", "Fork")
        window.enter(name)
        window.confirm(button)
        expect(tag(name)).to_have_count(tags)

    window.open("wild")
    server.turn(thread_id, "calm", sandboxPolicy={"type": "readOnly"})
    expect(tag("wild")).to_have_count(0)
    server.turn(thread_id, "again", sandboxPolicy={"type": "externalSandbox"})
    expect(tag("wild")).to_be_visible()
