from playwright.sync_api import expect

from tests.support.model import completed, says
from tests.support.sub_agents import play, spawn, write
from tests.support.tooling import call, results
from tests.vscode.projects import commit_files


def write_own_name(model, slow):
    """Each model answers "fix" by writing its name. The model `bad` first waits for `slow`."""
    otherwise = model.unscripted

    def answer(seen):
        name = seen.body["model"]
        if seen.texts("user")[-1] != "fix":
            return otherwise(seen)
        if results(seen):
            return [*says(f"I wrote {name}."), completed()]
        return [*[slow] * (name == "bad"), call(*write("out.txt", f"{name}\n"), "w"), completed()]

    model.unscripted = answer


def test_sub_agents_ask_in_their_parent_and_the_best_try_is_merged(
    site, server, model, open_window
):
    commit_files(site.project, **{"out.txt": "old\n"})
    server.start("boss", approvalPolicy="untrusted", sandbox="workspace-write")
    server.start("base")
    server.stop()
    play(model, delegate=[spawn("scribe")], scribe=[write("note.txt", "noted\n"), model.gate()])
    write_own_name(model, slow := model.gate())
    window = open_window()

    chat = window.open("boss")
    chat.send("delegate")
    approval = chat.frame.locator(".approval")
    for text in ("sub-agent scribe", "+noted"):
        expect(approval).to_contain_text(text)
    expect(chat.frame.locator(".fold.agent")).to_have_text("Start scribe")
    window.photograph("sub-agent")
    chat.button("Allow").click()
    window.until((site.project / "note.txt").exists)
    chat.button("Stop sub-agents").click()
    expect(window.row("scribe")).to_have_accessible_name("scribe, sub-agent")
    expect(window.row("scribe")).to_have_attribute("aria-level", "2")
    expect(window.rows.filter(has_text="running")).to_have_count(0)

    window.choose("base", "Try in Several Forks…")
    window.answer("What shall each try do?", "fix")
    window.answer("How many tries?", "bad, good")
    window.answer("Which command", "grep good out.txt")
    window.select()
    page = window.page_of("Tries of base")
    columns = page.locator(".try")
    expect(columns).to_contain_text(["running", "passed"])
    slow.set()
    expect(page.get_by_role("status")).to_have_text("try-2 won")
    for name in ("try-1", "try-2"):
        expect(window.row(name)).to_have_accessible_name(f"{name}, own files")
    window.close_tab("Tries of base")

    window.choose("base", "Show Tries…")
    expect(columns).to_contain_text(["+good", "failed the check"])
    window.photograph("tries")
    columns.first.get_by_role("button", name="Merge").click()
    expect(window.dialog).to_contain_text("modified: out.txt")
    window.confirm("Edit Summary")
    window.page.locator(".editor-instance .view-line").first.click()
    window.page.keyboard.press("Control+A")
    window.page.keyboard.insert_text("Good it is.")
    expect(window.page.locator(".tab.active.dirty")).to_be_visible()
    window.accept("Save and Close")
    expect(window.dialog).to_contain_text("Good it is.")
    window.confirm("Merge")
    window.accept("Open Parent", "Merged 1 file and a summary")
    expect(window.chat("base").answers.last).to_contain_text("Good it is.")
    assert (site.project / "out.txt").read_text() == "good\n"
