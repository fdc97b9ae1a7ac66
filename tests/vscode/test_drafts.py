import base64
import re

from playwright.sync_api import expect

PIXEL = "R0lGODlhAQABAIAAAP8AAAAAACH5BAAAAAAALAAAAAABAAEAAAICRAEAOw=="
PASTE = """(box, [name, type, data]) => {
    const clipboardData = new DataTransfer();
    const bytes = Uint8Array.from(atob(data), (char) => char.charCodeAt(0));
    clipboardData.items.add(new File([bytes], name, { type }));
    box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


def test_a_message_holds_images_and_files_and_is_never_lost(site, model, server, open_window):
    (site.project / "src").mkdir()
    for name in ("prices.py", "prizes.py"):
        (site.project / "src" / name).write_text("")
    window = open_window(size=(1000, 560))
    chat = window.new_chat()

    chat.box.evaluate(PASTE, ["paper.pdf", "application/pdf", PIXEL])
    expect(chat.notice).to_contain_text("paper.pdf is not attached")
    chat.box.evaluate(PASTE, ["shot.gif", "image/gif", PIXEL])
    other = {"name": "b.gif", "mimeType": "image/gif", "buffer": base64.b64decode(PIXEL) + b"\0"}
    with window.page.expect_file_chooser() as chooser:
        chat.button("Attach an image").click()
    chooser.value.set_files(other)
    expect(chat.frame.locator(".attached img")).to_have_count(2)
    chat.box.press_sequentially("See @pri")
    files = chat.frame.get_by_role("listbox").get_by_role("option")
    expect(files).to_have_count(2)
    window.photograph("mention")
    chat.box.press("z")
    expect(files).to_have_text(["src/prizes.py"])
    chat.box.press("Enter")
    text = "See @src/prizes.py "
    expect(chat.box).to_have_value(text)

    window.until(lambda: window.has_kept(text))
    window.close_tab("New thread")
    chat = window.new_chat()
    expect(chat.box).to_have_value(text)
    model.reply("Seen.")
    chat.box.press("Enter")
    chat.finishes("Seen.")
    expect(chat.prompts.locator("img")).to_have_count(2)
    expect(chat.button("src/prizes.py", chat.prompts)).to_be_visible()
    parts = model.requests[0].body["input"][-1]["content"]
    assert [part["type"] for part in parts].count("input_image") == 2

    chat.box.fill("half a thought")
    window.until(lambda: window.has_kept("half a thought"))
    window.expect_tree(text.strip())
    window.close_tab(text.strip())
    chat = window.open(text.strip())
    expect(chat.box).to_have_value("half a thought")
    (thread_id,) = server.listed()
    server.call("thread/resume", threadId=thread_id)
    server.call("thread/delete", threadId=thread_id)
    expect(chat.notice).to_contain_text("This thread was deleted")
    expect(chat.turns).to_have_count(0)
    chat.box.press("Enter")
    chat.finishes("re: half a thought")
    window.expect_tree("half a thought")


def test_a_draft_outlives_a_reload_and_the_second_tab_that_follows(server, open_window):
    server.start("one")
    server.start("two")
    window = open_window()
    window.open("one").box.fill("a draft")
    window.open("two")
    window.until(lambda: window.has_kept("a draft"))

    window.reload()
    expect(window.chat("two").prompts).to_have_text(["two"])
    chat = window.open("one")
    expect(chat.box).to_have_value("a draft")
    chat.box.fill("a draft, and more")
    window.until(lambda: window.has_kept("and more"))
    tabs = window.tabs.filter(has_text=re.compile("^one$"))
    tabs.first.click()
    expect(tabs).to_have_count(1)
    expect(window.chat("one").box).to_have_value("a draft, and more")
