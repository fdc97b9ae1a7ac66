from playwright.sync_api import expect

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


def test_a_compaction_shows_its_summary_and_can_be_branched_from(model, open_window):
    window = open_window()
    chat = window.new_chat()
    long_answer = "detail " * 400
    model.reply(long_answer)
    chat.say("one", "detail")
    model.reply("We discussed **details**.")
    chat.button("Compact the context").click()
    expect(chat.frame.locator(".compaction")).to_contain_text("We discussed details.")
    expect(chat.progress).to_be_empty()
    chat.say("two")
    window.photograph("compaction")
    assert long_answer not in model.requests[-1].conversation

    chat.button("Branch from before this").click()
    window.enter("whole")
    fork = window.chat("whole")
    fork.say("three")
    expect(fork.prompts).to_have_text(["one", "three"])
    assert model.requests[-1].conversation == ["one", long_answer, "three"]


def test_the_window_follows_another_server_and_takes_no_thread_from_it(model, server, open_window):
    shared = server.start("shared")
    server.start("of another folder", cwd="/")
    window = open_window()
    window.expect_tree("shared")
    chat = window.open("shared")

    gate = model.stall()
    turn_id = server.begin_streaming(shared, "from afar")
    window.expect_tree("shared, running")
    expect(chat.progress).to_have_text("Running in another window")
    gate.set()
    server.end_of(turn_id)
    chat.finishes("so far")

    other = server.fork(shared, name="theirs")["id"]
    window.expect_tree("shared", "  theirs")
    server.call("thread/name/set", threadId=other, name="renamed")
    server.call("thread/archive", threadId=other)
    window.expect_tree("shared", "  renamed, archived")
    server.call("thread/delete", threadId=other)
    window.expect_tree("shared")
    server.call("thread/revert", threadId=shared, beforeTurnId=turn_id)
    expect(chat.prompts).to_have_text(["shared"])

    chat.type("mine")
    expect(chat.notice).to_contain_text("Another window or program has this thread open")
    chat.button("Fork and send").click()
    window.enter("my fork")
    window.chat("my fork").finishes("re: mine")
    assert model.requests[-1].conversation == [*dialogue("shared"), "mine"]

    (mine,) = set(server.listed(searchTerm="my fork"))
    assert server.refusal("thread/resume", threadId=mine).reason == "thread-has-writer"
    window.close_tab("my fork")
    window.until(lambda: "result" in server.reply(server.send("thread/resume", threadId=mine)))
