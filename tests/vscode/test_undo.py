from playwright.sync_api import expect

from tests.support.undoing import LINES, Work


def test_a_turn_is_compared_rewound_and_brought_back(site, server, model, open_window):
    work = Work.start(server, model, site.project)
    server.call("thread/name/set", threadId=work.id, name="work")
    work.run("echo first > c.txt")
    command = "sed -i 's/line 2$/agent/' a.txt; echo second | tee b.txt d.txt"
    work.run(command)
    server.stop()
    work.edit("a.txt", "agent", "mine")
    window = open_window()

    chat = window.open("work")
    chat.button("Diff", chat.turns.last).click()
    added = window.page.locator(".multiDiffEditor .editor.modified")
    expect(added).to_contain_text(["agent", "second", "second"])
    expect(added).to_have_count(3)

    chat = window.open("work")
    chat.button("Rewind", chat.turns.last).click()
    for text in ("loses 1 turn", "modified: b.txt", "mine"):
        expect(window.dialog).to_contain_text(text)
    window.photograph("rewind")
    (site.project / "d.txt").unlink()
    window.confirm("Rewind Both")
    expect(window.dialog).to_contain_text("changed after you saw it")
    window.confirm("Rewind Both")
    expect(chat.turns).to_have_count(1)
    expect(chat.box).to_have_value(command)
    assert work.text("b.txt") == "b\n"
    chat.say("later")

    window.accept("Resolve Conflicts")
    expect(window.merge_editor.locator(".input")).to_contain_text(["mine", "line 2"])
    window.photograph("kept-conflict")
    for action in ("Remove Now", "Accept Taken Back"):
        window.merge_editor.get_by_text(action, exact=True).click()
    expect(window.merge_editor.locator(".code-view.result")).not_to_contain_text("mine")
    assert work.text("a.txt") == LINES.replace("line 2\n", "mine\n")

    chat = window.open("work")
    chat.button("Undo or redo").click()
    window.pick("Undo the rewind")
    expect(window.dialog).to_contain_text("gets 1 turn back")
    window.confirm("Undo")
    expect(chat.prompts.last).to_have_text(command)
    assert work.text("b.txt") == "second\n"
    window.accept("Open Fork")
    expect(window.chat("before undo").prompts.last).to_have_text("later")


def test_a_merge_conflict_is_resolved_through_an_update(site, server, model, open_window):
    work = Work.start(server, model, site.project)
    work.run("true")
    fork = work.fork(name="trial")
    server.stop()
    fork.edit("a.txt", "line 2", "forked")
    work.edit("a.txt", "line 2", "sourced")
    source = work.text("a.txt")
    window = open_window()

    window.choose("trial", "Merge Back…")
    expect(window.dialog).to_contain_text("sourced")
    window.confirm("Update from Source")
    window.confirm("Update")
    expect(window.toasts).to_contain_text("1 file to resolve")
    window.choose("trial", "Merge Back…")
    window.confirm("Resolve Conflicts")
    expect(window.merge_editor.locator(".input")).to_contain_text(["forked", "sourced"])
    window.photograph("merge-editor")
    # An open conflict keeps its markers, so saving now would not let a merge through.
    expect(window.merge_editor.locator(".code-view.result")).to_contain_text("<<<<<<<")
    window.merge_editor.get_by_text("Accept This Fork", exact=True).click()
    expect(window.merge_editor.locator(".code-view.result")).not_to_contain_text("<<<<<<<")

    window.choose("trial", "Merge Back…")
    window.confirm("Save")
    window.confirm("Merge")
    expect(window.toasts).to_contain_text("Merged 1 file")
    assert work.text("a.txt") == LINES.replace("line 2\n", "forked\n")
    window.accept("Undo", "Merged 1 file")
    window.confirm("Undo")
    window.until(lambda: work.text("a.txt") == source)
