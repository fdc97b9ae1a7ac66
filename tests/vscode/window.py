"""A VS Code window and its chats, as a user sees and works them."""

import re
import time
from contextlib import suppress
from pathlib import Path

from playwright.sync_api import expect

from tests.vscode.code_server import PATIENCE, drafts

SCREENSHOTS = Path(__file__).parents[2] / ".cache" / "vscode" / "screenshots"


class Chat:
    def __init__(self, frame):
        self.frame = frame
        self.box = frame.get_by_role("textbox", name="Message")
        self.turns = frame.locator(".turn")
        self.prompts = frame.locator(".prompt")
        self.answers = frame.locator(".answer")
        self.notice = frame.locator(".notice")
        self.progress = frame.get_by_role("status")

    def button(self, name, within=None):
        return (within or self.frame).get_by_role("button", name=name, exact=True)

    def type(self, text):
        self.box.fill(text)
        expect(self.button("Send")).to_be_enabled()
        self.box.press("Enter")

    def send(self, text):
        self.type(text)
        expect(self.box).to_have_value("")

    def say(self, text, answer=None):
        """Send, and wait for the turn's end."""
        self.send(text)
        self.finishes(answer or f"re: {text}")

    def finishes(self, answer):
        expect(self.answers.last).to_contain_text(answer)
        expect(self.progress).to_be_empty()


class Window:
    def __init__(self, page, root):
        self.page, self._root = page, root
        self.side_bar = page.locator(".part.sidebar")
        self.rows = self.side_bar.get_by_role("treeitem")
        self.toasts = page.locator(".notifications-toasts")
        self.dialog = page.locator(".monaco-dialog-box")
        self.merge_editor = page.locator(".merge-editor")
        self.tabs = page.locator(".tabs-container").get_by_role("tab")

    def show_threads(self):
        self.page.locator(".activitybar").get_by_role("tab", name="threadfork").click()

    def clear(self):
        """Close all that is open, and let go of a server that has been taken away.

        Returns False if VS Code asks first, which is quicker to leave than to answer.
        """
        if self.dialog.is_visible():
            return False
        self.page.keyboard.press("F9")
        has_let_go = self.side_bar.get_by_text("was not found")
        expect(has_let_go.or_(self.dialog).first).to_be_visible()
        return not self.dialog.is_visible() and not self.tabs.count()

    def clear_messages(self):
        self.page.keyboard.press("F7")
        expect(self.toasts.locator(".notification-toast")).to_have_count(0)

    def has_kept(self, text):
        """Whether a draft with this text has reached the disk."""
        with suppress(FileNotFoundError):
            return any(text in path.read_text() for path in drafts(self._root).glob("*/*.text"))

    def row(self, title):
        return self.rows.filter(has=self.page.get_by_text(title, exact=True))

    def expect_tree(self, *lines):
        """Each line is a row's title and states, after two spaces for each level."""
        self.page.wait_for_function(
            """lines => JSON.stringify(lines) === JSON.stringify(
                [...document.querySelectorAll(".part.sidebar [role=treeitem]")]
                    .sort((a, b) => a.dataset.index - b.dataset.index)
                    .map(row => "  ".repeat(row.ariaLevel - 1) + row.ariaLabel.trim()))""",
            arg=list(lines),
        )

    def page_of(self, title):
        """The extension's page that is on screen, once its tab has that title."""
        if title:
            expect(self.page.locator(".tab.active")).to_have_text(title)
        outer = self.page.locator("iframe.webview.ready:visible").first.content_frame
        return outer.locator("#active-frame").content_frame

    def chat(self, title=None):
        """The chat that is on screen, once it has that title."""
        chat = Chat(self.page_of(title))
        if title:
            expect(chat.frame.locator("header h1")).to_have_text(title)
        return chat

    def new_chat(self):
        self.side_bar.locator(".title").get_by_role(
            "button", name=re.compile("^New Thread")
        ).click()
        expect(self.page.locator(".tab.active")).to_have_text("New thread")
        chat = self.chat()
        expect(chat.frame.locator(".welcome")).to_be_visible()
        return chat

    def open(self, title):
        self.row(title).get_by_text(title, exact=True).click()
        return self.chat(title)

    def close_tab(self, title):
        tab = self.tabs.filter(has=self.page.get_by_text(title, exact=True))
        tab.click(button="middle")
        expect(tab).to_have_count(0)

    def choose(self, title, entry):
        """From a row's context menu."""
        self.row(title).click(button="right")
        self.from_menu(entry)

    def from_menu(self, entry):
        """By keyboard: a menu ignores a click that comes at once."""
        item = self.page.get_by_role("menuitem", name=entry, exact=True)
        item.hover()
        expect(item).to_be_focused()
        self.page.keyboard.press("Enter")

    def enter(self, text):
        """Answer the input box."""
        box = self.page.locator(".quick-input-widget input")
        box.fill(text)
        box.press("Enter")
        expect(box).to_be_hidden()

    def answer(self, question, text):
        """Answer an input box that another may follow."""
        widget = self.page.locator(".quick-input-widget")
        expect(widget.get_by_text(question)).to_be_visible()
        widget.locator(".quick-input-box input").fill(text)
        widget.locator(".quick-input-box input").press("Enter")

    def select(self, *labels):
        """Tick these in a list that takes several, and accept it."""
        widget = self.page.locator(".quick-input-widget")
        for label in labels:
            widget.locator(".label-name").get_by_text(label, exact=True).click()
        expect(widget.locator(".quick-input-count")).to_have_text(f"{len(labels)} Selected")
        widget.get_by_role("button", name="OK").click()

    def confirm(self, button):
        self.dialog.get_by_role("button", name=button, exact=True).click()

    def accept(self, button, message=""):
        """Press a message's button, in the list that keeps it once its toast has faded."""
        row = self.page.locator(".notifications-center .monaco-list-row", has_text=message)
        wanted = row.get_by_role("button", name=button, exact=True)
        # The list may close by itself before the message comes, so it is opened until then.
        self.until(lambda: wanted.is_visible() or self.page.keyboard.press("F6"))
        wanted.click()

    def until(self, holds):
        """For what happens outside the page: look again after each frame."""
        deadline = time.monotonic() + PATIENCE
        while not holds():
            assert time.monotonic() < deadline, "it never happened"
            self.page.evaluate("new Promise(requestAnimationFrame)")

    def run(self, command):
        """From the command palette."""
        self.page.keyboard.press("F1")
        self.pick(command, ">")

    def pick(self, label, prefix=""):
        choices = self.page.locator(".quick-input-list")
        expect(choices).to_be_visible()
        self.page.locator(".quick-input-widget input").fill(prefix + label)
        choices.locator(".label-name").get_by_text(label, exact=True).first.click()

    def photograph(self, name):
        self.page.screenshot(path=SCREENSHOTS / f"{name}.png")

    def close(self):
        """Leave the page, which ends its extension host. One that is just cut off would linger."""
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.page.goto("about:blank")
        self.page.context.close()

    def reload(self):
        with self.page.expect_event("load"):
            self.run("Developer: Reload Window")
