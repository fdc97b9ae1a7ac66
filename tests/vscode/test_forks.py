from playwright.sync_api import expect

from tests.support.model import completed, says
from tests.support.wire import dialogue


def test_a_fork_at_a_turn_stands_under_its_parent_and_outlives_it(model, open_window):
    window = open_window()
    chat = window.new_chat()
    chat.say("one")
    chat.say("two")

    chat.button("Fork here", chat.turns.first).click()
    window.enter("plan B")
    fork = window.chat("plan B")
    fork.say("three")
    expect(fork.prompts).to_have_text(["one", "three"])
    expect(fork.frame.locator(".inherited .prompt")).to_have_text(["one"])
    expect(fork.frame.locator(".inherited + .fork-point")).to_have_text("Forked from one")
    assert model.requests[-1].conversation == [*dialogue("one"), "three"]

    window.expect_tree("one", "  plan B")
    window.choose("plan B", "Fork")
    window.enter("plan C")
    window.expect_tree("one", "  plan B", "    plan C")
    expect(window.chat("plan C").frame.locator(".inherited")).to_have_count(2)

    window.choose("one", "Rename…")
    window.enter("Root")
    window.expect_tree("Root", "  plan B", "    plan C")
    window.choose("Root", "Archive")
    window.expect_tree("Root, archived", "  plan B", "    plan C")
    root = window.open("Root")
    expect(root.box).to_be_hidden()
    root.button("Unarchive").click()
    root.say("four")

    window.expect_tree("Root", "  plan B", "    plan C")
    window.choose("plan B", "Delete…")
    window.confirm("Delete")
    window.expect_tree("Root", "  plan C")
    expect(window.tabs.filter(has_text="plan B")).to_have_count(0)
    window.open("plan C").say("five")
    assert model.requests[-1].conversation == [*dialogue("one", "three"), "five"]

    window.expect_tree("Root", "  plan C")
    window.choose("plan C", "Archive")
    window.expect_tree("Root", "  plan C, archived")
    window.choose("Root", "Archive")
    window.expect_tree("Archived")
    window.row("Archived").click()
    window.expect_tree("Archived", "  Root, archived", "    plan C, archived")
    window.choose("Root", "Unarchive")
    window.expect_tree("Root", "  plan C, archived")


def test_a_branch_from_a_compaction_gets_its_whole_context_or_says_so(site, model, open_window):
    site.configure("[model_context_windows]\nsmall = 8000\nlarge = 24000\n")
    window = open_window()
    chat = window.new_chat()
    long_answer = "detail " * 400
    model.script(*says(long_answer), completed(19_000, 400))
    chat.say("one", "detail")
    model.reply("We discussed **details**.")
    chat.button("Compact the context").click()
    expect(chat.frame.locator(".compaction")).to_contain_text("We discussed details.")
    expect(chat.progress).to_be_empty()
    chat.frame.get_by_role("combobox", name="Model").select_option(label="Other…")
    window.enter("small")
    chat.say("two")
    assert long_answer not in model.requests[-1].conversation

    chat.button("Branch from before this").click()
    expect(window.dialog).to_contain_text("does not fit small")
    window.photograph("compaction")
    window.confirm("Choose a Larger Model")
    window.pick("large")
    expect(window.page.locator(".quick-input-widget")).to_contain_text("Name the fork")
    window.enter("whole")
    fork = window.chat("whole")
    fork.say("three")
    expect(fork.prompts).to_have_text(["one", "three"])
    assert model.requests[-1].conversation == ["one", long_answer, "three"]
    assert model.requests[-1].body["model"] == "large"


def test_the_window_follows_another_server_and_takes_only_an_idle_thread(
    site, model, server, open_window
):
    (below := site.project / "lib").mkdir()
    shared = server.start("shared", "a rare word", cwd=str(below))
    server.start("of another folder, with a rare word", cwd="/")
    window = open_window()
    window.expect_tree("shared, in lib")
    window.run("threadfork: Open Thread…")
    search = window.page.locator(".quick-input-widget")
    expect(search).to_contain_text("in lib")
    search.locator("input").fill("rare")
    expect(search.get_by_role("option")).to_contain_text(["a rare word"])
    search.locator("input").press("Enter")
    chat = window.chat("shared")
    expect(chat.frame.get_by_role("meter")).to_be_visible()

    gate = model.stall()
    turn_id = server.begin_streaming(shared, "from afar")
    window.expect_tree("shared, running, in lib")
    expect(chat.progress).to_contain_text("Running in another window")
    expect(chat.answers.last).to_have_text("so far")
    chat.type("mine")
    expect(chat.notice).to_contain_text("Another window or program is using this thread")
    chat.button("Fork and send").click()
    window.enter("my fork")
    window.chat("my fork").finishes("re: mine")
    gate.set()
    server.end_of(turn_id)
    window.expect_tree("shared, in lib", "  my fork, in lib")
    chat = window.open("shared")
    chat.finishes("so far")

    server.call("thread/revert", threadId=shared, beforeTurnId=turn_id)
    expect(chat.prompts).to_have_text(["shared", "a rare word"])
    (mine,) = server.listed(searchTerm="my fork")
    server.call("thread/name/set", threadId=mine, name="renamed")
    server.call("thread/archive", threadId=mine)
    window.expect_tree("shared, in lib", "  renamed, archived, in lib")
    server.call("thread/delete", threadId=mine)
    window.expect_tree("shared, in lib")
    chat.say("my turn")
    assert model.requests[-1].conversation == [*dialogue("shared", "a rare word"), "my turn"]
